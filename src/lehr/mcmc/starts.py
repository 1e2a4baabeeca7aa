"""Where chains begin."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import kernel
from lehr.mcmc.density import Density
from lehr.mcmc.parameters import Floats, constrain

_TRIES, _TRIES_PER_SCALE = 1000, 50
_SCALES = (2.0, 0.5, 10.0, 0.05, 100.0)


def given_starts(density: Density, start: Any, chains: int, *, discrete: bool) -> list[NDArray[Any]]:
    """The user's states, one for each chain. With `discrete`, whole numbers stay whole and may lie on the bounds."""
    listed = (isinstance(start, list | tuple) or (isinstance(start, np.ndarray) and start.ndim)) and len(start)
    several = listed and (isinstance(start[0], Mapping) or np.ndim(start[0]) > 0)
    states = list(start) if several else [start]
    if len(states) not in (1, chains):
        raise InputError(f"start must be one state or one for each of the {chains} chains, not {len(states)}")
    points = [density.as_point("start", state) for state in states]
    numbers = [part for state in states for part in (state.values() if isinstance(state, Mapping) else [state])]
    if discrete and all(np.asarray(part).dtype.kind in "biu" for part in numbers):
        points = [point.astype(np.int64) for point in points]
    low, high = density.bounds
    for x in points:
        inside = (low <= x) & (x <= high) if discrete else density.bounds.holds(x)
        if not inside.all():
            k = int(inside.argmin())
            raise InputError(f"start has {density.labels[k]} = {x[k]}, which is not within its bounds")
        if density.value_and_gradient(x)[0] == -math.inf:
            raise InputError("log_prob is -inf at start; chains must begin where the density is above zero")
    return points * (chains // len(points))


def random_start(density: Density, generator: np.random.Generator) -> Floats:
    """A point near the origin of the unconstrained coordinates, at which the density is above zero."""
    x, scratch = np.zeros(density.size), np.zeros((2, density.size))
    for attempt in range(_TRIES):
        scale = _SCALES[attempt // _TRIES_PER_SCALE % len(_SCALES)]
        # Where a constraint is not in the bounds, it is most often that everything is positive.
        y = generator.uniform(-scale * (attempt % 5 < 4), scale, density.size)
        if _constrain(density.bounds, y, x, *scratch) > -math.inf and density.value_and_gradient(x)[0] > -math.inf:
            return x
    raise InputError(f"log_prob is -inf at all of {_TRIES:,} random points; give bounds, or a start")


def scales_at(density: Density, starts: list[Floats]) -> Floats:
    """A first guess at each unconstrained coordinate's scale, from how steep the density is."""
    x, derivatives, jacobian_gradient = np.zeros((3, density.size))
    steepness = np.zeros(density.size)
    for start in starts:
        _constrain(density.bounds, density.bounds.freed(start), x, derivatives, jacobian_gradient)
        steepness += np.abs(np.asarray(density.value_and_gradient(start)[1]) * derivatives + jacobian_gradient) / len(
            starts
        )
    return np.array(np.clip(np.where(steepness > 0, steepness, 1), 1e-2, 1e100) ** -0.5)


@kernel
def _constrain(bounds: Any, y: Floats, x: Floats, derivatives: Floats, jacobian_gradient: Floats) -> Any:
    return constrain(bounds, y, x, derivatives, jacobian_gradient)
