"""Finding a problem's one-hot groups, permutations and cardinalities, and laying it out for the kernel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.presolve import PresolvedQubo, extremes
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import kernel
from lehr.jit.vectors import aligned_zeros

LANES = 16
# Couplings are kept as a full matrix too if at least one in so many is there.
_DENSE = 8
# A row is wide if a state on its bound has at least so many of its variables on, and as many off.
_WIDE = 2.5
_EXCHANGING = 0.7


class ConstraintLayout(NamedTuple):
    """Moves keep one variable on in each group. All other rows are soft, and are scaled to coefficients of about 1.

    Attributes:
        matrix: The couplings in full, or empty.
        rows, columns: The soft rows' entries by row, and by variable.
        units: What each row's sum is multiplied by, to scale it.
        wide: The rows that get a multiplier besides a weight.
        tight: Whether a row's sum is so hard to hit that coming near it counts for something.
        groups: Each group's variables, in the order of their `slots`.
        group_of, slots: For each variable, its group and the row of at most one that crosses it there, or −1.
        exchanging: The probability that a move to a taken slot gives its holder the one that was left.
        crowding: How many wide rows a variable is in on average, but at least 1.
        coupling: The root mean square of the couplings of all pairs, doubled.
    """

    couplings: SparseRows
    matrix: NDArray[np.float64]
    rows: SparseRows
    columns: SparseRows
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    units: NDArray[np.float64]
    wide: NDArray[np.int64]
    tight: NDArray[np.bool_]
    groups: SparseRows
    group_of: NDArray[np.int32]
    slots: NDArray[np.int32]
    exchanging: float
    crowding: float
    coupling: float


class ConstraintStructure:
    """What the rows say about counts of variables, and the `layout` that follows.

    Attributes:
        group_of, slots: As in `ConstraintLayout`.
    """

    def __init__(self, problem: PresolvedQubo) -> None:
        self.problem = problem
        even, self._fewest, most_on = _counts(problem)
        self._one_hot, self.group_of = self._disjoint(even & (self._fewest == 1) & (most_on == 1))
        pattern = problem.matrix.astype(bool)
        has_grouped, has_loose = pattern @ (self.group_of >= 0), pattern @ (self.group_of < 0)
        self._crossing, self.slots = self._disjoint(even & (most_on == 1) & ~has_loose & ~self._one_hot)
        self.n_slots = int(self._crossing.sum())
        self._counted = self._disjoint(even & (self._fewest == most_on) & ~has_grouped)
        self.layout = self._laid_out(even)

    def _groups(self) -> SparseRows:
        members = np.lexsort((self.slots, self.group_of))[np.count_nonzero(self.group_of < 0) :]
        ends = np.cumsum(np.diff(self.problem.matrix.indptr)[self._one_hot])
        return SparseRows(np.r_[0, ends].astype(np.uint32), members.astype(np.uint32), np.zeros(0))

    def _is_complete(self, groups: SparseRows) -> bool:
        """If every group has every slot, exchanges reach every assignment, and none of them breaks a crossing row."""
        sizes = np.diff(groups.starts)
        return bool(
            0 < len(sizes) <= self.n_slots
            and (sizes == self.n_slots).all()
            and (self.slots[groups.places].reshape(-1, self.n_slots) == np.arange(self.n_slots)).all()
            and (len(sizes) == self.n_slots or not self._fewest[self._crossing].any())
        )

    def _laid_out(self, even: NDArray[np.bool_]) -> ConstraintLayout:
        problem, matrix, groups = self.problem, self.problem.matrix, self._groups()
        complete = self._is_complete(groups)
        soft = ~self._one_hot & ~(self._crossing & complete)
        lengths, (least, most) = np.diff(matrix.indptr), extremes(matrix)
        typical, bound = (most - least) / lengths, np.where(problem.high < most, problem.high, problem.low)
        tight = ~even & (problem.high - problem.low < typical / 4) & (typical < problem.largest)
        one_signed = (least == 0) | (most == 0)
        wide = tight | (one_signed & (np.minimum(bound - least, most - bound) >= _WIDE * typical))
        return ConstraintLayout(
            couplings=SparseRows.of(problem.couplings),
            matrix=_in_full(problem.couplings),
            rows=SparseRows.of(matrix[soft]),
            columns=SparseRows.of(matrix[soft].T),
            low=problem.low[soft],
            high=problem.high[soft],
            units=1 / typical[soft],
            wide=np.flatnonzero(wide[soft]),
            tight=tight[soft],
            groups=groups,
            group_of=self.group_of,
            slots=self.slots,
            exchanging=1.0 if complete else _EXCHANGING,
            crowding=max(float(lengths[wide & soft].sum()) / problem.size, 1.0),
            coupling=2 * float(np.hypot.reduce(np.r_[0, problem.couplings.data])) / problem.size,
        )

    @property
    def sweep_seconds(self) -> float:
        """A rough time, from sizes alone."""
        layout, size = self.layout, self.problem.size
        flip = len(layout.matrix) * 1e-10 or 1e-9 * len(layout.couplings.places) / size
        visit = 1e-8 + 1.5e-8 * (len(layout.groups.places) > 0) + 3e-8 * (self.n_slots > 0) + flip / 10
        return 1e-7 + size * visit + 4e-9 * len(layout.rows.places)

    def initial_state(self, generator: np.random.Generator, start: NDArray[Any] | None = None) -> NDArray[np.int8]:
        """A random state that keeps the groups, the slots and the cardinalities, or the nearest to a given one."""
        problem, (counted, which) = self.problem, self._counted
        priority = generator.random(problem.size) + (0 if start is None else start)
        state = (priority > 0.5 if start is None else start > 0).astype(np.int8)
        for owners, counts in (self.group_of, np.ones(len(priority))), (which, self._fewest[counted]):
            ranked = np.lexsort((-priority, owners))[np.count_nonzero(owners < 0) :]
            state[ranked] = (
                np.arange(len(ranked)) - np.searchsorted(owners[ranked], owners[ranked]) < counts[owners[ranked]]
            )
        if self.n_slots and np.bincount(self.slots[(state > 0) & (self.slots >= 0)], minlength=1).max() > 1:
            self._match(state, priority)
        return state

    def _match(self, state: NDArray[np.int8], priority: NDArray[np.float64]) -> None:
        """Give as many groups as possible a slot of their own."""
        from scipy.sparse.csgraph import maximum_bipartite_matching

        cells = np.flatnonzero(self.slots >= 0)
        cells = cells[
            np.unique(self.group_of[cells] * np.int64(self.n_slots) + self.slots[cells], return_index=True)[1]
        ]
        order = np.argsort(np.argsort(np.bincount(self.slots[cells], priority[cells], self.n_slots)))
        table = sparse.csr_array(
            (cells + 1, (self.group_of[cells], order[self.slots[cells]])), (int(self._one_hot.sum()), self.n_slots)
        )
        taken = maximum_bipartite_matching(table, "column")
        matched = np.flatnonzero(taken >= 0)
        state[np.isin(self.group_of, matched)] = 0
        state[table[matched, taken[matched]] - 1] = 1

    def _disjoint(self, fitting: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
        """Some of these rows that share no variable, and each variable's place among them, or −1."""
        owners, chosen = np.full(self.problem.size, -1, np.int32), fitting.copy()
        _take_disjoint(SparseRows.of(self.problem.matrix), chosen, owners)
        return chosen, owners


def _counts(problem: PresolvedQubo) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.float64]]:
    """The rows whose coefficients are all equal, and for those the fewest and the most variables that may be on."""
    values, starts, lengths = problem.matrix.data, problem.matrix.indptr[:-1], np.diff(problem.matrix.indptr)
    even = np.minimum.reduceat(values, starts) == np.maximum.reduceat(values, starts)
    fewest, most = np.sort(np.array([problem.low, problem.high]) / values[starts], axis=0)
    return even, np.clip(np.ceil(fewest), 0, lengths), np.clip(np.floor(most), 0, lengths)


@kernel
def _take_disjoint(rows: SparseRows, chosen: NDArray[np.bool_], owners: NDArray[np.int32]) -> None:
    taken = 0
    for row in range(len(chosen)):
        for k in range(rows.starts[row], rows.starts[row + 1] if chosen[row] else 0):
            chosen[row] &= owners[rows.places[k]] < 0
        for k in range(rows.starts[row], rows.starts[row + 1] if chosen[row] else 0):
            owners[rows.places[k]] = taken
        taken += chosen[row]


def _in_full(couplings: sparse.csr_array) -> NDArray[np.float64]:
    size = couplings.shape[0] * (_DENSE * couplings.nnz >= couplings.shape[0] ** 2)
    matrix = aligned_zeros((size, -(-size // LANES) * LANES), np.float64)
    if size:
        matrix[:, :size] = couplings.toarray()
    return matrix
