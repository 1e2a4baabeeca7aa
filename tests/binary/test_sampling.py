"""Samples against enumeration and against closed forms.

Every statistical check has a false-alarm rate of at most `ALARM`, so all of them together fail a correct sampler about
once in 10,000 choices of seeds. Each is also shown a broken sampler, which it must reject.
"""

import math

import numpy as np
import pytest
from scipy import special, stats

import lehr
from lehr.binary.encoding import encode
from lehr.binary.sampler.exact_sampling import log_partition
from tests import naive
from tests.instances import lattice_matrix, random_problem, spin_glass, twelve_units

ALARM = 1e-6
SIGMAS = stats.norm.isf(ALARM / 2)
pytestmark = pytest.mark.filterwarnings("error::lehr.ConvergenceWarning")


def magnet(side, dimensions=2, field=0):
    return lehr.Ising(lattice_matrix(side, dimensions, lambda count: -np.ones(count)), np.full(side**dimensions, field))


def log_weights(problem, temperature):
    return naive.all_values(problem) / (temperature if problem.maximize else -temperature)


def frequencies_fit(draws, probabilities):
    """Pearson's test of independent draws, with rare states pooled until every cell expects fifty."""
    codes = (draws.reshape(-1, draws.shape[-1]) > 0) @ (1 << np.arange(draws.shape[-1]))
    order = np.argsort(-probabilities)
    expected, seen = probabilities[order] * len(codes), np.bincount(codes, minlength=len(probabilities))[order]
    cells = np.minimum(np.cumsum(expected) - expected, len(codes) - 50) // 50
    firsts = np.unique(cells, return_index=True)[1]
    return stats.chisquare(np.add.reduceat(seen, firsts), np.add.reduceat(expected, firsts)).pvalue > ALARM


def mean_fits(series, expected):
    """A t-test on the means of independent chains, which needs no estimate of their correlation."""
    return stats.ttest_1samp(series.mean(axis=1), expected).pvalue > ALARM


SMALL = {
    "twelve units": (twelve_units, 2),
    "ring": (lambda: magnet(10, 1), 1.2),
    "frustrated": (lambda: lehr.MaxCut(np.triu(np.ones((7, 7)), 1)), 0.8),
    "qubo": (lambda: random_problem(14, 0, form="max-qubo"), 400),
}
# Heat-bath draws are independent because each has a chain of its own, and tempering's because of the thinning.
INDEPENDENT = {
    "exact": {"draws": 10_000},
    "gibbs": {"chains": 20_000, "draws": 1, "warmup": 150, "thin": 1},
    "tempering": {"draws": 5000, "thin": 30},
}


@pytest.mark.parametrize("method", INDEPENDENT)
@pytest.mark.parametrize("name", SMALL)
def test_frequencies_are_boltzmanns(name, method):
    build, temperature = SMALL[name]
    problem = build()
    weights = log_weights(problem, temperature)
    samples = lehr.sample(problem, method=method, temperature=temperature, seed=0, **INDEPENDENT[method])
    assert frequencies_fit(samples.draws, special.softmax(weights))
    assert (samples.log_evidence, samples.log_evidence_error) == (pytest.approx(special.logsumexp(weights)), 0)
    assert not frequencies_fit(samples.draws, special.softmax(1.25 * weights)), "a wrong temperature must be noticed"


@pytest.mark.parametrize("method", ["auto", "gibbs", "tempering"])
def test_the_twelve_units_have_their_known_mean_energy(method):
    right, broken = (
        lehr.sample(twelve_units(), method=method, temperature=temperature, chains=32, seed=0)
        for temperature in (2, 2.1)
    )
    assert mean_fits(right.values, -18.6781)
    assert not mean_fits(broken.values, -18.6781)


def onsager_energy(temperature):
    doubled = 2 / temperature
    modulus = 2 * math.sinh(doubled) / math.cosh(doubled) ** 2
    return -(1 + 2 / math.pi * (2 * math.tanh(doubled) ** 2 - 1) * special.ellipk(modulus**2)) / math.tanh(doubled)


@pytest.mark.parametrize(("side", "temperature"), [(64, 3.0), (24, 1.8)])
def test_the_square_lattice_has_onsagers_energy(side, temperature):
    """The lattices are many correlation lengths wide, so their size changes the energy by less than 1e-5."""
    options = {
        "method": "gibbs",
        "chains": 24,
        "draws": 300,
        "warmup": 200,
        "thin": 2,
        "start": [1] * side**2,
        "seed": 0,
    }
    right, broken = (lehr.sample(magnet(side), temperature=factor * temperature, **options) for factor in (1, 1.02))
    assert mean_fits(right.values / side**2, onsager_energy(temperature))
    assert not mean_fits(broken.values / side**2, onsager_energy(temperature))


def one_hot_groups(groups, size, penalty=1000):
    """Groups of bits of which exactly one is set, and each bit's probability at temperature 1."""
    costs = np.random.default_rng(0).integers(0, 4, (groups, size))
    matrix = np.kron(np.eye(groups), penalty * (1 - 2 * np.eye(size))) + np.diag(costs.ravel())
    return lehr.Qubo(matrix, groups * penalty), special.softmax(-costs, axis=1).ravel()


def curie_weiss(size, field, temperature):
    """A fully connected magnet, and the probability that a spin is up."""
    ups = np.arange(size + 1)
    total = 2 * ups - size
    probabilities = special.softmax(stats.binom.logpmf(ups, size, 0.5) + (total**2 / 2 - field * total) / temperature)
    return lehr.Ising(-np.triu(np.ones((size, size)), 1), np.full(size, field)), np.full(
        size, probabilities @ ups / size
    )


def locked_pairs(count):
    """Pairs that no single flip can part, each in a field of its own."""
    fields = np.repeat(np.arange(count) % 3 - 1, 2)
    return lehr.Ising(np.kron(np.eye(count), [[0, -50], [0, 0]]), fields), special.expit(-4 * fields / 3)


HARD = {
    "global flip": (lambda: (magnet(10), np.full(100, 0.5)), 0.5),
    "cold magnet in a field": (lambda: curie_weiss(300, 0.02, 20), 20),
    "penalties": (lambda: one_hot_groups(12, 5), 1),
    "locked pairs": (lambda: locked_pairs(20), 3),
}


@pytest.mark.parametrize("name", HARD)
def test_auto_crosses_the_barriers_that_trap_single_flips(name):
    build, temperature = HARD[name]
    problem, probabilities = build()
    summary = lehr.sample(problem, temperature=temperature, seed=0).summary()
    ups = (summary.mean[1:] - problem.domain[0]) / (problem.domain[1] - problem.domain[0])
    bounds = stats.norm.isf(ALARM / 2 / problem.size) * np.sqrt(
        probabilities * (1 - probabilities) / (summary.ess[1:].min() / 2)
    )
    assert summary.ess.min() > 1000
    assert (np.abs(ups - probabilities) < bounds).all()


@pytest.mark.parametrize("name", ["penalties", "locked pairs"])
@pytest.mark.parametrize("chains", [1, 4])
def test_the_plain_heat_bath_warns_when_it_is_trapped(name, chains):
    build, temperature = HARD[name]
    with pytest.warns(lehr.ConvergenceWarning, match="had not mixed.*tempering"):
        samples = lehr.sample(build()[0], method="gibbs", temperature=temperature, chains=chains, seed=0)
    assert len(samples.warnings) == 1


def test_strongly_correlated_draws_are_pointed_out():
    with pytest.warns(lehr.ConvergenceWarning, match="worth only"):
        lehr.sample(magnet(16), method="gibbs", temperature=2.3, thin=1, draws=100, seed=0)


@pytest.mark.parametrize(("method", "temperature"), [("gibbs", 2.0), ("tempering", 0.4)])
def test_the_error_bar_of_log_z_covers_the_truth_and_is_not_much_too_wide(method, temperature):
    """Errors in units of their bars have unit variance, allowing 20% either way for the bars' own noise and caution."""
    problem, runs = magnet(40, 1), 50
    truth = 40 * math.log(2 * math.cosh(1 / temperature)) + math.log1p(math.tanh(1 / temperature) ** 40)
    options = {"method": "auto" if method == "gibbs" else method, "temperature": temperature}
    results = [lehr.sample(problem, seed=seed, **options) for seed in range(runs)]
    errors = np.array([(samples.log_evidence - truth) / samples.log_evidence_error for samples in results])

    def covers(errors):
        return 0.8**2 * stats.chi2.ppf(ALARM / 2, runs) < errors @ errors < 1.2**2 * stats.chi2.isf(ALARM / 2, runs)

    assert results[0].method == method
    assert max(samples.log_evidence_error for samples in results) < 0.2
    assert covers(errors)
    assert abs(errors.mean()) < 1.2 * SIGMAS / math.sqrt(runs)
    assert not covers(4 * errors)


@pytest.mark.parametrize("size", [1, 5, 6, 12, 15])
@pytest.mark.parametrize("kind", ["unit", "huge", "mixed"])
@pytest.mark.parametrize("temperature", [1e-3, 0.7, 1e4, 1e14])
def test_the_exact_log_z_is_the_naive_sum(size, kind, temperature):
    problem = random_problem(size, size, kind=kind)
    encoding = encode(problem)
    reference, log_sum, _ = log_partition(encoding.model, encoding.energy_unit / temperature)
    expected = special.logsumexp(log_weights(problem, temperature))
    assert log_sum - encoding.value(reference) / temperature == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("method", INDEPENDENT)
def test_clamping_gives_the_conditional_distribution(method):
    problem = random_problem(9, 1, form="max-qubo")
    states = naive.all_states(9, (0, 1))
    weights = log_weights(problem, 400)[(states[:, 0] == 1) & (states[:, 4] == 0)]
    samples = lehr.sample(problem, method=method, temperature=400, clamp={0: 1, 4: 0}, seed=0, **INDEPENDENT[method])
    assert (samples.draws[:, :, [0, 4]] == [1, 0]).all()
    assert frequencies_fit(np.delete(samples.draws, [0, 4], axis=2), special.softmax(weights))
    assert samples.log_evidence == pytest.approx(special.logsumexp(weights))
    assert samples.values[0, -1] == problem.evaluate(samples.draws[0, -1])


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_only_the_ratio_of_energy_to_temperature_matters(scale):
    problem = spin_glass(4, 0)
    plain = lehr.sample(problem, temperature=2, draws=100, seed=0)
    scaled = lehr.sample(lehr.Ising(problem.quadratic * scale), temperature=2 * scale, draws=100, seed=0)
    assert (plain.draws == scaled.draws).all()
    assert scaled.log_evidence == pytest.approx(plain.log_evidence)


@pytest.mark.parametrize("method", ["auto", "tempering"])
def test_extreme_temperatures_give_ground_states_and_coin_flips(method):
    cold, hot = (lehr.sample(magnet(6), method=method, temperature=extreme, seed=0) for extreme in (1e-300, 1e300))
    assert (cold.values == -72).all()
    assert hot.log_evidence == pytest.approx(36 * math.log(2))
    assert abs(hot.draws.mean()) < SIGMAS / math.sqrt(hot.draws.size)


def test_a_valley_that_tempering_cannot_weigh_is_reported():
    """With x₀ = 0 the penalties allow one state, which has a quarter of the weight but which no replica enters."""
    matrix = np.diag([19.0] + [100.0] * 29)
    matrix[0, 1:] = -100
    with pytest.warns(lehr.ConvergenceWarning):
        lehr.sample(lehr.Qubo(matrix), seed=0, start=np.zeros(30), warmup=4000)


def test_a_start_in_a_false_valley_does_not_bias_the_draws():
    matrix = np.diag([47.0] * 30 + [-8.0] * 70)
    matrix[:30, :30] -= 2 * np.triu(np.ones((30, 30)), 1)
    assert lehr.sample(lehr.Qubo(matrix), start=np.ones(100), seed=0).values.mean() == pytest.approx(-560, abs=1)


@pytest.mark.parametrize("chains", [4, 16])
def test_chains_stuck_at_their_common_start_are_reported(chains):
    two_magnets = lehr.Ising(np.kron(np.eye(2), -np.triu(np.ones((15, 15)), 1)))
    with pytest.warns(lehr.ConvergenceWarning, match="not mixed"):
        lehr.sample(two_magnets, method="gibbs", chains=chains, start=np.ones(30), seed=0)


@pytest.mark.parametrize("offset", [2**63 - 1, -(10**19)])
def test_values_beyond_int64_become_floats(offset):
    samples = lehr.sample(lehr.Ising({(0, 1): 4}, offset=offset), temperature=100, draws=20, seed=0)
    assert samples.values == pytest.approx(np.full(samples.values.shape, float(offset)))
