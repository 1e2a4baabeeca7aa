"""Recognising clauses, LP and MPS models and tours by their first lines, without loading their readers."""

import re
from collections.abc import Iterable

from lehr.formats import edge_table
from lehr.formats.request import ReadRequest
from lehr.formats.source import NPY, ZIP, Source
from lehr.formats.tables import sniffing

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
    if source.suffix in (*BINARY_SUFFIXES, ".qubo", ".mtx", ".bqm", ".json") or edge_table.header_of(source):
        return None
    headers = [*sniffing.headers(source), request.sheet_headings()]
    tabular = any(map(_names_places, headers)) or sniffing.has_words_throughout(source)
    return "places" if tabular else None


def _names_places(header: list[str]) -> bool:
    roles = {role for role, names in USUAL_NAMES.items() if not {*header}.isdisjoint(names)}
    if header[:2] == ["x", "y"] and len(header) == 3 and header[2] in edge_table.WEIGHTS:
        # Lists of edges are sometimes headed so.
        return False
    # With only one of its coordinates, a table of places is better told so than read as a graph.
    lone = len(header) <= 3 and (
        bool({"lat", "latitude", "longitude"} & {*header}) or ("name" in roles and len(roles) > 1)
    )
    return roles >= {"x", "y"} or roles >= {"latitude", "longitude"} or lone
