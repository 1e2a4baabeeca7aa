"""DIMACS graphs: `p edge n m`, then `e i j` for each edge, perhaps with a weight."""

import re
from dataclasses import replace

from lehr.formats.entries import Entries, read_counted
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source

# Those of the challenges on cliques and colouring, on shortest paths, and of PACE.
_KINDS = ("edge", "edges", "col", "clq", "sp", "tw", "td")


def read(request: ReadRequest) -> Entries:
    source = request.source
    text = "\n" + source.text()
    header = re.search(r"\n[ \t]*+p[ \t,;]++([a-z]++)", text, re.IGNORECASE)
    if not header:
        raise source.error("expected 'p edge vertices edges' before the edges")
    if header[1].lower() not in _KINDS:
        line = text.count("\n", 0, header.end())
        raise source.error(f"'p {header[1][:40]}' is a kind of DIMACS problem that Lehr does not read", line)
    text, weighted = re.subn(r"\n[ \t]*+[nv][ \t].*", "\n", text.replace(header[0], "\n", 1))
    if weighted:
        request.notes.append("vertex weights and coordinates ignored, as a cut has none")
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
    return edges
