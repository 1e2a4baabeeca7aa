"""Graphs as in Gset, rudy and Biq Mac: `n m`, then `i j w` for each edge. Header and weights are optional."""

from dataclasses import replace

import numpy as np

from lehr.binary.problems import MaxCut
from lehr.formats import detection, edge_lists, matrix, statements
from lehr.formats.entries import Entries, read_counted, read_uncounted
from lehr.formats.request import ReadRequest


def read(request: ReadRequest) -> MaxCut:
    source = request.source
    if not matrix.is_container(source) and not detection.is_named_square(source):
        if edges := edge_lists.read_named(request):
            return build(edges)
        if request.rows.width(0) <= 3 and not _is_small_matrix(request):
            return build(_read_numbered(request, chosen=True))
    weights, labels = matrix.read_matrix(request)
    return MaxCut(weights, labels=labels)


def read_edge_list(request: ReadRequest) -> MaxCut:
    """Read edges with no `n m` above them."""
    edges = edge_lists.read_named(request, chosen=True) or _read_numbered(request, header=False)
    edge_lists.refuse_times(edges)
    return build(edges)


def read_unmarked(request: ReadRequest) -> MaxCut:
    """Read a list whose format nobody named, unless it may as well be a QUBO."""
    named = edge_lists.read_named(request)
    if not named and (headings := request.sheet_headings()) and not detection.edge_header(request.source):
        raise request.source.error(
            f"the sheet's headings ({', '.join(headings)[:80]}) name neither edges nor coordinates; "
            "give --format maxcut, or --format places with --column x=NAME --column y=NAME"
        )
    edges = named or _read_numbered(request)
    counted = not named and len(edges.i) < len(request.rows)
    if not counted:
        edge_lists.refuse_times(edges)
    choices = "orlib (to maximise) or biqmac (to minimise)" if counted else "coo (dimod's list of biases)"
    if statements.says_graph(request) or request.find:
        return build(edges)
    if (diagonal := edges.i == edges.j).any() and not (named and edges.weights is None):
        cause = f"a diagonal entry suggests a QUBO, but not which kind; give --format {choices}"
        raise edges.error(int(diagonal.argmax()), f"{cause}, or maxcut to ignore self-loops")
    if statements.says_quadratic(request):
        cause = f"a comment suggests a QUBO or an Ising problem, but not which kind; give --format {choices}"
        raise request.source.error(f"{cause}, or maxcut for a graph")
    request.notes.insert(0, "assumed" if diagonal.any() else "assumed, as no entry is on the diagonal")
    return build(edges)


def _is_small_matrix(request: ReadRequest) -> bool:
    """Three rows of three numbers may also be three edges, but hardly symmetric about a diagonal of zeros."""
    rows = request.rows
    if not len(rows) == rows.width(0) == rows.width(len(rows) - 1) <= 3:
        return False
    table = rows.table(0, len(rows), len(rows))
    return len(rows) > 1 and not table.diagonal().any() and bool((table == table.T).all() or not np.tril(table).any())


def build(edges: Entries) -> MaxCut:
    if edges.request.find:
        # An edge is there or not, so its weight, its direction and any repeats of it say nothing.
        if edges.weights is not None:
            edges.request.notes.append("edge weights ignored")
        keys = np.minimum(edges.i, edges.j) * len(edges.labels) + np.maximum(edges.i, edges.j)
        edges = replace(edges, weights=None).select(np.unique(keys, return_index=True)[1])
    elif edges.weights is None and len(edges.i):
        edges.request.notes.append("no weights, so each is 1")
    if loops := np.count_nonzero(edges.i == edges.j):
        edges.request.notes.append(f"self-loops ignored: {loops:,}")
    return MaxCut(edges.undirected().matrix(), labels=edges.labels)


def _read_numbered(request: ReadRequest, *, header: bool = True, chosen: bool = False) -> Entries:
    """Read a plain list. It may have a `header`, as is usual if the format was `chosen`."""
    rows = request.rows
    width = 2 if rows.width(min(1, len(rows) - 1)) == rows.width(0) == 2 else 3
    promised = statements.snap_edges(request)
    if promised is not None and len(rows) < promised:
        raise request.source.error(
            f"a comment promises {promised:,} edges, but {len(rows):,} follow; the file looks cut short"
        )
    if header and not detection.edge_header(request.source) and _has_header(request, width, chosen):
        size, count = rows.counts(0, "vertices edges _" if rows.width(0) == 3 else "vertices edges")
        return read_counted(request, 0, size, count, width=width)
    request.notes.append("no header, so the vertices are those that occur")
    return read_uncounted(request, width)


def _has_header(request: ReadRequest, width: int, chosen: bool) -> bool:
    """Tell a header from a first edge. They have the same shape in torus files and in lists without weights."""
    rows = request.rows
    if rows.width(0) != width:
        return True
    if statements.snap_edges(request) is not None or request.source.suffix in detection.EDGE_LIST_SUFFIXES:
        return False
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
    if not third and (count >= size or size > highest + 1 or (chosen and count == len(rows) - 1)):
        return True
    remedy = "--format maxcut if it is 'vertices edges', or " if count == len(rows) - 1 and not third else ""
    raise rows.error(0, f"this may be a header or an edge; give {remedy}--format edgelist if it is an edge")
