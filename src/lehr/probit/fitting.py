"""Fitting a probit regression, for the estimator and for the command."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.samplers import Hmc
from lehr.api.samples import Samples
from lehr.probit.design import Design
from lehr.probit.posterior import ProbitPosterior
from lehr.sampling import sample

# Trajectories diverge at a cliff unless their steps are short.
_CAREFUL = Hmc(acceptance=0.95)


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
    method = _CAREFUL if posterior.has_cliff() else Hmc()
    return design, posterior.in_users_units(sample(posterior, method=method, **options))
