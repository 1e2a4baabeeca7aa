"""Points with their log densities, by which a checkpoint sees that the user's function has changed."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.mcmc.density import Density
from lehr.mcmc.user_hooks import is_weighted
from lehr.numerics.random import stream
from lehr.numerics.user_random import new_random
from lehr.run.budget import now
from lehr.run.stages import RunSummary

_MAX_NEIGHBOURS, _MAX_NUMBERS, _PROBING_SECONDS = 200, 2**16, 0.005
_DISTANCES = (0.5, 1.0, 2.0, 4.0)


def probes_near(
    density: Density, propose: Callable[..., Any] | None, known: Sequence[tuple[Any, float]], evaluations: int
) -> RunSummary:
    """The `known` points and values, and in turn with them as many neighbours as the run's speed affords.

    No draw lies beyond a constraint, so only neighbours can show that one was relaxed.
    """
    most = max(2, _MAX_NUMBERS // density.size)
    count = min(_MAX_NEIGHBOURS, most, int(_PROBING_SECONDS * evaluations / max(now(), 1e-9))) if known else 0
    near = [(x, density.value_at_probe(x)) for x in _neighbours(density, propose, [x for x, _ in known], count)]
    pairs = [pair for pairs in itertools.zip_longest(known[:most], near) for pair in pairs if pair]
    return {"probes": np.array([x for x, _ in pairs]), "probe_values": np.array([value for _, value in pairs])}


def _neighbours(
    density: Density, propose: Callable[..., Any] | None, points: Sequence[NDArray[Any]], count: int
) -> Iterator[NDArray[Any]]:
    """Where the user has proposals, their function may be safe only at what those make."""
    generator = stream(0)
    rng = new_random(generator, compiled=False)
    for k in range(count):
        x, first, second = (points[index] for index in generator.integers(len(points), size=3))
        if propose is None:
            x = x + _DISTANCES[k % len(_DISTANCES)] * (first - second)
        else:
            with contextlib.suppress(Exception):
                proposed = getattr(propose, "py_func", propose)(x.copy(), rng, *density.extra)
                x = np.array(proposed[0] if is_weighted(proposed) else proposed, x.dtype).reshape(x.shape)
        low, high = density.bounds
        if ((low <= x) & (x <= high) if propose else density.bounds.holds(x)).all():
            yield x
