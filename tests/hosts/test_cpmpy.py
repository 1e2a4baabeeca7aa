import itertools

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.expressions.globalfunctions import FloatSum
from cpmpy.expressions.utils import argval

from lehr.cpmpy import LehrSolver
from tests.hosts import cases


def solved(solver, **options):
    found, status = solver.solve(seed=0, threads=1, **options), solver.status().exitstatus.name.lower()
    assert found == (status in ("optimal", "feasible"))
    return "infeasible" if status == "unsatisfiable" else status


def written(model):
    """CPMpy takes only integers, so rows are multiplied by 4 and the objective by 32."""
    x = [cp.boolvar() if pair == [0, 1] else cp.intvar(*map(int, pair)) for pair in cases.bounds(model)]
    rules, cost = [each >= each.lb for each in x], cases.objective(model, x, lambda value: int(32 * value))
    for row in cases.rows(model, x, lambda value: int(4 * value)):
        sides = (1, row.low), (-1, row.high)
        excess = [sign * (int(4 * limit) - row.body) for sign, limit in sides if np.isfinite(limit)]
        on = cp.BoolVal(True) if row.when is None else row.when[0] if row.when[1] else ~row.when[0]
        if row.weight == np.inf:
            rules += [on.implies(each <= 0) for each in excess]
        else:
            paid = on * cp.max([0, *excess]) if row.when else cp.max([0, *excess])
            cost += (-1 if model.maximize else 1) * int(2 * row.weight) * (paid**2 if row.squared else 4 * paid)
    return cp.Model(rules, **{"maximize" if model.maximize else "minimize": cost}), x


@pytest.mark.parametrize("kind", ["binary", "integer", "binary idioms", "indicator", *cases.QUADRATIC])
def test_random_models_reach_their_optima(kind):
    for model in cases.models(kind, 4):
        written_model, x = written(model)
        status = solved(solver := LehrSolver(written_model))
        cases.check(model, status, [each.value() for each in x], (solver.objective_value() or 0) / 32)


RULES = {
    "all different": lambda x, b: cp.AllDifferent(x),
    "circuit": lambda x, b: cp.Circuit(x),
    "table": lambda x, b: cp.Table(x, [[0, 1, 2], [2, 2, 0], [1, 0, 1]]),
    "element": lambda x, b: cp.cpm_array([2, 0, 1])[x[0]] == x[1],
    "cumulative": lambda x, b: cp.Cumulative(x, [1, 1, 2], x + np.array([1, 1, 2]), [2, 1, 1], 2),
    "count": lambda x, b: cp.Count(x, 1) + ~b == 2,
    "division": lambda x, b: (x[0] // x[1] == 2 - x[2] % 2) | (b & (x[2] == 0)),
    "cubic": lambda x, b: x[0] * x[1] * x[2] > 1 + b,
    "reified product": lambda x, b: b == (x[0] * x[1] < x[2]),
    "implied product": lambda x, b: (~b).implies((x[0] - 1) * (x[1] + b) >= 1),
    "logic": lambda x, b: (b ^ (x[0] != x[1])) & ((abs(x[1] - x[2]) > 1) | ~b),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("sign", [1, -1])
def test_global_constraints_against_enumeration(name, sign):
    x, b = cp.intvar(0, 2, 3), cp.boolvar()
    rule, cost, values = RULES[name](x, b), sign * (3 * x[0] - 5 * x[1] + 7 * (x[2] == 1) + 2 * b), []
    for state in itertools.product(range(3), range(3), range(3), (False, True)):
        for each, value in zip([*x, b], state, strict=True):
            each._value = value
        values += [cost.value()] if argval(rule) else []
    assert solved(solver := LehrSolver(cp.Model(rule, minimize=cost))) in ("optimal", "feasible")
    assert argval(rule) and solver.objective_value() == min(values)


def test_constraints_and_objectives_change_between_solves():
    x, solver = cp.intvar(0, 9, 2), LehrSolver()
    solver += x[0] + x[1] == 7
    assert (solved(solver), x.value().sum(), solver.objective_value()) == ("feasible", 7, None)
    solver.maximize(x[0] * x[1] + x[0])
    assert (solved(solver), x.value().tolist(), solver.objective_value()) == ("optimal", [4, 3], 16)
    solver.minimize(FloatSum([0.5, 0.25], x))
    assert (solved(solver), solver.objective_value()) == ("optimal", 1.75)
    solver += [x[0] > 7]
    assert (solved(solver), x[0].value(), solver.objective_value()) == ("infeasible", None, None)
    assert solved(LehrSolver(cp.Model(False))) == "infeasible"


def test_the_result_names_a_constraint_by_its_description():
    x, short = cp.boolvar(2), cp.intvar(0, 9)
    (cover := cp.sum(x) + short >= 3).set_description("cover")
    solved(solver := LehrSolver(cp.Model(x[0].implies(x[0] + x[1] <= 1), cover, minimize=5 * short)))
    assert solver.result.penalties == {"cover": 10}


def test_all_solutions():
    assert LehrSolver(cp.Model(cp.sum(cp.boolvar(4)) == 2)).solveAll(call_from_model=True) == 6


def test_a_hint_is_completed_and_nothing_unproved_is_claimed():
    weights, totals, chosen = cases.hidden_split()
    x = cp.boolvar(len(chosen))
    rules = [cp.sum(x * np.array(row)) == total for row, total in zip(weights, totals, strict=True)]
    solver = LehrSolver(cp.Model(rules, minimize=cp.max([cp.sum(x[:40]), cp.sum(x[40:])])))
    assert solved(solver, time_limit=0.02) == "unknown"
    solver.solution_hint(x, chosen)
    assert (solved(solver, time_limit=0.2), x.value().tolist()) == ("feasible", chosen)
