"""The LP relaxation: a bound, a point to round, and prices for rows and variables."""

import math
from typing import NamedTuple

import numpy as np

from lehr.constrained.form import StandardForm
from lehr.constrained.linear.highs import cost_unit, solve_lp
from lehr.constrained.linear.program import LinearProgram, linearised
from lehr.constrained.rows import Vector

_ROUNDING, _ZERO = 1e-12, 1e-9


class Relaxation(NamedTuple):
    """The optimum of a form whose integers may be fractions.

    Attributes:
        duals: For each row, the energy that a unit more of its bound adds: ≥ 0 at `low`, and ≤ 0 at `high`.
        reduced_costs: For each variable, its cost less its rows' duals.
        bound: No feasible state has less energy. One that is a step away from the bound that a variable's reduced cost
            favours has at least that cost more. It may be −∞.
    """

    values: Vector
    duals: Vector
    reduced_costs: Vector
    bound: float

    def narrowed(self, form: StandardForm, cutoff: float) -> tuple[Vector, Vector]:
        """Reduced-cost fixing: bounds that hold every feasible state whose energy is no more than the cutoff."""
        costs = self.reduced_costs
        if not 0 <= (gap := max(cutoff - self.bound, 0)) < math.inf:
            return form.lower, form.upper
        priced = form.integer & (np.abs(costs) > gap * _ZERO)
        reach = np.floor(gap / np.where(priced, np.abs(costs), 1) + 1e-6)
        lower = np.where(priced & (costs < 0), np.maximum(form.lower, form.upper - reach), form.lower)
        return lower, np.where(priced & (costs > 0), np.minimum(form.upper, form.lower + reach), form.upper)


def relaxation(form: StandardForm, seconds: float = math.inf) -> Relaxation | None:
    """`None` if the LP is infeasible, unbounded or out of time. The form must have no `nonlinear_pairs`.

    Call it from a walk, where Ctrl-C abandons it. `highs.lp_seconds` says roughly how long it takes.
    """
    program = linearised(form)
    answer = solve_lp(program, seconds)
    if answer.values is None or answer.duals is None:
        return None
    # A dual of the wrong sign is within HiGHS's tolerance of zero.
    duals = np.where(np.isfinite(np.where(answer.duals > 0, program.low, program.high)), answer.duals, 0)
    costs, bound = _lagrangian(program, duals)
    rows = duals[: len(form.low)]
    return Relaxation(
        answer.values[: form.size], rows, costs[: form.size], bound - float(np.abs(rows) @ form.tolerance)
    )


def _lagrangian(program: LinearProgram, duals: Vector) -> tuple[Vector, float]:
    """The reduced costs and the bound that any duals give, however inexact (Neumaier and Shcherbina, 2004)."""
    costs = program.costs - duals @ program.matrix
    sizes = np.abs(program.costs) + np.abs(duals) @ abs(program.matrix)
    ends = np.where(costs > 0, program.lower, program.upper)
    costs[np.isinf(ends) & (np.abs(costs) <= _ZERO * cost_unit(program.costs) + _ROUNDING * sizes)] = 0
    ends = np.where(costs == 0, 0, ends)
    if np.isinf(ends).any():
        return costs, -math.inf
    limits = np.where(duals == 0, 0, np.where(duals > 0, program.low, program.high))
    error = _ROUNDING * (sizes @ np.abs(ends) + np.abs(duals) @ np.abs(limits))
    return costs, float(duals @ limits + costs @ ends - error)
