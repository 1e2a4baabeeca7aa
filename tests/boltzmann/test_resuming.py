"""Fits give their usual weights through a checkpoint, and chains through an executor."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import lehr
from lehr.boltzmann import adam, fitting
from lehr.boltzmann.lbfgs import LbfgsRun
from lehr.boltzmann.training_set import TrainingPatterns
from lehr.run import driver, stages
from lehr.run.cluster import session
from lehr.run.trace import MAX_ROWS

_GENERATOR = np.random.default_rng(0)
CAUSES = _GENERATOR.integers(2, size=(150, 3))
ROWS, CLASSES = CAUSES.repeat(2, axis=1) ^ (_GENERATOR.random((150, 6)) < 0.15), CAUSES[:, 0]
SEQUENCES = _GENERATOR.integers(4, size=(12, 8)).repeat(3, axis=1)
WEATHER = [[0.9, 0.1], [0.2, 0.8]], [[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]], [0.5, 0.5]

NETWORKS = {
    "exact": partial(lehr.BoltzmannMachine, 2, method="exact"),
    "restarts": partial(lehr.BoltzmannMachine, 2, method="exact", epochs=8),
    "pseudo-likelihood": partial(lehr.BoltzmannMachine, 0, method="pseudo-likelihood"),
    "persistent": partial(lehr.BoltzmannMachine, 3, method="persistent"),
    "annealed": partial(lehr.BoltzmannMachine, 2, method="annealed", epochs=12, groups=[[6, 7]]),
    "mean-field": partial(lehr.BoltzmannClassifier, 2, method="mean-field", epochs=30),
    "conditional": partial(lehr.BoltzmannClassifier, 2, training="conditional", epochs=20),
    "rbm": partial(lehr.RBM, 4),
    "tempered": partial(lehr.RBM, 4, method="tempered"),
}
CHAINS = {
    "chain": partial(lehr.BoltzmannChain, 5, n_init=4),
    "zipper": partial(lehr.BoltzmannZipper, n_init=3, max_iter=30),
    "warm": partial(lehr.BoltzmannChain.from_hmm, *WEATHER, normalized=False),
}


@pytest.fixture(autouse=True)
def short_fits_of_many_rounds(monkeypatch):
    monkeypatch.setattr(stages, "_ROUND_SECONDS", 2e-3)
    monkeypatch.setattr(session, "_WORTH_SENDING", 0)
    monkeypatch.setattr(fitting, "_TRIAL_PASSES", 12)
    monkeypatch.setattr(fitting, "_FINAL_PASSES", 30)
    for name in "_FEWEST_STEPS", "_MOST_STEPS":
        monkeypatch.setattr(adam, name, 45)


def fitted(model, **options):
    if isinstance(model, lehr.BoltzmannChain | lehr.BoltzmannZipper):
        return model.fit(SEQUENCES, **options)
    return model.fit(ROWS, CLASSES, **options)


def outcome(model):
    if isinstance(model, lehr.RBM):
        return model.components_.tolist(), model.weight_decay_, model._updates, model._rbm.fantasies.tolist()
    if isinstance(model.weights_, dict):
        return [each.tolist() for each in model.weights_.values()], model.history_[["epoch", "training"]].tolist()
    return model.weights_.tolist(), model.weight_decay_, model._inference.fantasies.tolist()


def interrupt_after(model, rounds, path, **options):
    """Press Ctrl-C after so many rounds, and say whether the fit had ended before that."""
    review, seen = driver._Driver._review, []

    def counting(self, stage):
        seen.append(stage)
        if len(seen) == rounds:
            signal.raise_signal(signal.SIGINT)
        return review(self, stage)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver._Driver, "_review", counting)
        try:
            fitted(model, checkpoint=path, **options)
        except KeyboardInterrupt:
            return False
    return len(seen) < rounds


def with_interruptions(make, path, **options):
    for attempt in range(100):
        if interrupt_after(model := make(), int(1.5**attempt), path, **options):
            assert attempt > 1
            return model
    raise AssertionError("the fit makes no progress")


@pytest.mark.parametrize("name", NETWORKS | CHAINS)
def test_a_resumed_fit_gives_the_unbroken_weights(name, tmp_path):
    make, path = (NETWORKS | CHAINS)[name], tmp_path / "fit"
    resumed = with_interruptions(partial(make, random_state=0), path)
    expected = outcome(fitted(make(random_state=0)))
    assert outcome(resumed) == expected
    assert interrupt_after(again := make(n_jobs=1), 1, path)
    assert (outcome(again), again.seed_) == (expected, 0)


@pytest.mark.parametrize("name", ["restarts", "persistent", "mean-field", "rbm", "tempered"])
def test_the_length_of_a_round_changes_nothing(name, monkeypatch):
    expected = outcome(fitted(NETWORKS[name](random_state=0)))
    monkeypatch.setattr(stages, "_ROUND_SECONDS", 1.0)
    assert outcome(fitted(NETWORKS[name](random_state=0))) == expected


@pytest.mark.parametrize("name", ["chain", "zipper"])
def test_an_executor_gives_the_local_weights(name, tmp_path):
    make = partial(CHAINS[name], random_state=0)
    with ThreadPoolExecutor(2) as pool:
        found = fitted(make(), executor=pool), with_interruptions(make, tmp_path / "fit", executor=pool)
    assert [*map(outcome, found)] == [outcome(fitted(make()))] * 2


@pytest.mark.parametrize(("name", "state"), [("rbm", None), ("restarts", np.random.RandomState(0)), ("zipper", None)])
def test_a_drawn_seed_gives_way_to_the_checkpoints(name, state, tmp_path):
    make = (NETWORKS | CHAINS)[name]
    model = with_interruptions(partial(make, random_state=state), tmp_path / "fit")
    assert outcome(model) == outcome(fitted(make(random_state=model.seed_)))


@pytest.mark.parametrize("name", ["warm", "chain"])
def test_a_warm_model_resumes_its_own_fit_and_goes_on_under_another_path(name, tmp_path):
    model, twin = (CHAINS[name](warm_start=True, max_iter=25, random_state=0) for _ in range(2))
    assert outcome(with_interruptions(lambda: model, tmp_path / "first")) == outcome(fitted(twin))
    assert outcome(fitted(model, checkpoint=tmp_path / "second")) == outcome(fitted(twin))
    with pytest.raises(lehr.InputError, match="the warm start is not the same"):
        fitted(model, checkpoint=tmp_path / "first")


@pytest.mark.parametrize(
    ("name", "fit", "cause"),
    [
        ("restarts", lambda make: partial(make().fit, ROWS[1:]), "another problem: X is not"),
        ("restarts", lambda make: partial(make().fit, ROWS, None, 1 + CLASSES), "sample_weight is not"),
        ("restarts", lambda make: partial(make(epochs=9).fit, ROWS), "other settings: epochs was 8 and is now 9"),
        ("restarts", lambda make: partial(make(random_state=1).fit, ROWS), "seed was 0 and is now 1"),
        ("restarts", lambda _: partial(lehr.RBM(2).fit, ROWS), "was 'BoltzmannMachine' and is now 'RBM'"),
        ("conditional", lambda make: partial(make().fit, ROWS, CAUSES[:, 1]), "another problem: y is not"),
        ("rbm", lambda make: partial(make().fit, ROWS[::-1]), "another problem: X is not"),
        ("zipper", lambda make: partial(make().fit, SEQUENCES.reshape(6, -1)), "another problem: data is not"),
        ("zipper", lambda make: partial(make(rate=3).fit, SEQUENCES), "rate was 2 and is now 3"),
    ],
)
def test_another_fit_is_refused_by_name(name, fit, cause, tmp_path):
    make, path = (NETWORKS | CHAINS)[name], tmp_path / "fit"
    interrupt_after(make(random_state=0), 1, path)
    before = path.read_bytes()
    with pytest.raises(lehr.InputError, match=cause):
        fit(make)(checkpoint=path)
    assert path.read_bytes() == before


def test_a_resumed_fit_has_the_present_threads(tmp_path, monkeypatch):
    interrupt_after(NETWORKS["exact"](n_jobs=1), 1, tmp_path / "fit")
    marginalise, threads = TrainingPatterns.log_likelihoods, set()
    monkeypatch.setattr(
        TrainingPatterns, "log_likelihoods", lambda *given: threads.add(given[-1]) or marginalise(*given)
    )
    fitted(NETWORKS["exact"](n_jobs=3), checkpoint=tmp_path / "fit")
    assert threads == {3}


@pytest.mark.parametrize("name", ["persistent", "rbm", "exact"])
def test_a_time_limit_counts_all_attempts(name, tmp_path):
    make = partial(NETWORKS[name], seconds=0.1, validation=0.2)
    interrupt_after(make(), 2, tmp_path / "fit")
    model = fitted(make(), checkpoint=tmp_path / "fit")
    assert (np.diff(model.history_["seconds"], prepend=0) > 0).all()
    assert interrupt_after(again := make(), 1, tmp_path / "fit")
    assert outcome(again) == outcome(model)


@pytest.mark.parametrize("name", ["persistent", "rbm", "exact"])
def test_more_seconds_that_are_cut_short_still_give_the_newer_weights(name, tmp_path):
    """The model of the shorter fit used to be returned again, however long the longer one had learned."""
    first = fitted(NETWORKS[name](seconds=1e-6, random_state=0), checkpoint=tmp_path / "fit")
    assert not interrupt_after(longer := NETWORKS[name](seconds=1000, random_state=0), 4, tmp_path / "fit")
    assert outcome(longer)[0] != outcome(first)[0]


@pytest.mark.parametrize("make", [partial(lehr.BoltzmannMachine, 1, method="persistent"), partial(lehr.RBM, 2)])
def test_a_checkpoint_holds_no_copy_of_the_patterns(make, tmp_path):
    rows, sizes = np.random.default_rng(0).integers(2, size=(4000, 100)), []
    for count in 2000, 4000:
        make(epochs=0.01).fit(rows[:count], checkpoint=tmp_path / str(count))
        sizes.append((tmp_path / str(count)).stat().st_size)
    assert sizes[1] - sizes[0] < 2000 * 25


def test_a_long_run_keeps_a_bounded_curve_with_both_its_ends():
    run = LbfgsRun(lambda point: (point[0], point[0], np.ones(1), np.ones(1)), np.zeros(1), 0.1, 1.0)
    run.advance(0, 3 * MAX_ROWS, 3 * MAX_ROWS)
    rows = run.curve.rows()
    assert MAX_ROWS / 2 <= len(rows) <= MAX_ROWS
    assert (rows[0][::2], rows[-1][::2]) == ((0, 0), (3 * MAX_ROWS - 1,) * 2)
