"""Recognising a graph as a table, whose `source`, `target` and `weight` columns may come in any order."""

from lehr.formats.source import Source
from lehr.formats.tables import sniffing
from lehr.formats.tables.table import name_key

SOURCES, TARGETS, WEIGHTS = ("source", "from"), ("target", "to"), ("weight", "w", "value", "bias")
NAMES = (*SOURCES, *TARGETS, *WEIGHTS)
_ENDS = ({*SOURCES, *TARGETS}, {"i", "j"}, {"u", "v"})


def names_edges(headings: list[str]) -> bool:
    """Whether these headings, as `name_key` spells them, leave no doubt that a list is one of edges."""
    return any({*headings[:2]} <= ends for ends in _ENDS) or not {*WEIGHTS}.isdisjoint(headings[2:])


def header_of(source: Source) -> list[str]:
    """The names in the row that has a source and a target, if there is one."""
    rows = (row for row in sniffing.headers(source) if {*row} & {*SOURCES} and {*row} & {*TARGETS})
    return next(rows, [])


def is_plain(source: Source) -> bool:
    """Whether a header names just a source, a target and perhaps a weight, in that order."""
    names = header_of(source)
    return 0 < len(names) <= 3 and all(name in group for name, group in zip(names, (SOURCES, TARGETS), strict=False))


def matches(source: Source) -> bool:
    """Whether the header needs finding or the columns picking. If not, a plain list is quicker to read."""
    names = header_of(source)
    if not names or (is_plain(source) and names == list(map(name_key, sniffing.first_rows(source)[0]))):
        return False
    known = all(name in (*SOURCES, *TARGETS, "") for name in names)
    # A title may say "from" and "to" as well.
    return known or bool({*names} & {*WEIGHTS})
