"""DIMACS graphs: `p edge n m`, then `e i j` for each edge, perhaps with a weight, and `n i w` for a vertex's."""

import math
import re
from dataclasses import replace

from lehr.formats.entries import Entries, read_counted
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source
from lehr.formats.tables.cells import float_or_nan

# Those of the challenges on cliques and colouring, on shortest paths, and of PACE.
_KINDS = ("edge", "edges", "col", "clq", "sp", "tw", "td")
# A line of `v` with more numbers holds coordinates.
_VERTEX_WEIGHT = re.compile(r"\n[ \t]*+((?:n|v(?=(?:[ \t]++\S++){2}[ \t]*+$))[ \t]++(\S*+)(.*))", re.MULTILINE)


def read(request: ReadRequest) -> Entries:
    source = request.source
    text = "\n" + source.text()
    header = re.search(r"\n[ \t]*+p[ \t,;]++([a-z]++)", text, re.IGNORECASE)
    if not header:
        raise source.error("expected 'p edge vertices edges' before the edges")
    if header[1].lower() not in _KINDS:
        line = text.count("\n", 0, header.end())
        raise source.error(f"'p {header[1][:40]}' is a kind of DIMACS problem that Lehr does not read", line)
    weights = list(_VERTEX_WEIGHT.finditer(text)) if request.weighs_vertices else []
    whole_text = text
    text, weighted = re.subn(r"\n[ \t]*+[nv][ \t].*", "\n", text.replace(header[0], "\n", 1))
    if weighted > len(weights):
        request.notes.append("coordinates ignored" if weights else "vertex weights and coordinates ignored")
    text = re.sub(r"\n[ \t]*+[ea][ \t,;]", "\n", text)
    request = replace(request, source=Source(source.name, text[1:].encode()))
    rows = request.rows
    size, count = rows.counts(0, "vertices edges")
    # Some files count each edge twice but list it once, and others do the opposite.
    listed = len(rows) - 1
    width = 3 if rows.width(1) == 3 else 2
    edges = read_counted(request, 0, size, listed if count in (2 * listed, listed / 2) else count, width=width)
    if width == 2 and count == listed / 2 != len(replace(edges, request=replace(request, notes=[])).undirected().i):
        raise rows.error(0, f"the header promises {count:,} entries, but {listed:,} follow")
    for found in weights:
        vertex, weight = float_or_nan(found[2]), float_or_nan(found[3])
        known = vertex.is_integer() and int(vertex) in edges.labels
        if not known or not math.isfinite(weight) or vertex in request.vertex_weights:
            cause = f"'{found[1][:40]}' should give one of the {size:,} vertices a weight, and only once"
            raise source.error(cause, whole_text.count("\n", 0, found.end()))
        request.vertex_weights[int(vertex)] = weight
    return edges
