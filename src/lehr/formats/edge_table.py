"""A graph as a table, whose `source`, `target` and `weight` columns may come in any order and among others."""

from dataclasses import replace
from typing import TYPE_CHECKING

from lehr.formats.request import ReadOptions
from lehr.formats.source import Source
from lehr.formats.tables import glance
from lehr.formats.tables.table import name_key

if TYPE_CHECKING:
    from lehr.formats.entries import Entries

SOURCES, TARGETS, WEIGHTS = ("source", "from"), ("target", "to"), ("weight", "w", "value", "bias")
NAMES = (*SOURCES, *TARGETS, *WEIGHTS)
_ENDS = ({*SOURCES, *TARGETS}, {"i", "j"}, {"u", "v"})


def names_edges(headings: list[str]) -> bool:
    """Whether these headings, as `name_key` spells them, leave no doubt that a list is one of edges."""
    return any({*headings[:2]} <= ends for ends in _ENDS) or not {*WEIGHTS}.isdisjoint(headings[2:])


def header_of(source: Source) -> list[str]:
    """The names in the row that has a source and a target, if there is one."""
    rows = (row for row in glance.headers(source) if {*row} & {*SOURCES} and {*row} & {*TARGETS})
    return next(rows, [])


def is_plain(source: Source) -> bool:
    """Whether a header names just a source, a target and perhaps a weight, in that order."""
    names = header_of(source)
    return 0 < len(names) <= 3 and all(name in group for name, group in zip(names, (SOURCES, TARGETS), strict=False))


def matches(source: Source) -> bool:
    """Whether the header needs finding or the columns picking. If not, a plain list is quicker to read."""
    names = header_of(source)
    if not names or (is_plain(source) and names == list(map(name_key, glance.first_rows(source)[0]))):
        return False
    known = all(name in (*SOURCES, *TARGETS, "") for name in names)
    # A title may say "from" and "to" as well.
    return known or bool({*names} & {*WEIGHTS})


def read(request: ReadOptions) -> "Entries":
    from lehr.formats.entries import read_uncounted

    table = request.table(NAMES)
    table.check_rows()
    *ends, weight = (table.find(*names) for names in (SOURCES, TARGETS, WEIGHTS))
    if None in ends:
        raise request.source.error(f"a table of edges needs the columns 'source' and 'target'; {table.listing()}")
    columns = [column for column in (*ends, weight) if column is not None]
    if weight is None:
        request.notes.append("no weights, so each is 1")
    return read_uncounted(replace(request, source=table.as_numbers(columns)), len(columns))
