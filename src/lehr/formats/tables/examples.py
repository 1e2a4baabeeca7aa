"""A table as training examples: a target column and feature columns, and the tables that are written from them."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.formats.source import Source
from lehr.formats.tables.cells import as_written, is_missing, is_number
from lehr.formats.tables.table import Table, write_table

_SHOWN = 5


class TableExamples(NamedTuple):
    """The complete rows of a table.

    Attributes:
        columns: Arrays of floats, or of strings.
        outcomes: The cells of the column to predict.
        dropped: How many rows were left out for their empty cells.
    """

    table: Table
    names: list[str]
    columns: list[NDArray[Any]]
    outcomes: NDArray[Any]
    dropped: int

    @property
    def counted(self) -> str:
        return f"{len(self.outcomes):,}" + (f" ({self.dropped:,} incomplete ones left out)" if self.dropped else "")


def read_examples(
    path: str, predict: str, ignored: Sequence[str], sheet: int | None, *, drop_incomplete: bool
) -> TableExamples:
    table = _read_table(path, [predict, *ignored], sheet)
    outcome = table.index(predict)
    unused = set(map(table.index, ignored))
    # A column with no name is the row numbers that pandas and R write.
    used = [k for k, name in enumerate(table.names[: table.width]) if name and k != outcome and k not in unused]
    for column in used:
        table.find(table.names[column])
    columns = [_column(table, column, None) for column in (*used, outcome)]
    missing = np.column_stack([_missing(column) for column in columns])
    incomplete = missing.any(axis=1)
    if incomplete.all() or (incomplete.any() and not drop_incomplete):
        row = int(incomplete.argmax())
        raise table.error(
            row,
            (*used, outcome)[missing[row].argmax()],
            f"the value is missing, as some is in {incomplete.sum():,} of {len(table):,} rows; "
            "fill them in, --ignore the column, or give --drop-incomplete",
        )
    *columns, outcomes = (column[~incomplete] for column in columns)
    return TableExamples(table, [table.names[column] for column in used], columns, outcomes, int(incomplete.sum()))


def read_like(other: str | Table, examples: TableExamples) -> tuple[Table, list[NDArray[Any]]]:
    """Another table's columns of the same names and kinds."""
    table = _read_table(other, examples.names, None) if isinstance(other, str) else other
    columns = []
    for name, like in zip(examples.names, examples.columns, strict=True):
        columns.append(_column(table, table.index(name), like.dtype == float))
        if (missing := _missing(columns[-1])).any():
            raise table.error(
                int(missing.argmax()), table.index(name), "the value is missing, so the row cannot be predicted"
            )
    return table, columns


def two_classes(examples: TableExamples, predict: str) -> list[Any]:
    classes = sorted(set(examples.outcomes.tolist()))
    if len(classes) != 2:
        shown = ", ".join(repr(as_written(each)) for each in classes[:_SHOWN])
        shown += " and more" if len(classes) > _SHOWN else ""
        raise examples.table.source.error(f"column {predict!r} must have two different values, but has {shown}")
    return classes


def _read_table(path: str, names: Sequence[str], sheet: int | None) -> Table:
    table = Table.read(Source.open(path), names, sheet)
    table.check_rows()
    if not len(table):
        raise table.source.error("the table has no rows below its header")
    return table


def _column(table: Table, column: int, numeric: bool | None) -> NDArray[Any]:
    """A column that is mostly numbers must be all numbers, or one slip would turn it into categories."""
    if numeric is None:
        given = [cell for cell in table.cells([column])[:: max(len(table) // 200, 1), 0] if not is_missing(cell)]
        numeric = 2 * sum(map(is_number, given)) > len(given)
    if numeric:
        return table.numbers([column], missing=True)[:, 0]
    # An accent typed apart from its letter makes no new category.
    return np.array([unicodedata.normalize("NFC", cell) for cell in table.text(column)], object)


def _missing(column: NDArray[Any]) -> NDArray[np.bool_]:
    if column.dtype == float:
        return np.isnan(column)  # type: ignore[no-any-return]
    # Among categories, "none" is one of them.
    blanks = {cell for cell in set(column) if is_missing(cell) and cell.lower() != "none"}
    return np.fromiter((cell in blanks for cell in column), bool, len(column))


def with_predictions(table: Table, examples: TableExamples, added: dict[str, list[Any]], suffix: str) -> bytes:
    """A table that has the columns of the examples, and the added ones after its own."""
    numeric = set(map(table.index, _numeric_names(examples)))
    names = [*table.names[: table.width], *(name + "_" * (table.find(name) is not None) for name in added)]
    columns = [_cells(table, column, column in numeric) for column in range(table.width)]
    columns += [["" if cell is None else cell for cell in each] for each in added.values()]
    return write_table([names, *zip(*columns, strict=True)], suffix)


def narrowed(examples: TableExamples, features: Sequence[str], others: Sequence[str], suffix: str) -> bytes:
    """Every row of the table, with only these columns. The first of `others` is the predicted one."""
    table = examples.table
    numeric = {*_numeric_names(examples), *others[: examples.outcomes.dtype == float]}
    kept = {table.index(name): name in numeric for name in (*features, *others)}
    columns = ([table.names[column], *_cells(table, column, kept[column])] for column in sorted(kept))
    return write_table(zip(*columns, strict=True), suffix)


def _numeric_names(examples: TableExamples) -> list[str]:
    return [name for name, column in zip(examples.names, examples.columns, strict=True) if column.dtype == float]


def _cells(table: Table, column: int, numeric: bool) -> list[Any]:
    """What was read as numbers is written with a decimal point."""
    cells = table.text(column)
    if not numeric:
        return cells
    # Digits beyond a float's, as in a long identifier, must survive.
    return [
        "" if math.isnan(number) else cell if len(cell) > 15 and cell.isdigit() else as_written(number)
        for cell, number in zip(cells, table.numbers([column], missing=True)[:, 0].tolist(), strict=True)
    ]
