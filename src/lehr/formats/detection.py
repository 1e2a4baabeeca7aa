"""Telling a file's format from its first lines, without loading a reader or parsing a table."""

import itertools
import re
from collections.abc import Iterable

from lehr.base.edge_columns import SOURCES, TARGETS, WEIGHTS, column_key, find_ends
from lehr.formats.request import ReadRequest
from lehr.formats.source import NPY, ZIP, Source
from lehr.formats.tables.cells import is_number, is_text
from lehr.formats.tables.delimited import DELIMITERS
from lehr.formats.tables.table import MAX_TITLE_ROWS, TOTALS, name_key
from lehr.formats.tours.columns import USUAL_NAMES, qualified_axes

# After any comments, a header, or a hard clause of the form that has none.
_CNF = re.compile(r"(?:\s*+[c#].*+)*+\s*+(?:p[ \t]++(w?cnf)\b|h(?:[ \t]++-?[0-9]++)++(?<=[ \t]0)[ \t]*+\n)", re.I)
_LP = re.compile(
    r"(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s(?s:.*?)^[ \t]*+(?:subject to|s\.?t\.?|bounds|binary|binaries)\s"
    r"|(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s++[^\s:]++ ?:",
    re.IGNORECASE | re.MULTILINE,
)
_MPS = re.compile(r"^ROWS[ \t]*+\n[ \t]*+[NLGE][ \t]", re.MULTILINE)
_OPB = re.compile(r"\* *#variable=|(?:\s*+\*.*+)*+\s*+(?:soft ?:|(?:m(?:in|ax) ?:)?\s*+[-+]?\d++ ++~?x\d++[ ;])")
_QPLIB = re.compile(r"(?:\s*+[#!%].*+)*+\s*+\S.*+\s++[LDCQ][CBMIG][NBLDCQ]\b.*+\s++m(?:in|ax)imi[sz]e\b", re.I)
# A table may have a column called road_section, but other names follow it.
TSPLIB = re.compile(
    r"^[ \t]*+(EDGE_WEIGHT_TYPE[ \t]*+:|[A-Z_]{3,20}_SECTION[ \t:]*+($|\d))", re.MULTILINE | re.IGNORECASE
)
BINARY_SUFFIXES = {".mc": "maxcut", ".rud": "maxcut", ".sparse": "biqmac", ".coo": "coo"}
BINARY_SUFFIXES |= {".npy": "matrix", ".npz": "matrix", ".qs": "biqmac"}
EDGE_LIST_SUFFIXES = (".edgelist", ".edges", ".edge", ".el", ".wel", ".ncol")
METIS_SUFFIXES = (".graph", ".metis", ".chaco")
_GRAPH_SUFFIXES = {".adjlist": "adjlist", ".graphml": "graphml", ".gexf": "gexf", ".gml": "gml"}
_GRAPH_MARKS = {
    "dimacs": r"(?:\s*+[c#%].*+)*+\s*+p[ \t,;]++(?!qubo)[a-z]++[ \t,;]++\d++[ \t,;]++\d",
    "graphml": r"\s*+(?=<)(?s:.*?)<graphml\b",
    "gexf": r"\s*+(?=<)(?s:.*?)<gexf\b",
    "gml": r"(?:\s*+(?:#|Creator|Version).*+)*+\s*+graph\s*+\[",
    "pajek": r"(?:\s*+(?:%|\*network).*+)*+\s*+\*vertices\s",
    "nodelink": r'\s*+\{(?!(?s:.*?)"BinaryQuadraticModel")(?s:.*?)"(?:nodes|links|edges)"\s*+:\s*+\[\s*+[{\]]',
    # NetworkX's adjacency lists open with the command, the time and the graph's name.
    "adjlist": r"#.*+\n# GMT ",
}
EDGE_NAMES = (*SOURCES, *TARGETS, *WEIGHTS)
EDGE_ROLES = {"source", "target", "weight"}
# NetworkX writes an edge's attributes as a dict, and a vertex that is a tuple without quotes.
ATTRIBUTES = re.compile(r"[ \t,;|]\{(?:['\"].*)?\}[ \t]*+$", re.MULTILINE)
TUPLE = re.compile(r"(?<![^\s,;|])\([^(),\"\n]*+,[^()\"\n]*+\)(?![^\s,;|])")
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
    if source.data.startswith((b"DIMODCQM", b"DIMODQM", b"DIMODDQM")):
        return "cqm"
    if source.suffix in (".lp", ".mps", ".opb", ".wbo", ".qplib", ".cqm"):
        return source.suffix[1:]
    if _OPB.match(source.head):
        return "opb"
    if _QPLIB.match(source.head):
        return "qplib"
    if _is_qaplib(source):
        return "qaplib"
    return "lp" if _LP.match(source.head) else "mps" if _MPS.search(source.head) else None


def _is_qaplib(source: Source) -> bool:
    """Whether a size is followed by two matrices, or in a `.dat` file by more than one, as if it were damaged."""
    if source.suffix not in (".dat", ".qap", ".txt", ""):
        return False
    rows = [[*filter(str.strip, row)] for row in first_rows(source)]
    if len(rows) < 2 or not re.fullmatch(r"\d{1,4}( \d+){0,2}", " ".join(rows[0])) or not all(map(is_number, rows[1])):
        return False
    size, named = int(rows[0][0].split()[0]), source.suffix in (".dat", ".qap")
    # Lists of edges have short lines.
    if len(rows[1]) < 4 and not (named and len(rows[1]) == size and len(rows) == 1 + 2 * size):
        return False
    count = sum(len(line.split()) for line in source.text().split("\n") if not _COMMENT.match(line)) - len(rows[0])
    return count == 2 * size**2 or (named and len(rows[0]) < 3 and count > size**2 + size)


def _tour_format(request: ReadRequest) -> str | None:
    source = request.source
    if source.data.startswith((NPY, ZIP, b"DIMOD")) or source.head.lstrip().startswith("{"):
        return None
    if source.suffix in (".tsp", ".atsp") or TSPLIB.search(source.head):
        return "tsplib"
    if request.columns:
        return None if request.columns.keys() <= EDGE_ROLES else "places"
    suffixes = (*BINARY_SUFFIXES, *EDGE_LIST_SUFFIXES, *METIS_SUFFIXES, ".qubo", ".mtx", ".bqm", ".json")
    if source.suffix in suffixes or graph_format(source) or find_ends(edge_header(source), surely=True):
        return None
    if _may_be_merged(first_rows(source)):
        raise source.error("the two columns may be coordinates or an edge's ends; give --format places or edgelist")
    if any(map(_names_places, [*_headers(source), request.sheet_headings()])):
        return "places"
    if edge_header(source) or has_named_ends(source) or is_named_square(source):
        return None
    return "places" if _has_words_throughout(source) else None


def graph_format(source: Source) -> str | None:
    """Name a format of graphs that shows in the file's opening or extension."""
    marked = (format for format, mark in _GRAPH_MARKS.items() if re.match(mark, source.head, re.IGNORECASE))
    return next(marked, _GRAPH_SUFFIXES.get(source.suffix))


def _may_be_merged(rows: list[list[str]]) -> bool:
    """Whether these may be pairs from pandas' merge, which calls its columns `author_x` and `author_y`."""
    if len(rows) < 2 or any(len(row) != 2 or "." in "".join(row) for row in rows):
        return False
    (left, right), keys = rows[0], [*map(name_key, rows[0])]
    merged = left.endswith("_x") and right == f"{left[:-1]}y" and keys[0] not in USUAL_NAMES["x"]
    return merged and bool(qualified_axes(keys)) and not {row[0] for row in rows}.isdisjoint(row[1] for row in rows)


def _names_places(header: list[str]) -> bool:
    roles = {role for role, names in USUAL_NAMES.items() if not {*header}.isdisjoint(names)}
    if header[:2] == ["x", "y"] and len(header) == 3 and header[2] in WEIGHTS:
        # Lists of edges are sometimes headed so.
        return False
    # With only one of its coordinates, a table of places is better told so than read as a graph.
    lone = len(header) <= 3 and (
        bool({"lat", "latitude", "longitude"} & {*header}) or ("name" in roles and len(roles) > 1)
    )
    qualified = bool(qualified_axes(header)) and not (len(header) == 3 and header[2] in WEIGHTS)
    return roles >= {"x", "y"} or roles >= {"latitude", "longitude"} or lone or qualified


def edge_header(source: Source) -> list[str]:
    """The row that names the columns of a list of edges, if there is one."""
    lines, rows = _first_lines(source), first_rows(source)
    below = {cell for row in rows[1:] for cell in row[:2]}
    for place, (line, row, after) in enumerate(zip(lines, rows, [*rows[1:], None], strict=False)):
        names = [cell for cell in row if cell.strip()]
        if any(map(is_number, names)) or ATTRIBUTES.search(line):
            continue
        delimited = bool(_DELIMITER.search(line))
        # A title may say "from" and "to" as well.
        if after and (len(after) < min(len(names), 3) if delimited else len(after) != len(row)):
            continue
        if find_ends(row, surely=True) and (delimited or not place or is_number(rows[-1][0]) or len(row) > 2):
            return row
        weighed = len(names) == 3 and column_key(names[2]) in WEIGHTS and names[0] != "x" and delimited
        # Vertices may be called u and v themselves.
        among_names = not is_number(rows[-1][0]) and len(row) == 2 and (place or below.intersection(row))
        if (find_ends(row) and not among_names) or (weighed and after and not _names_places([*map(name_key, row)])):
            return row
    return []


def has_named_ends(source: Source) -> bool:
    """Whether the lines are edges that a reader of plain numbers would not take: between names, or with attributes."""
    lines = _first_lines(source)
    if lines and ATTRIBUTES.search(lines[-1]):
        return True
    rows = [[cell for cell in row if cell.strip()] for row in first_rows(source)]
    # A row of totals is shorter than the edges, and their reader names it.
    if len(rows) > 2 and len(rows[-1]) < len(rows[-2]) and name_key(rows[-1][0]) in TOTALS:
        rows.pop()
    rows = [row for row in rows if len(row) == len(rows[-1])]
    # The first of these may be a header.
    rows = rows[1:] if len(rows) > 1 and not any(map(is_number, rows[0])) and is_number(rows[1][-1]) else rows
    return (
        bool(rows)
        and all(len(row) == 2 or (len(row) == 3 and is_number(row[2])) for row in rows)
        and all(any(is_text(row[end]) for row in rows) for end in (0, 1))
        and 2 * sum(any(map(is_text, row[:2])) for row in rows) > len(rows)
    )


def is_named_square(source: Source) -> bool:
    """Whether the names above the columns also begin the rows, as in a data frame of a graph or of distances."""
    rows = [[cell.strip() for cell in row] for row in first_rows(source) if len(row) > 2]
    for place, (_, *names) in enumerate(rows[:-2]):
        if any(map(is_text, names)) and len({*names}) == len(names):
            beside = [row[0] for row in rows[place + 1 :]]
            if {*beside} <= {*names} and len({*beside}) == len(beside) and is_number(rows[-1][1]):
                return True
    return False


def first_rows(source: Source) -> list[list[str]]:
    """The rough cells of the first lines that are not blank or comments. Spaces separate where nothing else does."""
    lines = (TUPLE.sub("tuple", line) for line in _first_lines(source))
    return [(_DELIMITER.split(line) if _DELIMITER.search(line) else line.split())[:_MAX_CELLS] for line in lines]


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
    return list(itertools.islice((line for line in lines if _DELIMITER.sub("", line).strip()), MAX_TITLE_ROWS))
