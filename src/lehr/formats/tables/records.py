"""Which rows of a table of categories are its records, when nothing is known of its columns' names."""

import re
from collections import Counter
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from lehr.formats.tables.categories import folded, key_of
from lehr.formats.tables.cells import is_missing, is_number, is_text
from lehr.formats.tables.grid import CellGrid
from lehr.formats.tables.table import TOTALS, Table, first_full_row, name_key

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 500, 100


def find_table(grid: CellGrid, headed: bool | None) -> Table:
    """Tell a header from a record by whether its cells come again below it."""
    top = first_full_row(grid)
    if headed is None:
        names = [key_of(cell) for cell in grid.row(top) if cell.strip()]
        counting = len(names) > 2 and names[0] in (0, 1) and names == [int(names[0]) + k for k in range(len(names))]
        score = _record_score(grid, top)
        # pandas numbers the columns that have no names.
        numbered = counting and score < len(names)
        headed = numbered or score < 0 or (not score and not any(map(is_number, grid.row(top))))
    # A record that ends in empty cells is as short as a title.
    while not headed and top and len(above := grid.row(top - 1)) > 1:
        if _record_score(grid, top - 1) <= 0 and not all(map(is_missing, above)):
            break
        top -= 1
    return Table(grid, top, headed=headed)


def are_records(table: Table, cells: NDArray[np.object_]) -> NDArray[np.bool_]:
    """False for notes, a row of units, a repeated header and a last row of totals."""
    firsts = table.text(0)
    records = np.ones(len(table), bool)
    counts = Counter(firsts)
    # In a column of people's names, a phrase on its own is a record of which nothing else is known.
    phrases = sum(count for text, count in counts.items() if " " in text)
    for row, text in enumerate(firsts):
        remark = text.startswith(("#", "```")) or (" " in text and 2 * phrases < len(firsts))
        if remark and (counts[text] == 1 or text == "```") and is_text(text) and table.width > 1:
            records[row] = bool("".join(cells[row, 1:]).strip())
        elif table.headed and text == table.names[0]:
            records[row] = table.row(row)[: table.width] != table.names[: table.width]
    given = [(column, cell) for column, cell in enumerate(cells[0]) if cell.strip()]
    if table.headed and all(
        re.fullmatch(r"[(\[].*[)\]]|-", cell.strip()) and cell not in cells[1:, k] for k, cell in given
    ):
        records[0] = False
    last = len(table) - 1 - int(records[::-1].argmax())
    if name_key(firsts[last]) in TOTALS and counts[firsts[last]] == 1:
        records[last] = False
    return records


def _record_score(grid: CellGrid, row: int) -> int:
    """How many of a row's cells fit the column below them, less how many do not."""
    below = [grid.row(other) for other in range(row + 1, len(grid), 1 + len(grid) // _SAMPLE_ROWS)]
    columns = []
    for column, cell in enumerate(grid.row(row)[:_SAMPLE_COLUMNS]):
        given = [cells[column] for cells in below if column < len(cells) and not is_missing(cells[column])]
        if given and not is_missing(cell):
            keys = {folded(key_of(each)) for each in set(given)}
            columns.append((folded(key_of(cell)), keys, 2 * len(keys) <= len(given)))
    # A value may be rare in its own column and common in the others.
    common = set().union(*(keys for _, keys, repeating in columns if repeating))
    score = 0
    for key, keys, repeating in columns:
        if key in keys or (repeating and key in common):
            score += 1
        elif repeating or (isinstance(key, str) and all(isinstance(each, Decimal) for each in keys)):
            score -= 1
    return score
