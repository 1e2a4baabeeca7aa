"""The columns of an array, a list or a data frame, bits and categories, as the units of a network, and back."""

import math
from collections.abc import Iterable, Sequence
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
from lehr.estimators.features import in_fitted_order, places_of
from lehr.formats.tables.categories import matched, usual_spellings
from lehr.formats.tables.cells import float_or_nan
from lehr.formats.tables.columns import DATES, FEW, FREE_TEXT, IDENTIFIERS, ColumnReading, holds_numbers, why_left_out

_AS_CATEGORIES = "; for numbered categories, a data frame's dtype 'category'"
_MISSING, _UNSEEN = -1, -2
# So few words may each name one pattern of a short list, and so few whole numbers in text are codes.
_FEW_NAMES = 20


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

    def why_left_out(self, name: str, *, declared: bool) -> str:
        """The shared rule, but for bits, short lists of names, and categories that are `declared` by their dtype."""
        if not (declared or self.are_words(name)):
            numbers = self.as_numbers(name)
            return why_left_out(name, numbers) if (numbers > 1).any() else ""
        count = len(self.categories())
        if declared and count <= max(_FEW_NAMES, len(self.codes) / 2):
            return ""
        reason = why_left_out(name, self.mapped([each if each is None else str(each) for each in self.values], object))
        all_differ = IDENTIFIERS in reason and FREE_TEXT in reason
        return "" if all_differ and count <= _FEW_NAMES else reason

    def are_words(self, name: str) -> bool:
        """Whether it holds text, other than measurements that were read as text."""
        if not _texts(self.values):
            return False
        texts = [str(each) for each in self.categories()]
        fractional = any(float_or_nan(text) % 1 > 0 for text in texts)
        return len(texts) <= (FEW if fractional else _FEW_NAMES) or not holds_numbers(name, texts)

    def as_numbers(self, name: str) -> NDArray[np.float64]:
        if words := [text for text in _texts(self.values) if math.isnan(float_or_nan(text))]:
            raise InputError(
                f"column {name!r} has the text {words[0]!r} where numbers are expected; write a missing value as NaN"
            )
        return self.mapped([float_or_nan(each) if isinstance(each, str) else each for each in self.values], float)

    def in_usual_spellings(self) -> "_LabelColumn":
        usual = usual_spellings(_texts(self.mapped(self.values, object)))
        return _LabelColumn(self.codes, [usual.get(value, value) for value in self.values])


class _TableCells(NamedTuple):
    """All columns as `numbers`, with NaN for gaps and throughout those that hold `labels` or are `left_out`."""

    numbers: NDArray[Any]
    labels: dict[int, _LabelColumn]
    left_out: list[str]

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
        categories: Each column's values, or `None` if it holds bits or is left out.
        coding: How the bits were written.
        left_out: For each column, the reason why it has no units, or "".
        used: The places of the other columns, which are the network's `variables`.
    """

    def __init__(self, categories: Sequence[list[Any] | None], coding: Coding, left_out: Sequence[str] = ()) -> None:
        self.categories, self.coding = list(categories), coding
        self.left_out = list(left_out) or [""] * len(categories)
        self.used = [k for k, (_, reason) in enumerate(zip(categories, self.left_out, strict=True)) if not reason]
        self.variables = VariableUnits([len(categories[k] or (False, True)) for k in self.used])
        self._all_bits = not any(categories) and not any(self.left_out)

    @classmethod
    def of(cls, estimator: Any, table: Any) -> tuple["PatternColumns", Signs]:
        cells = _cells_of(estimator, table)
        if all(cells.left_out):
            raise InputError(f"no column is left to learn from: X holds only {', '.join(sorted(set(cells.left_out)))}")
        signs, coding = signs_of(cells.numbers, estimator.binarize, _AS_CATEGORIES)
        categories = {k: labels.categories() for k, labels in cells.labels.items()}
        columns = cls([categories.get(k) or None for k in range(signs.shape[1])], coding, cells.left_out)
        return columns, columns._units(signs, cells)[0]

    def read(self, estimator: Any, table: Any) -> tuple[Signs, NDArray[np.bool_]]:
        """The units, and which cells hold a category that the fit never saw. Their units are unknown."""
        cells = _cells_of(estimator, table, self)
        if self.coding == "±1" and (cells.numbers == 0).any():
            raise InputError(
                "X has a 0, but the model was fitted to −1 and 1. Use −1 for off, and NaN for a missing value"
            )
        return self._units(signs_of(cells.numbers, estimator.binarize)[0], cells)

    def readings(self, estimator: Any) -> dict[str, ColumnReading]:
        readings = {}
        for name, values, reason in zip(_names(estimator), self.categories, self.left_out, strict=True):
            kind: Any = "left out" if reason else "category" if values else "number"
            readings[name] = ColumnReading(name, kind, reason, tuple(map(str, values or ())))
        return readings

    def names(self, estimator: Any) -> list[str]:
        """A name for each unit. The one unit of a column with two values stands for the second."""
        names: list[str] = []
        for name, values, reason in zip(_names(estimator), self.categories, self.left_out, strict=True):
            if not reason:
                names += [name] if values is None else [f"{name}={value}" for value in values[len(values) == 2 :]]
        return names

    def written(self, estimator: Any, signs: Signs, coding: Coding | None = None) -> NDArray[Any]:
        """The table that has these units, with `None` in the columns that are left out."""
        coding = coding or self.coding
        if self._all_bits:
            return numbers_of(signs > 0, coding, estimator.binarize)
        table = np.empty((len(signs), len(self.categories)), object)
        for variable, k in enumerate(self.used):
            codes = self.variables.probs(signs, variable).argmax(axis=1)
            choices = self.categories[k] or numbers_of(np.array([False, True]), coding, estimator.binarize)
            table[:, k] = np.array(choices, object)[codes]
        return table

    def filled(self, estimator: Any, table: Any, signs: Signs) -> Any:
        """A copy of the table, with these units' values in its gaps. A frame keeps its own columns and their order."""
        cells, places = _cells_of(estimator, table, self), self.used
        if self.ordered(estimator, table) is not table:
            names = _names(estimator)
            places = places_of("X", [names[k] for k in self.used], list(table.columns))
        signed = self.coding == "±1" or (cells.numbers == -1).any()
        values, framed = self.written(estimator, signs, "±1" if signed else "0/1"), is_frame(table)
        mixed = cells.labels or any(self.left_out)
        filled: Any = table.copy() if framed else np.array(_dense(table), object if mixed else None)
        for k, place in zip(self.used, places, strict=True):
            if not (gaps := cells.gaps(k)).any():
                continue
            if framed:
                filled.isetitem(place, _filled_series(table.iloc[:, place], gaps, values[gaps, k].tolist()))
            else:
                filled[gaps, place] = values[gaps, k]
        return filled

    def ordered(self, estimator: Any, table: Any) -> Any:
        return in_fitted_order(estimator, table, [not reason for reason in self.left_out])

    def _units(self, signs: Signs, cells: _TableCells) -> tuple[Signs, NDArray[np.bool_]]:
        if self._all_bits:
            return signs, np.zeros(signs.shape, bool)
        codes = np.where(signs == 0, _MISSING, signs > 0).astype(np.int16)
        for k, labels in cells.labels.items():
            numbering = {value: code for code, value in enumerate(self.categories[k] or ())} | {None: _MISSING}
            meant = matched(_texts(labels.values), _texts(numbering))
            found = [numbering.get(each, numbering.get(meant.get(each, each), _UNSEEN)) for each in labels.values]
            codes[:, k] = labels.mapped(found, np.int16)
        return self.variables.signs(codes[:, self.used]), codes[:, self.used] == _UNSEEN


def _cells_of(estimator: Any, table: Any, fitted: PatternColumns | None = None) -> _TableCells:
    """In a fit each column decides how it is taken, and afterwards the `fitted` ones do."""
    table = fitted.ordered(estimator, table) if fitted else table
    if is_frame(table):
        validate_data(estimator, table, reset=not fitted, skip_check_array=True)
        dtypes = set(table.dtypes)
        array = table.to_numpy() if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype) else None
    else:
        # NumPy would turn all of a list's numbers into text if any of its cells is text.
        dtype = object if isinstance(table, list | tuple) and np.asarray(table).dtype.kind in "US" else None
        options = {"dtype": dtype, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        array = _dense(validate_data(estimator, unmasked(table), reset=not fitted, **options))
    names = _names(estimator)
    left_out = list(fitted.left_out) if fitted else [""] * len(names)
    if array is not None and array.dtype.kind in "biuf":
        # Numbers are left out only by their column's name, and bits never are.
        plain = fitted._all_bits if fitted else not hasattr(estimator, "feature_names_in_") or not (array > 1).any()
        if plain:
            return _TableCells(array, {}, left_out)
    cells = _TableCells(np.full(table.shape if array is None else array.shape, np.nan, order="F"), {}, left_out)
    for k, name in enumerate(names):
        if left_out[k]:
            continue
        column = table.iloc[:, k] if array is None else array[:, k]
        labels, declared = _labels_of(column), column.dtype.name == "category"
        if not fitted:
            left_out[k] = DATES if column.dtype.kind in "mM" else labels.why_left_out(name, declared=declared)
        if left_out[k]:
            continue
        if fitted.categories[k] if fitted else declared or labels.are_words(name):
            cells.labels[k] = labels if fitted else labels.in_usual_spellings()
        else:
            cells.numbers[:, k] = labels.as_numbers(name)
    return cells


def refuse_all_but_numbers(table: Any) -> None:
    """For a model that has a unit for every column of a data frame, and so can leave none out."""
    if not is_frame(table):
        return
    for k, (name, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind == "b" or (dtype.kind in "iuf" and not isinstance(name, str)):
            continue
        labels = _labels_of(table.iloc[:, k])
        reason = DATES if dtype.kind in "mM" else labels.why_left_out(str(name), declared=False)
        if reason and labels.categories():
            raise InputError(f"column {name!r} holds {reason}, which an RBM cannot learn from; drop it")
        if any(math.isnan(float_or_nan(text)) for text in _texts(labels.values)):
            raise InputError(f"column {name!r} holds text; BoltzmannMachine(connections='restricted') takes categories")


def _names(estimator: Any) -> list[str]:
    return list(getattr(estimator, "feature_names_in_", [f"x{k}" for k in range(estimator.n_features_in_)]))


def _texts(values: Iterable[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _dense(table: Any) -> Any:
    return table.toarray() if sparse.issparse(table) else table


def _label(cell: Any) -> Any:
    """A number, text or `None`, which can all be sorted and saved. Others, such as intervals, go by their names."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if is_missing(cell) or (isinstance(cell, str) and not cell.strip()):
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
