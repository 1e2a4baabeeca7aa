"""Models over bounded integers, as LP files and dimod hold them: encoded in bits for the search, and decoded after."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.api.result import Result
from lehr.base.errors import InputError
from lehr.binary.coefficients import MAX_TERMS, as_vector, as_whole_state
from lehr.binary.constraints import TOLERANCE, ConstrainedResult, Constraints
from lehr.binary.problems import Qubo
from lehr.constrained.bounds import Vector, pinned, tightened
from lehr.run.checkpoints.identity import Identity, described
from lehr.run.families import Kind, Solvable

MAX_INTEGER = 10**12
CONTINUOUS, INTEGER, SPIN = 0, 1, 2
"""The kinds of variable, each as the step from one of its values to the next."""

_ROUNDING = 4e-12
_NAMES_SHOWN = 5


class IntegerVariables(NamedTuple):
    labels: Sequence[Hashable]
    low: Vector
    high: Vector
    kinds: NDArray[np.int64]


class IntegerProblem(Solvable):
    """Minimise, or maximise, xᵀQx + linear·x + offset over bounded integers, under linear constraints.

    A variable is its least value plus some of the weights 1, 2, 4, …, the last of which is cut short so that all of
    them reach its greatest value. No state of the bits is therefore out of bounds.

    Attributes:
        labels: The variables' names, in the order of a solution's entries.
        low: Each variable's lower bound, as stated.
        high: Its upper bound.
        bits: The `Qubo` that is searched, whose values are this problem's.
        binary: Whether every variable is 0 or 1, so that `bits` is this very problem, names included.
    """

    kind = Kind.INTEGER

    def __init__(
        self,
        variables: IntegerVariables,
        Q: Any,
        linear: Vector,
        offset: float,
        maximize: bool,
        constraints: Constraints,
    ) -> None:
        variables = _with_whole_bounds(variables)
        self.labels, self.low, self.high, self._kinds = variables
        self.quadratic, self.linear, self.offset = sparse.csr_array(Q), linear, offset
        self.maximize, self.constraints = maximize, constraints
        coefficients = np.concatenate([self.quadratic.data, linear, [offset]])
        if not np.isfinite(coefficients).all():
            raise InputError("the objective has a coefficient that is NaN or infinite")
        self._least, self._greatest = _searched_bounds(variables, constraints)
        self._dtype = np.float64 if (self._least % 1).any() else np.int64
        self._whole = not (coefficients % 1).any() and self._dtype is np.int64
        self.binary = bool(((self.low == 0) & (self.high == 1) & (self._greatest - self._least == 1)).all())

        steps = np.maximum(self._kinds, 1)
        spans = ((self._greatest - self._least) / steps).astype(np.int64)
        self._counts = np.frexp(spans)[1]
        self._starts = np.concatenate([[0], np.cumsum(self._counts)])
        self._owners = np.repeat(np.arange(self.size), self._counts)
        self._places = np.arange(len(self._owners)) - self._starts[self._owners]
        weights = np.minimum(2**self._places, spans[self._owners] + 1 - 2**self._places) * steps[self._owners]
        shape = self.size, len(weights)
        self._weights = sparse.csr_array((weights.astype(np.float64), np.arange(len(weights)), self._starts), shape)
        self.bits = self.encoded(unique=False)
        self.rounding = self.bits.rounding

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.labels)

    def evaluate(self, solution: Any) -> float:
        """The objective of an array in label order or a `{label: value}` mapping; an exact `int` if all is whole."""
        state, terms = self.as_state("solution", solution), self.quadratic.tocoo()
        parts = [terms.data, state[terms.row], state[terms.col], self.linear, state]
        if self._whole:
            parts = [np.frompyfunc(int, 1, 1)(part) for part in parts]
        total = (parts[0] * parts[1] * parts[2]).sum() + (parts[3] * parts[4]).sum()
        return int(total) + int(self.offset) if self._whole else float(total + self.offset)

    def violations(self, solution: Any) -> dict[Hashable, float]:
        """For each constraint that a solution breaks, how far its sum is too high, or too low as a negative number."""
        state = self.as_state("solution", solution)
        return self.constraints.violations(state, self.constraints.tolerance + self._rounding(state))

    def identity(self, given: Mapping[str, Any]) -> Identity:
        names = "labels", "low", "high", "linear", "quadratic", "offset", "maximize"
        entries = [(name, getattr(self, name)) for name in names]
        return described([*entries, ("kinds", self._kinds), ("rows", self.constraints.contents())])

    def allows(self, solution: Any) -> bool:
        return not self.violations(solution)

    def as_state(self, name: str, state: Any) -> NDArray[Any]:
        """Check that the argument of this name gives every variable a value within its bounds, and return an array."""
        return self._checked(name, as_whole_state(name, state, self.labels), np.ones(self.size, np.bool_))

    def encoded(self, *, unique: bool) -> Qubo:
        """The problem over bits. With `unique`, more constraints leave each solution only one pattern of them."""
        weights, least, rows, terms = self._weights, self._least, self.constraints, self.quadratic.tocoo()
        if self._counts[terms.row].astype(np.int64) @ self._counts[terms.col] > MAX_TERMS // 10:
            raise InputError(f"the objective has over {MAX_TERMS // 10:,} terms in bits; narrow the integers' bounds")
        linear = (self.linear + self.quadratic @ least + least @ self.quadratic) @ weights
        Q = weights.T @ self.quadratic @ weights + sparse.dia_array((linear[None], [0]), shape=(len(linear),) * 2)
        matrix, shift, slack = rows.matrix @ weights, rows.matrix @ least, self._rounding(least) / 2
        low, high, names = _eased(rows.low - shift, -slack), _eased(rows.high - shift, slack), list(rows.names)
        if unique:
            # A last weight that was cut short may only be used for values that the others cannot reach.
            last = self._places == self._counts[self._owners] - 1
            signed = np.where(last, weights.data - 2.0**self._places, weights.data)
            cut = self._owners[last & (signed < 0)]
            matrix = sparse.vstack(
                [matrix, sparse.csr_array((signed, weights.indices, self._starts), weights.shape)[cut]]
            )
            low, high = np.append(low, np.zeros(len(cut))), np.append(high, np.full(len(cut), np.inf))
            names += [self.labels[variable] for variable in cut]
        labels = self.labels if self.binary else None
        constraints = Constraints(matrix, low, high, names, np.pad(rows.tolerance, (0, len(names) - len(rows))))
        return Qubo(Q, self.evaluate(least), self.maximize, constraints, labels=labels)

    def as_bits(self, state: NDArray[Any]) -> NDArray[np.int8]:
        """Encode a state, after moving it within the bounds that the constraints imply."""
        rest = ((np.clip(state, self._least, self._greatest) - self._least) / np.maximum(self._kinds, 1))[self._owners]
        top = self._counts[self._owners].astype(np.int64) - 1
        needs_last = rest >= 2**top
        rest = (rest - needs_last * self._weights.data[self._starts[self._owners] + top]).astype(np.int64)
        return np.array(np.where(self._places == top, needs_last, rest >> self._places & 1), np.int8)

    def clamped_bits(self, clamp: Any) -> dict[Hashable, int]:
        """Turn `{label: value}` into the same for `bits`."""
        if not isinstance(clamp, Mapping):
            raise InputError(f"clamp must map labels to values, not be a {type(clamp).__name__}")
        held = np.array([label in clamp for label in self.labels], np.bool_)
        state = self._checked("clamp", as_vector("clamp", clamp, self.labels), held)
        if len(beyond := np.flatnonzero(held & ((state < self._least) | (state > self._greatest)))):
            raise InputError(f"clamp[{self.labels[beyond[0]]!r}] is {state[beyond[0]]}, which the constraints rule out")
        bits = self.as_bits(state)
        return {self.bits.labels[bit]: int(bits[bit]) for bit in np.flatnonzero(held[self._owners]).tolist()}

    def present(self, result: Result) -> Result:
        return ConstrainedResult.of(result, self)

    def decoded(self, bits: NDArray[Any]) -> NDArray[Any]:
        """The values that a state of `bits` stands for."""
        state: NDArray[Any] = (self._least + self._weights @ bits).astype(self._dtype)
        return state

    def _rounding(self, state: NDArray[Any]) -> Vector:
        """How far each row's sum may stray by rounding at this state: 0 if all of its terms are whole."""
        sizes = abs(self.constraints.matrix)
        inexact = (self.constraints.rounding > 0) | (sizes @ (state % 1) > 0)
        return np.where(inexact, _ROUNDING * (sizes @ np.abs(state)), 0)

    def _checked(self, name: str, values: NDArray[Any], given: NDArray[np.bool_]) -> NDArray[Any]:
        fits = (values >= self.low) & (values <= self.high) & (values % 1 == 0) & (np.abs(values) <= MAX_INTEGER)
        fits = np.where(
            self._kinds == CONTINUOUS, values == self._least, fits & ((self._kinds != SPIN) | (values != 0))
        )
        if len(faults := np.flatnonzero(given & ~fits)):
            place = faults[0]
            low, high = np.clip([self.low[place], self.high[place]], -MAX_INTEGER, MAX_INTEGER)
            allowed = f"{self._least[place]:.15g}", f"a whole number from {low:.15g} to {high:.15g}", "-1 or 1"
            raise InputError(
                f"{name}[{self.labels[place]!r}] is {values[place]:.15g}; it must be {allowed[self._kinds[place]]}"
            )
        return values.astype(self._dtype)

    def __repr__(self) -> str:
        sense = "maximize" if self.maximize else "minimize"
        return f"<IntegerProblem: {self.size} variables, {len(self.constraints)} constraints, {sense}>"


def refuse(names: Sequence[Hashable], fault: str, remedy: str) -> None:
    """Raise an error that names the first few of these, if there are any."""
    if len(names):
        more = f", and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        raise InputError(f"{fault}: {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}; {remedy}")


def _with_whole_bounds(variables: IntegerVariables) -> IntegerVariables:
    """An integer's bound that was computed in floats, such as 0.3 / 0.1, is meant to be whole."""
    bounds = np.array([variables.low, variables.high])
    near = np.isclose(bounds, np.rint(bounds), rtol=0, atol=TOLERANCE) & (variables.kinds != CONTINUOUS)
    low, high = np.where(near, np.rint(bounds), bounds)
    return variables._replace(low=low, high=high)


def _searched_bounds(variables: IntegerVariables, constraints: Constraints) -> tuple[Vector, Vector]:
    """Finite bounds that hold every feasible solution."""
    labels, low, high, kinds = variables

    def named(faulty: NDArray[np.bool_]) -> list[Hashable]:
        return [labels[place] for place in np.flatnonzero(faulty).tolist()]

    continuous, values = kinds == CONTINUOUS, pinned(constraints, low, high)
    refuse(
        named(continuous & ~np.isfinite(values)),
        "Lehr cannot search continuous variables",
        "declare them binary or integer, fix them, or use a MIP solver",
    )
    empty = ~(np.where(continuous, low <= high, np.ceil(low) <= np.floor(high)))
    refuse(named(empty), "no value lies between the bounds of some variables", "correct them")
    # Modelling tools write a huge number for no bound.
    low = np.where(continuous, values, np.where(low < -MAX_INTEGER, -np.inf, np.ceil(low)))
    high = np.where(continuous, values, np.where(high > MAX_INTEGER, np.inf, np.floor(high)))
    low, high = tightened(constraints, low, high, (kinds == INTEGER) & (high > low + 1))
    refuse(
        named(~continuous & (np.maximum(np.abs(low), np.abs(high)) > MAX_INTEGER)),
        "some integer variables are unbounded, and no constraint implies their bounds",
        f"give each a lower and an upper bound, as tight as you can and within ±{MAX_INTEGER:.0e}",
    )
    return low, high


def _eased(bounds: Vector, slack: Vector) -> Vector:
    """Allow for the rounding in shifted bounds. Those that are meant to be whole stay so, as equations then do."""
    return np.where(np.isclose(bounds, np.rint(bounds), rtol=0, atol=np.abs(slack)), np.rint(bounds), bounds + slack)
