"""Wedelin's heuristic, against HiGHS."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

import lehr
from lehr.constrained import partitioning
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.search import ConstrainedSearch
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions


def crews(seed=0, flights=48, columns=600, optional=0, scale=1.0):
    """Five partitions are planted among random sets of four flights. The first few flights may go uncovered."""
    rng = np.random.default_rng(seed)
    planted = [rng.permutation(flights).reshape(-1, 4) for _ in range(5)]
    sets = np.vstack([*planted, rng.random((columns, flights)).argsort(axis=1)[:, :4]])
    matrix = np.eye(flights)[rng.permutation(sets)].sum(axis=1).T
    rules = LinearConstraint(matrix, np.arange(flights) >= optional, 1)
    return lehr.Qubo(scale * rng.integers(100, 200, len(sets)), constraints=rules), rules


def offered(problem, options):
    presolved = PresolvedModel(problem, np.full(problem.size, np.nan), keep_all=False)
    return presolved, partitioning.offer(presolved, options)


@pytest.mark.parametrize("optional", [0, 4])
@pytest.mark.parametrize("seed", range(3))
def test_it_comes_near_the_optimum_alone(seed, optional):
    (problem, rules), options = crews(seed, 20, 300, optional), SolveOptions(Budget(steps=30_000, runs=1), seed)
    search = ConstrainedSearch(*offered(problem, options), options, np.zeros((0, problem.size)))
    while stage := search.next_stage(None):
        stage.tasks[0].advance(0, stage.steps, stage.steps)
    solution, best = search.finish().solution, milp(problem.linear, integrality=1, constraints=rules).fun
    assert problem.allows(solution) and problem.evaluate(solution) <= 1.03 * best


def test_it_declines_other_rows_and_a_quadratic_objective():
    (problem, rules), options = crews(), SolveOptions(Budget(), 0)
    capacity = LinearConstraint(np.arange(problem.size), ub=3000)
    assert offered(problem, options)[1]
    assert not offered(lehr.Qubo(problem.linear, constraints=[rules, capacity]), options)[1]
    assert not offered(lehr.Qubo(np.ones((problem.size,) * 2), constraints=rules), options)[1]
