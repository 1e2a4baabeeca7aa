"""Finding a feasible state to begin from, where infinite costs leave a search nothing to follow."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.budget import now
from lehr.search.job import ProblemJob
from lehr.search.spaces import Bits, Permutation, Reals

_PULLS = 0.3, 0.6, 0.8, 0.9, 0.97, 1.0
_ENOUGH = 4
_SHARE_OF_TIME = 0.2


def feasible_starts(job: ProblemJob) -> list[NDArray[Any]]:
    """Feasible states among random ones that are pulled ever nearer to either bound, to zero or to the middle.

    Capacities, quotas and radii are met there, however small a part of the space they leave.
    """
    found, deadline = [], now() + _SHARE_OF_TIME * (job.budget.seconds or math.inf)
    for state in () if isinstance(job.problem.space, Permutation) else _probes(job):
        if abs(job.problem.value_of(state)) < math.inf:
            found.append(state)
        if len(found) == _ENOUGH or now() > deadline:
            break
    return found


def _probes(job: ProblemJob) -> Iterator[NDArray[Any]]:
    space, generator = job.problem.space, job.stream(0, 1)
    anchors = [space.low, space.high]
    if not isinstance(space, Bits):
        anchors += [np.clip(0, space.low, space.high), (space.low + space.high) / 2]
    for pull in _PULLS:
        for anchor, state in zip(anchors, job.problem.random_states(generator, len(anchors)), strict=True):
            pulled = state + pull * (anchor[: len(state)] - state)
            # Rounding at random pulls bits too.
            pulled = pulled if isinstance(space, Reals) else np.floor(pulled + generator.random(len(state)))
            yield np.clip(pulled, space.low[: len(state)], space.high[: len(state)]).astype(space.dtype)
