import math

import numba
import numpy as np
import pytest
from scipy import stats

import lehr
from tests.mcmc.targets import banana, correlated, normal_density, skewed, two_modes, worst_misfit

pytestmark = pytest.mark.filterwarnings("ignore::lehr.ConvergenceWarning")
every_case = pytest.mark.parametrize("build", [correlated, skewed, banana])
STANDARD = [(lambda x: x[..., 0], stats.norm())]


@every_case
@pytest.mark.parametrize(
    "method", ["auto", "metropolis", "mala", lehr.Hmc(metric="low-rank"), lehr.Hmc(metric="diagonal")], ids=str
)
def test_draws_follow_the_density(build, method):
    case = build()
    samples = lehr.sample(case.density, method=method, draws=10_000, seed=0)
    assert worst_misfit(samples.draws, case.marginals) < 4.5
    assert samples.summary().ess.min() > 2000
    assert samples.values[1, 7] == pytest.approx(case.density.evaluate(samples.draws[1, 7]))


@every_case
def test_tempering_follows_the_density_and_finds_its_integral(build):
    case = build()
    samples = lehr.sample(case.density, method="tempering", seed=0)
    assert worst_misfit(samples.draws, case.marginals) < 4.5
    assert abs(samples.log_evidence - case.log_evidence) < 4 * samples.log_evidence_error < 0.3


def test_the_same_test_rejects_mala_with_the_misprinted_proposal_density():
    """In print the proposal's density has no τ before the gradient, and 2τ below where 4τ belongs."""

    def chains(log_proposal, tau=0.5):
        generator, x, kept = np.random.default_rng(0), np.zeros(4), []
        for _ in range(5000):
            y = x - tau * x + math.sqrt(2 * tau) * generator.normal(size=4)
            log_ratio = (x**2 - y**2) / 2 + log_proposal(y, x, tau) - log_proposal(x, y, tau)
            kept.append(x := np.where(np.log(generator.random(4)) < log_ratio, y, x))
        return np.array(kept).T[:, :, None]

    assert worst_misfit(chains(lambda x, y, tau: -((x - x - y) ** 2) / (2 * tau)), STANDARD) > 4.5
    assert worst_misfit(chains(lambda x, y, tau: -((x - tau * x - y) ** 2) / (2 * tau)), STANDARD) > 4.5
    assert worst_misfit(chains(lambda x, y, tau: -((x - tau * x - y) ** 2) / (4 * tau)), STANDARD) < 4.5
    ours = lehr.sample(normal_density([0], np.eye(1)), method=lehr.Mala(step=0.5), draws=20_000, seed=0)
    assert worst_misfit(ours.draws, STANDARD) < 4.5


@pytest.mark.parametrize("tau", [0.2, 1.0])
def test_langevin_has_the_bias_that_theory_gives_and_says_so(tau):
    samples = lehr.sample(normal_density([0], np.eye(1)), method=lehr.Langevin(step=tau), draws=20_000, seed=0)
    assert samples.draws.var() == pytest.approx(1 / (1 - tau / 2), rel=0.03)
    assert "biased" in samples.warnings[0]


def test_tuned_langevin_is_near_enough():
    case = correlated()
    draws = lehr.sample(case.density, method="langevin", seed=0).draws
    assert [pick(draws).std() / law.std() for pick, law in case.marginals] == pytest.approx([1] * 4, abs=0.12)


@pytest.mark.parametrize("method", ["hmc", "metropolis"])
def test_a_temperature_flattens_the_density_but_not_the_jacobian(method):
    density = lehr.Density(lambda x: (-x[0], [-1.0]), 1, gradient=True, bounds=(0, None))
    draws = lehr.sample(density, method=method, temperature=3, seed=0).draws
    assert worst_misfit(draws, [(lambda x: x[..., 0], stats.expon(scale=3))]) < 4.5


@pytest.mark.parametrize("method", ["hmc", "mala", "metropolis", "tempering"])
def test_minus_infinity_is_a_wall_and_no_divergence(method):
    walled = numba.njit(lambda x: (-(x[0] ** 2) / 2 if x[0] > 0.5 else -np.inf, -x))
    samples = lehr.sample(lehr.Density(walled, 1, gradient=True), method=method, draws=5000, seed=0)
    assert worst_misfit(samples.draws, [(lambda x: x[..., 0], stats.truncnorm(0.5, np.inf))]) < 4.5
    assert samples.divergences == 0
    assert samples.log_evidence in (None, pytest.approx(math.log(stats.norm.sf(0.5) * math.sqrt(math.tau)), abs=0.05))


@pytest.mark.parametrize("compiled", [False, True])
def test_an_asymmetric_proposal_of_ones_own(compiled):
    def propose(x, rng):
        factor = math.exp(rng.gauss(0.0, 1.0))
        return x * factor, math.log(factor)

    wrap = numba.njit if compiled else lambda function: function
    density = lehr.Density(wrap(lambda x: 2 * math.log(x[0]) - x[0]), 1)
    samples = lehr.sample(density, method=lehr.Metropolis(propose=wrap(propose)), start=[1.0], seed=0)
    assert worst_misfit(samples.draws, [(lambda x: x[..., 0], stats.gamma(3))]) < 4.5


@pytest.mark.parametrize("compiled", [False, True])
def test_discrete_states_within_bounds(compiled):
    def step(x, rng, weights):
        x[0] += 2 * rng.randrange(2) - 1
        return x

    wrap, weights = numba.njit if compiled else lambda function: function, np.array([1.0, 5, 2, 0.5, 4])
    density = lehr.Density(wrap(lambda x, weights: math.log(weights[x[0]])), 1, weights, bounds=(0, 4))
    samples = lehr.sample(density, method=lehr.Metropolis(propose=wrap(step)), start=[0], draws=3000, seed=0)
    assert np.bincount(samples.draws.ravel()) / 12_000 == pytest.approx(weights / weights.sum(), abs=0.025)


@pytest.mark.parametrize("seed", range(2))
def test_tempering_weighs_modes_that_no_chain_would_cross_to(seed):
    density = lehr.Density(two_modes, 4, 20.0)
    samples = lehr.sample(density, method="tempering", seed=seed)
    assert (samples.draws.sum(axis=2) > 20).mean() == pytest.approx(0.2, abs=0.04)
    assert (samples.log_evidence, samples.warnings) == (pytest.approx(0, abs=0.1), ())
    assert samples.round_trips > 500


@pytest.mark.parametrize("reference", [stats.norm(3, 8), stats.multivariate_normal([3, 3], 60)], ids=["each", "joint"])
def test_a_reference_of_ones_own(reference):
    method = lehr.Tempering(reference=reference, rungs=6)
    samples = lehr.sample(lehr.Density(two_modes, 2, 10.0), method=method, chains=2, warmup=400, thin=1, seed=0)
    assert abs(samples.log_evidence) < 4 * samples.log_evidence_error < 0.6


def test_the_error_of_the_evidence_matches_its_scatter():
    case = banana()
    runs = [lehr.sample(case.density, method="tempering", draws=300, thin=2, seed=seed) for seed in range(20)]
    scores = [(run.log_evidence - case.log_evidence) / run.log_evidence_error for run in runs]
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.6


@pytest.mark.parametrize("size", [30, 400])
def test_the_metric_finds_a_few_strong_correlations(size):
    generator = np.random.default_rng(0)
    factors, scales = generator.normal(size=(size, 3)), np.exp(generator.normal(0, 3, size))
    covariance = (np.eye(size) + 10 * factors @ factors.T) * scales * scales[:, None]
    samples = lehr.sample(normal_density(np.zeros(size), covariance), draws=250, seed=0)
    assert samples.draws.var(axis=(0, 1)) / np.diag(covariance) == pytest.approx(np.ones(size), abs=0.3)
    assert samples.summary().ess[1:].min() > 300
