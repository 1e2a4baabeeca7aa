"""The standard form that presolve leaves and every heuristic searches."""

import dataclasses
import functools
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.reductions.completion import Completion, ranks, unrivalled
from lehr.constrained.reductions.terms import Sums, Terms, marked, pair_code
from lehr.constrained.rows import Indices, Vector, lifted
from lehr.run.stages import Evaluable


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StandardForm:
    """Minimise the energy, linear · x + ½ xᵀ couplings x + the prices of soft rows, with low ≤ sums ≤ high.

    A row's sum is matrix @ x + products @ (x[pairs[:, 0]] · x[pairs[:, 1]]). There are no indicators, ordered sets,
    spins or semi-continuous variables. After presolve no variable is fixed, and an integer with two values is 0 or 1.

    Attributes:
        lower, upper: The variables' bounds, which may be infinite. Those of integers are whole.
        couplings: Symmetric, with sorted entries, and nothing on the diagonal for a binary variable.
        pairs: The two variables of each product, the lesser first. No binary variable is squared.
        low, high: The rows' exact bounds. A row whose sum is always whole has whole bounds on its hard sides.
        tolerance: How far a sum may pass a hard bound; 0 where sums are whole.
        under, over: The price of a unit below `low` and above `high`; infinite if that side is hard.
        squared: Whether a row's prices are for the square of the violation.
    """

    lower: Vector
    upper: Vector
    integer: NDArray[np.bool_]
    linear: Vector
    couplings: sparse.csr_array
    matrix: sparse.csr_array
    pairs: Indices
    products: sparse.csr_array
    low: Vector
    high: Vector
    tolerance: Vector
    under: Vector
    over: Vector
    squared: NDArray[np.bool_]

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def binary(self) -> NDArray[np.bool_]:
        return self.integer & (self.lower == 0) & (self.upper == 1)  # type: ignore[no-any-return]

    @property
    def soft(self) -> NDArray[np.bool_]:
        """The rows that may be broken on some side, at a price."""
        return (np.isfinite(self.under) & np.isfinite(self.low)) | (np.isfinite(self.over) & np.isfinite(self.high))

    @property
    def nonzeros(self) -> int:
        return int(self.size + self.couplings.nnz + self.matrix.nnz + self.products.nnz)

    @functools.cached_property
    def largest(self) -> Vector:
        """The size of each row's largest coefficient, or 1 if it has none."""
        largest = np.zeros(len(self.low))
        for part in self.matrix, self.products:
            filled = np.flatnonzero(np.diff(part.indptr))
            largest[filled] = np.maximum(largest[filled], np.maximum.reduceat(np.abs(part.data), part.indptr[filled]))
        return np.where(largest > 0, largest, 1.0)

    @functools.cached_property
    def extrema(self) -> "Extrema":
        """The variables that stand for the maximum or the minimum of some rows, such as a makespan or an OR."""
        return Extrema(self)

    def completed(self, states: NDArray[Any]) -> NDArray[Any]:
        """For a state in each row, one that is no worse, in which the `extrema` have their best values."""
        return self.extrema.completed(states)

    def sums(self, columns: NDArray[Any]) -> Vector:
        """For a state, or a column for each."""
        sums: Vector = self.matrix @ np.asarray(columns, np.float64)
        return sums + self.products @ lifted(columns, self.pairs)[self.size :] if len(self.pairs) else sums

    def scores(self, states: NDArray[Any]) -> tuple[Vector, Vector]:
        """For a state in each row, the hard rows' violation in units of their largest coefficients, and the energy."""
        columns = np.asarray(states, np.float64).T
        sums, violations = self.sums(columns).T, np.zeros(len(states))
        energies = self.linear @ columns + np.einsum("is,is->s", self.couplings @ columns, columns) / 2
        for excess, prices in (self.low - sums, self.under), (sums - self.high, self.over):
            hard = np.isinf(prices)
            violations += np.where(excess > self.tolerance, excess, 0) @ (hard / self.largest)
            if not hard.all():
                energies += np.maximum(excess, 0) ** (1 + self.squared) @ np.where(hard, 0, prices)
        return violations, energies


class Extrema:
    """The variables that the objective pushes one way, against hard inequalities that hold back no rival.

    Attributes:
        variables: Their places in the form.
    """

    def __init__(self, form: StandardForm) -> None:
        self.variables, chosen = np.zeros(0, np.int64), (form.linear != 0) & (np.diff(form.couplings.indptr) == 0)
        chosen[form.pairs] = False
        chosen[form.matrix.indices[np.repeat(form.low == form.high, np.diff(form.matrix.indptr))]] = False
        if not chosen.any():
            return
        terms = Terms.of(form.matrix)
        rows, columns, values = entries = terms.where(chosen[terms.columns])
        falls = values * form.linear[columns] > 0
        blocks = np.where(falls, np.isfinite(form.low)[rows], np.isfinite(form.high)[rows])
        opposes = marked(columns[(np.isfinite(form.low) & np.isfinite(form.high))[rows] | ~blocks], form.size)
        alone = unrivalled(rows, (2 * ranks(form.integer, form.binary) - opposes)[columns], blocks)
        chosen &= marked(columns[blocks], form.size)
        chosen[columns[~alone | (blocks & form.soft[rows])]] = False
        if not chosen.any():
            return
        self.variables = variables = np.flatnonzero(chosen)
        blocks &= chosen[columns]
        (rows, columns, values), falls = entries.where(blocks), falls[blocks]
        products = Terms.of(form.products)
        products = products._replace(columns=pair_code(*form.pairs[products.columns].T))
        self._opposed, self._costs = opposes[variables, None], form.linear[variables, None]
        self._completion = Completion(
            variables,
            -np.inf * form.linear[variables],
            form.lower[variables],
            form.upper[variables],
            form.integer[variables],
            Sums(terms.picked(rows), products.picked(rows), len(rows)),
            Terms(np.arange(len(rows)), np.searchsorted(variables, columns), values),
            np.where(falls, form.low[rows], -np.inf),
            np.where(falls, np.inf, form.high[rows]),
            form.tolerance[rows],
        )

    def completed(self, states: NDArray[Any]) -> NDArray[Any]:
        if not len(self.variables):
            return states
        values = np.ascontiguousarray(states.T, np.float64)
        old, new = values[self.variables], self._completion.best(values)
        completed = states.copy()
        # To go against the objective mends rows, but may break those that hold a variable from the other side.
        completed[:, self.variables] = np.where(self._opposed & (self._costs * (new - old) > 0), old, new).T
        return completed


class Presolved(Protocol):
    """A user's problem as the pool and the portfolio see it. Its states are rows of numbers, and less energy is better.

    Attributes:
        size: The length of a state.
        infeasible: Whether it is proved that no state is feasible.
        floor: An energy that no feasible state is below; −∞ if none is known.
        resolves: Whether energies are exact enough for a proof about them to hold for the problem.
        sweep_seconds: A rough time, from sizes alone, for trying a move of every variable. A step stands for it.
    """

    @property
    def problem(self) -> Evaluable: ...

    @property
    def size(self) -> int: ...

    @property
    def infeasible(self) -> bool: ...

    @property
    def floor(self) -> float: ...

    @property
    def resolves(self) -> bool: ...

    @property
    def sweep_seconds(self) -> float: ...

    def scores(self, states: NDArray[Any]) -> tuple[Vector, NDArray[Any]]:
        """For a state in each row, its violation, which is 0 only if its solution is allowed, and its energy."""

    def value(self, energy: Any) -> Any:
        """The problem's value for an energy, or for an array of them."""

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        """A state as the user gets it, with every variable."""

    def any_state(self) -> NDArray[Any]:
        """A state within the bounds, feasible or not, of the type in which states are kept."""


@runtime_checkable
class Completing(Protocol):
    """A `Presolved` some of whose variables are best computed from the others. The pool does that for every state."""

    def completed(self, states: NDArray[Any]) -> NDArray[Any]:
        """For a state in each row, one that is no worse."""
