"""A binary standard form laid out for the kernel, by its one-hot groups, permutations and cardinalities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.entries import RowEntries
from lehr.constrained.form import StandardForm
from lehr.constrained.groups import CountingRows
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.vectors import aligned_zeros

LANES = 16
# Couplings are kept as a full matrix too if at least one in so many is there.
_DENSE = 8
# A row is wide if a state on its bound has at least so many of its variables on, and as many off.
_WIDE = 2.5
_EXCHANGING = 0.7


class AnnealLayout(NamedTuple):
    """Moves keep one variable on in each group. All other rows are penalised.

    Attributes:
        matrix: The couplings in full, or empty.
        entries: Those of the penalised rows. The first `hard` of them are hard, and each other is one soft side.
        wide: The hard rows that get a multiplier besides a weight.
        tight: Whether a hard row's sum is so hard to hit that coming near it counts for something.
        groups: Each group's variables, in the order of their `slots`.
        group_of, slots: For each variable, its group and the row of at most one that crosses it there, or −1.
        exchanging: The probability that a move to a taken slot gives its holder the one that was left.
        crowding: How many wide rows a variable is in on average, but at least 1.
        coupling: The root mean square of the couplings of all pairs, doubled.
        flip_work: Making a flip takes about as long as trying this many.
    """

    couplings: SparseRows
    matrix: Vector
    entries: RowEntries
    hard: int
    wide: NDArray[np.int64]
    tight: NDArray[np.bool_]
    groups: SparseRows
    group_of: NDArray[np.int32]
    slots: NDArray[np.int32]
    exchanging: float
    crowding: float
    coupling: float
    flip_work: float


class AnnealStructure:
    """What the rows say about counts of variables, and the `layout` that follows.

    Attributes:
        couplings: The form's, less those within a group, whose variables are never on together.
        rows: The form's number for each of the layout's rows.
        low, high: Their bounds, with the tolerance.
        units: What each hard row's sum is multiplied by, to scale its coefficients to about 1.
        prices: Those of the soft sides.
        sweep_seconds: A rough time, from sizes alone.
    """

    def __init__(self, form: StandardForm) -> None:
        self.form, counts = form, CountingRows(form)
        self.n_slots = len(counts.slots.rows)
        cardinalities = counts.counting & (counts.fewest == counts.most) & ~counts.touching(counts.groups.owners >= 0)
        self._counted = counts.packing(cardinalities)
        self._counts = counts.fewest[self._counted.rows]
        # If every group has every slot, exchanges reach every assignment, and none of them breaks a crossing row.
        spare = self.n_slots - len(counts.groups.rows)
        complete = counts.grid() is not None and (
            spare == 0 or (spare > 0 and not counts.fewest[counts.slots.rows].any())
        )
        hard = self._choose_rows(np.r_[counts.groups.rows, counts.slots.rows[: self.n_slots * complete]])

        entries = RowEntries.of(form.matrix[self.rows], form.products[self.rows], form.pairs)
        lengths, rows = np.maximum(np.diff(entries.row_starts)[:hard], 1), self.rows[:hard]
        terms = sparse.hstack([form.matrix, form.products], "csr")[rows]
        least, most, low, high = terms.minimum(0).sum(1), terms.maximum(0).sum(1), self.low[:hard], self.high[:hard]
        typical, bound = np.where(most > least, most - least, 1) / lengths, np.where(high < most, high, low)
        tight = ~counts.counting[rows] & (high - low < typical / 4) & (typical < form.largest[rows])
        one_signed = (least == 0) | (most == 0)
        wide = tight | (one_signed & (np.minimum(bound - least, most - bound) >= _WIDE * typical))
        self.units = 1 / typical

        self.couplings = _between_groups(form.couplings, counts.groups.owners)
        matrix, groups = _in_full(self.couplings), counts.members()
        flip = (len(matrix) * 1e-10 or 1e-9 * form.couplings.nnz / form.size) + 2e-9 * form.products.nnz / form.size
        visit = 1e-8 + 1.5e-8 * (len(groups.places) > 0) + 3e-8 * (self.n_slots > 0)
        visit += 4e-9 * len(entries.row_entries) / form.size
        self.sweep_seconds = 1e-7 + form.size * (visit + flip / 10)
        self.layout = AnnealLayout(
            couplings=SparseRows.of(self.couplings),
            matrix=matrix,
            entries=entries,
            hard=hard,
            wide=np.flatnonzero(wide),
            tight=tight,
            groups=groups,
            group_of=counts.groups.owners,
            slots=counts.slots.owners,
            exchanging=1.0 if complete else _EXCHANGING,
            crowding=max(float(lengths[wide].sum()) / form.size, 1.0),
            coupling=2 * float(np.hypot.reduce(np.r_[0, form.couplings.data])) / form.size,
            flip_work=1 + flip / visit,
        )

    def _choose_rows(self, kept_by_moves: Indices) -> int:
        """List the hard rows that need a penalty, then the soft sides, and return how many are hard."""
        form = self.form
        low = np.where(np.isinf(form.under), form.low - form.tolerance, -np.inf)
        high = np.where(np.isinf(form.over), form.high + form.tolerance, np.inf)
        hard = np.setdiff1d(np.flatnonzero(np.isfinite(low) | np.isfinite(high)), kept_by_moves)
        under = np.flatnonzero(np.isfinite(form.under) & np.isfinite(form.low))
        over = np.flatnonzero(np.isfinite(form.over) & np.isfinite(form.high))
        self.rows, self.prices = np.r_[hard, under, over], np.r_[form.under[under], form.over[over]]
        self.low = np.r_[np.minimum(low, high)[hard], form.low[under], np.full(len(over), -np.inf)]
        self.high = np.r_[high[hard], np.full(len(under), np.inf), form.high[over]]
        return len(hard)

    def initial_state(self, generator: np.random.Generator, start: NDArray[Any] | None = None) -> NDArray[np.int8]:
        """A random state that keeps the groups, the slots and the cardinalities, or the nearest to a given one."""
        priority, slots = generator.random(self.form.size) + (0 if start is None else start), self.layout.slots
        state = (priority > 0.5 if start is None else start > 0).astype(np.int8)
        for owners, counts in (self.layout.group_of, np.ones(len(priority))), (self._counted.owners, self._counts):
            ranked = np.lexsort((-priority, owners))[np.count_nonzero(owners < 0) :]
            ranks = np.arange(len(ranked)) - np.searchsorted(owners[ranked], owners[ranked])
            state[ranked] = ranks < counts[owners[ranked]]
        if self.n_slots and np.bincount(slots[(state > 0) & (slots >= 0)], minlength=1).max() > 1:
            self._match(state, priority)
        return state

    def _match(self, state: NDArray[np.int8], priority: Vector) -> None:
        """Give as many groups as possible a slot of their own."""
        from scipy.sparse.csgraph import maximum_bipartite_matching

        group_of, slots, n_groups = self.layout.group_of, self.layout.slots, len(self.layout.groups.starts) - 1
        cells = np.flatnonzero(slots >= 0)
        cells = cells[np.unique(group_of[cells] * np.int64(self.n_slots) + slots[cells], return_index=True)[1]]
        order = np.argsort(np.argsort(np.bincount(slots[cells], priority[cells], self.n_slots)))
        table = sparse.csr_array((cells + 1, (group_of[cells], order[slots[cells]])), (n_groups, self.n_slots))
        taken = maximum_bipartite_matching(table, "column")
        matched = np.flatnonzero(taken >= 0)
        state[np.isin(group_of, matched)] = 0
        state[table[matched, taken[matched]] - 1] = 1


def _between_groups(couplings: sparse.csr_array, group_of: NDArray[np.int32]) -> sparse.csr_array:
    if (group_of < 0).all():
        return couplings
    groups, kept = np.repeat(group_of, np.diff(couplings.indptr)), couplings.copy()
    kept.data[(groups >= 0) & (groups == group_of[couplings.indices])] = 0
    kept.eliminate_zeros()
    return kept


def _in_full(couplings: sparse.csr_array) -> Vector:
    size = couplings.shape[0] * (_DENSE * couplings.nnz >= couplings.shape[0] ** 2)
    matrix = aligned_zeros((size, -(-size // LANES) * LANES), np.float64)
    if size:
        matrix[:, :size] = couplings.toarray()
    return matrix
