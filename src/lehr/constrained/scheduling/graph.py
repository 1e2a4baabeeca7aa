"""Finding the disjunctive graph in a standard form, whether its either-or rows have big Ms or products.

With its binary variable set, each row must say that one start time is at least some lag after another. Two such arcs
that join the same tasks in opposite directions are a disjunction, and the disjunctions link the tasks of a machine.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.sparse_rows import SparseRows

# Tasks that are linked by fewer than this share of their pairs are not on one machine.
_LEAST_DENSITY = 0.7
_MOST_SETUP_TASKS = 300


class DisjunctiveGraph(NamedTuple):
    """Tasks are the variables that are not binary.

    Attributes:
        before, after: The fixed arcs into each task and out of it, with their lags.
        release, deadline: The bounds of the start times.
        first, end: For each task, its machine's range of places in a sequence. A task on no machine is alone on one.
        lag_rows, places: The lag from u to v on one machine is `lags[lag_rows[u] + places[v]]`.
        costly, weights, due: The objective's terms: a weight for each unit by which a task is later than it is due.
        constant: The energy if none is late.
        horizon: The widest span of start times at which the rows that a big M switches off still hold.
    """

    before: SparseRows
    after: SparseRows
    release: Vector
    deadline: Vector
    first: Indices
    end: Indices
    lag_rows: Indices
    places: Indices
    lags: Vector
    costly: Indices
    weights: Vector
    due: Vector
    constant: float
    horizon: float


class ConditionalArcs(NamedTuple):
    """`head` starts at least `lag` after `tail` if the variable `switch` has that `value`, or always if it is −1."""

    tail: Indices
    head: Indices
    lag: Vector
    switch: Indices
    value: Indices

    def chosen(self, which: Any) -> "ConditionalArcs":
        return ConditionalArcs(*(field[which] for field in self))


def disjunctive_graph(form: StandardForm) -> tuple[DisjunctiveGraph, ConditionalArcs] | None:
    """The graph, and the arcs of its disjunctions; or `None` if the form is anything else."""
    binary, tasks = form.binary, np.flatnonzero(~form.binary)
    if len(tasks) < 3 or not binary.any() or form.couplings.nnz or form.linear[binary].any():
        return None
    regular = (form.linear >= 0).all() and np.isfinite(form.lower).all()
    if not regular or np.diff(form.matrix.indptr).max(initial=0) > 3 or (binary[form.pairs].sum(axis=1) != 1).any():
        return None
    timed = (form.matrix[:, tasks].count_nonzero(axis=1) + np.diff(form.products.indptr)) > 0
    terms, arcs = _cost_terms(form, tasks), conditional_arcs(form, tasks, np.flatnonzero(timed & ~form.soft))
    if terms is None or arcs is None:
        return None
    release, deadline = form.lower[tasks], form.upper[tasks]
    always, idle = arcs.switch < 0, (arcs.switch >= 0) & (arcs.lag < 0)
    fixed, either = arcs.chosen(always), arcs.chosen(~always & ~idle)
    machines = _machines(either, len(tasks))
    if machines is None or not _is_acyclic(fixed, len(tasks)) or not _only_choices(form, ~timed, either):
        return None
    may_bind = idle & (deadline[arcs.tail] + arcs.lag > release[arcs.head])
    before, after = _adjacency(fixed.head, fixed.tail, fixed.lag, len(tasks)), _adjacency(*fixed[:3], len(tasks))
    horizon = float(np.min(-arcs.lag[may_bind], initial=np.inf))
    constant = float(form.linear[tasks] @ release)
    return DisjunctiveGraph(before, after, release, deadline, *machines, *terms, constant, horizon), either


def _cost_terms(form: StandardForm, tasks: Indices) -> tuple[Indices, Vector, Vector] | None:
    """The linear terms, and the soft rows that charge one task for being late."""
    soft, priced = np.flatnonzero(form.soft), np.flatnonzero(form.linear[tasks])
    rows = form.matrix[soft]
    if (np.diff(rows.indptr) != 1).any() or form.binary[rows.indices].any() or form.products[soft].nnz:
        return None
    rising = rows.data > 0
    early_limit = np.where(rising, form.low[soft], form.high[soft]) / rows.data
    if form.squared[soft].any() or (early_limit > form.lower[rows.indices]).any():
        return None
    prices = np.where(rising, form.over[soft], form.under[soft]) * np.abs(rows.data)
    due = np.where(rising, form.high[soft], form.low[soft]) / rows.data
    costly = np.r_[priced, np.searchsorted(tasks, rows.indices)]
    if not len(costly):
        return None
    return costly, np.r_[form.linear[tasks[priced]], prices], np.r_[form.lower[tasks[priced]], due]


def conditional_arcs(form: StandardForm, tasks: Indices, rows: Indices) -> ConditionalArcs | None:
    matrix, products, binary = form.matrix[rows], form.products[rows].tocoo(), form.binary
    pairs, entries = form.pairs[products.col], matrix.tocoo()
    factors, times = pairs[binary[pairs]], np.searchsorted(tasks, pairs[~binary[pairs]])
    is_switch = binary[entries.col]
    owners, switches = np.r_[entries.row[is_switch], products.row], np.r_[entries.col[is_switch], factors]
    switch = np.full(len(rows), -1)
    switch[owners] = switches
    if (switch[owners] != switches).any():
        return None
    steady, shifts = matrix[:, tasks], matrix @ binary.astype(np.float64)
    switched = sparse.csr_array((products.data, (products.row, times)), steady.shape)
    parts = []
    for value in 0, 1:
        slopes, low, high = steady + value * switched, form.low[rows] - value * shifts, form.high[rows] - value * shifts
        slopes.eliminate_zeros()
        counts, applies = np.diff(slopes.indptr), (switch >= 0) | (value == 0)
        if not np.where(counts == 0, (low <= 0) & (high >= 0), (counts == 2) & (slopes.sum(axis=1) == 0)).all():
            return None
        earlier, later = (slopes.indices[sign * slopes.data > 0].astype(np.int64) for sign in (-1, 1))
        used, size = np.flatnonzero(counts), slopes.data[slopes.data > 0]
        for tail, head, lag in (earlier, later, low[used] / size), (later, earlier, -high[used] / size):
            whole = np.where(form.integer[tasks[head]], np.ceil(lag - 1e-9), lag)
            part = ConditionalArcs(tail, head, whole, switch[used], np.full(len(used), value))
            parts.append(part.chosen(np.isfinite(lag) & applies[used]))
    arcs = ConditionalArcs(*map(np.concatenate, zip(*parts, strict=True)))
    # A whole start time that follows a real one would have to be rounded up.
    whole_numbers = not (arcs.lag % 1).any() and not (form.lower[tasks] % 1).any()
    return (
        arcs if whole_numbers or not (form.integer[tasks[arcs.head]] > form.integer[tasks[arcs.tail]]).any() else None
    )


def _machines(either: ConditionalArcs, size: int) -> tuple[Indices, Indices, Indices, Indices, Vector] | None:
    from scipy.sparse.csgraph import connected_components

    links = sparse.csr_array((np.ones(len(either.lag)), (either.tail, either.head)), (size, size))
    if not links.nnz or links.data.max() > 1 or (links != links.T).nnz:
        return None
    machine = connected_components(links, directed=False)[1]
    counts = np.bincount(machine)
    if links.nnz < _LEAST_DENSITY * (counts @ (counts - 1)):
        return None
    order, first, lengths = np.argsort(machine, kind="stable"), (np.cumsum(counts) - counts)[machine], counts[machine]
    places, lag_rows, durations = np.argsort(order) - first, np.cumsum(lengths) - lengths, np.full(size, np.inf)
    np.minimum.at(durations, either.tail, either.lag)
    # Two tasks of a machine with no disjunction between them are already ordered by their job.
    lags = np.repeat(np.nan_to_num(durations, posinf=0), lengths)
    lags[lag_rows[either.tail] + places[either.head]] = either.lag
    for each in np.unique(machine[either.tail[either.lag > durations[either.tail]]]):
        members = np.flatnonzero(machine == each)
        if len(members) > _MOST_SETUP_TASKS or not _is_metric(lags[lag_rows[members, None] + places[members]]):
            return None
    return first, first + lengths, lag_rows, places, lags


def _is_metric(lags: NDArray[np.float64]) -> bool:
    """Whether keeping the lags between neighbours in a sequence keeps them all."""
    return all((lags <= lags[:, via, None] + lags[via] + 1e-9).all() for via in range(len(lags)))


def _is_acyclic(fixed: ConditionalArcs, size: int) -> bool:
    from scipy.sparse.csgraph import connected_components

    links = sparse.csr_array((np.ones(len(fixed.lag)), (fixed.tail, fixed.head)), (size, size))
    return bool(connected_components(links, connection="strong")[0] == size)


def _only_choices(form: StandardForm, untimed: NDArray[np.bool_], either: ConditionalArcs) -> bool:
    """Whether each binary variable serves one disjunction, and rows of them alone allow either of its directions."""
    pair = np.minimum(either.tail, either.head) * form.size + np.maximum(either.tail, either.head)
    pair_of, rows = np.full(form.size, -1), form.matrix[untimed]
    pair_of[either.switch] = pair
    firsts = np.repeat(rows.indices[rows.indptr[:-1][np.diff(rows.indptr) > 0]], np.diff(np.unique(rows.indptr)))
    if (pair_of[either.switch] != pair).any() or (pair_of[rows.indices] != pair_of[firsts]).any():
        return False
    for forward in either.tail < either.head, either.tail > either.head:
        state, wanted = np.zeros(form.size), np.where(forward, either.value, 1 - either.value)
        state[either.switch] = wanted
        sums = rows @ state
        if (state[either.switch] != wanted).any() or ((sums < form.low[untimed]) | (sums > form.high[untimed])).any():
            return False
    return True


def _adjacency(rows: Indices, columns: Indices, lags: Vector, size: int) -> SparseRows:
    """Arcs with no lag and repeated arcs stay, as they would not in a sparse matrix."""
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(size + 1))
    return SparseRows(starts.astype(np.uint32), columns[order].astype(np.uint32), lags[order])
