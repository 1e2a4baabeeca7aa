"""The columns of an array, a list or a data frame, bits and categories, as the units of a network, and back."""

import math
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

from lehr.base.errors import InputError
from lehr.base.options import finite_number
from lehr.boltzmann.bits import Coding, Signs, is_missing, read_bits, unmasked, written_as
from lehr.boltzmann.network import VariableUnits
from lehr.estimators.conventions import is_frame

_AS_CATEGORIES = "; for numbered categories, a data frame's dtype 'category'"
_MISSING, _UNSEEN = -1, -2


class _LabelColumn(NamedTuple):
    """A column whose cell in row r is `values[codes[r]]`. A value of `None` is a gap."""

    codes: NDArray[np.intp]
    values: list[Any]

    def mapped(self, replacements: Sequence[Any], dtype: type) -> NDArray[Any]:
        """The column, with a replacement for each of the values."""
        return np.array(replacements, dtype)[self.codes]

    def categories(self) -> list[Any]:
        """The values that occur, in order. A column of gaps alone has those that its dtype declares."""
        seen = {self.values[code] for code in np.unique(self.codes)} - {None}
        return sorted(seen or set(self.values) - {None}, key=lambda value: (isinstance(value, str), value))


class _TableCells(NamedTuple):
    """All columns as `numbers`, with NaN for gaps and throughout those that hold `labels`."""

    numbers: NDArray[Any]
    labels: dict[int, _LabelColumn]

    def gaps(self, k: int) -> NDArray[np.bool_]:
        if k in self.labels:
            return self.labels[k].mapped([value is None for value in self.labels[k].values], bool)
        return np.isnan(self.numbers[:, k])  # type: ignore[no-any-return]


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
        cells = _cells_of(estimator, table)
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
        cells = _cells_of(estimator, table, self._categorical)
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
        cells = _cells_of(estimator, table, self._categorical)
        signed = self.coding == "±1" or (cells.numbers == -1).any()
        return _with_gaps_filled(table, cells, self.written(estimator, signs, "±1" if signed else "0/1"))

    def _units(self, signs: Signs, cells: _TableCells) -> tuple[Signs, NDArray[np.bool_]]:
        if not any(self._categorical):
            return signs, np.zeros(signs.shape, bool)
        codes = np.where(signs == 0, _MISSING, signs > 0).astype(np.int16)
        for k, labels in cells.labels.items():
            numbering = {value: code for code, value in enumerate(self.categories[k] or ())} | {None: _MISSING}
            codes[:, k] = labels.mapped([numbering.get(value, _UNSEEN) for value in labels.values], np.int16)
        return self.variables.signs(codes), codes == _UNSEEN


def _cells_of(estimator: Any, table: Any, categorical: Sequence[bool] | None = None) -> _TableCells:
    """After the fit, say which columns were `categorical` in it."""
    reset = categorical is None
    if is_frame(table):
        validate_data(estimator, table, reset=reset, skip_check_array=True)
        dtypes = set(table.dtypes)
        array = table.to_numpy() if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype) else None
    else:
        # NumPy would turn all of a list's numbers into text if any of its cells is text.
        dtype = object if isinstance(table, list | tuple) and np.asarray(table).dtype.kind in "US" else None
        options = {"dtype": dtype, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        array = _dense(validate_data(estimator, unmasked(table), reset=reset, **options))
    if array is not None and array.dtype.kind in "biuf" and not any(categorical or ()):
        return _TableCells(array, {})
    cells = _TableCells(np.full(table.shape if array is None else array.shape, np.nan, order="F"), {})
    for k in range(cells.numbers.shape[1]):
        column = table.iloc[:, k] if array is None else array[:, k]
        if column.dtype.kind in "mM":
            raise InputError(f"column {k} holds times, which are neither bits nor categories; drop it, or band it")
        labels = _labels_of(column)
        has_text = any(isinstance(value, str) for value in labels.values)
        if categorical[k] if categorical else has_text or column.dtype.name == "category":
            cells.labels[k] = labels
        elif has_text:
            raise InputError(f"column {k} has text, but held bits when the model was fitted")
        else:
            cells.numbers[:, k] = labels.mapped(labels.values, float)
    return cells


def _with_gaps_filled(table: Any, cells: _TableCells, values: NDArray[Any]) -> Any:
    """A copy of the table that takes from `values` where it has a gap."""
    framed = is_frame(table)
    filled: Any = table.copy() if framed else np.array(_dense(table), object if cells.labels else None)
    for k in range(values.shape[1]):
        if not (gaps := cells.gaps(k)).any():
            continue
        if framed:
            filled.isetitem(k, _filled_series(table.iloc[:, k], gaps, values[gaps, k].tolist()))
        else:
            filled[gaps, k] = values[gaps, k]
    return filled


def _dense(table: Any) -> Any:
    return table.toarray() if sparse.issparse(table) else table


def _label(cell: Any) -> Any:
    """A number, text or `None`, which can all be sorted and saved. Others, such as intervals, go by their names."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if is_missing(cell) or cell == "":
        return None
    return cell if isinstance(cell, int | float) else float(cell) if isinstance(cell, Number) else str(cell)  # type: ignore[arg-type]


def _labels_of(column: Any) -> _LabelColumn:
    if column.dtype.name == "category":
        codes, values = column.cat.codes.to_numpy(), column.cat.categories
    elif hasattr(column, "factorize") and column.dtype != object:
        codes, values = column.factorize()
    else:
        numbering: dict[Any, int] = {}
        codes = np.array([numbering.setdefault(_label(cell), len(numbering)) for cell in column.tolist()])
        values = numbering
    # pandas gives a gap the code −1.
    return _LabelColumn(codes, [*map(_label, values), None])


def _filled_series(series: Any, gaps: NDArray[np.bool_], values: list[Any]) -> Any:
    """A copy that keeps its dtype, if that can hold the values."""
    if hasattr(series, "sparse"):
        return _filled_series(series.sparse.to_dense(), gaps, values).astype(series.dtype)
    if series.dtype.name == "category":
        own = {_label(category): category for category in series.cat.categories}
        series = series.cat.add_categories([value for value in dict.fromkeys(values) if value not in own])
        values = [own.get(value, value) for value in values]
    elif any(isinstance(value, str) for value in values):
        series = series.astype(object) if series.dtype.kind != "O" else series
    elif series.dtype.kind == "b" or isinstance(series.iloc[gaps.argmin()], bool | np.bool_):
        values = [value > 0 for value in values]
    elif gaps.all() and series.dtype.kind == "O":
        series = series.astype(object)
    series = series.copy()
    series.iloc[np.flatnonzero(gaps)] = values
    return series
