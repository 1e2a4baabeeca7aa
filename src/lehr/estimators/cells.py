"""The cells of an array, a list or a data frame, as numbers and labels, and a copy of it with its gaps filled."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

from lehr.base.errors import InputError
from lehr.boltzmann.bits import is_missing, unmasked
from lehr.estimators.conventions import is_frame


class LabelColumn(NamedTuple):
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


class TableCells(NamedTuple):
    """All columns as `numbers`, with NaN for gaps and throughout those that hold `labels`."""

    numbers: NDArray[Any]
    labels: dict[int, LabelColumn]

    def gaps(self, k: int) -> NDArray[np.bool_]:
        if k in self.labels:
            return self.labels[k].mapped([value is None for value in self.labels[k].values], bool)
        return np.isnan(self.numbers[:, k])  # type: ignore[no-any-return]


def cells_of(estimator: Any, table: Any, categorical: Sequence[bool] | None = None) -> TableCells:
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
        return TableCells(array, {})
    cells = TableCells(np.full(table.shape if array is None else array.shape, np.nan, order="F"), {})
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


def with_gaps_filled(table: Any, cells: TableCells, values: NDArray[Any]) -> Any:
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


def _labels_of(column: Any) -> LabelColumn:
    if column.dtype.name == "category":
        codes, values = column.cat.codes.to_numpy(), column.cat.categories
    elif hasattr(column, "factorize") and column.dtype != object:
        codes, values = column.factorize()
    else:
        numbering: dict[Any, int] = {}
        codes = np.array([numbering.setdefault(_label(cell), len(numbering)) for cell in column.tolist()])
        values = numbering
    # pandas gives a gap the code −1.
    return LabelColumn(codes, [*map(_label, values), None])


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
