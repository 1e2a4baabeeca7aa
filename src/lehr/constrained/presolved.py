"""A `Model` or a constrained `Qubo` in standard form, and the way back to the user's variables."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.binary.problems import Qubo
from lehr.constrained.form import StandardForm
from lehr.constrained.model import Model
from lehr.constrained.rows import Vector
from lehr.run.optimality import resolves


class PresolvedModel:
    """A `Presolved` whose states are those of its `form`: int8 if all variables are binary, and otherwise float64.

    Args:
        clamped: The value of each variable that is held, and NaN for the others.
        keep_all: Whether every feasible solution must remain, and once only, as the k best are wanted.
    """

    def __init__(self, problem: Model | Qubo, clamped: Vector, *, keep_all: bool) -> None:
        self.problem, self.sign = problem, -1 if problem.maximize else 1
        model = problem if isinstance(problem, Model) else Model.from_qubo(problem)
        rows, held = model.constraints, ~np.isnan(clamped)
        if model.sets or (rows.indicators >= 0).any() or (model.integrality > 1).any():
            raise NotImplementedError
        self.form = StandardForm(
            lower=np.where(held, clamped, model.low),
            upper=np.where(held, clamped, model.high),
            integer=model.integer,
            linear=self.sign * (model.linear + model.binary * model.quadratic.diagonal()),
            couplings=sparse.csr_array(
                self.sign
                * (
                    model.quadratic
                    + model.quadratic.T
                    - sparse.diags_array(2 * model.binary * model.quadratic.diagonal())
                )
            ).sorted_indices(),
            matrix=rows.matrix[:, : model.size],
            pairs=rows.pairs,
            products=rows.matrix[:, model.size :],
            low=rows.low,
            high=rows.high,
            tolerance=rows.tolerance + rows.rounding / 2,
            under=rows.weights,
            over=rows.weights,
            squared=rows.squared,
        )
        self.size, self.infeasible, self.floor = model.size, False, -math.inf
        self.resolves = resolves(problem.rounding, problem.linear, problem.quadratic.data)
        self.sweep_seconds = 1e-7 + 1.5e-8 * self.size + 4e-9 * (self.form.matrix.nnz + self.form.products.nnz)
        self._dtype = np.dtype(np.int8 if isinstance(problem, Qubo) else np.int64 if model.integer.all() else float).str

    def scores(self, states: NDArray[Any]) -> tuple[Vector, NDArray[Any]]:
        return self.form.scores(states)

    def value(self, energy: Any) -> Any:
        return self.sign * energy + self.problem.offset

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        return state.astype(self._dtype)

    def state(self, solution: NDArray[Any]) -> NDArray[Any]:
        """A state that is at least as good as a solution."""
        return np.clip(solution, self.form.lower, self.form.upper).astype(np.int8 if self.form.binary.all() else float)  # type: ignore[no-any-return]

    def any_state(self) -> NDArray[Any]:
        return self.state(np.zeros(self.size))
