"""Columns of bits and categories as the units of a network, and back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import finite_number
from lehr.boltzmann.bits import Coding, Signs, read_bits, written_as
from lehr.boltzmann.variables import VariableUnits
from lehr.estimators.cells import TableCells, cells_of, with_gaps_filled

_AS_CATEGORIES = "; for numbered categories, a data frame's dtype 'category'"
_MISSING, _UNSEEN = -1, -2


def signs_of(numbers: NDArray[Any], binarize: object, remedy: str = "") -> tuple[Signs, Coding]:
    if binarize is None:
        return read_bits("X", numbers, f"give a threshold such as binarize=0.5{remedy}")
    threshold = finite_number("binarize", binarize)
    return (numbers > threshold).view(np.int8) - (numbers <= threshold).view(np.int8), "0/1"


def numbers_of(on: NDArray[np.bool_], coding: Coding, binarize: float | None) -> NDArray[Any]:
    """What `signs_of` reads as these bits. With a threshold, that is the whole numbers on either side of it."""
    return written_as(on, coding) if binarize is None else written_as(on, "0/1") + math.floor(binarize)


class PatternColumns:
    """The columns that a network was fitted to.

    Attributes:
        categories: Each column's values, or `None` if it holds bits.
        coding: How the bits were written.
    """

    def __init__(self, categories: Sequence[list[Any] | None], coding: Coding) -> None:
        self.categories, self.coding = list(categories), coding
        self.variables = VariableUnits([2 if values is None else len(values) for values in categories])
        self._categorical = [values is not None for values in categories]

    @classmethod
    def of(cls, estimator: Any, table: Any) -> tuple["PatternColumns", Signs]:
        cells = cells_of(estimator, table)
        count, width = cells.numbers.shape
        categories = {k: labels.categories() for k, labels in cells.labels.items()}
        for k, values in categories.items():
            if len(values) > max(count / 2, 20):
                raise InputError(
                    f"column {k} has {len(values):,} different values in {count:,} rows, "
                    "too many to be categories; drop it"
                )
        signs, coding = signs_of(cells.numbers, estimator.binarize, _AS_CATEGORIES)
        columns = cls([categories.get(k) or None for k in range(width)], coding)
        return columns, columns._units(signs, cells)[0]

    def read(self, estimator: Any, table: Any) -> tuple[Signs, NDArray[np.bool_]]:
        """The units, and which cells hold a category that the fit never saw. Their units are unknown."""
        cells = cells_of(estimator, table, self._categorical)
        if self.coding == "±1" and (cells.numbers == 0).any():
            raise InputError(
                "X has a 0, but the model was fitted to −1 and 1. Use −1 for off, and NaN for a missing value"
            )
        return self._units(signs_of(cells.numbers, estimator.binarize)[0], cells)

    def names(self, estimator: Any) -> list[str]:
        """A name for each unit. The one unit of a column with two values stands for the second."""
        names: list[str] = []
        for k, values in enumerate(self.categories):
            name = estimator.feature_names_in_[k] if hasattr(estimator, "feature_names_in_") else f"x{k}"
            names += [name] if values is None else [f"{name}={value}" for value in values[len(values) == 2 :]]
        return names

    def written(self, estimator: Any, signs: Signs, coding: Coding | None = None) -> NDArray[Any]:
        """The table that has these units."""
        coding = coding or self.coding
        if not any(self._categorical):
            return numbers_of(signs > 0, coding, estimator.binarize)
        table = np.empty((len(signs), len(self.categories)), object)
        for k, values in enumerate(self.categories):
            codes = self.variables.probs(signs, k).argmax(axis=1)
            choices = values or numbers_of(np.array([False, True]), coding, estimator.binarize)
            table[:, k] = np.array(choices, object)[codes]
        return table

    def filled(self, estimator: Any, table: Any, signs: Signs) -> Any:
        """A copy of the table, with these units' values in its gaps."""
        cells = cells_of(estimator, table, self._categorical)
        signed = self.coding == "±1" or (cells.numbers == -1).any()
        return with_gaps_filled(table, cells, self.written(estimator, signs, "±1" if signed else "0/1"))

    def _units(self, signs: Signs, cells: TableCells) -> tuple[Signs, NDArray[np.bool_]]:
        if not any(self._categorical):
            return signs, np.zeros(signs.shape, bool)
        codes = np.where(signs == 0, _MISSING, signs > 0).astype(np.int16)
        for k, labels in cells.labels.items():
            numbering = {value: code for code, value in enumerate(self.categories[k] or ())} | {None: _MISSING}
            codes[:, k] = labels.mapped([numbering.get(value, _UNSEEN) for value in labels.values], np.int16)
        return self.variables.signs(codes), codes == _UNSEEN
