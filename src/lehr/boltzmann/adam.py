"""Adam (Kingma and Ba, 2015), which gives every weight a step of its own."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import quotient, square_root
from lehr.jit.vectors import aligned_zeros, load, store

LANES = 16
# Biases are few and must go far, so they move this many times faster than weights.
BIAS_HASTE = 3.0
_MOMENTUM, _MEMORY, _TINY = 0.8, 0.99, 1e-12


class Pace(NamedTuple):
    rate: np.float32
    decay: np.float32


@inline
def pace_at(rate: float, decay: float, updates: int) -> Pace:
    """The averages start from zero, which the rate makes up for."""
    fullness = math.sqrt(1 - _MEMORY ** (updates + 1.0)) / (1 - _MOMENTUM ** (updates + 1.0))
    return Pace(np.float32(rate * fullness), np.float32(decay))


@inline
def adapt(
    values: NDArray[np.float32],
    first: int,
    slopes: NDArray[np.float32],
    averages: NDArray[np.float32],
    count: int,
    pace: Pace,
) -> None:
    """Move `count` values from `first` on up their slopes, less the decay, and leave the changes in `slopes`.

    The count is a multiple of `LANES`, and `averages` is twice as long.
    """
    for k in range(0, count, LANES):
        value = load(values, first + k, LANES)
        slope = load(slopes, k, LANES) - value * pace.decay
        # The tiny terms keep slow denormal numbers away from weights whose slope is always zero.
        mean = load(averages, 2 * k, LANES) * _MOMENTUM + slope * (1 - _MOMENTUM) + _TINY - _TINY
        square = load(averages, 2 * k + LANES, LANES) * _MEMORY + (slope * slope + _TINY) * (1 - _MEMORY)
        change = quotient(mean * pace.rate, square_root(square))
        store(averages, 2 * k, mean)
        store(averages, 2 * k + LANES, square)
        store(slopes, k, change)
        store(values, first + k, value + change)


class Adam:
    """For one array, whose changes it works out. It keeps a copy of the values, padded to whole vectors."""

    def __init__(self, size: int) -> None:
        width = -(-size // LANES) * LANES
        self._values, self._slopes, self._averages = (aligned_zeros((k * width,), np.float32) for k in (1, 1, 2))
        self._size, self._updates = size, 0

    def changes(self, values: NDArray[np.float32], slopes: NDArray[np.float32], rate: float, decay: float) -> Any:
        self._values[: self._size], self._slopes[: self._size] = values.ravel(), slopes.ravel()
        _adapt_all(self._values, self._slopes, self._averages, float(rate), float(decay), self._updates)
        self._updates += 1
        return self._slopes[: self._size].reshape(values.shape)


@kernel
def _adapt_all(
    values: NDArray[np.float32],
    slopes: NDArray[np.float32],
    averages: NDArray[np.float32],
    rate: float,
    decay: float,
    updates: int,
) -> None:
    adapt(values, 0, slopes, averages, len(values), pace_at(rate, decay, updates))
