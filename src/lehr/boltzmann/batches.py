"""Mini-batches for a stage whose learning rate falls to zero, with Polyak-Ruppert averaging of its iterates.

Chains move between modes only when learning tilts the landscape, so the modes' depths swing about their right
values. The stage therefore ends on the mean of its later weights, not on the last.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import systematic_sample

# A final stage takes the most steps if that is quick, and no longer than the longest time.
_FEWEST_STEPS, _MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1200, 3000, 5, 150
_QUICK_SECONDS, _LONGEST_SECONDS = 2.0, 15.0
_TRIAL = 0.35
_AVERAGED, _GAP = 0.4, 10


class MiniBatches:
    """Patterns come up in proportion to their weights. Batches are whole, as a short one would jolt the model.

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
