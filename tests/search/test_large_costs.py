"""Whole costs past 2**53, which float64 cannot tell apart."""

import numba
import numpy as np
import pytest

import lehr

BIG = 2**60
PLACES = np.array([1, 2, 4, 8])


def falling(x):
    return BIG + 15 - (x[0] + 2 * x[1] + 4 * x[2] + 8 * x[3])


COSTS = {
    "plain": lambda: lehr.Problem(falling, lehr.Bits(4)),
    "compiled": lambda: lehr.Problem(numba.njit(falling), lehr.Bits(4)),
    "batch": lambda: lehr.Problem(lambda x: (BIG + 15 - x @ PLACES).astype(np.uint64), lehr.Bits(4), batch=True),
}


@pytest.mark.parametrize("kind", COSTS)
def test_exact_ranks_sixteen_states(kind):
    result = lehr.solve(COSTS[kind](), method="exact", top=16, seed=0)
    assert result.value == BIG and result.optimal
    assert result.top_values.tolist() == [BIG + k for k in range(16)]
    assert result.values.tolist() == [BIG]


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("method", ["exact", "anneal", "descent", "tempering", "genetic", "random"])
def test_small_differences_beside_large_ones(method, maximize):
    table = [(k % 2 + 1) * 2**70 + (k * 7 + 3) % 16 for k in range(16)]
    problem = lehr.Problem(lambda x: table[x @ PLACES], lehr.Bits(4), maximize=maximize)
    result = lehr.solve(problem, method=method, steps=None if method == "exact" else 300, seed=0)
    assert result.value == (max if maximize else min)(table)


def test_the_top_states_are_told_apart():
    table = [(k % 2) * BIG - 2 * BIG + (k * 7 + 3) % 16 for k in range(16)]
    result = lehr.solve(lehr.Problem(lambda x: table[x @ PLACES], lehr.Bits(4)), method="exact", top=3, seed=0)
    assert result.top_values.tolist() == sorted(table)[:3]


@pytest.mark.parametrize("method", ["auto", "descent", "genetic"])
def test_a_search_follows_small_differences(method):
    problem = lehr.Problem(lambda x: BIG + int(x.sum()), lehr.Bits(40))
    result = lehr.solve(problem, method=method, target=BIG + 1, clamp={3: 1}, seed=0)
    assert (result.value, result.stop) == (BIG + 1, "target")


def test_running_totals_of_a_move():
    def apply(x, i):
        x[i] = 1 - x[i]

    move = lehr.Move(lambda x, rng: rng.randrange(40), lambda x, i: 1 - 2 * int(x[i]), apply)
    problem = lehr.Problem(lambda x: BIG + int(x.sum()), lehr.Bits(40), move=move)
    assert lehr.solve(problem, steps=5000, seed=0).value == BIG


def test_a_large_penalty_does_not_blur_the_feasible_costs():
    problem = lehr.Problem(lambda x: 10**18 * int(x[:6].sum()) + int(x.sum()), lehr.Bits(40))
    assert lehr.solve(problem, seed=0).value == 0


def penalised(x):
    """Whole and near 10**18 in all but 1 state in 256, so that the search takes its origin there."""
    broken = x[:8].sum()
    return 10**18 + broken if broken else 18 - x[8] - 2 * x[9] - 4 * x[10] - 8 * x[11]


@pytest.mark.parametrize(
    ("cost", "unit"),
    [(numba.njit(penalised), 1), (lambda x: int(penalised(x)) if x[:8].any() else penalised(x) / 8, 1 / 8)],
    ids=["compiled", "fractional"],
)
def test_small_costs_stay_exact_far_from_the_origin(cost, unit, tmp_path):
    problem = lehr.Problem(cost, lehr.Bits(12))
    for _ in "run", "resumed":
        result = lehr.solve(problem, method="exact", top=3, seed=0, checkpoint=tmp_path / "run")
        assert (result.value, result.values.tolist(), result.optimal) == (3 * unit, [3 * unit], True)
        assert result.top_values.tolist() == [3 * unit, 4 * unit, 5 * unit]
    assert lehr.solve(problem, method="exact", target=3 * unit, seed=0).value == 3 * unit


@pytest.mark.parametrize("method", ["anneal", "genetic"])
def test_resuming_equals_not_stopping(method, tmp_path):
    problem = lehr.Problem(lambda x: BIG + int(x.sum()), lehr.Bits(60))
    options = {"method": method, "steps": 300, "seed": 0}
    lehr.solve(problem, **options, checkpoint=tmp_path / "run", callback=lambda _: True)
    assert lehr.solve(problem, **options, checkpoint=tmp_path / "run").value == lehr.solve(problem, **options).value
