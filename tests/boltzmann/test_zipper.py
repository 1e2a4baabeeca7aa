import itertools
import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from benchmarks.boltzmann.chains import two_timescales
from lehr import BoltzmannChain, BoltzmannZipper, InputError
from lehr.boltzmann.chains.trainer import ChainObjective

DATA = {"fast": [[0, 1, None, 1, 0], [1, 1], [0]], "slow": [["x", None, "y"], ["y"], ["x"]]}


def random_zipper(data=DATA, scale=1.0):
    zipper, generator = BoltzmannZipper(2, 3, 2, max_iter=1).fit(data), np.random.default_rng(0)
    zipper.weights_ = {name: generator.normal(0, scale, each.shape) for name, each in zipper.weights_.items()}
    return zipper


def enumerated(weights, fast, slow):
    """Each pair of paths as rows of (slow, fast), and the log of its summed factors, straight from the energy."""
    paths, logs = [], []
    for upper in itertools.product(range(3), repeat=len(slow)):
        for lower in itertools.product(range(2), repeat=len(fast)):
            paths.append([(upper[step // 2], state) for step, state in enumerate(lower)])
            total = sum(weights["cross"][pair] for pair in paths[-1])
            for prefix, states, symbols in ("", lower, fast), ("slow_", upper, slow):
                total += weights[prefix + "start"][states[0]]
                total += sum(weights[prefix + "transitions"][pair] for pair in itertools.pairwise(states))
                for row, symbol in zip(weights[prefix + "emissions"][list(states)], symbols, strict=True):
                    total += np.logaddexp(*row) if symbol is None else row[int(symbol in (1, "y"))]
            logs.append(total)
    return np.array(paths), np.array(logs)


@pytest.mark.parametrize("scale", [1, 500])
def test_inference_agrees_with_enumeration(scale):
    zipper = random_zipper(scale=scale)
    results = zipper.score_samples(DATA), zipper.predict(DATA), zipper.predict_proba(DATA)
    for fast, slow, score, path, posteriors in zip(*DATA.values(), *results, strict=True):
        paths, logs = enumerated(zipper.weights_, fast, slow)
        free = logsumexp(enumerated(zipper.weights_, [None] * len(fast), [None] * len(slow))[1])
        assert score == pytest.approx(logsumexp(logs) - free, abs=1e-9)
        assert path.tolist() == paths[logs.argmax()].tolist()
        probs = np.exp(logs - logsumexp(logs))
        expected = np.einsum("p,pts,ptf->tsf", probs, np.eye(3)[paths[..., 0]], np.eye(2)[paths[..., 1]])
        assert posteriors == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("data", [DATA, DATA["fast"]])
def test_gradients_agree_with_finite_differences(data):
    zipper = random_zipper(data)
    objective = ChainObjective(zipper._topology, zipper._clamped(data, None)[1], 0.3)
    point, gradient = objective.packed(zipper.weights_), objective.packed(zipper.gradient(data))

    def score(weights):
        zipper.weights_ = objective._tables(weights)
        return zipper.score(data)

    for function, expected in (score, gradient), (lambda at: objective(at)[0], objective(point)[2]):
        gradients = [(function(point + step) - function(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))]
        assert expected == pytest.approx(gradients, abs=1e-6)


def test_samples_follow_the_normalised_probabilities():
    """False alarms: one in a million."""
    zipper, every = random_zipper(scale=0.5), np.array(list(itertools.product(range(2), repeat=5)))
    probs = np.exp(zipper.score_samples({"fast": every[:, :3], "slow": zipper.slow_symbols_[every[:, 3:]]}))
    symbols, path = zipper.sample(3, 20_000, random_state=0)
    counts = np.bincount(np.hstack([symbols["fast"], symbols["slow"] == "y"]) @ [16, 8, 4, 2, 1], minlength=32)
    assert stats.chisquare(counts, 20_000 * probs).pvalue > 1e-6
    assert (path[:, 0, 0] == path[:, 1, 0]).all()


def test_slow_symbols_may_be_left_out_or_come_one_to_a_row():
    zipper = random_zipper()
    assert zipper.score([0, 1, 1]) == zipper.score({"fast": [0, 1, 1], "slow": [None, None]})
    short = zipper.sample(2, 5, random_state=0)[0]
    assert len(zipper.score_samples(short)) == 5


@pytest.mark.parametrize("seed", range(3))
def test_beats_one_chain_on_two_timescales(seed):
    """The chain has as many hidden units to a step, and half as many weights again."""
    train, test = two_timescales(40, 200, [seed, 0]), two_timescales(100, 200, [seed, 1])
    zipper, chain = BoltzmannZipper(4, 4, 8, random_state=seed), BoltzmannChain(8, random_state=seed)
    gains = zipper.fit(train).score_samples(test) - chain.fit(train).score_samples(test)
    assert gains.mean() > 5 * stats.sem(gains)


def test_a_warm_start_carries_on():
    data = two_timescales(10, 100, 0)
    zipper = BoltzmannZipper(4, 2, 8, max_iter=30, warm_start=True, random_state=0).fit(data)
    before = zipper.score(data)
    assert zipper.fit(data).history_["training"][0] * data.size == pytest.approx(before)


def test_saving_and_pickling(tmp_path):
    zipper = random_zipper()
    zipper.save(tmp_path / "zipper.npz")
    for copy in BoltzmannZipper.load(tmp_path / "zipper.npz"), pickle.loads(pickle.dumps(zipper)):
        assert copy.score(DATA) == zipper.score(DATA)
    with pytest.raises(InputError, match="not a BoltzmannChain"):
        BoltzmannChain.load(tmp_path / "zipper.npz")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_zipper().score({"fast": [0, 1, 1], "slow": ["x"]}), "one slow symbol for every 2"),
        (lambda: random_zipper().score({"quick": [0]}), "named"),
        (lambda: random_zipper(DATA["fast"]).score(DATA), "without slow symbols"),
        (lambda: BoltzmannZipper(rate=0).fit([0, 1]), "rate"),
        (lambda: BoltzmannZipper(100, 100).fit([0, 1]), "at most"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
