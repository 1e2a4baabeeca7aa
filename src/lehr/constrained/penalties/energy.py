"""A problem as an energy over bits, from which penalties can be subtracted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.binary.problems import BinaryProblem, Ising
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import kernel

Floats = NDArray[np.float64]
Bits = NDArray[np.bool_]

# What is left of a coefficient is rounding if it is below this share of what was subtracted.
NOISE = 2.0**-46
# Rounding could make a flip and its reverse both seem to gain.
_MOST_SWEEPS = 100


class BitEnergy(NamedTuple):
    """linear · x + ½ xᵀ couplings x + offset, to be minimised. The couplings are symmetric, with no diagonal."""

    linear: Floats
    couplings: sparse.csr_array
    offset: float

    @classmethod
    def of(cls, problem: BinaryProblem) -> "BitEnergy":
        sign = -1.0 if problem.maximize else 1.0
        pairs, linear = sign * (problem.quadratic + problem.quadratic.T), sign * problem.linear
        if not isinstance(problem, Ising):
            return cls(linear, pairs, sign * problem.offset)
        totals = pairs.sum(axis=1)
        return cls(2 * (linear - totals), 4 * pairs, float(problem.offset + totals.sum() / 2 - linear.sum()))

    def less_squares(self, rows: sparse.csr_array, sums: Floats, weights: Floats) -> "BitEnergy":
        """The energy less Σ weights (rows @ x − sums)²."""
        if not len(sums):
            return self
        products = (rows.T @ (rows * weights[:, None])).tocsr()
        squares = products.diagonal()
        # Rounding leaves the products not quite symmetric.
        pairs = products + products.T - sparse.diags_array(2 * squares)
        pairs.sort_indices()
        rest = self.couplings - pairs
        linear = self.linear - squares + 2 * (weights * sums) @ rows
        rest = rest.multiply(abs(rest) > NOISE * abs(pairs)).tocsr()
        return BitEnergy(linear, rest, self.offset - float(weights @ sums**2))

    def mirrored(self) -> "BitEnergy":
        """The energy of the opposite states."""
        totals = self.couplings.sum(axis=1)
        offset = self.offset + self.linear.sum() + totals.sum() / 2
        return BitEnergy(-self.linear - totals, self.couplings, float(offset))

    @property
    def leans_on(self) -> bool:
        """Whether most of the variables that repel others would rather be on, with half of those others on."""
        totals = self.couplings.sum(axis=1)
        return bool(np.sign(2 * self.linear + totals * (1 + NOISE))[totals > 0].sum() < 0)

    def part(self, kept: Bits) -> "BitEnergy":
        """The energy of some variables, with the others off."""
        return self if kept.all() else BitEnergy(self.linear[kept], self.couplings[kept][:, kept], self.offset)

    def descended(self, states: Bits, orders: NDArray[np.int64]) -> Bits:
        """Local minima below some states. Each row of `orders` lists the variables that one may flip."""
        states = np.array(states, np.bool_, order="C")
        fields = np.ascontiguousarray((self.couplings @ states.T).T + self.linear)
        _descend(SparseRows.of(self.couplings), fields, states.view(np.int8), np.array(orders, order="C"))
        return states


@kernel
def _descend(couplings: SparseRows, fields: Floats, states: NDArray[np.int8], orders: NDArray[np.int64]) -> None:
    for run in range(len(states)):
        for _ in range(_MOST_SWEEPS):
            flips = 0
            for i in orders[run]:
                change = 1 - 2 * states[run, i]
                if change * fields[run, i] < 0:
                    states[run, i] += change
                    flips += 1
                    for k in range(couplings.starts[i], couplings.starts[i + 1]):
                        fields[run, couplings.places[k]] += change * couplings.values[k]
            if not flips:
                break
