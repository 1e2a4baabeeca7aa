"""Schedules of inverse temperatures, as dwave-samplers defines them."""

import math
import numbers
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of, whole_number
from lehr.binary.model import coupling_strengths
from lehr.dimod.biases import Biases
from lehr.run.budget import MAX_STEPS

SCHEDULE_TYPES = ("linear", "geometric", "custom")
_USUAL_SWEEPS = 1000
_LAST_EXCITATIONS = 0.01


def integer(name: str, value: object, lowest: int, highest: float = math.inf) -> int:
    """Like `whole_number`, but the wrong type is a `TypeError`, as dimod's users expect."""
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return whole_number(name, int(value), lowest, highest)


def natural_range(biases: Biases) -> list[float]:
    """From where the costliest flip is taken half the time, to where a sweep rarely makes even the cheapest."""
    if biases.smallest == math.inf:
        warnings.warn("every bias of the model is zero, so beta_range is arbitrary: [0.1, 1]", stacklevel=4)
        return [0.1, 1]
    weights, fields = biases.sizes[: len(biases.columns)], biases.sizes[len(biases.columns) :]
    largest_field = float((coupling_strengths(biases.starts, biases.columns, weights) + fields).max())
    # The cheapest flips are taken to be those of the variables that touch a smallest bias.
    weakest, cheap = weights == biases.smallest, fields == biases.smallest
    cheap[biases.columns[weakest]] = True
    cheap[biases.rows[weakest]] = True
    rarity = np.count_nonzero(cheap) / _LAST_EXCITATIONS
    return [math.log(2) / (2 * largest_field), math.log(rarity) / (2 * biases.smallest)]


def schedule(
    biases: Biases, kind: Any, beta_range: Any, custom: Any, num_sweeps: Any, hold: int
) -> tuple[NDArray[np.float64], Any]:
    """The betas, each to be held for `hold` sweeps, and the `beta_range` to report."""
    if one_of("beta_schedule_type", kind, SCHEDULE_TYPES) == "custom":
        return _custom(custom, beta_range, num_sweeps, hold), beta_range
    if custom is not None:
        raise InputError(f"beta_schedule needs beta_schedule_type='custom', not {kind!r}")
    sweeps = _USUAL_SWEEPS if num_sweeps is None else integer("num_sweeps", num_sweeps, 0, MAX_STEPS)
    if sweeps % hold:
        raise InputError(f"num_sweeps ({sweeps}) must be a multiple of num_sweeps_per_beta ({hold})")
    if beta_range is None:
        beta_range = natural_range(biases)
    return _between(*_ends(beta_range), sweeps // hold, kind), beta_range


def _ends(beta_range: Any) -> tuple[float, float]:
    error: type[Exception] = InputError
    try:
        if len(beta_range) == 2 and all(beta >= 0 for beta in beta_range):
            first, last = map(float, beta_range)
            return first, last
    except TypeError:
        error = TypeError
    raise error(f"beta_range must be two numbers that are not negative, not {beta_range!r}")


def _between(first: float, last: float, count: int, kind: str) -> NDArray[np.float64]:
    if count == 1:
        return np.array([last])
    if kind == "geometric" and min(first, last) == 0:
        raise InputError("a geometric schedule cannot have 0 in its beta_range; use beta_schedule_type='linear'")
    along = np.arange(count) / (count - 1)
    if max(first, last) == math.inf:
        return np.where(along == 0, first, np.where(along == 1, last, math.inf))
    if kind == "linear":
        return first + (last - first) * along
    return np.exp(math.log(first) + (math.log(last) - math.log(first)) * along)


def _custom(custom: Any, beta_range: Any, num_sweeps: Any, hold: int) -> NDArray[np.float64]:
    try:
        betas = np.asarray(() if custom is None else custom, np.float64)
    except (TypeError, ValueError):
        betas = np.empty(0)
    if betas.ndim != 1 or not len(betas):
        raise InputError("beta_schedule_type='custom' needs a beta_schedule that is a list of one or more numbers")
    if not betas.min() >= 0:
        raise InputError(f"betas must not be negative or NaN, but beta_schedule has {betas.min()}")
    if num_sweeps is not None and num_sweeps != len(betas) * hold:
        raise InputError(f"num_sweeps is {num_sweeps!r}, but beta_schedule makes {len(betas) * hold}; leave it out")
    if beta_range is not None and (beta_range[0], beta_range[-1]) != (betas[0], betas[-1]):
        raise InputError(f"beta_range is {beta_range!r}, but beta_schedule goes from {betas[0]} to {betas[-1]}")
    return betas
