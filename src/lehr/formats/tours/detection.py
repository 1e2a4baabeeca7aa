"""Telling files of tours from the rest, by their first lines alone."""

import re

from lehr.formats import edge_table
from lehr.formats.request import ReadOptions
from lehr.formats.source import NPY, ZIP
from lehr.formats.tables import glance
from lehr.formats.tours.roles import USUAL_NAMES

# A table may have a column called road_section, but other names follow it.
TSPLIB = re.compile(
    r"^[ \t]*+(EDGE_WEIGHT_TYPE[ \t]*+:|[A-Z_]{3,20}_SECTION[ \t:]*+($|\d))", re.MULTILINE | re.IGNORECASE
)
# The extensions of the other families' formats.
_TAKEN = (".mc", ".rud", ".sparse", ".coo", ".qubo", ".mtx", ".npy", ".npz", ".bqm", ".json")


def detect_tour(request: ReadOptions) -> str | None:
    """Name the format, or return None if this is not a file of tours."""
    source = request.source
    if source.data.startswith((NPY, ZIP, b"DIMOD")) or source.head.lstrip().startswith("{"):
        return None
    if source.suffix in (".tsp", ".atsp") or TSPLIB.search(source.head):
        return "tsplib"
    if request.columns:
        return "places"
    if source.suffix in _TAKEN or edge_table.header_of(source):
        return None
    headers = [*glance.headers(source), request.sheet_headings()]
    tabular = any(map(_names_places, headers)) or glance.has_words_throughout(source)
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
