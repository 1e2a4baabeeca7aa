"""A `Model` or a constrained `Qubo` in standard form, and the way back to the user's variables."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import UnboundedError
from lehr.binary.problems import Qubo
from lehr.constrained.model import MAX_INTEGER, SEMI_CONTINUOUS, Model
from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.lowering import lowered
from lehr.constrained.reductions.rounds import reduce, tidy
from lehr.constrained.reductions.terms import product_range, scaled_range
from lehr.constrained.rows import Vector, lifted
from lehr.run.optimality import resolves

# The violation of a state that keeps the form's rows but, by rounding, not the user's.
_NEARLY = 1e-9


class PresolvedModel:
    """A `Presolved` whose states are those of its `form`: int8 if all variables are binary, and otherwise float64.

    If the problem is `infeasible`, the form is hardly reduced, so that a search can find which rows are to blame.

    Args:
        clamped: The value of each variable that is held, and NaN for the others.
        keep_all: Whether every feasible solution must remain, and once only, as the k best are wanted.

    Attributes:
        coarse: Whether the objective is of integers that float64 would round. Then `scores` is exact, as far as int64
            goes, but the form is not, and proves nothing.

    Raises:
        UnboundedError: Here or in `scores`, once a state is feasible, if the objective then has no limit.
    """

    def __init__(self, problem: Model | Qubo, clamped: Vector, *, keep_all: bool) -> None:
        self.problem, self.sign = problem, -1 if problem.maximize else 1
        model = problem if isinstance(problem, Model) else Model.from_qubo(problem)
        magnitude = _magnitude(model) if problem.rounding == 0 else 0
        self.coarse, self._in_int64 = magnitude >= 2**52, 2**52 <= magnitude < 2**63
        self.infeasible, self._hopeless, self._keep_all = False, False, keep_all or self.coarse
        try:
            draft = lowered(model, clamped, keep_all=keep_all)
            reduce(draft, keep_all=self._keep_all)
        except InfeasibleError:
            draft = lowered(model, clamped, keep_all=keep_all)
            self.infeasible, self._hopeless = True, not tidy(draft)
        self.form = form = draft.form()
        self.size, self.floor = form.size, -math.inf if self.coarse or draft.unbounded else _floor(draft)
        self.resolves = resolves(problem.rounding, problem.linear, problem.quadratic.data)
        self.resolves &= self._in_int64 or not self.coarse
        self.sweep_seconds = 1e-7 + 1.5e-8 * self.size + 4e-9 * (form.matrix.nnz + form.products.nnz)
        self._kept, self._forward, self._backward = draft.active, draft.forward, draft.backward
        self._unbounded, self._all_integer = draft.unbounded, bool(model.integer.all())
        self._whole = problem.rounding == 0 and self._all_integer
        self._constant = round(draft.constant) if self._whole else draft.constant
        if self._unbounded:
            self.scores(self.any_state()[None])

    def scores(self, states: NDArray[Any]) -> tuple[Vector, NDArray[Any]]:
        violations, energies = self.form.scores(states)
        violations += self._hopeless
        if not self._all_integer:
            # Reals that are computed carry their rounding into other rows, so the model has the last word.
            feasible = np.flatnonzero(violations == 0)
            allowed = [self.problem.allows(each) for each in self._solutions(states[feasible]).T]
            violations[feasible] = np.where(allowed, 0, _NEARLY)
        if self._unbounded and not violations.all():
            raise UnboundedError("the model is unbounded: its objective can be made as good as one likes; add bounds")
        if self._in_int64:
            return violations, self._exact_energies(states)
        return violations, np.rint(energies) if self._whole else energies

    def completed(self, states: NDArray[Any]) -> NDArray[Any]:
        return states if self._keep_all else self.form.completed(states)

    def value(self, energy: Any) -> Any:
        return self.sign * (energy + self._constant) + self.problem.offset

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        dtype = np.int8 if isinstance(self.problem, Qubo) else np.int64 if self._all_integer else np.float64
        return self._solutions(state[None])[:, 0].astype(dtype)

    def state(self, solution: NDArray[Any]) -> NDArray[Any]:
        """A state that is at least as good as a solution."""
        values = np.zeros((len(self._kept), 1))
        values[: len(solution), 0] = solution
        for step in self._forward:
            step(values)
        return self._within_bounds(values[self._kept, 0])

    def any_state(self) -> NDArray[Any]:
        return self._within_bounds(np.zeros(self.size))

    def _within_bounds(self, values: Vector) -> NDArray[Any]:
        form = self.form
        values = np.clip(np.where(form.integer, np.rint(values), values), form.lower, form.upper)
        return values.astype(np.int8 if form.binary.all() else np.float64)

    def _solutions(self, states: NDArray[Any]) -> Vector:
        """A column for each state."""
        values, problem = np.zeros((len(self._kept), len(states))), self.problem
        values[self._kept] = states.T
        for step in reversed(self._backward):
            step(values)
        values = values[: problem.size]
        if isinstance(problem, Qubo):
            return values
        values[problem.integer] = np.rint(values[problem.integer])
        nearest = np.clip(values, problem.low[:, None], problem.high[:, None])
        semi = (problem.integrality >= SEMI_CONTINUOUS)[:, None]
        return np.where(semi & (np.abs(values) < np.abs(values - nearest)), 0.0, nearest) + 0.0

    def _exact_energies(self, states: NDArray[Any]) -> NDArray[np.int64]:
        problem, x = self.problem, self._solutions(states).astype(np.int64)
        totals = problem.linear.astype(np.int64) @ x + np.einsum("is,is->s", problem.quadratic.astype(np.int64) @ x, x)
        energies: NDArray[np.int64] = self.sign * totals - self._constant
        if isinstance(problem, Model) and not (rows := problem.constraints).hard.all():
            sums = (rows.matrix @ lifted(x, rows.pairs)).T
            applies = (rows.indicators < 0) | (rows.triggers == x[rows.indicators].T)
            excess = (np.abs(sums - np.clip(sums, rows.low, rows.high)) * applies)[:, ~rows.hard].astype(np.int64)
            energies += excess ** (1 + rows.squared[~rows.hard]) @ rows.weights[~rows.hard].astype(np.int64)
        return energies


def _magnitude(model: Model) -> float:
    """The total size of the objective's terms. A variable with no real bound is taken to stay small."""
    reach = np.maximum(np.abs(model.low), np.abs(model.high))
    reach = np.where(reach < MAX_INTEGER, reach, 1)
    weights = model.constraints.weights
    pairs = reach @ (abs(model.quadratic) @ reach) if model.quadratic.nnz else 0
    return float(np.abs(model.linear) @ reach + pairs + weights[np.isfinite(weights)].sum())


def _floor(draft: Draft) -> float:
    """The sum of the least that each term of the objective can be."""
    costly, couplings = draft.linear != 0, draft.couplings
    floor = scaled_range(draft.linear[costly], draft.lower[costly], draft.upper[costly])[0].sum()
    if (draft.binary | ~draft.active).all():
        return float(floor + np.minimum(couplings.values, 0).sum() / 2)
    products = product_range(draft.lower, draft.upper, couplings.rows, couplings.columns)
    return float(floor + scaled_range(couplings.values, *products)[0].sum() / 2)
