"""Variables as units: one for a variable of two values, and otherwise a group with one for each value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.network import MAX_UNITS


class VariableUnits:
    """`sizes` lists how many values each variable has. Values are numbered from 0, and −1 is a missing one."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = list(sizes)
        self.starts = np.cumsum([0, *(1 if size == 2 else size for size in sizes)])
        self.n_units = int(self.starts[-1])
        self.groups = [
            list(range(start, start + size)) for start, size in zip(self.starts, sizes, strict=False) if size != 2
        ]
        if self.n_units > MAX_UNITS:
            raise InputError(
                f"the columns need {self.n_units:,} units, one for each bit and each category, and the limit is "
                f"{MAX_UNITS:,}; the widest has {max(sizes):,} values"
            )

    def signs(self, codes: NDArray[Any]) -> Signs:
        values = [value for size in self.sizes for value in ([1] if size == 2 else range(size))]
        spread = np.repeat(codes.astype(np.int16), np.diff(self.starts), axis=1)
        return (2 * (spread == values).view(np.int8) - 1) * (spread >= 0)  # type: ignore[no-any-return]

    def probs(self, means: NDArray[Any], variable: int) -> NDArray[np.float64]:
        """A column for each of the variable's values, from the units' means or signs."""
        on = (1.0 + means[:, self.starts[variable] : self.starts[variable + 1]]) / 2
        return np.c_[1 - on, on] if self.sizes[variable] == 2 else on / on.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
