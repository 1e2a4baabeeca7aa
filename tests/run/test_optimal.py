"""`Result.optimal` in every family: true after a proof, and false when the work merely ran out."""

import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr


def weights(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape)


def cubic(size):
    rng = np.random.default_rng(0)
    return {tuple(rng.choice(size, 3, replace=False).tolist()): int(rng.integers(-9, 10)) for _ in range(6 * size)}


FAMILIES = {
    "qubo": lambda size: lehr.Qubo(weights(size, size)),
    "constrained": lambda size: lehr.Qubo(weights(size, size), constraints=LinearConstraint(np.ones(size), 2, 3)),
    "polynomial": lambda size: lehr.Polynomial(cubic(size)),
    "tour": lambda size: lehr.Tsp(np.random.default_rng(0).random((size, 2))),
    "own": lambda size: lehr.Problem(lambda x, q: x @ q @ x, lehr.Bits(size), weights(size, size)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_enumeration_is_a_proof(family):
    problem = FAMILIES[family](7)
    states = itertools.permutations(range(7)) if family == "tour" else itertools.product((0, 1), repeat=7)
    best = min(problem.evaluate(list(x)) for x in states if family != "constrained" or 2 <= sum(x) <= 3)
    result = lehr.solve(problem, method="exact")
    assert result.optimal and result.value == pytest.approx(best)


@pytest.mark.parametrize("family", FAMILIES)
def test_work_that_ran_out_is_no_proof(family):
    result = lehr.solve(FAMILIES[family](40), method="anneal", steps=20, seed=0)
    assert (result.stop, result.optimal) == ("done", False)


@pytest.mark.parametrize(("family", "size"), [("qubo", 36), ("constrained", 30), ("tour", 20), ("own", 30)])
def test_an_enumeration_that_was_cut_short_is_no_proof(family, size):
    result = lehr.solve(FAMILIES[family](size), method="exact", seconds=1e-3, threads=1)
    assert (result.stop, result.optimal) == ("time", False)
