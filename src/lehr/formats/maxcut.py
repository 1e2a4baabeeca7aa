"""Graphs as in Gset, rudy and Biq Mac: `n m`, then `i j w` for each edge. Header and weights are optional."""

from dataclasses import replace

import numpy as np

from lehr.binary.problems import MaxCut
from lehr.formats import matrix
from lehr.formats.detection import EDGE_NAMES, SOURCES, TARGETS, WEIGHTS, is_edge_table, is_plain_edge_list
from lehr.formats.entries import Entries, check_headings, read_counted, read_uncounted
from lehr.formats.request import ReadRequest


def read(request: ReadRequest) -> MaxCut:
    if is_edge_table(request.source):
        return build(_read_table(request))
    if matrix.is_container(request.source) or request.rows.width(0) > 3 or _is_small_matrix(request):
        weights, labels = matrix.read_matrix(request)
        return MaxCut(weights, labels=labels)
    return build(read_edges(request))


def _read_table(request: ReadRequest) -> Entries:
    table = request.table(EDGE_NAMES)
    table.check_rows()
    *ends, weight = (table.find(*names) for names in (SOURCES, TARGETS, WEIGHTS))
    if None in ends:
        raise request.source.error(f"a table of edges needs the columns 'source' and 'target'; {table.listing()}")
    columns = [column for column in (*ends, weight) if column is not None]
    if weight is None:
        request.notes.append("no weights, so each is 1")
    return read_uncounted(replace(request, source=table.as_numbers(columns)), len(columns))


def _is_small_matrix(request: ReadRequest) -> bool:
    """Three rows of three numbers may also be three edges, but hardly symmetric about a diagonal of zeros."""
    rows = request.rows
    if not len(rows) == rows.width(0) == rows.width(len(rows) - 1) <= 3:
        return False
    table = rows.table(0, len(rows), len(rows))
    return len(rows) > 1 and not table.diagonal().any() and bool((table == table.T).all() or not np.tril(table).any())


def build(edges: Entries) -> MaxCut:
    if loops := np.count_nonzero(edges.i == edges.j):
        edges.request.notes.append(f"self-loops ignored: {loops:,}")
    return MaxCut(edges.undirected().matrix(), labels=edges.labels)


def read_edges(request: ReadRequest) -> Entries:
    rows = request.rows
    check_headings(rows)
    width = 2 if rows.width(min(1, len(rows) - 1)) == rows.width(0) == 2 else 3
    if width == 2 and len(rows) > 1:
        request.notes.append("no weights, so each is 1")
    if not is_plain_edge_list(request.source) and _has_header(request, width):
        size, count = rows.counts(0, "vertices edges _" if rows.width(0) == 3 else "vertices edges")
        return read_counted(request, 0, size, count, width=width)
    request.notes.append("no header, so the vertices are those that occur")
    return read_uncounted(request, width)


def _has_header(request: ReadRequest, width: int) -> bool:
    """Tell a header from a first edge. They have the same shape in torus files and in lists without weights."""
    rows = request.rows
    if rows.width(0) != width:
        return True
    size, count, *third = rows.table(0, 1, width)[0]
    highest = rows.table(1, len(rows), width)[:, :2].max(initial=0)
    if not third and count / 2 > highest + 1 and len(rows) > 3 and count > len(rows) / 2:
        # No vertex is anywhere near this number, but the count of lines is, so this is a header that may be wrong.
        return True
    if size < highest or (size == 0 and (count or third)):
        return False
    if third == [0]:
        return True
    if count < len(rows) - 1 and count <= highest + 1:
        return False
    if not third and (count >= size or size > highest + 1):
        return True
    raise rows.error(0, "this may be a header or an edge; start with 'vertices edges' and give every edge a weight")
