"""TSPLIB's symmetric and asymmetric travelling-salesman problems."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import FileError
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.source import Source
from lehr.formats.tables.cells import float_or_nan
from lehr.formats.tours.cities import Cities, check_count

_NUMBERS_BELOW = re.compile(r"\s*+[-+]?\d")
_KEYWORD = re.compile(
    r"\n[^\S\n]*+(?:(?P<section>[A-Z_]{1,30}_SECTION)\b[^\S\n]*+:?|(?P<end>EOF)\b"
    r"|(?P<key>[A-Z_]++(?=[^\S\n]*+[:=])|(?:NAME|TYPE|COMMENT|DIMENSION|[A-Z_]{1,30}_(?:TYPE|FORMAT))\b)"
    r"[^\S\n]*+[:=]?(?P<value>.*))",
    re.IGNORECASE,
)
_AXES = dict.fromkeys(("EUC_2D", "CEIL_2D", "MAN_2D", "MAX_2D", "ATT", "GEO", "GEOM"), 2) | dict.fromkeys(
    ("EUC_3D", "MAN_3D", "MAX_3D"), 3
)
# Whether the rows are those of the upper triangle, and whether they hold the diagonal. In a symmetric matrix the
# columns of one triangle are the rows of the other.
_TRIANGLES = {
    "UPPER_ROW": (True, False),
    "LOWER_COL": (True, False),
    "UPPER_DIAG_ROW": (True, True),
    "LOWER_DIAG_COL": (True, True),
    "LOWER_ROW": (False, False),
    "UPPER_COL": (False, False),
    "LOWER_DIAG_ROW": (False, True),
    "UPPER_DIAG_COL": (False, True),
}
_COORDINATES, _WEIGHTS = "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION"
_DISPLAY, _FIXED = "DISPLAY_DATA_SECTION", "FIXED_EDGES_SECTION"
_READ = {
    "TYPE",
    "DIMENSION",
    "SCALE",
    "EDGE_WEIGHT_TYPE",
    "EDGE_WEIGHT_FORMAT",
    _COORDINATES,
    _WEIGHTS,
    _DISPLAY,
    _FIXED,
}
# Keys that describe a file, or repeat what its sections show, and leave the problem as it is.
_DESCRIPTIVE = re.compile(
    r"NAME|COMMENTS?|NOTES?|TITLE|DESCRIPTION|AUTHORS?|CREATOR|SOURCE|DATE|VERSION|LICEN[CS]E|HTTPS?|URL"
    r"|(?:BEST|OPT)(?:IMUM|IMAL|_KNOWN)?(?:_(?:VALUE|LENGTH|SOLUTION|TOUR|COST))?|BKS"
    r"|NODE_COORD_TYPE|DISPLAY_DATA_TYPE|EDGE_DATA_FORMAT"
)
# What is left of a header once its keys are read: a title may be, but not a setting or a section in another spelling.
_SETTING = re.compile(
    r"^[^\S\n]*+([A-Z][A-Z0-9_ -]{0,40}(?=[:=])|[A-Z_]{2,40}+(?=\s++[-+]?[\d.]++\s)|(?i:scale(?=\s++[\d.])))",
    re.MULTILINE,
)


class _KeywordText(NamedTuple):
    line: int
    text: str


class Keywords:
    """A TSPLIB file's `KEY : value` lines and sections of numbers, by their names in upper case.

    Attributes:
        unread: What looks like a key or a section, but is spelt as none or stands after EOF, with its line.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.parts: dict[str, _KeywordText] = {}
        self.unread: dict[str, int] = {}
        text = "\n" + source.text()
        line, position, section = 0, 0, ""
        for match in _KEYWORD.finditer(text):
            if section:
                self._add(section, _KeywordText(line, text[position : match.start()]))
            elif setting := _SETTING.search(text, position, match.start() + 1):
                self.unread[setting[1].strip()] = line + text.count("\n", position, setting.start())
            line += text.count("\n", position, match.end())
            position, section = match.end(), match["section"]
            if match["end"]:
                if late := next((late for late in _KEYWORD.finditer(text, position) if not late["end"]), None):
                    name = late["section"] or late["key"]
                    self.unread[name.upper()] = line + text.count("\n", position, late.end())
                break
            if match["key"]:
                self._add(match["key"], _KeywordText(line, match["value"].strip()))
                # A misspelt section, such as that of fixed edges, must not pass for an unknown key.
                if (
                    not match["value"].strip()
                    and match["key"].upper() not in ("NAME", "COMMENT")
                    and _NUMBERS_BELOW.match(text, position)
                ):
                    cause = f"numbers follow {match['key'][:40]}, which is no section; a key's value goes on its line"
                    raise source.error(cause, line)
        if section:
            self._add(section, _KeywordText(line, text[position:]))

    def _add(self, name: str, part: _KeywordText) -> None:
        earlier = self.parts.setdefault(name := name.upper(), part)
        if name.endswith(("SECTION", "TYPE", "FORMAT", "DIMENSION", "SCALE")) and earlier.text != part.text:
            raise self.source.error(f"{name} is already given on line {earlier.line}", part.line)

    def __contains__(self, name: str) -> bool:
        return name in self.parts

    def word(self, key: str) -> str:
        """The first word of a value, in upper case; a remark may follow it. A key that is absent gives ""."""
        found = re.search(r"[^\s(\"]+", self.parts[key].text) if key in self else None
        return found[0].upper()[:40] if found else ""

    def line(self, name: str) -> int | None:
        return self.parts[name].line if name in self else None

    def error(self, name: str, cause: str) -> FileError:
        return self.source.error(cause, self.line(name))

    def dimension(self) -> int | None:
        if "DIMENSION" not in self:
            return None
        if not re.fullmatch(r"[0-9]+", word := self.word("DIMENSION")):
            raise self.error("DIMENSION", f"DIMENSION must be a whole number, not {word!r}")
        return int(word)

    def rows(self, section: str) -> NumberRows:
        """The lines of a section, which must be there."""
        if section not in self:
            raise self.source.error(f"there is no {section}; the file may be cut short")
        line, text = self.parts[section]
        if not text.strip():
            raise self.error(section, f"{section} is empty; the file may be cut short")
        return NumberRows(Source(self.source.name, ("\n" * (line - 1) + text).encode()), titles=False)

    def stream(self, section: str) -> NDArray[np.float64]:
        """The numbers of a section, however they are spread over its lines."""
        return np.empty(0) if section in self and not self.parts[section].text.strip() else self.rows(section).stream()


def read(request: ReadRequest) -> Cities:
    file = Keywords(request.source)
    _check_kind(file)
    metric = file.word("EDGE_WEIGHT_TYPE") or ("EXPLICIT" if _WEIGHTS in file else "")
    if metric != "EXPLICIT" and metric not in _AXES:
        found = f"EDGE_WEIGHT_TYPE {metric} is not supported" if metric else "EDGE_WEIGHT_TYPE is missing"
        raise file.error("EDGE_WEIGHT_TYPE", f"{found}; it must be EXPLICIT or one of {', '.join(_AXES)}")
    scale = _scale(file, metric)
    if (size := file.dimension()) is not None:
        check_count(file.source, size, matrix=metric == "EXPLICIT", line=file.line("DIMENSION"))
    if metric != "EXPLICIT":
        if _WEIGHTS in file:
            raise file.error(_WEIGHTS, f"{_WEIGHTS} goes with EDGE_WEIGHT_TYPE EXPLICIT, not {metric}")
        labels, points = _read_nodes(file, _COORDINATES, size, _AXES[metric])
        return Cities(labels, points * scale, metric, fixed_edges=_read_fixed_edges(file, labels))
    if size is None:
        raise file.source.error("DIMENSION is missing")
    matrix = _read_matrix(file, size)
    if file.word("TYPE") == "TSP" and (matrix != matrix.T).any():
        request.notes.append("TYPE is TSP, but the matrix is not symmetric")
    drawing = next((section for section in (_DISPLAY, _COORDINATES) if section in file), None)
    ids, shown = _read_nodes(file, drawing, size) if drawing else (range(1, size + 1), None)
    return Cities(ids, shown, matrix=matrix, fixed_edges=_read_fixed_edges(file, ids))


def _check_kind(file: Keywords) -> None:
    kind = file.word("TYPE")
    if not file.parts:
        raise file.source.error("there is no TSPLIB header; for bare coordinates give --format places")
    if kind == "TOUR":
        raise file.error("TYPE", "TYPE is TOUR: this is a solution, and the problem is in its .tsp file")
    if kind not in ("", "TSP", "ATSP"):
        raise file.error("TYPE", f"TYPE {kind} is not supported; only TSP and ATSP are")
    for name in file.parts:
        if name not in _READ and not _DESCRIPTIVE.fullmatch(name):
            remedy = "" if name.endswith("_SECTION") else "; if it leaves the problem as it is, make it a COMMENT"
            raise file.error(name, f"{name[:40]} is not supported{remedy}")
    for name, line in file.unread.items():
        if not _DESCRIPTIVE.fullmatch(name):
            raise file.source.error(f"{name[:40]} cannot be read here; write KEY : value, above EOF", line)


def _scale(file: Keywords, metric: str) -> float:
    """LKH's factor, by which distances are multiplied before they are rounded."""
    scale = float_or_nan(file.word("SCALE")) if "SCALE" in file else 1
    if not 0 < scale < 1e100:
        raise file.error("SCALE", f"SCALE must be a positive number, not {file.word('SCALE')!r}")
    if scale != 1 and metric in ("EXPLICIT", "GEO", "GEOM"):
        raise file.error("SCALE", f"SCALE is not supported with EDGE_WEIGHT_TYPE {metric}")
    return scale


def _read_nodes(
    file: Keywords, section: str, size: int | None, axes: int | None = None
) -> tuple[Sequence[int], NDArray[np.float64]]:
    """Return the ids in rising order, and their coordinates."""
    rows = file.rows(section)
    table = rows.table(0, len(rows), 1 + (axes or (3 if rows.width(0) == 4 else 2)))
    if size is not None and len(table) != size:
        cut = "; the file looks cut short" if len(table) < size else ""
        raise file.error(section, f"DIMENSION is {size:,}, but {section} lists {len(table):,} cities{cut}")
    check_count(file.source, len(table))
    ids = table[:, 0]
    if (invalid := (ids < 0) | (ids % 1 != 0) | (ids >= 2**53)).any():
        raise rows.error(int(invalid.argmax()), f"{ids[invalid.argmax()]} cannot number a city: use whole numbers")
    order = np.argsort(ids, kind="stable")
    ids = ids[order].astype(np.int64)
    if (repeated := np.diff(ids) == 0).any():
        place = int(repeated.argmax())
        raise rows.error(order[place + 1], f"city {ids[place]} is already on line {rows.line(order[place])}")
    labels = range(ids[0], ids[-1] + 1) if ids[-1] - ids[0] < len(ids) else ids.tolist()
    return labels, table[order, 1:].astype(np.float64)


def _read_matrix(file: Keywords, size: int) -> NDArray[np.float64]:
    layout = file.word("EDGE_WEIGHT_FORMAT")
    if layout != "FULL_MATRIX" and layout not in _TRIANGLES:
        choices = ", ".join(["FULL_MATRIX", *_TRIANGLES])
        raise file.error("EDGE_WEIGHT_FORMAT", f"EDGE_WEIGHT_FORMAT must be one of {choices}, not {layout!r}")
    upper, diagonal = _TRIANGLES.get(layout, (False, False))
    expected = size * size if layout == "FULL_MATRIX" else size * (size - 1) // 2 + size * diagonal
    weights = file.stream(_WEIGHTS)
    if len(weights) != expected:
        cut = "; the file looks cut short" if len(weights) < expected else ""
        raise file.error(_WEIGHTS, f"{layout} of {size:,} cities has {expected:,} numbers, not {len(weights):,}{cut}")
    if layout == "FULL_MATRIX":
        matrix = weights.reshape(size, size)
    else:
        triangle = ~np.tri(size, k=-diagonal, dtype=bool) if upper else np.tri(size, k=diagonal - 1, dtype=bool)
        matrix = np.empty((size, size))
        matrix[triangle] = matrix.T[triangle] = weights
    np.fill_diagonal(matrix, 0)
    return matrix


def _read_fixed_edges(file: Keywords, labels: Sequence[int]) -> list[tuple[int, int]]:
    if _FIXED not in file:
        return []
    ends = file.stream(_FIXED).tolist()
    if ends[-1:] == [-1]:
        ends.pop()
    if len(ends) % 2:
        raise file.error(_FIXED, f"{_FIXED} must list pairs of cities, and then -1")
    cities = {label: city for city, label in enumerate(labels)}
    for end in ends:
        if end not in cities:
            raise file.error(_FIXED, f"{_FIXED} names {end:.15g}, but the cities run from {labels[0]} to {labels[-1]}")
    return [(cities[a], cities[b]) for a, b in zip(ends[::2], ends[1::2], strict=True)]
