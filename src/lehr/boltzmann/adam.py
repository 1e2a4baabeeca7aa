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
BIAS_RATE_FACTOR = 3.0
_MOMENTUM, _MEMORY, _TINY = 0.8, 0.99, 1e-12


class AdamRates(NamedTuple):
    rate: np.float32
    decay: np.float32


@inline
def adam_rates(rate: float, decay: float, updates: int) -> AdamRates:
    """The averages start from zero, which the rate makes up for."""
    bias_correction = math.sqrt(1 - _MEMORY ** (updates + 1.0)) / (1 - _MOMENTUM ** (updates + 1.0))
    return AdamRates(np.float32(rate * bias_correction), np.float32(decay))


@inline
def adam_step(
    values: NDArray[np.float32],
    first: int,
    gradients: NDArray[np.float32],
    averages: NDArray[np.float32],
    count: int,
    adam: AdamRates,
) -> None:
    """Move `count` values from `first` on up their gradients, less the decay, and leave the changes in `gradients`.

    The count is a multiple of `LANES`, and `averages` is twice as long.
    """
    for k in range(0, count, LANES):
        value = load(values, first + k, LANES)
        gradient = load(gradients, k, LANES) - value * adam.decay
        # The tiny terms keep slow denormal numbers away from weights whose gradient is always zero.
        mean = load(averages, 2 * k, LANES) * _MOMENTUM + gradient * (1 - _MOMENTUM) + _TINY - _TINY
        square = load(averages, 2 * k + LANES, LANES) * _MEMORY + (gradient * gradient + _TINY) * (1 - _MEMORY)
        change = quotient(mean * adam.rate, square_root(square))
        store(averages, 2 * k, mean)
        store(averages, 2 * k + LANES, square)
        store(gradients, k, change)
        store(values, first + k, value + change)


class Adam:
    """For one array, whose changes it works out. It keeps a copy of the values, padded to whole vectors."""

    def __init__(self, size: int) -> None:
        width = -(-size // LANES) * LANES
        self._values, self._gradients, self._averages = (aligned_zeros((k * width,), np.float32) for k in (1, 1, 2))
        self._size, self._updates = size, 0

    def changes(self, values: NDArray[np.float32], gradients: NDArray[np.float32], rate: float, decay: float) -> Any:
        self._values[: self._size], self._gradients[: self._size] = values.ravel(), gradients.ravel()
        _step_all(self._values, self._gradients, self._averages, float(rate), float(decay), self._updates)
        self._updates += 1
        return self._gradients[: self._size].reshape(values.shape)


@kernel
def _step_all(
    values: NDArray[np.float32],
    gradients: NDArray[np.float32],
    averages: NDArray[np.float32],
    rate: float,
    decay: float,
    updates: int,
) -> None:
    adam_step(values, 0, gradients, averages, len(values), adam_rates(rate, decay, updates))
