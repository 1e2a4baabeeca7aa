"""Tables made from a table of examples. What was read as numbers is written with a decimal point."""

import math
from collections.abc import Sequence
from typing import Any

from lehr.formats.tables.examples import TableExamples, as_written
from lehr.formats.tables.table import Table, write_table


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
    cells = table.text(column)
    if not numeric:
        return cells
    # Digits beyond a float's, as in a long identifier, must survive.
    return [
        "" if math.isnan(number) else cell if len(cell) > 15 and cell.isdigit() else as_written(number)
        for cell, number in zip(cells, table.numbers([column], missing=True)[:, 0].tolist(), strict=True)
    ]
