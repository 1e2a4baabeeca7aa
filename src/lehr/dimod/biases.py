"""A dimod model's biases over spins, taken straight to an integer model.

Going through `lehr.Ising` would be shorter, but building its sparse matrix takes longer than a small anneal.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import dimod
import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.coefficients import sums_exactly
from lehr.binary.encoding import integer_model
from lehr.binary.model import SpinModel
from lehr.binary.two_valued import LARGEST_TOTAL
from lehr.jit.decorators import kernel

# Rounding may move a bias by half this share of the lowest temperature, or of the smallest bias if that is more.
_RESOLUTION = 2.0**-13


class Biases:
    """Couplings listed under their lower variable, as in a `SpinModel`.

    Attributes:
        values: The couplings and then the fields.
        sizes: Their absolute values.
        smallest: The least size that is not zero; infinite if there is none.
    """

    def __init__(self, bqm: Any, labels: Sequence[Hashable]) -> None:
        spins = bqm if bqm.vartype is dimod.SPIN else bqm.change_vartype(dimod.SPIN, inplace=False)
        fields, (heads, tails, weights), _ = spins.to_numpy_vectors(None if isinstance(labels, range) else labels)
        self.starts = np.zeros(len(fields) + 1, np.int64)
        self.rows, self.columns = np.empty((2, len(weights)), np.int32)
        self.values = np.empty(len(weights) + len(fields))
        self.values[len(weights) :] = fields
        pairs = np.asarray(heads, np.int32), np.asarray(tails, np.int32), np.asarray(weights, np.float64)
        _sort_by_row(*pairs, self.starts, self.rows, self.columns, self.values)
        self.sizes = np.abs(self.values)
        self.smallest, total, self._whole_quarters = _survey(self.sizes)
        if not total + abs(float(bqm.offset)) < LARGEST_TOTAL:
            raise InputError(f"the model's biases and offset must be finite, and add up to less than {LARGEST_TOTAL:g}")

    def model(self, lowest_temperature: float) -> tuple[SpinModel, float]:
        """An integer model that behaves the same down to this temperature, and the size of its unit."""
        # Whole biases over bits are whole quarters over spins.
        quarters = 4 * self.values
        if self._whole_quarters and sums_exactly(quarters):
            quarters = quarters.astype(np.int64)
        coarsest = 4 * _RESOLUTION * max(lowest_temperature, self.smallest)
        model, unit, _ = integer_model(self.starts, self.columns, quarters, coarsest=coarsest)
        return model, unit / 4


@kernel
def _survey(sizes: NDArray[np.float64]) -> tuple[float, float, bool]:
    smallest, total, whole = math.inf, 0.0, True
    for size in sizes:
        smallest = size if 0 < size < smallest else smallest
        total += size
        whole &= 4 * size == np.floor(4 * size)
    return smallest, total, whole


@kernel
def _sort_by_row(
    heads: NDArray[np.int32],
    tails: NDArray[np.int32],
    weights: NDArray[np.float64],
    starts: NDArray[np.int64],
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
) -> None:
    """A counting sort. Each of `starts` first marks its row's end, and moves back as the row fills."""
    for k in range(len(weights)):
        starts[min(heads[k], tails[k])] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for k in range(len(weights) - 1, -1, -1):
        row = min(heads[k], tails[k])
        starts[row] -= 1
        rows[starts[row]], columns[starts[row]], values[starts[row]] = row, max(heads[k], tails[k]), weights[k]
