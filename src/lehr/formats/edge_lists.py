"""Edges that are more than plain numbers: under named columns, between named vertices, or with attributes."""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from lehr.base.edge_columns import WEIGHTS, column_key, find_ends, find_weight
from lehr.binary.coefficients import as_scalars
from lehr.formats import detection
from lehr.formats.entries import Entries, between_names, read_uncounted
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.source import Source
from lehr.formats.tables.cells import is_number, is_text
from lehr.formats.tables.delimited import TextGrid
from lehr.formats.tables.table import TOTALS, Table, name_key

_REMEDY = "give --column weight={}, or --column weight=none for every edge to weigh 1"
# A vertex may be called #tag or c, so here a comment needs its space, and cannot start with c.
_COMMENT = re.compile(r'^[ \t"]*+(?:#++|%++|//)(?:[ \t].*)?$', re.MULTILINE)
_NO_WEIGHTS = ("year", "date", "time", "timestamp", "unixts", "id", "type", "label", "class", "layer", "group")
# Years, dates such as 20240131, and Unix times in seconds and milliseconds.
_TIMES = ((1800, 2100), (19000101, 21001231), (6e8, 4e9), (6e11, 4e12))
_ROWS_SAMPLED = 100


def read_named(request: ReadRequest, *, chosen: bool = False) -> Entries | None:
    """Read such edges, or return None for plain numbers. If the format was `chosen`, any word is a vertex's name."""
    source = _with_commented_header(request)
    rows = detection.first_rows(source)
    header = detection.edge_header(source)
    named = detection.has_named_ends(source) or any(map(is_text, rows[-1][:2] if rows and (chosen or header) else ()))
    if header and not named and not request.columns and _is_plain(header) and _is_numbers(source):
        return None
    if not header and not request.columns and not named:
        header = _unknown_header(request)
        if not header:
            return None
    if request.sheet or header or any(map(is_text, map(str, _chosen_ends(request).values()))):
        if not request.sheet:
            request = replace(request, source=Source(source.name, _without_comments(source).encode()))
        return _from_table(request, request.table([*header, *map(str, request.columns.values())]))
    return _read_bare(request, chosen)


def refuse_times(edges: Entries) -> None:
    """SNAP's temporal networks have a time where other lists have a weight, and no header to say so."""
    request, weights = edges.request, edges.weights
    if weights is None or not len(weights) or weights.dtype.kind != "i" or "weight" in request.columns:
        return
    low, high = weights.min(), weights.max()
    if any(first <= low < high <= last for first, last in _TIMES) and not (
        detection.edge_header(request.source) or detection.ATTRIBUTES.search(request.source.head)
    ):
        raise edges.error(0, f"the third column may hold times, not weights; {_REMEDY.format(3)}")


def is_counted(source: Source) -> bool:
    """Whether `n m` stands above lines of `i j weight`."""
    return [len(row) for row in detection.first_rows(source)[:2]] == [2, 3] and not detection.has_named_ends(source)


def read_adjacency(request: ReadRequest) -> Entries:
    """NetworkX's adjacency lists: on each line a vertex, and then its neighbours."""
    source = request.source
    if detection.ATTRIBUTES.search(source.head):
        raise source.error(
            "multiline adjacency lists are not read; save the graph with write_edgelist or write_graphml"
        )
    grid = _grid(source, re.sub(r"\A#.*", "", _without_comments(source)), ragged=True)
    rows = [[cell.strip() for cell in grid.row(row) if cell.strip()] for row in range(len(grid))]
    lines = [int(line) for line, row in zip(grid.lines, rows, strict=True) for _ in row[1:]]
    ends = [end for vertex, *neighbours in rows for other in neighbours for end in (vertex, other)]
    vertices = [row[0] for row in rows]
    if len({*vertices}) < len(vertices) and any(map(is_text, vertices)):
        raise source.error("several lines start with the same word; names with spaces need another delimiter")
    # NetworkX gives every vertex a line, which a list written by hand need not do.
    if "\n# GMT " in source.head and (strays := {*ends}.difference(vertices)):
        place = next(place for place, end in enumerate(ends) if end in strays)
        cause = "has no line of its own; the file is cut short, or names with spaces need another delimiter"
        raise source.error(f"{ends[place][:40]!r} {cause}", lines[place // 2])
    return between_names(request, lines.__getitem__, ends, None, vertices)


def attribute_weights(request: ReadRequest, edges: Sequence[Mapping[str, Any]]) -> Any:
    """The weights among the edges' attributes, if any has one. As in NetworkX, the other edges then weigh 1."""
    samples = {name: value for attributes in edges for name, value in attributes.items()}
    names = list(samples)

    def index(name: str) -> int:
        if name not in names:
            raise request.source.error(f"no edge has the attribute {name!r}; they have {str(names)[:200]}")
        return names.index(name)

    numeric = [isinstance(value, Real) and not isinstance(value, bool) for value in samples.values()]
    place = _weight(request, names, range(len(names)), numeric.__getitem__, index)
    return None if place is None else as_scalars(repr(names[place]), (edge.get(names[place], 1) for edge in edges))


def _weight(
    request: ReadRequest,
    names: Sequence[str],
    others: Sequence[int],
    is_numeric: Callable[[int], bool],
    index: Callable[[str], int],
) -> int | None:
    """The place among `names` of the weight that the caller chose, or else of the one among `others` that says so."""
    if "weight" in request.columns:
        name = str(request.columns["weight"])
        place = None if name.lower() == "none" else index(name)
    else:
        found = find_weight([names[k] for k in others], lambda k: is_numeric(others[k]), _REMEDY)
        place = None if found is None else others[found]
    if place is not None and names[place] != "weight":
        request.notes.append(f"weights from {names[place][:40]!r}")
    if ignored := [repr(names[k][:40]) for k in others if k != place and names[k]]:
        request.notes.append(f"ignored: {', '.join(ignored[:8])}")
    return place


def _chosen_ends(request: ReadRequest) -> dict[str, str]:
    return {role: request.columns[role] for role in ("source", "target") if role in request.columns}


def _is_plain(header: list[str]) -> bool:
    keys = column_key(" ".join(header[2:]))
    return find_ends(header) in ((0, 1), None) and (len(header) == 2 or keys in WEIGHTS)


def _is_numbers(source: Source) -> bool:
    """Whether the header is the first line, and as wide as the numbers. They are then quicker to read in bulk."""
    header, *rows = detection.first_rows(source)
    widths = {len(row) for row in rows}
    text = _COMMENT.sub("", source.text()).lstrip().partition("\n")[2]
    return widths == {len(header)} and all(map(is_text, header)) and not re.search(r"[^\W\deE]|[,;\t]$", text, re.M)


def _unknown_header(request: ReadRequest) -> list[str]:
    """Names above three columns of numbers. Words with only spaces between them are more often a title."""
    rows = detection.first_rows(request.source)
    delimited = detection.has_delimited_words(request.source, 3)
    headers = (row for row, below in itertools.pairwise(rows) if len(row) == len(below) == 3 and all(below))
    headers = (row for row in headers if delimited or column_key(row[2]) in _NO_WEIGHTS)
    return next((row for row in headers if not any(map(is_number, row)) and any(map(is_text, row))), [])


def _with_commented_header(request: ReadRequest) -> Source:
    """SNAP and NumPy's `savetxt` put the names of the columns in a comment. They matter unless they are the usual."""
    source = request.source
    rows = detection.first_rows(source)
    for comment in re.finditer(r"^[#%][ \t]*+(\w.*)\n(?=[-+]?\d)", source.head, re.MULTILINE):
        names = re.split(r"[\s,;]+", comment[1].strip())
        if rows and len(names) == len(rows[0]) and find_ends(names) and not _is_plain(names):
            delimiter = _delimiter(source.head[comment.end() :].partition("\n")[0])
            text = source.text(names=True).replace(comment[0], f"{delimiter.join(names)}\n", 1)
            return Source(source.name, text.encode())
    return source


def _without_comments(source: Source) -> str:
    return _COMMENT.sub("", source.text(names=True))


def _delimiter(line: str) -> str:
    bare = re.sub(r'"[^"]*"', "", line).strip()
    return next((delimiter for delimiter in "\t;|," if delimiter in bare), " ")


def _grid(source: Source, text: str, *, ragged: bool = False) -> TextGrid:
    """The cells of lines without a header, which are too few or too uneven for their delimiter to be guessed."""
    text = detection.TUPLE.sub(r'"\g<0>"', text)
    lines = [line for line in text[-4096:].split("\n") if line.strip()][-50:]
    # The first may be a title.
    longest = max(lines[1:] if len(lines) > 2 and not ragged else lines, key=len, default="")
    return TextGrid(Source(source.name, text.encode()), _delimiter(longest))


def _read_bare(request: ReadRequest, chosen: bool) -> Entries:
    """Read lines that no known header stands above."""
    source = request.source
    text = _without_comments(source)
    grid = _grid(source, detection.ATTRIBUTES.sub("", text))
    if not len(grid):
        raise source.error("the file holds no edges")
    table = Table.of(grid).with_header(False)
    first = table.row(0)
    if detection.ATTRIBUTES.search(text):
        return _with_attributes(request, Table(grid, 0, headed=False), text.split("\n"))
    if first[0].startswith(("#", "%")):
        raise source.error(
            "this may be a comment or an edge; put a space after its mark, or a header above it", table.line(0)
        )
    if table.width > 2 and not any(map(is_number, first)):
        table = table.with_header(True)
    if len(table):
        _refuse_skipped_edges(source, grid, table)
    unsettled = table.width == 2 and not chosen and not request.columns and len(table) > 1
    if unsettled and {*first[:2]}.isdisjoint(cell.strip() for cell in table.cells([0, 1])[1:].ravel().tolist()):
        remedy = "give --format edgelist if it is an edge, or head the columns source and target"
        raise source.error(f"this may be a header or an edge; {remedy}", table.line(0))
    return _from_table(request, table)


def _refuse_skipped_edges(source: Source, grid: TextGrid, table: Table) -> None:
    """A first edge whose weight is missing or mistyped looks like a title or a header, but it names a vertex."""
    for row in itertools.takewhile(lambda row: grid.lines[row] < table.line(0), range(len(grid))):
        cells = [cell.strip() for cell in grid.row(row) if cell.strip()]
        gap = len(cells) == 2 and len(grid.row(row)) == table.width == 3
        vertices = map(str.strip, table.cells([0, 1]).ravel().tolist())
        if gap or (len(cells) in (2, 3) and {*cells[:2]}.intersection(vertices)):
            cause = "this may be an edge whose weight is not a number; correct it, or head the ends source and target"
            raise source.error(cause, int(grid.lines[row]))


def _with_attributes(request: ReadRequest, table: Table, lines: list[str]) -> Entries:
    parse = functools.lru_cache(1024)(_attributes)
    edges = []
    for row in range(len(table)):
        line, found = table.line(row), detection.ATTRIBUTES.search(lines[table.line(row) - 1])
        if sum(map(bool, table.row(row))) != 2 or not found:
            cause = "expected two vertices and their {attributes}; names with spaces need another delimiter"
            raise request.source.error(cause, line)
        try:
            edges.append(parse(found[0][1:]))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise request.source.error(f"the attributes {found[0][1:80]} are not a Python dict", line) from None
    ends = [cell.strip() for cell in table.cells([0, 1]).ravel().tolist()]
    return between_names(request, table.line, ends, attribute_weights(request, edges))


def _attributes(text: str) -> dict[str, Any]:
    """A dict's numbers, with any other value as its text. Nothing is evaluated."""
    node = ast.parse(text, mode="eval").body
    if not isinstance(node, ast.Dict):
        raise ValueError(text)
    # NumPy's scalars are written as calls, such as np.float64(2.5).
    values = (re.sub(r"^np\.\w+\((.*)\)$", r"\1", ast.unparse(value)) for value in node.values)
    return {
        str(getattr(key, "value", key)): ast.literal_eval(value) if is_number(value) else value
        for key, value in zip(node.keys, values, strict=True)
    }


def _from_table(request: ReadRequest, table: Table) -> Entries:
    table.check_rows()
    if not len(table):
        raise request.source.error("the table has no edges")
    names = table.names[: table.width]
    sample = [table.row(row) for row in range(min(len(table), _ROWS_SAMPLED))]
    cells = [[row[k] for row in sample if k < len(row) and row[k]] for k in range(len(names))]
    filled = [k for k in range(len(names)) if cells[k] or names[k] * table.headed]
    usual = find_ends(names) or [k for k in filled if names[k] and column_key(names[k]) not in WEIGHTS]
    chosen = _chosen_ends(request)
    if len(chosen) < 2 and not 2 <= len(usual) <= (2 if "weight" not in request.columns and len(filled) > 3 else 9):
        hint = "; names with spaces need another delimiter" if not table.headed else ""
        raise request.source.error(
            f"it is unclear which columns are an edge's ends: {table.listing()}; "
            f"give --column source=NAME --column target=NAME{hint}"
        )
    ends = [
        table.index(str(chosen[role])) if role in chosen else usual[k] for k, role in enumerate(("source", "target"))
    ]
    others = [k for k in filled if k not in ends]
    weight: int | None
    if not table.headed and len(others) == 1 and "weight" not in request.columns:
        weight = others[0]
    else:
        weight = _weight(request, names, others, lambda k: any(map(is_number, cells[k])), table.index)
    if ends[0] == ends[1] or weight in ends:
        raise request.source.error("the source, the target and the weight each need a column of their own")
    columns = ends if weight is None else [*ends, weight]
    last = [name_key(cell) for cell in table.row(len(table) - 1) if cell.strip()]
    if 1 < len(last) < len(columns) and last[0] in TOTALS:
        raise request.source.error("this looks like a row of totals; delete it", table.line(len(table) - 1))
    labels = [name for pair in zip(*map(table.text, ends), strict=True) for name in pair]
    if not any(map(is_text, {*labels})):
        return read_uncounted(replace(request, source=table.as_numbers(columns)), len(columns))
    if "" in labels:
        row, end = divmod(labels.index(""), 2)
        raise table.error(row, ends[end], "an empty cell is where a vertex is needed")
    weights = None if weight is None else NumberRows(table.as_numbers([weight])).table(0, len(table), 1)[:, 0]
    return between_names(request, table.line, labels, weights)
