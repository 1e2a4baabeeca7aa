"""A square matrix of distances, from each row's city to each column's: `.npy`, or a table with or without names."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.formats import npy
from lehr.formats.request import Request
from lehr.formats.source import NPY
from lehr.formats.tables.cells import is_number, is_text
from lehr.formats.tables.table import Table
from lehr.formats.tours.cities import Cities, as_id, as_labels, check_count, folded


def read(request: Request) -> Cities:
    source = request.source
    if source.data.startswith(NPY):
        matrix = npy.read(source)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise source.error(f"a matrix of distances must be square, not of shape {matrix.shape}")
        check_count(source, len(matrix), matrix=True)
        return Cities(range(1, len(matrix) + 1), matrix=matrix)
    table, named_rows = _with_margins(request.table())
    size, width = len(table), table.width - named_rows
    # A lower triangle without its diagonal leaves the first row and the last column bare.
    if width != size and (width != size - 1 or any(table.row(0)[named_rows:])):
        cause = f"a matrix of distances must be square, but {size:,} rows of {width:,} start here"
        raise source.error(cause, table.line(0 if size else -1))
    check_count(source, size, matrix=True)
    labels, order = _match_names(table, named_rows)
    columns = [named_rows + place for place in order]
    matrix = table.numbers(columns, missing=True, skip=np.diag_indices(size))
    return Cities(labels, matrix=_completed(request, table, columns, matrix))


def _with_margins(table: Table) -> tuple[Table, bool]:
    """Return the table with a header if names stand above the columns, and whether names begin the rows."""
    table = table.with_header(False)
    corner, *top = table.row(0)
    side = table.text(0)[1:]
    if is_number(corner) and table.width == len(table):
        return table, False
    named_rows = any(map(is_text, side))
    if named_rows or any(map(is_text, top)):
        numbered_columns = named_rows and table.width == len(table) and sorted(filter(None, top)) == sorted(side)
        return table.with_header(any(map(is_text, top)) or numbered_columns), named_rows
    # Cities may be numbered in both margins, as a data frame's are.
    ids = list(map(as_id, side))
    if not side or None in ids or len({*ids}) < len(ids) or {*map(as_id, filter(None, top))} != {*ids}:
        return table, False
    if not is_text(corner) and not is_number(table.text(1)[1]):
        raise table.error(0, 0, "the first row and column may be ids or distances; write 0 on the diagonal")
    return table.with_header(True), True


def _match_names(table: Table, named_rows: bool) -> tuple[Sequence[Hashable], Sequence[int]]:
    """Return the cities' labels, and the column of each."""
    size = len(table)
    above = [*table.names[named_rows:], *[""] * size][:size]
    beside = table.text(0) if named_rows else above
    if not table.headed or above == beside:
        return as_labels(beside), range(size)
    columns = {folded(name): place for place, name in enumerate(above)}
    order = []
    for row, name in enumerate(beside):
        if folded(name) not in columns:
            raise table.error(row, 0, f"{name[:40]!r} has no column of its own; rows and columns need the same names")
        order.append(columns.pop(folded(name)))
    return as_labels(beside), order


def _completed(request: Request, table: Table, columns: list[int], matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Fill the diagonal, and a whole empty triangle as in a road atlas. Any other gap is an error."""
    np.fill_diagonal(matrix, 0)
    below = np.tri(len(matrix), k=-1, dtype=bool)
    for triangle in below, below.T:
        if len(matrix) > 1 and np.isnan(matrix[triangle]).all():
            matrix[triangle] = matrix.T[triangle]
            request.notes.append("one triangle is given, so distances are the same both ways")
    if (gaps := np.argwhere(np.isnan(matrix))).size:
        row, place = gaps[0].tolist()
        raise table.error(row, columns[place], "the distance is missing; give a large one if there is no way")
    return matrix
