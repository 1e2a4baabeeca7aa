"""A square table of numbers, which may have names above its columns, before its rows, or both."""

from collections.abc import Hashable, Sequence

from lehr.formats.names import as_id, as_labels, normalized_name
from lehr.formats.tables.cells import is_number, is_text
from lehr.formats.tables.table import Table


def read_square(table: Table) -> tuple[Table, Sequence[Hashable], list[int]]:
    """Return the rows of numbers, their labels, and the column of each label."""
    table, named_rows = _with_margins(table)
    size, width = len(table), table.width - named_rows
    # A lower triangle without its diagonal leaves the first row and the last column bare.
    if width != size and (width != size - 1 or any(table.row(0)[named_rows:])):
        cause = f"a matrix must be square, but {size:,} rows of {width:,} start here"
        raise table.source.error(cause, table.line(0 if size else -1))
    labels, order = _match_names(table, named_rows)
    return table, labels, [named_rows + place for place in order]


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
    # Rows may be numbered in both margins, as a data frame's are.
    ids = list(map(as_id, side))
    if not side or None in ids or len({*ids}) < len(ids) or {*map(as_id, filter(None, top))} != {*ids}:
        return table, False
    if not is_text(corner) and not is_number(table.text(1)[1]):
        raise table.error(0, 0, "the first row and column may be ids or entries; write 0 on the diagonal")
    return table.with_header(True), True


def _match_names(table: Table, named_rows: bool) -> tuple[Sequence[Hashable], Sequence[int]]:
    """Return the labels, and the column of each."""
    size = len(table)
    above = [*table.names[named_rows:], *[""] * size][:size]
    beside = table.text(0) if named_rows else above
    if not table.headed or above == beside:
        return as_labels(beside), range(size)
    columns = {normalized_name(name): place for place, name in enumerate(above)}
    order = []
    for row, name in enumerate(beside):
        if normalized_name(name) not in columns:
            raise table.error(row, 0, f"{name[:40]!r} has no column of its own; rows and columns need the same names")
        order.append(columns.pop(normalized_name(name)))
    return as_labels(beside), order
