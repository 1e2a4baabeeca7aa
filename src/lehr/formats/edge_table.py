"""A graph as a table, whose `source`, `target` and `weight` columns may come in any order and among others."""

from dataclasses import replace
from typing import TYPE_CHECKING

from lehr.formats.request import Request
from lehr.formats.source import Source
from lehr.formats.tables import glance

if TYPE_CHECKING:
    from lehr.formats.entries import Entries

SOURCES, TARGETS, WEIGHTS = ("source", "from"), ("target", "to"), ("weight", "w", "value", "bias")


def header_of(source: Source) -> list[str]:
    """The names in the row that has a source and a target, if there is one."""
    rows = (row for row in glance.headers(source) if {*row} & {*SOURCES} and {*row} & {*TARGETS})
    return next(rows, [])


def matches(source: Source) -> bool:
    """Whether the columns need picking. Those in the usual order are a plain list, which is quicker to read."""
    names = header_of(source)
    usual = len(names) <= 3 and all(name in group for name, group in zip(names, (SOURCES, TARGETS), strict=False))
    known = all(name in (*SOURCES, *TARGETS, "") for name in names)
    # A title may say "from" and "to" as well.
    return not usual and (known or bool({*names} & {*WEIGHTS}))


def read(request: Request) -> "Entries":
    from lehr.formats.entries import read_uncounted

    table = request.table([*SOURCES, *TARGETS, *WEIGHTS])
    table.check_rows()
    *ends, weight = (table.find(*names) for names in (SOURCES, TARGETS, WEIGHTS))
    if None in ends:
        raise request.source.error(f"a table of edges needs the columns 'source' and 'target'; {table.listing()}")
    columns = [column for column in (*ends, weight) if column is not None]
    if weight is None:
        request.notes.append("no weights, so each is 1")
    # The plain list keeps each edge on its line, for the sake of messages.
    lines = [""] * table.line(len(table) - 1)
    for row, numbers in enumerate(table.plain(columns)):
        lines[table.line(row) - 1] = " ".join(" ".join(numbers).split())
    plain = Source(request.source.name, "\n".join(lines).encode())
    return read_uncounted(replace(request, source=plain), len(columns))
