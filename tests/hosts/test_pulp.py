"""These hold for PuLP 3 and, under Python 3.12 or later, for PuLP 4."""

import numpy as np
import pulp
import pytest

from lehr.pulp import LehrSolver
from tests.hosts import cases

PULP_4 = hasattr(pulp, "LpSolveStatus")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pulp")


def solved(lp, **options):
    """The status in the words of `cases.check`."""
    ended = lp.solve(LehrSolver(msg=False, **{"seed": 0, "threads": 1} | options))
    status, found = (ended.status, ended.has_solution) if PULP_4 else (ended, lp.sol_status > 0)
    assert PULP_4 or (lp.sol_status == pulp.LpSolutionOptimal) == (status == 1)
    return {1: "optimal", -1: "infeasible", -2: "unbounded"}.get(status, "feasible" if found else "unknown")


def add_set(lp, width, weights):
    if PULP_4:
        lp.add_sos_group(getattr(pulp._rustcore.SosKind, f"Sos{width}"), None, weights)
    else:
        (lp.sos1 if width == 1 else lp.sos2)["set"] = weights


def written(model):
    lp = pulp.LpProblem(sense=pulp.LpMaximize if model.maximize else pulp.LpMinimize)
    kinds = np.where(model.integer, "Integer", "Continuous").tolist()
    x = [lp.add_variable(f"x{j}", *pair, kinds[j]) for j, pair in enumerate(cases.bounds(model))]
    cost = cases.objective(model, x) + pulp.lpSum(each * 1 - each for each in x)
    for number, row in enumerate(cases.rows(model, x)):
        slack = lp.add_variable(f"slack{number}", 0, None if row.weight < np.inf else 0)
        cost += (-1 if model.maximize else 1) * np.nan_to_num(row.weight, posinf=0).item() * slack
        if row.low > -np.inf:
            lp += row.body + slack >= row.low
        if row.high < np.inf:
            lp += row.body - slack <= row.high
    for _, members, width in model.sets:
        add_set(lp, width, {x[place]: order for order, place in sorted(enumerate(members), key=lambda pair: pair[1])})
    lp += cost
    return lp, x


@pytest.mark.parametrize("kind", cases.LINEAR)
def test_random_models_reach_their_optima(kind):
    for model in cases.models(kind):
        lp, x = written(model)
        cases.check(model, solved(lp), [each.valueOrDefault() for each in x], pulp.value(lp.objective))


def workshop():
    lp = pulp.LpProblem(sense=pulp.LpMaximize)
    chairs, tables = (lp.add_variable(name, 0, 20, "Integer") for name in ("chairs", "tables"))
    lp += 5 * chairs + 9 * tables + 100
    lp += 2 * chairs + 5 * tables <= 23, "wood"
    lp += 3 * chairs + 4 * tables <= 25, "hours"
    return lp, chairs, tables


def test_a_model_is_solved_again_after_each_change():
    lp, chairs, tables = workshop()
    assert (solved(lp), chairs.value(), tables.value(), lp.objective.value()) == ("optimal", 4, 3, 147)
    assert [row.slack for row in lp.constraints()] == [0, 1]
    solved(lp, mip=False)
    assert chairs.value() == pytest.approx(33 / 7)
    tables.setInitialValue(1)
    tables.fixValue()
    assert (solved(lp, warmStart=True), chairs.value()) == ("optimal", 7)
    lp += chairs >= 8
    assert (solved(lp, warmStart=True), chairs.value()) == ("infeasible", None)


def test_bounds_that_cross_are_infeasible_and_missing_ones_unbounded():
    lp, chairs, _ = workshop()
    chairs.lowBound, chairs.upBound = 0.2, 0.8
    assert solved(lp) == "infeasible"
    lp = pulp.LpProblem()
    lp += lp.add_variable("x", None, 3)
    assert solved(lp) == "unbounded"


@pytest.mark.parametrize("left_out", [0, 5])
def test_a_warm_start_is_kept_and_nothing_unproved_is_claimed(left_out):
    weights, totals, chosen = cases.hidden_split()
    lp = pulp.LpProblem()
    x = [lp.add_variable(f"x{j}", cat="Binary") for j in range(len(chosen))]
    lp += pulp.lpSum(x)
    for row, total in zip(weights, totals, strict=True):
        lp += pulp.lpDot(row, x) == total
    assert solved(lp, timeLimit=0.02) == "unknown"
    for each, value in zip(x[left_out:], chosen[left_out:], strict=True):
        each.setInitialValue(value)
    assert solved(lp, timeLimit=0.2, warmStart=True) == "feasible"
    assert [each.value() for each in x] == chosen


def test_the_message_and_the_result_name_what_is_paid_for(capsys):
    lp, chairs, tables = workshop()
    short = lp.add_variable("short", 0)
    lp += tables + short >= 6, "order"
    lp.setObjective(chairs - 50 * short)
    lp.solve(solver := LehrSolver(seed=0).copy())
    assert solver.result.penalties == {"order": 100} and solver.result.seed == 0
    assert "pays 100 for order" in capsys.readouterr().out


def test_a_model_needs_no_objective():
    lp = pulp.LpProblem()
    assert solved(lp) == "optimal"
    lp += 2 * (x := lp.add_variable("x", cat="Integer")) == 6
    assert (solved(lp), x.value()) == ("optimal", 3)


@pytest.mark.skipif(PULP_4, reason="PuLP 4 has no elastic constraints")
def test_elastic_constraints():
    lp, _, tables = workshop()
    lp.extend(pulp.LpConstraint(tables, pulp.LpConstraintEQ, "few", 1).makeElasticSubProblem(-20, 0))
    solved(lp)
    assert (tables.value(), lp.objective.value()) == (1, 144)
