"""Tables of bits and categories, as the Boltzmann estimators take them and give them back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

from lehr.boltzmann.bits import Coding, Signs, read_bits, written_as
from lehr.boltzmann.variables import Variables
from lehr.run.errors import InputError
from lehr.run.options import finite_number

_AS_CATEGORIES = "; for numbered categories, a data frame's dtype 'category'"


def signs_of(numbers: NDArray[Any], binarize: object, remedy: str = "") -> tuple[Signs, Coding]:
    if binarize is None:
        return read_bits("X", numbers, f"give a threshold such as binarize=0.5{remedy}")
    threshold = finite_number("binarize", binarize)
    return (numbers > threshold).view(np.int8) - (numbers <= threshold).view(np.int8), "0/1"


class Columns:
    """The columns that a network was fitted to.

    Attributes:
        categories: Each column's values, or `None` if it holds bits.
        coding: How the bits were written.
    """

    def __init__(self, categories: Sequence[list[Any] | None], coding: Coding) -> None:
        self.categories, self.coding = list(categories), coding
        self.variables = Variables([2 if values is None else len(values) for values in categories])

    @classmethod
    def of(cls, estimator: Any, table: Any) -> tuple["Columns", Signs]:
        numbers, texts = _split(estimator, table, None)
        categories = [
            sorted(set(texts[k]) - {None}, key=_order) if k in texts else None for k in range(numbers.shape[1])
        ]
        for k, values in enumerate(categories):
            if values is not None and len(values) > max(len(numbers) / 2, 20):
                raise InputError(
                    f"column {k} has {len(values):,} different values in {len(numbers):,} rows, "
                    "too many to be categories; drop it"
                )
        signs, coding = signs_of(numbers, estimator.binarize, _AS_CATEGORIES)
        columns = cls([values or None for values in categories], coding)
        return columns, columns._units(signs, texts)[0]

    def read(self, estimator: Any, table: Any) -> tuple[Signs, NDArray[np.bool_]]:
        """The units, and which cells hold a category that the fit never saw. Their units are unknown."""
        numbers, texts = _split(estimator, table, self._categorical)
        if self.coding == "±1" and (numbers == 0).any():
            raise InputError(
                "X has a 0, but the model was fitted to −1 and 1. Use −1 for off, and NaN for a missing value"
            )
        return self._units(signs_of(numbers, estimator.binarize)[0], texts)

    def names(self, estimator: Any) -> list[str]:
        names = getattr(estimator, "feature_names_in_", [f"x{k}" for k in range(len(self.categories))])
        return [
            name if values is None else f"{name}={value}"
            for name, values in zip(names, self.categories, strict=True)
            for value in ([None] if values is None else values[len(values) == 2 :])
        ]

    def written(self, signs: Signs) -> NDArray[Any]:
        """The table that has these units."""
        if not any(self.categories):
            return written_as(signs > 0, self.coding)
        cells = np.empty((len(signs), len(self.categories)), object)
        for k, values in enumerate(self.categories):
            codes = self.variables.chances(signs, k).argmax(axis=1)
            cells[:, k] = written_as(codes > 0, self.coding) if values is None else np.array(values, object)[codes]
        return cells

    def filled(self, estimator: Any, table: Any, signs: Signs) -> Any:
        """A copy of the table, with these units' values in its gaps."""
        numbers, texts = _split(estimator, table, self._categorical)
        signed = self.coding == "±1" or ((numbers == -1).any() and estimator.binarize is None)
        values, framed = Columns(self.categories, "±1" if signed else "0/1").written(signs), hasattr(table, "iloc")
        filled: Any = (
            table.copy()
            if framed
            else np.array(table.toarray() if sparse.issparse(table) else table, object if texts else None)
        )
        for k in range(numbers.shape[1]):
            gaps = np.array([cell is None for cell in texts[k]]) if k in texts else numbers[:, k] != numbers[:, k]
            if gaps.any() and framed:
                filled.isetitem(k, _with_values(filled.iloc[:, k], gaps, values[gaps, k].tolist()))
            elif gaps.any():
                filled[gaps, k] = values[gaps, k]
        return filled

    @property
    def _categorical(self) -> list[bool]:
        return [values is not None for values in self.categories]

    def _units(self, signs: Signs, texts: dict[int, list[Any]]) -> tuple[Signs, NDArray[np.bool_]]:
        if not any(self.categories):
            return signs, np.zeros(signs.shape, bool)
        codes = np.where(signs == 0, -1, signs > 0).astype(np.int16)
        for k, cells in texts.items():
            numbering = {value: code for code, value in enumerate(self.categories[k] or ())} | {None: -1}
            codes[:, k] = [numbering.get(cell, -2) for cell in cells]
        return self.variables.signs(codes), codes == -2


def _with_values(series: Any, gaps: NDArray[np.bool_], values: list[Any]) -> Any:
    """A copy that keeps its dtype, if that can hold the values."""
    if series.dtype.name == "category":
        series = series.cat.add_categories(
            [each for each in dict.fromkeys(values) if each not in series.cat.categories]
        )
    elif gaps.all():
        series = series.astype(object)
    elif all(isinstance(cell, bool | np.bool_) for cell in series[~gaps].head(1)):
        values = [value if isinstance(value, str) else value > 0 for value in values]
    series = series.copy()
    series.iloc[np.flatnonzero(gaps)] = values
    return series


def _order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def _split(estimator: Any, table: Any, categorical: list[bool] | None) -> tuple[NDArray[Any], dict[int, list[Any]]]:
    """All columns as numbers, with NaN in the categorical ones, and those apart with `None` for a missing value."""
    reset, framed = categorical is None, hasattr(table, "iloc") and table.ndim == 2 and table.size
    if framed:
        validate_data(estimator, table, reset=reset, skip_check_array=True)
        declared = [dtype.name == "category" for dtype in table.dtypes]
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes)
        cells = (
            table.to_numpy(None if table.dtypes.nunique() == 1 else float)
            if plain
            else table.astype(object).where(table.notna(), None).to_numpy()
        )
    else:
        listed = isinstance(table, list | tuple) and np.asarray(table).dtype.kind in "US"
        options = {"dtype": object if listed else None, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        cells = validate_data(estimator, table, reset=reset, **options)
        cells = cells.toarray() if sparse.issparse(cells) else cells
        declared = [False] * cells.shape[1]
    if cells.dtype.kind in "biuf" and not any(categorical or ()):
        return cells, {}
    numbers, texts = np.full(cells.shape, np.nan), {}
    for k, column in enumerate(cells.T.tolist()):
        if categorical[k] if categorical else declared[k] or any(isinstance(cell, str) for cell in column):
            texts[k] = [None if cell != cell or cell == "" else cell for cell in column]
        elif any(isinstance(cell, str) for cell in column):
            raise InputError(f"column {k} has text, but held bits when the model was fitted")
        else:
            numbers[:, k] = np.array(column, float)
    return numbers, texts
