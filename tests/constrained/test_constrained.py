"""A `Qubo` with constraints, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint

import lehr
from benchmarks.constrained import instances
from lehr.constrained.methods import begin_search
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions

SIZE = 12
STATES = np.array(list(itertools.product([0, 1], repeat=SIZE)))
ROWS, COLUMNS = np.kron(np.eye(3), np.ones(4)), np.kron(np.ones(3), np.eye(4))


def rules(kind, rng):
    weights, planted = rng.integers(1, 20, SIZE), rng.integers(2, size=SIZE)
    mixed = rng.integers(-5, 6, (3, SIZE)) * (rng.random((3, SIZE)) < 0.6)
    return {
        "knapsack": [(weights, -np.inf, weights.sum() // 2)],
        "fractions": [(weights / 10, weights @ planted / 10 - 0.3, weights @ planted / 10)],
        "equation": [(weights, weights @ planted, weights @ planted)],
        "cardinality": [(np.ones(SIZE), 5, 5)],
        "one-hot and capacity": [(-2 * ROWS, -2, -2), (weights, 0, 33)],
        "rectangle": [(ROWS, 1, 1), (COLUMNS, 0, 1)],
        "rectangle with gaps": [(ROWS, 1, 1), (COLUMNS, 0, 1), (np.eye(SIZE)[[1, 6, 7]], 0, 0), (weights, 0, 40)],
        "matching": [(ROWS, 0, 1), (COLUMNS, 0, 1)],
        "mixed": [(mixed, mixed @ planted - 1, mixed @ planted + [0, 2, np.inf])],
    }[kind]


KINDS = [
    "knapsack",
    "fractions",
    "equation",
    "cardinality",
    "one-hot and capacity",
    "rectangle",
    "rectangle with gaps",
    "matching",
    "mixed",
]


def case(kind, seed, density=1.0):
    """The problem, and the values of all feasible states, the best first."""
    rng = np.random.default_rng(seed)
    matrix, parts = (
        rng.integers(-9, 10, (SIZE, SIZE)) * (np.eye(SIZE) + rng.random((SIZE, SIZE)) > 1 - density),
        rules(kind, rng),
    )
    problem = lehr.Qubo(matrix, 3, seed % 2 == 1, [LinearConstraint(*part) for part in parts])
    kept = [
        ((sums := STATES @ np.atleast_2d(a).T) >= np.subtract(low, 1e-9)) & (sums <= np.add(high, 1e-9))
        for a, low, high in parts
    ]
    allowed = STATES[np.hstack(kept).all(axis=1)]
    return problem, np.sort(np.einsum("si,ij,sj->s", allowed, matrix, allowed) + 3)[:: -1 if problem.maximize else 1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_annealing_and_listing_find_the_best_feasible_state(kind, seed):
    problem, values = case(kind, seed, [1, 0.04][seed // 2])
    assert lehr.solve(problem, method="exact", top=5).top_values.tolist() == values[:5].tolist()
    result = lehr.solve(problem, method="anneal", steps=2000, seed=seed)
    assert (result.value, result.feasible, result.violated) == (values[0], True, {})
    assert lehr.solve(problem, method="anneal", steps=2000, top=3, seed=seed).top_values.tolist() == values[:3].tolist()


@pytest.mark.parametrize("kind", instances.KNAPSACKS)
def test_a_knapsack_is_filled_as_dynamic_programming_fills_it(kind):
    problem, best = instances.knapsack(60, 1, kind)
    assert lehr.solve(problem, target=best).value == best


@pytest.mark.parametrize("as_constraints", [False, True])
def test_a_colouring_ends_the_search(as_constraints):
    result = lehr.solve(instances.colouring(200, 0, as_constraints=as_constraints), seconds=1000)
    assert (result.value, result.feasible, result.stop) == (0, True, "done")


def test_a_search_that_nothing_could_improve_is_done_however_long_it_was_given():
    problem = lehr.Qubo(np.where(np.arange(50) < 10, -1, 1), constraints=LinearConstraint(np.ones(50), 5, 12))
    for each in problem, lehr.Qubo(np.zeros(50), constraints=problem.constraints):
        result = lehr.solve(each, seconds=1000, runs=3, schedule=lehr.Schedule(hot=1, cold=0.01))
        assert (result.value, result.stop) == (each.linear.clip(max=0).sum(), "done")


def test_even_one_sweep_keeps_cardinalities_and_permutations():
    for problem in instances.bisection(300, 0), instances.quadratic_assignment(9, 0):
        assert lehr.solve(problem, steps=1).feasible


def test_a_long_constraint_makes_nothing_dense():
    size = 100_000
    result = lehr.solve(
        lehr.Qubo(np.arange(size) % 100, constraints=LinearConstraint(np.ones(size), 1000, 1000)), steps=100, runs=1
    )
    assert result.feasible and result.value < 1000


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("bounds", [(3, 1), (99, 99)])
def test_an_infeasible_problem_says_so_and_names_the_constraints(size, bounds):
    constraints = {
        "enough": LinearConstraint(np.ones(size), lb=bounds[0]),
        "few": LinearConstraint(np.ones(size), ub=bounds[1]),
    }
    result = lehr.solve(lehr.Qubo(np.ones(size), constraints=constraints), target=1000, steps=50, top=3)
    assert (result.feasible, result.stop, len(result.top_values)) == (False, "done", 0)
    assert sum(map(abs, result.violated.values())) == (2 if bounds[0] == 3 else 99 - size)
    assert "feasible=False" in repr(result) and next(iter(result.violated)) in repr(result)
    assert np.isinf(result.values).all() and np.isinf(result.trace["value"]).all()
    with pytest.raises(lehr.InputError, match="no feasible solution to plot"):
        result.plot()


def test_clamps_and_starts_are_kept_to():
    problem, _ = instances.knapsack(40, 0)
    best = lehr.solve(problem)
    assert lehr.solve(problem, start=[np.ones(40), best.solution], steps=1).value == best.value
    held = {int(best.solution.argmax()): 0, int(best.solution.argmin()): 1}
    result = lehr.solve(problem, clamp=held)
    assert result.feasible and held.items() <= result.as_dict().items()
    assert not lehr.solve(problem, clamp=dict.fromkeys(range(35), 1)).feasible


def test_rounding_neither_forbids_nor_allows():
    assert lehr.solve(lehr.Qubo([1, 1], maximize=True, constraints=LinearConstraint([0.1, 0.2], ub=0.3))).value == 2
    assert lehr.solve(lehr.Qubo([1, 1], maximize=True, constraints=LinearConstraint([10**13, 1], ub=10**13))).value == 1
    assert lehr.solve(lehr.Qubo(np.ones(100), constraints=LinearConstraint(np.ones(100), lb=0.07 * 100))).value == 7


def test_names_come_from_a_series_and_a_mapping():
    problem = lehr.Qubo(pd.Series({"b": 2, "a": 1}), constraints={"pair": LinearConstraint([[1, 0], [1, 1]], 1, 1)})
    assert lehr.solve(problem).as_dict() == {"b": 1, "a": 0}
    assert problem.violations({"a": 1, "b": 0}) == {"pair[0]": -1}


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (LinearConstraint([1, 1, 1], 0, 1), "3 columns, but there are 2"),
        ({"size": LinearConstraint([1, np.nan], 0, 1)}, "'size' has a coefficient that is NaN"),
        (LinearConstraint([1, 1], 2, 1), "no sum lies between"),
        ([([1, 1], 0, 1)], "LinearConstraint"),
    ],
)
def test_a_bad_constraint_is_named(constraints, cause):
    with pytest.raises(lehr.InputError, match=cause):
        lehr.Qubo(np.eye(2), constraints=constraints)


def test_constraints_are_never_dropped_silently():
    problem = case("knapsack", 0)[0]
    for lossy in lehr.sample, lehr.Qubo.to_ising, lehr.Qubo.to_maxcut:
        with pytest.raises(lehr.InputError, match="constraints"):
            lossy(problem)
    with pytest.raises(lehr.InputError, match="'auto', 'anneal', 'exact'"):
        lehr.solve(problem, method="tabu")


def test_a_time_limit_leaves_out_the_runs_that_could_hardly_begin():
    problem = lehr.Qubo(np.arange(40), maximize=True, constraints=LinearConstraint(np.arange(40), ub=100))
    search = begin_search(problem, SolveOptions(Budget(0.1, runs=10**5), 0, "anneal"))
    assert 1 <= search._runs < 1000
