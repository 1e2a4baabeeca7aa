"""Each reduction fires on the pattern that it is for, and leaves alone what only looks like it."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr
from lehr import Constraint, Model, Sos
from lehr.base.errors import UnboundedError
from tests.constrained.random_models import judged
from tests.constrained.test_presolve import check_mixed, check_whole, presolve

BITS = {"a": -3, "b": -2, "c": -4, "d": -1, "e": -2}
TOTAL = dict.fromkeys(BITS, 1)
# Two rows that keep every bit from being fixed, or taken for a slack.
CORE = [Constraint({"a": 2, "b": 3, "c": 4, "d": 5, "e": 3}, 3, 12), Constraint(TOTAL | {"a": 2, "c": -1}, 0, 3)]


def model_of(rows, Q=None, **more):
    """Five bits, and more variables, each as (cost, integrality, lb, ub)."""
    return Model(
        BITS | {name: each[0] for name, each in more.items()},
        Q=Q,
        integrality=TOTAL | {name: each[1] for name, each in more.items()},
        bounds=dict.fromkeys(BITS, (0, 1)) | {name: each[2:] for name, each in more.items()},
        constraints=[*CORE, *rows],
    )


def form_of(rows, Q=None, **more):
    """It is also checked against an oracle, where there is one."""
    model = model_of(rows, Q, **more)
    if model.integer.all() and np.isfinite([model.low, model.high]).all():
        check_whole(model)
    elif not Q and not len(model.constraints.pairs):
        check_mixed(model)
    return presolve(model).form


def added_rows(form):
    return [
        (row.tolist(), low, high) for row, low, high in zip(form.matrix.toarray(), form.low, form.high, strict=True)
    ][2:]


@pytest.mark.parametrize("integrality", [0, 1])
@pytest.mark.parametrize("most", [None, 5])
def test_a_slack_and_a_surplus_become_the_prices_of_a_row(integrality, most):
    row = Constraint(TOTAL | {"short": 1, "over": -1}, 2, 2)
    form = form_of([row], short=(7, integrality, 0, most), over=(2, integrality, 0, most))
    assert form.size == 5 and added_rows(form) == [([1] * 5, 2, 2)]
    assert (form.under[2], form.over[2]) == (7, 2)


def test_a_bound_on_a_slack_stays_as_a_hard_row():
    form = form_of([Constraint(TOTAL | {"short": 1}, 4)], short=(7, 1, 0, 2))
    assert added_rows(form) == [([1] * 5, 4, np.inf), ([1] * 5, 2, np.inf)]
    assert form.soft.tolist() == [False, False, True, False]


def test_a_squared_deviation_becomes_a_squared_price():
    form = form_of([Constraint(TOTAL | {"gap": 1}, 2, 2)], {("gap", "gap"): 3}, gap=(0, 1, -4, 4))
    assert form.size == 5 and (form.under[2], form.over[2], form.squared[2]) == (3, 3, True)


def test_the_items_of_a_knapsack_are_not_slacks():
    form = presolve(
        Model([-5, -4, -3], integrality=1, bounds=(0, 4), constraints=LinearConstraint([1, 2, 3], ub=9))
    ).form
    assert form.size == 3 and not form.soft.any()


def test_a_whole_slack_that_overshoots_is_computed_but_not_priced():
    form = form_of([Constraint(TOTAL | {"vans": 2}, 5)], vans=(7, 1, 0, 3))
    assert not form.soft.any() and form.extrema.variables.tolist() == [5]


@pytest.mark.parametrize("integrality", [0, 1])
def test_an_absolute_value_becomes_a_soft_equation(integrality):
    rows = [Constraint(TOTAL | {"w": 1}, 2), Constraint(TOTAL | {"w": -1}, ub=2)]
    form = form_of(rows, w=(6, integrality, 0, 9))
    assert form.size == 5 and added_rows(form) == [([1] * 5, 2, 2)] and form.under[2] == form.over[2] == 6


@pytest.mark.parametrize("upper", [0, np.inf])
def test_a_variable_for_the_objective_gives_way_to_its_row(upper):
    form = form_of([Constraint({"z": 1, "a": -2.5, "b": 1, "c": -7}, 0, upper)], z=(2, 0, None, None))
    assert form.linear.tolist() == [2, -4, 10, -1, -2] and not added_rows(form)


def test_a_defined_variable_is_replaced_in_its_other_rows():
    rows = [Constraint(TOTAL | {"n": -1}, 0, 0), Constraint({"n": 1, "a": 2}, ub=6)]
    assert added_rows(form_of(rows, n=(0, 1, 0, 5))) == [([3, 1, 1, 1, 1], -np.inf, 6)]


def test_equal_variables_become_one_in_products_too():
    rows = [Constraint({"m": 1, "n": -1}, 0, 0), Constraint({"a": 1}, ub=9, Q={("m", "n"): 1})]
    assert form_of(rows, m=(-1, 1, 0, 4), n=(-1, 1, -1, 5)).pairs.tolist() == [[5, 5]]


@pytest.mark.parametrize("integrality", [0, 1])
def test_linearised_products_are_products_again(integrality):
    pairs = {"ab": 5, "bc": -3, "cd": 2, "de": -6, "ae": 4}
    rows = [Constraint({pair: 1, end: -1}, ub=0) for pair in pairs for end in pair]
    rows += [Constraint({pair: 1, pair[0]: -1, pair[1]: -1}, -1) for pair in pairs]
    form = form_of(rows, **{pair: (cost, integrality, 0, 1) for pair, cost in pairs.items()})
    assert form.size == 5 and not added_rows(form)
    assert [form.couplings["abcde".index(one), "abcde".index(other)] for one, other in pairs] == [*pairs.values()]


def test_one_product_does_not_make_a_linear_model_quadratic():
    form = form_of([Constraint({"w": 1, "a": -1}, 0), Constraint({"w": 1, "b": -1}, 0)], w=(4, 1, 0, 1))
    assert not form.couplings.nnz and form.extrema.variables.tolist() == [5]
    assert form.completed(np.array([[0, 0, 1, 0, 0, 1], [0, 1, 0, 0, 0, 0]], np.int8))[:, 5].tolist() == [0, 1]


def test_a_maximum_stays_and_comes_back_at_its_best_value():
    loads = [{"a": 3, "b": 2}, {"c": 4, "d": 1.5}, {"b": 1, "e": 3}]
    model = model_of([Constraint(load | {"span": -1}, ub=0) for load in loads], span=(0.1, 0, 0, None))
    assert presolve(model).form.size == 6
    result = lehr.solve(model, start=[1, 0, 1, 0, 1, 900], seed=0, threads=1, callback=lambda _: True)
    x = dict(zip(model.labels, result.solution, strict=True))
    assert x["span"] == pytest.approx(max(sum(x[name] * size for name, size in load.items()) for load in loads))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (Constraint({"a": 1}, 0, 0, Q={("a", "b"): -1}), [([1, -1, 0, 0, 0], -np.inf, 0)]),
        (
            Constraint({"b": -3}, ub=0, Q={("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 1}),
            [([1, -1, 1, 0, 0], -np.inf, 1)],
        ),
        (
            Constraint(ub=0, Q={("a", "b"): 1, ("c", "d"): 2, ("d", "e"): 1}),
            [([1, 1, 0, 0, 0], -np.inf, 1), ([0, 0, 1, 1, 0], -np.inf, 1), ([0, 0, 0, 1, 1], -np.inf, 1)],
        ),
        (Constraint(ub=2, Q={("a", other): 1 for other in "bcde"}), [([2, 1, 1, 1, 1], -np.inf, 4)]),
        (Constraint(dict.fromkeys(BITS, -0.3), -0.6, -0.6), [([1] * 5, 2, 2)]),
    ],
    ids=["implication", "clause", "conflicts", "shared factor", "scaled count"],
)
def test_a_row_takes_its_plainest_form(row, expected):
    form = form_of([row])
    assert not len(form.pairs) and added_rows(form) == expected and not form.tolerance.any()


def test_a_soft_row_on_one_bit_joins_the_objective():
    form = form_of([Constraint({"a": 3}, ub=1, weight=5, penalty="squared")])
    assert not added_rows(form) and form.linear[0] == -3 + 20


def test_the_halves_of_an_equation_and_repeated_rows_are_merged():
    rows = [Constraint(TOTAL, 2), Constraint(dict.fromkeys(BITS, -2), -4), Constraint(TOTAL, 1)]
    assert added_rows(form_of(rows)) == [([1] * 5, 2, 2)]


def test_singleton_rows_forced_variables_and_dominated_columns_go():
    rows = [Constraint({"m": 2}, ub=1), Constraint({"m": 1, "n": 1}, 3), Constraint(TOTAL | {"useless": 2}, ub=9)]
    form = form_of(rows, m=(-1, 1, 0, 5), n=(1, 1, 0, 3), useless=(1, 1, 0, 4))
    assert form.size == 5 and not added_rows(form)


def test_a_clamp_is_propagated():
    model = model_of([Constraint({"a": 1, "b": 1}, ub=1)])
    presolved = presolve(model, a=1)
    assert presolved.size == 3 and presolved.solution(presolved.any_state())[:2].tolist() == [1, 0]
    assert presolve(model, a=1, b=1).infeasible


def test_an_indicator_gets_the_least_big_m_that_propagation_allows():
    rows = [Constraint({"n": 1, "b": 1}, ub=7), Constraint({"n": 1, "c": 1}, ub=2, when=("a", 1))]
    assert ([6, 0, 1, 0, 0, 1], -np.inf, 8) in added_rows(form_of(rows, n=(-1, 1, 0, None)))


@pytest.mark.parametrize(
    ("row", "best"),
    [
        (Constraint({"m": 1}, ub=2, when=("a", 1)), [7, 4]),
        (Constraint(ub=6, Q={("m", "n"): 1}, when=("a", 1)), [7, 4]),
        (Sos(["m", "n"]), [7, 0]),
    ],
)
def test_without_bounds_a_switch_is_a_factor(row, best):
    squares = {("m", "m"): 1, ("n", "n"): 1}
    model = model_of([row], squares, m=(-14, 1, 0, None), n=(-8, 1, 0, None))
    presolved = presolve(model)
    assert len(presolved.form.pairs)
    grid = np.array([[a, 1, 0, 0, 0, m, n] for a in (0, 1) for m in range(9) for n in range(6)])
    violations, energies = presolved.scores(np.array([presolved.state(each) for each in grid]))
    feasible, values = judged(model, grid)
    assert ((violations == 0) == feasible).all() and presolved.value(energies) == pytest.approx(values)
    assert lehr.solve(model, seed=0, threads=1, steps=3000).solution[5:].tolist() == best


@pytest.mark.parametrize("top", [None, 3])
def test_an_objective_without_limit_is_an_error_unless_nothing_is_feasible(top):
    ray = Constraint({"n": 1, "a": -3}, 1)
    with pytest.raises(UnboundedError, match="unbounded"):
        lehr.solve(model_of([ray], n=(-1, 1, 0, None)), top=top, seed=0, threads=1)
    odd = Constraint({"a": 2, "b": 2}, 1, 1)
    assert lehr.solve(model_of([ray, odd], n=(-1, 1, 0, None)), top=top, seed=0, threads=1, steps=50).infeasible


def test_whole_values_past_2_to_the_53_are_told_apart():
    costs = [2**52 + extra for extra in (1, 2, 0, 0, 0)]
    qubo = lehr.Qubo(np.diag(costs), constraints=LinearConstraint([1] * 5, 4, 4))
    result = lehr.solve(qubo, top=3)
    assert result.value == 2**54 + 1 and result.solution.tolist() == [1, 0, 1, 1, 1] and result.optimal
    rows = [Constraint([1, 0, 0], 1), Constraint([0, 1, 1], 1, weight=3)]
    result = lehr.solve(Model([2.0**60, 2, 1], integrality=1, bounds=(0, 1), constraints=rows))
    assert result.value == 2**60 + 1


def test_a_member_that_is_switched_off_may_not_leak_into_a_product():
    rows = [Sos(["m", "r"]), Constraint(lb=1, Q={("m", "r"): 1})]
    presolved = presolve(model_of(rows, m=(0, 1, 0, None), r=(0, 0, 0, 2)))
    state = presolved.state(np.array([1, 1, 0, 0, 0, 1e11, 1e-10]))
    assert presolved.form.scores(state[None])[0] > 0
