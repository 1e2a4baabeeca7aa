"""How often `sample` with no settings is right, over many seeds. Nothing here is timed."""

import collections
import statistics
import warnings

import numba
import numpy as np

import lehr
from benchmarks.harness import benchmark
from benchmarks.mcmc.hard_models import centred_schools, hard_posteriors, neals_funnel

_SEEDS = 50
# In true standard deviations. A share of 0.2 must lie between 0.14 and 0.26.
_MEAN_TOLERANCE, _SD_TOLERANCE = 0.15, 0.2
_OUTCOMES = "right", "right, warned", "wrong, warned", "wrong in silence", "crashed"


def density_of(posterior, *, gradient):
    both = posterior.log_prob
    log_prob = both if gradient else numba.njit(lambda x, data: both(x, data)[0])
    return lehr.Density(log_prob, len(posterior.bounds), posterior.data, gradient, bounds=posterior.bounds)


def tally(posterior, means, sds, *, gradient, seeds=_SEEDS):
    density, outcomes, evaluations = density_of(posterior, gradient=gradient), collections.Counter(), []
    for seed in range(seeds):
        try:
            with warnings.catch_warnings(action="ignore"):
                samples = lehr.sample(density, seed=seed, threads=1)
        except (ArithmeticError, ValueError):
            outcomes["crashed"] += 1
            continue
        scores = (posterior.reported(samples.draws) - means) / sds
        errors = np.abs(scores.mean(axis=(0, 1))).max(), np.abs(scores.std(axis=(0, 1)) - 1).max()
        if errors[0] < _MEAN_TOLERANCE and errors[1] < _SD_TOLERANCE:
            outcomes["right, warned" if samples.warnings else "right"] += 1
        else:
            outcomes["wrong, warned" if samples.warnings else "wrong in silence"] += 1
        evaluations.append(samples.evaluations)
    row = {"target": posterior.name, "gradient": "yes" if gradient else "no"}
    row |= {outcome: str(outcomes[outcome]) for outcome in _OUTCOMES}
    return row | {"evaluations, median": f"{statistics.median(evaluations or [0]):,.0f}"}


@benchmark(cores=1)
def default_sampling(settings):
    for case in hard_posteriors(settings.data / "posteriordb"):
        # A random walk spends its whole allowance of seconds on a funnel.
        for gradient in (True,) if case[0].log_prob in (centred_schools, neals_funnel) else (True, False):
            yield tally(*case, gradient=gradient)
