"""Presolve: the problem that is left once clamped variables, and those that a constraint forces, are taken out."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.binary.problems import Qubo

_ROUNDS, _MOST_CONFLICTS = 20, 20
# Charges of more sizes than this are distances or costs, which no state is likely to avoid altogether.
_MOST_CHARGES = 3


class PresolvedQubo:
    """Minimise linear · x + ½ xᵀ couplings x over the `free` variables, with low ≤ matrix @ x ≤ high.

    The bounds include the tolerance. Rows that no state could break are gone.

    Attributes:
        infeasible: Whether some row is one that no state could keep.
        coarse: Whether the objective is of integers that float64 would round.
        largest: The size of each row's largest coefficient.
    """

    def __init__(self, problem: Qubo, fixed: NDArray[np.bool_], up: NDArray[np.bool_]) -> None:
        rows, self.problem, self.sign = problem.constraints, problem, -1 if problem.maximize else 1
        assert rows is not None
        self._known = np.where(fixed, up, -1).astype(np.int8)
        # Half of the allowance for rounding is left for the search's own sums.
        whole, slack = rows.rounding == 0, rows.tolerance + rows.rounding / 2
        low = np.where(whole, np.ceil(rows.low - slack), rows.low - slack)
        high = np.where(whole, np.floor(rows.high + slack), rows.high + slack)
        for _ in range(_ROUNDS):
            if not self._force(rows.matrix, low, high):
                break
        self.free, ones = np.flatnonzero(self._known < 0), (self._known == 1).astype(np.float64)
        matrix, settled = rows.matrix[:, self.free], rows.matrix @ ones
        least, most = extremes(matrix)
        low, high = low - settled, high - settled
        self.infeasible = bool(((least > high) | (most < low) | (low > high)).any())
        kept = ((least < low) | (most > high)) & (least < most)
        self.matrix, self.low, self.high = matrix[kept], np.minimum(low, high)[kept], high[kept]
        self.largest = np.maximum.reduceat(np.abs(self.matrix.data), self.matrix.indptr[:-1])
        pairs = self.sign * (problem.quadratic + problem.quadratic.T).astype(np.float64).tocsr()
        self.linear = (self.sign * problem.linear + pairs @ ones)[self.free]
        self.couplings = pairs if len(self.free) == problem.size else pairs[self.free][:, self.free]
        self.couplings.sort_indices()
        self._constant = problem.evaluate(ones)
        whole_sum = problem.linear.dtype.kind == "i" and np.abs(problem.linear).sum() + abs(problem.quadratic).sum()
        self.coarse = bool(whole_sum >= 2**52)

    @property
    def size(self) -> int:
        return len(self.free)

    @property
    def floor(self) -> float:
        """An energy that no state is below."""
        return float(np.minimum(self.linear, 0).sum() + np.minimum(self.couplings.data, 0).sum() / 2)

    def without_conflicts(self) -> "PresolvedQubo | None":
        """If the objective only charges for some pairs being on together, the problem in which they may not be."""
        pairs = sparse.triu(self.couplings, format="coo")
        if self.linear.any() or not 0 < pairs.nnz <= _MOST_CONFLICTS * self.size or (pairs.data < 0).any():
            return None
        if len(np.unique(pairs.data)) > _MOST_CHARGES:
            return None
        ends = np.ravel(pairs.coords, "F")
        rows = sparse.csr_array((np.ones(len(ends)), ends, np.arange(0, len(ends) + 1, 2)), (pairs.nnz, self.size))
        strict = copy.copy(self)
        strict.matrix, strict.couplings = sparse.vstack([self.matrix, rows], "csr"), sparse.csr_array(pairs.shape)
        strict.low, strict.high = np.r_[self.low, np.zeros(pairs.nnz)], np.r_[self.high, np.ones(pairs.nnz)]
        strict.largest = np.r_[self.largest, np.ones(pairs.nnz)]
        return strict

    def energies(self, states: NDArray[Any]) -> NDArray[Any]:
        """For a column of bits each."""
        if self.coarse:
            problem, x = self.problem, np.repeat((self._known[:, None] == 1).astype(np.int64), states.shape[1] + 1, 1)
            x[self.free, 1:] = states
            totals = problem.linear @ x + np.einsum("is,is->s", problem.quadratic @ x, x)
            return self.sign * (totals[1:] - totals[0])  # type: ignore[no-any-return]
        return self.linear @ states + np.einsum("is,is->s", self.couplings @ states, states) / 2  # type: ignore[no-any-return]

    def violations(self, states: NDArray[Any]) -> NDArray[np.float64]:
        """For a column of bits each, the total violation, in units of each row's largest coefficient."""
        sums = self.matrix @ states
        excess = np.maximum(sums - self.high[:, None], 0) + np.maximum(self.low[:, None] - sums, 0)
        return (1 / self.largest) @ excess  # type: ignore[no-any-return]

    def value(self, energy: Any) -> Any:
        return self.sign * energy + self._constant

    def solution(self, state: NDArray[Any]) -> NDArray[np.int8]:
        whole = self._known.copy()
        whole[self.free] = state
        return whole

    def _force(self, matrix: sparse.csr_array, low: NDArray[np.float64], high: NDArray[np.float64]) -> bool:
        """Fix each variable that has a value which would break a row whatever the others do."""
        free, settled = self._known < 0, matrix @ (self._known == 1).astype(np.float64)
        least, most = (settled + each for each in extremes(matrix, free))
        rows, sizes = np.repeat(np.arange(len(low)), np.diff(matrix.indptr)), np.abs(matrix.data)
        # A row that is broken anyway forces nothing.
        open_ = free[matrix.indices] & ((least <= high) & (most >= low))[rows]
        lowered, raised = open_ & (sizes > (high - least)[rows]), open_ & (sizes > (most - low)[rows])
        self._known[matrix.indices[lowered]] = matrix.data[lowered] < 0
        self._known[matrix.indices[raised]] = matrix.data[raised] > 0
        return bool(lowered.any() or raised.any())


def extremes(matrix: sparse.csr_array, among: Any = True) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The least and the most that some variables can add to each row."""
    chosen = np.ones(matrix.shape[1]) * among
    return matrix.minimum(0) @ chosen, matrix.maximum(0) @ chosen
