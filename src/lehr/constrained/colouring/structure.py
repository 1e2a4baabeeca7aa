"""Finding a colouring problem in a standard form, whatever the order of its variables and rows.

Each one-hot group is a vertex. Pairs of variables clash by a positive coupling, or by rows that forbid them. Variables
that clash, however indirectly, have one colour. A variable outside the groups must say whether a colour is used.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from lehr.constrained.annealing.runs import AnnealRuns
from lehr.constrained.annealing.search import AnnealHeuristic
from lehr.constrained.colouring.clashes import BARRED, HEAVIEST, MAX_CELLS, ClashGraph
from lehr.constrained.colouring.disequalities import in_integers
from lehr.constrained.colouring.kernel import Numbers
from lehr.constrained.colouring.levels import LevelCoding, with_levels
from lehr.constrained.colouring.search import ColourCoding, colouring_heuristics
from lehr.constrained.conflicts import conflict_graph, has_only_hard_linear_rows, upper_rows, without_loops
from lehr.constrained.form import StandardForm
from lehr.constrained.graphs.cores import clique_size
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Indices, Vector
from lehr.run.families import SolveOptions

# Below this many nonzeros the general heuristics run as well, as they may prove that no fewer colours will do.
_LEAST_SPECIALIST_TERMS = 50_000
_LEEWAY = 1.5
_MOST_COMPONENTS, _MOST_PRICED_COLOURS = 20_000, 2000


class OneHotCoding(NamedTuple):
    """The way between colourings and a form's states.

    Attributes:
        cells: The variable of each vertex and colour, or −1.
        used: The variable that says whether each colour is used, or −1.
    """

    cells: Indices
    used: Indices
    size: int

    def state_of(self, colours: Numbers, count: int) -> NDArray[Any]:
        state = np.zeros(self.size + 1, np.int8)
        state[np.r_[self.cells[np.arange(len(colours)), colours], self.used[:count]]] = 1
        return state[:-1]

    def colours_of(self, state: NDArray[Any]) -> Numbers:
        on = np.r_[state, 0][self.cells]
        return np.where(on.any(axis=1), on.argmax(axis=1), -1).astype(np.int32)


class _Usage(NamedTuple):
    """What the rows say of the variables outside the groups.

    Attributes:
        links: From each variable of a group to those that must be on with it.
        needs: From each of those to the ones that must be on with it in turn.
        witnesses: From each of them to variables of which one must be on with it.
    """

    links: sparse.csr_array
    needs: sparse.csr_array
    witnesses: sparse.csr_array


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form = presolved.form
    found = None if presolved.infeasible or presolved.coarse else recognise(form)
    if not found:
        return []
    graph, coding, bound = found
    if graph.unit < math.inf and not _may_be_colourable(graph):
        return []
    if not graph.shared or bound == -math.inf or form.nonzeros < _LEAST_SPECIALIST_TERMS or options.top > 1:
        return colouring_heuristics(graph, coding, Fit.GOOD, bound)
    heuristics = colouring_heuristics(graph, coding, Fit.SPECIALIST, bound)
    if graph.unit < math.inf:
        # If many clashes must remain after all, annealing leaves fewer.
        heuristics += map(AnnealHeuristic, AnnealRuns.in_each_style(form, options))
    for heuristic in heuristics:
        heuristic.fit = Fit.SPECIALIST
    return heuristics


def _may_be_colourable(graph: ClashGraph) -> bool:
    """A random graph can be coloured with k colours up to a mean degree of about 2k ln k. Others get more leeway."""
    degree = len(graph.places) / (len(graph.starts) - 1)
    return degree <= _LEEWAY * 2 * graph.width * math.log(graph.width)


def recognise(form: StandardForm) -> tuple[ClashGraph, ColourCoding, float] | None:
    """The graph, the way back, and a bound on the energy, which is −∞ if a colouring may not be the form's best."""
    if has_only_hard_linear_rows(form):
        return _in_bits(form)
    if not (levels := with_levels(form)) or not (found := _in_bits(levels.form)):
        return in_integers(form)
    graph, coding, bound = found
    graph = graph._replace(energies=graph.energies + levels.offset)
    return graph, LevelCoding(coding, levels.place, levels.values), bound + levels.offset


def _in_bits(form: StandardForm) -> tuple[ClashGraph, OneHotCoding, float] | None:
    groups = form.matrix[form.low > 0]
    if not groups.nnz or (form.low > 0).sum() != (form.low == 1).sum() or (groups.data != 1).any():
        return None
    owners = np.full(form.size, -1, np.int32)
    owners[groups.indices] = np.repeat(np.arange(groups.shape[0]), np.diff(groups.indptr))
    priced = np.flatnonzero(owners < 0)
    if groups.nnz + len(priced) != form.size or len(priced) > _MOST_PRICED_COLOURS or (form.linear[priced] <= 0).any():
        return None
    # Where a group may have several variables on, a second must never pay.
    if (form.high[form.low > 0] > 1).any() and min(form.linear.min(), form.couplings.data.min(initial=0)) < 0:
        return None
    least = np.minimum.reduceat(form.linear[groups.indices], groups.indptr[:-1])
    fields = np.where(owners < 0, 0, form.linear - least[owners])
    couplings, forbids = without_loops(form.couplings.copy(), owners), groups.shape[0] < len(form.low)
    if (forbids and (couplings.nnz or fields.any())) or form.couplings[priced].nnz or (couplings.data < 0).any():
        return None
    usage, unit = None, math.inf
    if forbids and (read := _read_rows(*upper_rows(form, form.low <= 0), owners)):
        clashes, usage = without_loops(read[0], owners).astype(np.int32), read[1]
    elif not forbids and couplings.nnz and not len(priced) and (unit := _unit(np.r_[couplings.data, fields])):
        clashes, fields = (couplings / unit).rint(), np.rint(fields / unit)
        if (clashes.sum(axis=1) + fields).max() > HEAVIEST:
            return None
    else:
        return None
    coding = _coding(clashes, usage, owners, form.linear) if clashes.nnz else None
    if not coding:
        return None
    edges = _by_vertex(clashes, owners, coding.cells)
    edges = _by_cell(clashes, coding.cells) if edges is None else edges
    energies = least.sum() + np.r_[0, np.cumsum(np.r_[form.linear, 0][coding.used])]
    table = np.r_[fields, BARRED].astype(np.int32)[coding.cells]
    graph = ClashGraph.of(edges, table, int((coding.used < 0).sum()), energies, unit)
    return _with_bound(graph, edges, coding, usage)


def _with_bound(
    graph: ClashGraph, edges: sparse.csr_array, coding: OneHotCoding, usage: _Usage | None
) -> tuple[ClashGraph, OneHotCoding, float] | None:
    if not usage:
        return graph, coding, graph.energies[-1]
    priced, clique = coding.used >= 0, 0
    if graph.shared:
        clique = clique_size(edges)
        graph = graph._replace(fewest=min(max(graph.fewest, clique), graph.width))
    exact: Any = not priced.any()
    if graph.shared and graph.free[priced].all() and not exact:
        linked = np.r_[np.diff(usage.links.indptr) > 0, True][coding.cells[:, priced]].all(axis=1)
        cheapest_first = (np.diff(graph.energies, 2) >= -1e-12 * np.ptp(graph.energies)).all()
        exact = cheapest_first and linked[np.diff(edges.indptr) > 0].all()
        exact = exact and (coding.cells[~linked] >= 0).all()
    if usage.witnesses.nnz:
        # Colours are then used exactly when they are paid for, which the search sees to only if they are all alike.
        counts = np.diff(usage.witnesses.indptr)[coding.used[priced]]
        own = usage.witnesses[coding.used[priced]][:, np.maximum(coding.cells[:, priced].T, 0).ravel()].tocoo()
        vertices = len(coding.cells)
        witnessed = np.bincount(own.row[own.col // vertices == own.row], minlength=len(counts))
        if not exact or (coding.cells[:, priced] < 0).any() or ((witnessed != vertices) & (counts > 0)).any():
            return None
    return graph, coding, math.inf if clique > graph.width else graph.energies[graph.fewest] if exact else -math.inf


def _unit(costs: Vector) -> float:
    """A number of which all costs are whole multiples, or 0."""
    costs = costs[costs > 0]
    if not (costs % 1).any() and costs.max() < 2**53 and costs.min() < costs.max():
        return float(np.gcd.reduce(costs.astype(np.int64)))
    multiples = costs / costs.min()
    return float(costs.min()) if np.abs(multiples - np.rint(multiples)).max() < 1e-12 else 0.0


def _read_rows(matrix: sparse.csr_array, limits: Vector, owners: Numbers) -> tuple[sparse.csr_array, _Usage] | None:
    """The pairs that are forbidden even if every colour is used, and what else the rows say."""
    outside, nothing = owners < 0, sparse.csr_array((len(owners),) * 2, dtype=bool)
    if not outside.any():
        clashes = conflict_graph(matrix, limits)
        return None if clashes is None else (clashes, _Usage(nothing, nothing, nothing))
    inner, outer = (matrix @ sparse.diags_array(part * 1.0, format="csr") for part in (~outside, outside))
    inner_count, outer_count, relief = np.diff(inner.indptr), np.diff(outer.indptr), -outer.sum(axis=1)
    easing = (inner_count > 0) & (outer_count <= 1) & (relief >= 0)
    ordering = (inner_count == 0) & (outer_count == 2) & (relief == 0)
    witnessing = (outer_count == 1) & (relief == -1) & ((inner == -1).sum(axis=1) == inner_count)
    if not (easing | ordering | witnessing).all() or (limits[outer_count > 0] != 0).any():
        return None
    clashes = conflict_graph(inner[easing], (limits + relief)[easing])
    witnesses = outer[witnessing].T.tocsr()
    if clashes is None or np.diff(witnesses.indptr).max() > 1:
        return None
    links = inner[easing].T.tocsr().astype(bool) @ outer[easing].astype(bool)
    needs = (outer[ordering] > 0).T.tocsr() @ (outer[ordering] < 0)
    return clashes, _Usage(links, needs, witnesses @ inner[witnessing])


def _coding(clashes: sparse.csr_array, usage: _Usage | None, owners: Numbers, costs: Vector) -> OneHotCoding | None:
    """Colours that cost nothing come first, and the others in the order in which they are best taken."""
    inside, priced = np.flatnonzero(owners >= 0), np.flatnonzero(owners < 0)
    joined = clashes + (usage.links + usage.links.T) if usage and len(priced) else clashes
    labels = _labels(joined, owners)
    if labels is None and usage and len(priced):
        # Unequal colours clash too, so only the links can tell them apart.
        if (labels := _labels(usage.links + usage.links.T, owners)) is None:
            return None
    elif labels is None:
        ranked = np.argsort(owners, kind="stable")
        labels = np.zeros(len(owners), np.int64)
        labels[ranked] = np.arange(len(owners)) - np.searchsorted(owners[ranked], owners[ranked])
    shape = int(owners.max()) + 1, int(labels.max()) + 1
    if math.prod(shape) > min(MAX_CELLS, 64 * len(owners)):
        return None
    cells, used = np.full(shape, -1), np.full(shape[1], -1)
    cells[owners[inside], labels[inside]], used[labels[priced]] = inside, priced
    depths = np.zeros(len(owners) + 1)
    if usage and usage.needs.nnz:
        reached = np.isfinite(csgraph.shortest_path(usage.needs[priced][:, priced], unweighted=True))
        if (reached & reached.T).sum() > len(priced):
            return None
        depths[priced] = reached.sum(axis=1)
    order = np.lexsort(((cells < 0).sum(axis=0), np.r_[costs, 0][used], depths[used]))
    return OneHotCoding(cells[:, order], used[order], len(owners))


def _labels(joined: sparse.csr_array, owners: Numbers) -> Indices | None:
    """A colour for each variable that its whole component has, and no other variable of its group; or `None`.

    The variables outside the groups count as one more group.
    """
    # In a symmetric matrix the strong components are the only ones, and they need no transpose.
    count, components = csgraph.connected_components(joined, connection="strong")
    sizes = np.bincount(owners + 1)
    groups = sparse.csr_array((np.ones(len(owners), bool), (components, owners + 1)), (count, len(sizes)))
    if groups.nnz < len(owners) or count > _MOST_COMPONENTS or len(sizes) * sizes.max() > MAX_CELLS:
        return None
    taken, labels = np.zeros((len(sizes), 2 * sizes.max()), bool), np.zeros(count, np.int64)
    for component in np.argsort(-np.diff(groups.indptr), kind="stable"):
        touched = groups.indices[groups.indptr[component] : groups.indptr[component + 1]]
        labels[component] = label = taken[touched].any(axis=0).argmin()
        if taken[touched, label].any():
            return None
        taken[touched, label] = True
    return np.array(labels[components])


def _by_vertex(clashes: sparse.csr_array, owners: Numbers, cells: Indices) -> sparse.csr_array | None:
    """The edges between vertices, if each stands for equal clashes in all the colours that both ends may have."""
    allowed = cells >= 0
    vertices, colours = np.nonzero(allowed)
    labels = np.zeros(len(owners), np.int32)
    labels[cells[allowed]] = colours
    if (np.repeat(labels, np.diff(clashes.indptr)) != labels[clashes.indices]).any():
        return None
    gather = sparse.csr_array((np.ones(len(vertices)), (vertices, cells[allowed])), (len(cells), len(owners)))

    def summed(values: Vector) -> sparse.csr_array:
        by_owner = sparse.csr_array((values, owners[clashes.indices], clashes.indptr), (len(owners), len(cells)))
        return (gather @ by_owner).sorted_indices()

    edges, weights = summed(np.ones(clashes.nnz)), clashes.data.astype(np.float64)
    ends = edges.tocoo().coords
    counts = edges.data
    if (counts != (allowed.shape[1] if allowed.all() else (allowed[ends[0]] & allowed[ends[1]]).sum(axis=1))).any():
        return None
    edges.data = summed(weights).data / counts if weights.max() > 1 else np.ones(edges.nnz)
    if weights.max() > 1 and (summed(weights**2).data != counts * edges.data**2).any():
        return None
    return edges if edges.sum(axis=1).max() <= HEAVIEST else None


def _by_cell(clashes: sparse.csr_array, cells: Indices) -> sparse.csr_array:
    filled = np.flatnonzero(cells >= 0)
    spread = sparse.csr_array((np.ones(len(filled)), (filled, cells.flat[filled])), (cells.size, clashes.shape[0]))
    return spread @ clashes @ spread.T.tocsr()
