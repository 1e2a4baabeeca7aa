"""Fitting a probit regression and predicting from it, for the estimator and for the command."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lehr.api.samplers import Hmc
from lehr.api.samples import Samples
from lehr.mcmc.parameters import Floats
from lehr.probit.design import Design
from lehr.probit.posterior import ProbitPosterior
from lehr.sampling import sample

# Trajectories diverge at a cliff unless their steps are short.
_SHORT_STEPS = Hmc(acceptance=0.95)
_NUMBERS_AT_ONCE = 2**21


def fit_probit(
    names: Sequence[str],
    columns: Sequence[NDArray[Any]],
    outcomes: NDArray[np.bool_],
    prior_scale: float,
    **options: Any,
) -> tuple[Design, Samples]:
    """Columns are float arrays, or arrays of strings. The options are `sample`'s."""
    design = Design.of(names, columns)
    posterior = ProbitPosterior(design.matrix(columns, len(outcomes)), outcomes, prior_scale, design.names)
    method = _SHORT_STEPS if posterior.has_cliff() else Hmc()
    return design, posterior.in_users_units(sample(posterior, method=method, **options))


def probabilities(samples: Samples, features: Floats, quantiles: Sequence[float] = ()) -> Floats:
    """For each row, the posterior predictive probabilities of outcomes 0 and 1, and then quantiles of the second."""
    draws = samples.draws.reshape(-1, samples.draws.shape[2])
    found, height = np.zeros((len(features), 2 + len(quantiles))), max(1, _NUMBERS_AT_ONCE // len(draws))
    for top in range(0, len(features), height):
        t, rows = features[top : top + height] @ draws[:, 1:].T + draws[:, 0], found[top : top + height]
        # The smaller probability is the one to average, as one minus it would round to 1.
        ones_likelier = t.mean(axis=1) > 0
        smaller = special.ndtr(np.where(ones_likelier[:, None], -t, t)).mean(axis=1)
        rows[:, 0] = np.where(ones_likelier, smaller, 1 - smaller)
        rows[:, 1] = np.where(ones_likelier, 1 - smaller, smaller)
        if len(quantiles):
            rows[:, 2:] = special.ndtr(np.quantile(t, quantiles, axis=1).T)
    return found
