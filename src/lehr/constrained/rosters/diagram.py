"""One person's rows as a binary decision diagram, and the totals that are too long to be part of it.

Bergman, Cire, van Hoeve and Hooker, "Decision Diagrams for Optimization" (2016).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.rows import Indices, Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import inline, kernel
from lehr.numerics.random import mix64

DEAD, TERMINAL = 0, 1
# A row that spans more of a block than this is a total.
LONGEST_SHORT_ROW = 0.55
_WIDEST, _MEAN_WIDTH, _MOST_OPEN_ROWS, _MOST_TOTALS = 4096, 1024, 1024, 64
# Sums that differ by less than the reciprocal of this are one state.
_RESOLUTION = 2.0**24


class Diagram(NamedTuple):
    """The lines that keep a block's short rows are its paths. Nodes are numbered from the last variable back.

    Attributes:
        children: Where each node leads if its variable is 0, and if it is 1.
        layers: For each variable, its first node and the one after its last.
        weights, limits: The other rows, as weights.T @ line ≤ limits, with no weight above 1 in size.
        charges: The price of a unit above each limit; infinite if it is hard.
        memory: The most variables that a row of the diagram spans.
        work: The sums that were handled to make it.
    """

    children: NDArray[np.uint32]
    layers: NDArray[np.uint32]
    weights: Vector
    limits: Vector
    charges: Vector
    memory: int
    work: int


class StateTable(NamedTuple):
    """A hash table from keys to numbers that only grow, so that it is emptied by ignoring the older ones."""

    keys: NDArray[np.uint64]
    numbers: Indices

    @classmethod
    def holding(cls, count: int) -> "StateTable":
        size = 4 << (count - 1).bit_length()
        return cls(np.zeros(size, np.uint64), np.full(size, -1))


@inline
def numbered(table: StateTable, key: np.uint64, oldest: int, fresh: int) -> int:
    """The number of a well-mixed key. One that has none from `oldest` on gets `fresh`."""
    mask = np.uint64(len(table.keys) - 1)
    place = (key >> np.uint64(32)) & mask
    while table.numbers[place] >= oldest:
        if table.keys[place] == key:
            return table.numbers[place]  # type: ignore[no-any-return]
        place = (place + np.uint64(1)) & mask
    table.keys[place], table.numbers[place] = key, fresh
    return fresh


@inline
def fingerprint(row: int, total: float) -> np.uint64:
    """A word that is linear in a row's total, so that a state's key is the sum of those of its terms."""
    return mix64(np.uint64(row + 1)) * np.uint64(np.int64(np.rint(total * _RESOLUTION)))  # type: ignore[no-any-return]


class OpenRows(NamedTuple):
    """The rows while they are swept. A row holds a place in the state from its first variable to its last.

    Attributes:
        low, high: The bounds on a row's sum so far, outside which it cannot hold.
        safe_low, safe_high: Those within which it cannot break. Its place in the state is then infinite.
        states, keys: For the nodes of two layers, the sums and their fingerprint.
    """

    places: Indices
    low: Vector
    high: Vector
    safe_low: Vector
    safe_high: Vector
    states: Vector
    keys: NDArray[np.uint64]


def diagram_of(rows: sparse.csr_array, low: Vector, high: Vector, under: Vector, over: Vector) -> Diagram | None:
    """Given a block's rows, with columns in order of time. There is none if it has no path, or is too wide."""
    rows, size = rows.sorted_indices(), rows.shape[1]
    firsts, lasts = rows.indices[rows.indptr[:-1]], rows.indices[rows.indptr[1:] - 1]
    spans, longest, work = lasts - firsts + 1, LONGEST_SHORT_ROW * size, 0
    hard = np.isinf(under) & np.isinf(over)
    while True:
        short = hard & (spans <= longest)
        totals, limits = sparse.vstack([rows[~short], -rows[~short]], "csr"), np.r_[high[~short], -low[~short]]
        if np.isfinite(limits).sum() > _MOST_TOTALS:
            return None
        memory = int(spans[short].max(initial=1))
        children, layers, spent = _compiled(rows[short], low[short], high[short], firsts[short], lasts[short])
        work += spent
        if len(children):
            break
        longest = 0.7 * memory
    if layers[0, 0] == layers[0, 1]:
        return None
    kept = np.isfinite(limits)
    weights, charges = totals[kept].toarray().T, np.r_[over[~short], under[~short]][kept]
    scales = np.abs(weights).max(axis=0)
    return Diagram(children, layers, weights / scales, limits[kept] / scales, charges * scales, memory, work)


def _compiled(
    rows: sparse.csr_array, low: Vector, high: Vector, firsts: Indices, lasts: Indices
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], int]:
    """The children, of which there are none if it is too wide, the layers and the work."""
    size, places = rows.shape[1], _places(firsts, lasts)
    count, layers = int(places.max(initial=0)) + 1, np.zeros((size, 2), np.uint32)
    if count > _MOST_OPEN_ROWS:
        return layers[:0], layers, 0
    least, most = rows.minimum(0).sum(axis=1), rows.maximum(0).sum(axis=1)
    states, keys = np.zeros((2, _WIDEST + 1, count)), np.zeros((2, _WIDEST + 1), np.uint64)
    sweep = OpenRows(places, low - most, high - least, low - least, high - most, states, keys)
    tree, children = (np.zeros((size * _MEAN_WIDTH + 2 * _WIDEST, 2), np.uint32) for _ in range(2))
    starts, columns = np.zeros(size + 2, np.int64), SparseRows.of(rows.T)
    if not _expand(columns, lasts.astype(np.int64), sweep, StateTable.holding(_WIDEST), tree, starts):
        return layers[:0], layers, int(starts.max()) * count
    nodes = _reduce(tree, starts, StateTable.holding(_WIDEST), children, layers)
    return children[:nodes].copy(), layers, int(starts.max()) * count


def _places(firsts: Indices, lasts: Indices) -> Indices:
    """As few as will do: the k-th row to open takes the place of the (k − count)-th to close."""
    opening, closing = np.argsort(firsts, kind="stable"), np.argsort(lasts, kind="stable")
    count = (1 + np.arange(len(firsts)) - np.searchsorted(lasts[closing], firsts[opening])).max(initial=0)
    heirs = np.arange(len(firsts))
    heirs[opening[count:]] = closing[: len(firsts) - count]
    for _ in range(len(firsts).bit_length()):
        heirs = heirs[heirs]
    return np.unique(heirs, return_inverse=True)[1]


@kernel
def _expand(
    columns: SparseRows, lasts: Indices, sweep: OpenRows, table: StateTable, tree: NDArray[np.uint32], starts: Indices
) -> bool:
    """Give every distinct state a node, layer by layer. Returns whether they fit."""
    starts[0], starts[1] = 1, 2
    for variable in range(len(starts) - 2):
        first, last, side = columns.starts[variable], columns.starts[variable + 1], variable & 1
        for entry in range(first, last):
            row, weight = columns.places[entry], columns.values[entry]
            sweep.low[row] += max(weight, 0.0)
            sweep.high[row] += min(weight, 0.0)
            sweep.safe_low[row] += min(weight, 0.0)
            sweep.safe_high[row] += max(weight, 0.0)
        oldest = fresh = starts[variable + 1]
        for node in range(starts[variable], oldest):
            for bit in range(2):
                parent, child = node - starts[variable], fresh - oldest
                for place in range(sweep.states.shape[2]):
                    sweep.states[1 - side, child, place] = sweep.states[side, parent, place]
                key, holds = sweep.keys[side, parent], True
                for entry in range(first, last):
                    row = columns.places[entry]
                    place = sweep.places[row]
                    before = total = sweep.states[side, parent, place]
                    if total < math.inf:
                        total += bit * columns.values[entry]
                        holds &= sweep.low[row] <= total <= sweep.high[row]
                        total = math.inf if sweep.safe_low[row] <= total <= sweep.safe_high[row] else total
                    total = 0.0 if lasts[row] == variable else total
                    sweep.states[1 - side, child, place] = total
                    key += _term(place, total) - _term(place, before)
                if holds:
                    sweep.keys[1 - side, child] = key
                    tree[node, bit] = number = numbered(table, mix64(key), oldest, fresh)
                    fresh += number == fresh
                    if fresh - oldest == _WIDEST or fresh == len(tree):
                        return False
        starts[variable + 2] = fresh
    return True


@inline
def _term(place: int, total: float) -> np.uint64:
    return mix64(fingerprint(place, total) if total < math.inf else np.uint64(place + 1))  # type: ignore[no-any-return]


@kernel
def _reduce(
    tree: NDArray[np.uint32],
    starts: Indices,
    table: StateTable,
    children: NDArray[np.uint32],
    layers: NDArray[np.uint32],
) -> int:
    """Merge the nodes that have the same children, and drop dead ends. Returns how many are left."""
    fresh = TERMINAL + 1
    # A node's first child is overwritten with its new number.
    tree[starts[-2], 0] = TERMINAL
    for variable in range(len(layers) - 1, -1, -1):
        oldest = fresh
        for node in range(starts[variable], starts[variable + 1]):
            zero, one = tree[tree[node, 0], 0], tree[tree[node, 1], 0]
            if zero != DEAD or one != DEAD:
                children[fresh, 0], children[fresh, 1] = zero, one
                key = mix64(np.uint64(zero) << np.uint64(32) | np.uint64(one))
                tree[node, 0] = number = numbered(table, key, oldest, fresh)
                fresh += number == fresh
            else:
                tree[node, 0] = DEAD
        layers[variable, 0], layers[variable, 1] = oldest, fresh
    return fresh
