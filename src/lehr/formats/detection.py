"""Telling a file's format from its first lines, without loading a reader or parsing a table."""

import itertools
import re
from collections.abc import Iterable

from lehr.formats.request import ReadRequest
from lehr.formats.source import NPY, ZIP, Source
from lehr.formats.tables.delimited import DELIMITERS
from lehr.formats.tables.table import MAX_TITLE_ROWS, name_key

# After any comments, a header, or a hard clause of the form that has none.
_CNF = re.compile(r"(?:\s*+[c#].*+)*+\s*+(?:p[ \t]++(w?cnf)\b|h(?:[ \t]++-?[0-9]++)++(?<=[ \t]0)[ \t]*+\n)", re.I)
_LP = re.compile(
    r"(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s(?s:.*?)^[ \t]*+(?:subject to|s\.?t\.?|bounds|binary|binaries)\s"
    r"|(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s++[^\s:]++ ?:",
    re.IGNORECASE | re.MULTILINE,
)
_MPS = re.compile(r"^ROWS[ \t]*+\n[ \t]*+[NLGE][ \t]", re.MULTILINE)
# A table may have a column called road_section, but other names follow it.
TSPLIB = re.compile(
    r"^[ \t]*+(EDGE_WEIGHT_TYPE[ \t]*+:|[A-Z_]{3,20}_SECTION[ \t:]*+($|\d))", re.MULTILINE | re.IGNORECASE
)
BINARY_SUFFIXES = {".mc": "maxcut", ".rud": "maxcut", ".sparse": "biqmac", ".coo": "coo"}
BINARY_SUFFIXES |= {".npy": "matrix", ".npz": "matrix"}
_AXIS_NAMES = "{0} {0}coord {0}coordinate coord{0} {0}pos pos{0}"
# What the columns of a table of places are usually called, as `name_key` spells names.
USUAL_NAMES = {
    "x": (*_AXIS_NAMES.format("x").split(), "easting"),
    "y": (*_AXIS_NAMES.format("y").split(), "northing"),
    "z": tuple(_AXIS_NAMES.format("z").split()),
    "latitude": ("latitude", "lat", "latdeg", "latitudedeg", "decimallatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "londeg", "longitudedeg", "decimallongitude"),
    # The earlier of these wins, since a table may well have several.
    "name": ("name", "label", "place", "location", "address", "city", "town", "id"),
}
SOURCES, TARGETS, WEIGHTS = ("source", "from"), ("target", "to"), ("weight", "w", "value", "bias")
EDGE_NAMES = (*SOURCES, *TARGETS, *WEIGHTS)
_ENDS = ({*SOURCES, *TARGETS}, {"i", "j"}, {"u", "v"})
_MAX_CELLS = 1000
_COMMENT = re.compile(r"\s*+(#(?![,;\t])|%|//|c )")
_DELIMITER = re.compile(f"[{DELIMITERS}]")
# Numbers have an e, and may have a remark after them.
_WORD = re.compile(r"[^#]*?[^\W\deE]")


def expected_names(more: Iterable[str]) -> list[str]:
    return [*more, *(name for names in USUAL_NAMES.values() for name in names)]


def detect_format(request: ReadRequest) -> str | None:
    """Name the format, or return None for a file that can only hold a binary problem."""
    return _clause_format(request.source) or _model_format(request.source) or _tour_format(request)


def _clause_format(source: Source) -> str | None:
    if opening := _CNF.match(source.head):
        return (opening[1] or "wcnf").lower()
    return source.suffix[1:] if source.suffix in (".cnf", ".wcnf") else None


def _model_format(source: Source) -> str | None:
    if source.suffix in (".lp", ".mps"):
        return source.suffix[1:]
    return "lp" if _LP.match(source.head) else "mps" if _MPS.search(source.head) else None


def _tour_format(request: ReadRequest) -> str | None:
    source = request.source
    if source.data.startswith((NPY, ZIP, b"DIMOD")) or source.head.lstrip().startswith("{"):
        return None
    if source.suffix in (".tsp", ".atsp") or TSPLIB.search(source.head):
        return "tsplib"
    if request.columns:
        return "places"
    if source.suffix in (*BINARY_SUFFIXES, ".qubo", ".mtx", ".bqm", ".json") or _edge_header(source):
        return None
    candidates = [*_headers(source), request.sheet_headings()]
    tabular = any(map(_names_places, candidates)) or _has_words_throughout(source)
    return "places" if tabular else None


def _names_places(header: list[str]) -> bool:
    roles = {role for role, names in USUAL_NAMES.items() if not {*header}.isdisjoint(names)}
    if header[:2] == ["x", "y"] and len(header) == 3 and header[2] in WEIGHTS:
        # Lists of edges are sometimes headed so.
        return False
    # With only one of its coordinates, a table of places is better told so than read as a graph.
    lone = len(header) <= 3 and (
        bool({"lat", "latitude", "longitude"} & {*header}) or ("name" in roles and len(roles) > 1)
    )
    return roles >= {"x", "y"} or roles >= {"latitude", "longitude"} or lone


def names_edges(headings: list[str]) -> bool:
    """Whether these headings, as `name_key` spells them, leave no doubt that a list is one of edges."""
    return any({*headings[:2]} <= ends for ends in _ENDS) or not {*WEIGHTS}.isdisjoint(headings[2:])


def _edge_header(source: Source) -> list[str]:
    """The names in the row that has a source and a target, if there is one."""
    rows = (row for row in _headers(source) if {*row} & {*SOURCES} and {*row} & {*TARGETS})
    return next(rows, [])


def is_plain_edge_list(source: Source) -> bool:
    """Whether a header names just a source, a target and perhaps a weight, in that order."""
    names = _edge_header(source)
    return 0 < len(names) <= 3 and all(name in group for name, group in zip(names, (SOURCES, TARGETS), strict=False))


def is_edge_table(source: Source) -> bool:
    """Whether the header needs finding or the columns picking. If not, a plain list is quicker to read."""
    names = _edge_header(source)
    if not names or (is_plain_edge_list(source) and names == list(map(name_key, first_rows(source)[0]))):
        return False
    known = all(name in (*SOURCES, *TARGETS, "") for name in names)
    # A title may say "from" and "to" as well.
    return known or bool({*names} & {*WEIGHTS})


def first_rows(source: Source) -> list[list[str]]:
    """The rough cells of the first lines that are not blank or comments. Spaces separate where nothing else does."""
    return [
        (_DELIMITER.split(line) if _DELIMITER.search(line) else line.split())[:_MAX_CELLS]
        for line in _first_lines(source)
    ]


def _headers(source: Source) -> list[list[str]]:
    """The rows that may be a header, as `name_key` spells them: those with words, and a row below that is as long."""
    rows = first_rows(source)
    return [
        list(map(name_key, row))
        for row, below in itertools.zip_longest(rows, rows[1:])
        if any(map(_WORD.match, row)) and (below is None or len(below) >= min(sum(map(bool, row)), 4))
    ]


def _has_words_throughout(source: Source) -> bool:
    """Whether this is delimited text in which no line is only numbers, unlike every format of binary problems."""
    lines = _first_lines(source)
    return len(lines) > 1 and bool(_DELIMITER.search(lines[-1])) and all(map(_WORD.match, lines))


def has_delimited_words(source: Source, count: int) -> bool:
    """Whether a line has this many cells of words, with something other than spaces between them."""
    rows = map(_DELIMITER.split, _first_lines(source))
    return count > 1 and any(
        sum(bool(_WORD.match(cell)) or cell in ("e", "E") for cell in row) == count for row in rows
    )


def has_named_rows(source: Source) -> bool:
    """Whether names begin the rows, or numbers do under an empty corner, as a data frame's index does."""
    rows = [row for row in first_rows(source) if len(row) > 1]
    if len(rows) < 2 or not rows[-1][0].strip():
        return False
    return all(_WORD.match(row[0]) for row in rows[-2:]) or any(
        not row[0].strip() and all(row[1:]) for row in rows[:-1]
    )


def _first_lines(source: Source) -> list[str]:
    lines = (line.replace('"', "") for line in source.head.split("\n") if not _COMMENT.match(line))
    return list(itertools.islice((line for line in lines if line.strip(f" {DELIMITERS}")), MAX_TITLE_ROWS))
