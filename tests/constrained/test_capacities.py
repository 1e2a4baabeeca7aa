"""Jobs and agents: finding them, their prices, and ejection chains."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

import lehr
from benchmarks.constrained import capacity_models as models
from benchmarks.constrained import instances
from lehr.constrained.capacities.agents import find_agents
from lehr.constrained.capacities.chains import run_chains
from lehr.constrained.capacities.search import EjectionWalk
from lehr.constrained.presolved import PresolvedModel


def rules(model):
    return LinearConstraint(model.constraints.matrix, model.constraints.low, model.constraints.high)


def rebuilt(model, *constraints, costs=None, integrality=1):
    costs = model.linear if costs is None else costs
    return lehr.Model(costs, integrality=integrality, bounds=(model.low, model.high), constraints=list(constraints))


def shuffled(model, seed):
    """With variables and rows in any order, and rows scaled by either sign."""
    rng, rows = np.random.default_rng(seed), model.constraints
    across, down, scales = (
        rng.permutation(model.size),
        rng.permutation(len(rows.low)),
        rng.choice([-2, 1], len(rows.low)),
    )
    low, high = np.sort([rows.low[down] * scales, rows.high[down] * scales], axis=0)
    matrix = sparse.diags_array(scales, dtype=float) @ rows.matrix[down][:, across]
    options = {"integrality": model.integrality[across], "bounds": (model.low[across], model.high[across])}
    return lehr.Model(model.linear[across], constraints=LinearConstraint(matrix, low, high), **options)


def linked_plants(seed):
    model = models.plant_location(14, 5, seed)
    links = sparse.hstack([sparse.eye_array(70), -sparse.kron(np.ones((14, 1)), sparse.eye_array(5))])
    first_or_second = LinearConstraint(np.isin(np.arange(75), (70, 71)), lb=1)
    return rebuilt(model, rules(model), LinearConstraint(links, ub=0), first_or_second)


def at_least_once(seed):
    model = models.generalised_assignment(14, 3, seed)
    rows = model.constraints
    return rebuilt(model, LinearConstraint(rows.matrix, rows.low, np.where(rows.low == 1, np.inf, rows.high)))


def least_loads(seed):
    model = models.generalised_assignment(14, 3, seed)
    rows = model.constraints
    return rebuilt(model, LinearConstraint(rows.matrix, np.where(rows.low == 1, 1, rows.high - 15), rows.high))


def real_makespan(seed):
    model = models.unrelated_machines(10, 3, seed)
    return rebuilt(model, rules(model), costs=0.3 * model.linear, integrality=np.arange(31) < 30)


KINDS = {
    "assignment": lambda seed: models.generalised_assignment(16, 4, seed),
    "resources": lambda seed: models.generalised_assignment(14, 3, seed, resources=3),
    "knapsacks": lambda seed: models.multiple_knapsacks(12, 3, seed),
    "bins": lambda seed: models.bin_packing(12, seed),
    "plants": lambda seed: models.plant_location(14, 5, seed),
    "makespan": lambda seed: models.unrelated_machines(10, 3, seed),
    "linked plants": linked_plants,
    "at least once": at_least_once,
    "least loads": least_loads,
    "real makespan": real_makespan,
}


def presolve(model):
    return PresolvedModel(model, np.full(model.size, np.nan), keep_all=False)


def by_highs(model, integrality):
    return milp(model.linear, constraints=rules(model), integrality=integrality, bounds=(model.low, model.high)).fun


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_a_walk_alone_reaches_the_optimum_however_the_model_is_ordered(kind, seed):
    model = shuffled(KINDS[kind](seed), seed)
    presolved, optimum = presolve(model), by_highs(model, model.integrality)
    walk = EjectionWalk(presolved.form, find_agents(presolved.form), np.random.default_rng(seed))
    walk.goal = optimum - presolved.value(0) + 1e-4
    assert walk.advance(0, 3000, 3000)
    solution = presolved.solution(walk.found()[0])
    assert (np.array(rules(model).residual(solution)) >= -1e-6).all()
    assert model.linear @ solution == pytest.approx(optimum, abs=1e-4)


@pytest.mark.parametrize("kind", ["assignment", "resources", "knapsacks", "makespan"])
def test_the_lagrangian_bound_nears_the_linear_programs(kind):
    presolved = presolve(KINDS[kind](0))
    form = presolved.form
    walk = EjectionWalk(form, find_agents(form), np.random.default_rng(0))
    walk.advance(0, 1, 1)
    relaxed = milp(form.linear, constraints=(form.matrix, form.low, form.high), bounds=(form.lower, form.upper)).fun
    assert walk._bound == pytest.approx(relaxed, rel=2e-3)


@pytest.mark.parametrize("resources", [1, 3])
def test_running_totals_match_the_places(resources):
    form = presolve(models.generalised_assignment(40, 5, 0, resources)).form
    agents = find_agents(form)
    walk = EjectionWalk(form, agents, np.random.default_rng(0))
    walk.advance(0, 5, 5)
    costs, needs, jobs, state = agents.costs, agents.needs, np.arange(40), walk._chains
    state.counters["temperature"], seen = 3, set()
    for _ in range(60):
        run_chains(state, 50_000, -math.inf)
        seen.add(state.places.tobytes())
        assert state.counters["cost"] == costs[jobs, state.places].sum()
        assert not state.lifted.any()
        for agent, (members, count) in enumerate(zip(state.members, state.counts, strict=True)):
            assert sorted(members[:count]) == jobs[state.places == agent].tolist()
            assert (state.excess[agent] == needs[members[:count], agent].sum(axis=0) - agents.room[agent]).all()
    assert len(seen) > 30
    assert state.counters["best"] == costs[jobs, state.best_places].sum()


@pytest.mark.parametrize(
    "problem",
    [
        instances.set_cover(100, 0, 30),
        instances.multiple_knapsack(30, 0),
        instances.independent_set(40, 0),
        instances.quadratic_assignment(5, 0),
        instances.facility_location(10, 0, 4),
    ],
)
def test_other_structures_are_declined(problem):
    assert find_agents(presolve(problem).form) is None


def test_auto_comes_near_the_bound_of_a_tight_assignment():
    """The general heuristics alone end about 1.2% above it."""
    model = models.generalised_assignment(120, 12, 0)
    results = [lehr.solve(model, steps=8000, runs=1, seed=seed) for seed in range(3)]
    assert all(result.feasible for result in results)
    assert np.mean([result.value for result in results]) < 1.01 * by_highs(model, 0)
