"""Costs that are slow, or turn slow. Calls are counted rather than timed, so a busy machine changes nothing."""

import time

import numba
import pytest

import lehr


@pytest.mark.parametrize("method", ["auto", "descent", "genetic"])
@pytest.mark.parametrize("form", ["plain", "own move", "compiled"])
def test_a_cost_that_turns_slow_is_not_called_long_after_the_limit(method, form):
    slow_calls = []

    def dawdle():
        slow_calls.append(time.sleep(0.02))

    def cost(x):
        if x.sum() < 60:
            with numba.objmode():
                dawdle()
        return x.sum()

    def flip(x, rng):
        x[rng.randrange(len(x))] ^= 1

    problem = lehr.Problem(
        numba.njit(cost) if form == "compiled" else cost, lehr.Bits(200), move=flip if form == "own move" else None
    )
    lehr.solve(problem, method=method, seconds=0.2, threads=1, top=40, seed=0)
    assert len(slow_calls) < 20


@pytest.mark.parametrize("method", ["auto", "tempering", "genetic"])
def test_a_slow_first_call_does_not_end_the_search(method):
    delays = [0.05]
    problem = lehr.Problem(lambda x: (delays and time.sleep(delays.pop())) or x.sum(), lehr.Bits(30))
    assert lehr.solve(problem, method=method, seconds=2, target=3, seed=0).stop == "target"


def test_auto_does_not_list_a_space_that_it_has_no_time_for():
    problem = lehr.Problem(lambda x: time.sleep(0.002) or x.sum(), lehr.Bits(13), maximize=True)
    assert lehr.solve(problem, seconds=2, target=13, seed=0).stop == "target"


def test_batches_are_small_enough_for_the_limit():
    problem = lehr.Problem(lambda rows: time.sleep(0.002 * len(rows)) or rows.sum(axis=1), lehr.Bits(12), batch=True)
    assert lehr.solve(problem, method="exact", seconds=0.1).evaluations < 100
