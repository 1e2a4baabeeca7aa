"""Adam (Kingma and Ba, 2015) on mini-batches, at a rate that falls to zero, with Polyak-Ruppert averaging.

Chains move between modes only when learning tilts the landscape, so the modes' depths swing about their right
values. A stage therefore ends on the mean of its later weights, not on the last.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import systematic_sample
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import quotient, square_root
from lehr.jit.vectors import aligned_zeros, load, store

LANES = 16
# Biases are few and must go far, so they move this many times faster than weights.
BIAS_RATE_FACTOR = 3.0
_MOMENTUM, _MEMORY, _TINY = 0.8, 0.99, 1e-12
# A final stage takes up to 3,000 steps if they fit into the quick time, and never more than the longest time.
_FEWEST_STEPS, _MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1200, 3000, 5, 150
_QUICK_SECONDS, _LONGEST_SECONDS = 2.0, 15.0
_TRIAL = 0.35
_AVERAGED, _GAP = 0.4, 10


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


class MiniBatches:
    """Patterns come up in proportion to their weights. Batches are whole, as a short one has a noisier gradient.

    Args:
        done: The epochs of this stage that a checkpoint's run had made. The learning rate falls on from there.
    """

    def __init__(self, weights: NDArray[np.float64], size: int, generator: np.random.Generator, done: float) -> None:
        self._weights, self._size, self._generator = weights, size, generator
        self.per_epoch = max(np.count_nonzero(weights) / size, 1)
        self._skipped = round(done * self.per_epoch)
        self._queue = np.zeros((0, size), np.intp)
        self._sums: list[NDArray[Any]] = []
        self._terms = 0

    def steps(self, epochs: float | None, step_seconds: float, *, final: bool) -> int:
        usual = max(
            min(_QUICK_SECONDS / step_seconds, _MOST_STEPS, _MOST_EPOCHS * self.per_epoch),
            _FEWEST_STEPS,
            _FEWEST_EPOCHS * self.per_epoch,
        )
        usual = min(usual, _LONGEST_SECONDS / step_seconds) * (1 if final else _TRIAL)
        return max(math.ceil(epochs * self.per_epoch if epochs else usual) - self._skipped, 1)

    def take(self, count: int) -> NDArray[np.intp]:
        """A row for each batch."""
        self._enqueue(count)
        taken, self._queue = self._queue[:count], self._queue[count:]
        return taken

    def _enqueue(self, count: int) -> None:
        while len(self._queue) < count:
            fresh = systematic_sample(self._weights, math.ceil(self.per_epoch) * self._size, self._generator)
            self._queue = np.r_[self._queue, fresh.reshape(-1, self._size)]

    def advance(
        self,
        first: int,
        last: int,
        total: int,
        train: Callable[[NDArray[np.intp], NDArray[np.float64]], None],
        arrays: Sequence[NDArray[Any]],
    ) -> None:
        """`train` is given batches and the share of the rate for each, and changes the `arrays`."""
        first, last, total = (step + self._skipped for step in (first, last, total))
        while first < last:
            end = min(first - first % _GAP + _GAP, last)
            # Training may draw from the generator too, so the turns to draw must not depend on where a call ends.
            self._enqueue(min(_GAP - first % _GAP, total - first))
            train(self.take(end - first), 1 - np.arange(first, end) / total)
            if end % _GAP == 0 and end > (1 - _AVERAGED) * total:
                self._sums = self._sums or [np.zeros_like(array) for array in arrays]
                self._terms += 1
                for array, sums in zip(arrays, self._sums, strict=True):
                    sums += array
            first = end
        for array, sums in zip(arrays, self._sums if last == total else (), strict=False):
            array[:] = sums / self._terms
