import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunct, Disjunction

import lehr.pyomo
from tests.hosts import cases


def solved(m, **options):
    ending = str(pyo.SolverFactory("lehr").solve(m, seed=0, threads=1, **options).solver.termination_condition)
    return "unknown" if ending == "noSolution" else ending


def written(model):
    m, bounds = pyo.ConcreteModel(), cases.bounds(model)
    m.x = pyo.Var(range(model.size), bounds=lambda _, j: tuple(bounds[j]))
    m.rows, m.slacks, x = pyo.ConstraintList(), pyo.VarList(bounds=(0, None)), list(m.x.values())
    for each, whole in zip(x, model.integer, strict=True):
        each.domain = pyo.Integers if whole else pyo.Reals
    cost = cases.objective(model, x)
    for number, row in enumerate(cases.rows(model, x)):
        rules, slack = m.rows, 0
        if row.weight < np.inf:
            slack = m.slacks.add()
            cost += (-1 if model.maximize else 1) * row.weight * (slack**2 if row.squared else slack)
        if row.when:
            m.add_component(f"case{number}", case := Disjunct())
            rules = case.rows = pyo.ConstraintList()
            m.rows.add(case.binary_indicator_var == (row.when[0] if row.when[1] else 1 - row.when[0]))
        rules.add((row.low, row.body + slack, None))
        rules.add((None, row.body - slack, row.high))
    for _, members, width in model.sets:
        m.set = pyo.SOSConstraint(var=m.x, index=members.tolist(), sos=width)
    m.cost = pyo.Objective(expr=cost, sense=pyo.maximize if model.maximize else pyo.minimize)
    return m


@pytest.mark.parametrize("kind", [*cases.LINEAR, *cases.QUADRATIC, "indicator"])
def test_random_models_reach_their_optima(kind):
    for model in cases.models(kind):
        m = written(model)
        for each in m.x.values():
            each.value = np.clip(0, *each.bounds).item()  # A variable that nothing uses keeps its value.
        status = solved(m)
        value = pyo.value(m.cost) if status in ("optimal", "feasible") else None
        cases.check(model, status, [each.value for each in m.x.values()], value)


def workshop():
    m = pyo.ConcreteModel()
    m.chairs, m.tables, m.unused = (pyo.Var(domain=pyo.NonNegativeIntegers) for _ in range(3))
    m.stock = pyo.Param(initialize=23, mutable=True)
    m.income = pyo.Expression(expr=5 * m.chairs + 9 * m.tables)
    m.profit = pyo.Objective(expr=m.income + 100, sense=pyo.maximize)
    m.wood = pyo.Constraint(expr=2 * m.chairs + 5 * m.tables <= m.stock)
    m.shop = pyo.Block()
    m.shop.hours = pyo.Constraint(expr=3 * m.chairs + 4 * m.tables <= 25)
    return m


def test_a_model_is_solved_again_after_each_change():
    m = workshop()
    with pyo.SolverFactory("lehr", options={"seed": 3}) as solver:
        assert isinstance(solver, lehr.pyomo.LehrSolver) and solver.available() and len(solver.version()) == 3
        results = solver.solve(m, keepfiles=False)
    assert pyo.check_optimal_termination(results) and solver.result.seed == 3
    assert (m.chairs.value, m.tables.value, m.unused.value, m.chairs.stale) == (4, 3, None, False)
    assert (results.problem.lower_bound, results.problem.upper_bound) == (147, 147)
    m.solutions.store_to(results, skip_stale_vars=True)
    assert results.solution(0).variable["chairs"] == {"Value": 4}
    m.stock = 4
    assert (solved(m, warmstart=True), m.profit()) == ("optimal", 110)
    m.tables.fix(1)
    assert solved(m) == "infeasible"
    m.wood.deactivate()
    assert (solved(m), m.profit()) == ("optimal", 144)
    m.shop.deactivate()
    assert solved(m) == "unbounded"


def test_a_solution_can_be_loaded_later():
    m = workshop()
    results = pyo.SolverFactory("lehr").solve(m, load_solutions=False)
    assert m.chairs.value is None
    m.solutions.load_from(results)
    assert m.profit() == 147


def test_nested_disjunctions_need_no_transformation():
    m = workshop()
    m.few, m.many = Disjunct(), Disjunct()
    m.few.rule = pyo.Constraint(expr=m.tables <= 1)
    m.many.either = Disjunction(expr=[[m.tables >= 5], [m.tables >= 4, m.chairs == 0]])
    m.choice = Disjunction(expr=[m.few, m.many])
    assert (solved(m), m.profit(), m.few.indicator_var.value) == ("optimal", 144, True)
    m.few.deactivate()
    assert (solved(m), m.profit()) == ("optimal", 136)


def test_a_piecewise_function():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 3)), pyo.Var()
    m.f = pyo.Piecewise(m.y, m.x, pw_pts=[0, 1, 2, 3], f_rule=[0, 4, 1, 0], pw_constr_type="EQ", pw_repn="SOS2")
    m.x.fix(1.5)
    m.cost = pyo.Objective(expr=m.y)
    solved(m)
    assert m.y.value == pytest.approx(2.5)


def test_a_warm_start_is_kept_and_nothing_unproved_is_claimed(caplog):
    weights, totals, chosen = cases.hidden_split()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(chosen)), domain=pyo.Binary)
    m.count = pyo.Objective(expr=sum(m.x.values()))
    m.share = pyo.Constraint(range(6), rule=lambda m, i: sum(w * m.x[j] for j, w in enumerate(weights[i])) == totals[i])
    assert (solved(m, timelimit=0.02), m.x[0].value) == ("unknown", None)
    assert "constraint share[" in caplog.text
    m.x.set_values(dict(enumerate(chosen)))
    results = pyo.SolverFactory("lehr").solve(m, warmstart=True, options={"time_limit": 0.02})
    assert (results.solver.status, results.solver.termination_condition) == ("ok", "feasible")
    assert [each.value for each in m.x.values()] == chosen and results.problem.lower_bound == -np.inf


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (lambda m: pyo.Constraint(expr=pyo.sin(m.chairs) <= 0), "extra is neither linear nor quadratic"),
        (lambda m: pyo.Objective(expr=m.chairs), "profit and extra are both active"),
        (lambda m: pyo.LogicalConstraint(expr=m.a.implies(m.b)), "extra is a LogicalConstraint"),
        (lambda m: pyo.Constraint(expr=m.odd <= 3), "domain of odd"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(part, message):
    m = workshop()
    m.a, m.b, m.odd = pyo.BooleanVar(), pyo.BooleanVar(), pyo.Var(domain=pyo.RangeSet(1, 9, 2))
    m.extra = part(m)
    with pytest.raises(lehr.InputError, match=message):
        solved(m)


def test_an_unknown_option_is_refused():
    with pytest.raises(lehr.InputError, match="no option 'mipgap'"):
        solved(workshop(), options={"mipgap": 0.1})
