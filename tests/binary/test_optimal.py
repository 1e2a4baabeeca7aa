"""`result.optimal` is set by a proof, and by nothing else."""

import itertools

import numpy as np
import pytest

import lehr


def glass(size):
    return lehr.Ising(np.triu(np.random.default_rng(size).integers(-9, 10, (size, size)), 1))


@pytest.mark.parametrize("method", ["exact", "auto"])
def test_a_whole_enumeration_is_a_proof(method):
    problem = glass(8)
    result = lehr.solve(problem, method=method, seed=0, threads=1)
    assert result.optimal
    assert result.value == min(problem.evaluate(state) for state in itertools.product((-1, 1), repeat=8))


def test_annealing_proves_only_a_state_that_frustrates_nothing():
    assert not lehr.solve(glass(30), method="anneal", steps=50, seed=0, threads=1).optimal
    star = lehr.MaxCut({(0, leaf): leaf for leaf in range(1, 12)})
    result = lehr.solve(star, method="anneal", steps=1000, seed=0, threads=1)
    assert (result.value, result.optimal) == (66, True)


@pytest.mark.parametrize("large", [10**15, 2**55, 2**60])
def test_small_whole_weights_beside_large_ones_still_count(large):
    problem = lehr.Qubo(np.diag([-large, 1, -1, 2, -3]))
    result = lehr.solve(problem, method="exact", threads=1)
    assert result.solution.tolist() == [1, 0, 1, 0, 1]
