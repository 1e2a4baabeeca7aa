"""What samplers need to summarise their draws so far, and to go on from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.stages import Stage

_SPREAD_DRAWS = 64


def begun_at(stage: Stage, steps: Sequence[int]) -> Stage:
    """The stage, in which each task has taken so many steps already."""
    for progress, taken in zip(stage.progress, steps, strict=True):
        progress.position = progress.taken = taken
    return stage


def spread_draws(draws: NDArray[Any], values: NDArray[Any], made: NDArray[np.int64]) -> list[tuple[Any, float]]:
    """Some draws with their values, evenly from the first `made` of each chain."""
    chains, rows = np.nonzero(np.arange(values.shape[1]) < made[:, None])
    every = 1 + len(rows) // _SPREAD_DRAWS
    return list(zip(draws[chains[::every], rows[::every]], values[chains[::every], rows[::every]], strict=True))
