"""The design matrix of columns of numbers and of text, with dummy coding for the text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.ordering import category_order
from lehr.mcmc.parameters import Floats

MAX_COLUMNS, MAX_CELLS = 2000, 10**9
_MIN_ROWS_FOR_NAMES = 20


@dataclass(frozen=True)
class Design:
    """The columns' names, and the sorted categories of those that are text. Each but the first becomes a column."""

    columns: Sequence[str]
    categories: Sequence[list[str] | None]

    @classmethod
    def of(cls, names: Sequence[str], columns: Sequence[NDArray[Any]]) -> Self:
        design = cls(names, [None if column.dtype == float else _categories(column) for column in columns])
        for name, found, column in zip(names, design.categories, columns, strict=True):
            if found and (len(found) > MAX_COLUMNS or len(found) == len(column) >= _MIN_ROWS_FOR_NAMES):
                raise InputError(
                    f"column {name!r} has {len(found):,} different texts, too many to learn from; leave it out"
                )
        if len(design.names) > MAX_COLUMNS or len(design.names) * max(map(len, columns), default=0) > MAX_CELLS:
            raise InputError(
                f"there are {len(design.names):,} columns once text is spread out; "
                f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
            )
        return design

    @property
    def names(self) -> list[str]:
        return [
            each
            for name, found in zip(self.columns, self.categories, strict=True)
            for each in ([name] if found is None else [f"{name}={category}" for category in found[1:]])
        ]

    def matrix(self, columns: Sequence[NDArray[Any]], rows: int) -> Floats:
        matrix, left = np.zeros((rows, len(self.names)), order="F"), 0
        for name, found, column in zip(self.columns, self.categories, columns, strict=True):
            if (found is None) != (column.dtype == float):
                kind = "numbers" if found is None else "text"
                raise InputError(f"column {name!r} held {kind} when the model was fitted")
            if found is None:
                matrix[:, left] = column
                left += 1
                continue
            numbers = {category: number for number, category in enumerate(found)}
            if unknown := set(column) - set(found):
                raise InputError(f"column {name!r} has {min(unknown)!r}, which it never had when the model was fitted")
            codes = np.array([numbers[each] for each in column], int)
            matrix[codes > 0, left + codes[codes > 0] - 1] = 1
            left += len(found) - 1
        return matrix


def _categories(column: NDArray[Any]) -> list[str]:
    return sorted(set(column), key=category_order)
