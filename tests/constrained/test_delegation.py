"""A model that presolve leaves with no rows is searched as a QUBO."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr


def pair(size, seed=0):
    """A QUBO, and the same with a constraint that only fixes a variable."""
    matrix = np.random.default_rng(seed).integers(-9, 10, (size, size))
    return lehr.Qubo(matrix, 7, True), lehr.Qubo(matrix, 7, True, LinearConstraint(np.eye(size)[0], 1, 1))


def test_the_proof_and_the_best_k_are_those_of_the_qubo():
    plain, constrained = pair(24)
    expected = lehr.solve(plain, clamp={0: 1}, method="exact", top=5).top_values.tolist()
    result = lehr.solve(constrained, top=5)
    assert (result.top_values.tolist(), result.optimal) == (expected, True)


@pytest.mark.parametrize("method", ["auto", "anneal"])
def test_runs_targets_and_starts_are_passed_on(method):
    plain, constrained = pair(200)
    good = lehr.solve(plain, clamp={0: 1}, seed=0)
    result = lehr.solve(constrained, method=method, runs=5, steps=3, seed=0)
    assert (len(result.values), result.values.max(), result.optimal) == (5, result.value, False)
    assert lehr.solve(constrained, method=method, target=good.value, seed=0).stop == "target"
    assert lehr.solve(constrained, method=method, start=good.solution, steps=1, seed=0).value >= good.value
