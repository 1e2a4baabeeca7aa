"""Hands a whole model to HiGHS."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.linear.program import factors, linearised, nonlinear_pairs
from lehr.constrained.linear.restriction import restricted
from lehr.constrained.presolved import PresolvedModel
from lehr.run.families import SolveOptions
from lehr.run.stages import Stage

_MOST_NONZEROS, _MOST_PRODUCTS, _NODES = 20_000, 1000, 1000


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form = presolved.form
    small = 0 < form.nonzeros <= _MOST_NONZEROS and len(factors(form)) <= _MOST_PRODUCTS
    wanted = options.method == "auto" and small and not len(nonlinear_pairs(form))
    return [WholeModel(form)] if wanted else []


class WholeModel(Heuristic):
    fit = Fit.GOOD

    def __init__(self, form: StandardForm) -> None:
        self._form = form

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        self.exhausted = True
        return None if stages_done else Stage([WholeModelWalk(self._form)], 1)


class WholeModelWalk(Walk):
    step_seconds, best, evaluations = 0.01, math.inf, 1

    def __init__(self, form: StandardForm) -> None:
        self._form, self._found = form, np.zeros((0, form.size))

    def advance(self, first: int, last: int, total: int) -> bool:
        from scipy.optimize import milp

        part = restricted(self._form, self._form.lower, self._form.upper)
        if len(part.free):
            costs, matrix, low, high, lower, upper, integer, _ = linearised(part.form)
            limits = {"node_limit": _NODES, "mip_rel_gap": 0}
            rows = (matrix, low, high) if len(low) else None
            answer = milp(costs, integrality=integer, bounds=(lower, upper), constraints=rows, options=limits)
            self._found = self._found if answer.x is None else part.whole(answer.x)[None]
        return True

    def found(self) -> NDArray[Any]:
        return self._found
