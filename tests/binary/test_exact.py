"""Enumeration against the naive list of all states."""

import numpy as np
import pytest

import lehr
from lehr.binary.encoding import encode
from lehr.binary.exact import MAX_EXACT, GrayCodeSearch, ground_state
from lehr.run.budget import Budget
from lehr.run.calls import Call
from lehr.run.driver import run_search
from lehr.run.families import SolveOptions
from tests import naive
from tests.instances import planted, random_problem, twelve_units


def enumerate_all(problem, *, top=0, clamp=None, callback=None, **limits):
    budget = Budget(**limits)
    search = GrayCodeSearch(encode(problem, clamp), SolveOptions(budget, 0, top=top))
    return run_search(
        lambda: search, budget, Call(0, budget.threads), method="exact", progress=False, callback=callback
    )


def best_first(problem, values):
    return np.sort(values)[:: -1 if problem.maximize else 1]


@pytest.mark.parametrize("size", [1, 2, 5, 6, 7, 11, 12, 13, 15])
@pytest.mark.parametrize("kind", ["unit", "huge", "mixed"])
@pytest.mark.parametrize("form", ["ising", "max-qubo", "maxcut"])
def test_the_top_solutions_are_the_true_ones(size, kind, form):
    problem = random_problem(size, size, form=form, kind=kind)
    # A cut and its mirror image count once.
    expected = best_first(problem, naive.all_values(problem))[:: 2 if form == "maxcut" else 1][:40]
    result = enumerate_all(problem, top=40)
    assert result.top_values == pytest.approx(expected, rel=1e-12 if kind == "mixed" else 0, abs=1e-9)
    assert len(np.unique(result.top_solutions, axis=0)) == len(expected)
    assert (result.value, result.stop) == (result.top_values[0], "done")
    encoding = encode(problem)
    assert problem.evaluate(encoding.solution(ground_state(encoding.model))) == pytest.approx(expected[0], rel=1e-12)


def test_mirror_images_of_spins_both_count():
    result = enumerate_all(twelve_units(), top=5)
    assert result.value == pytest.approx(-22.5)
    assert result.top_values == pytest.approx(np.sort(naive.all_values(twelve_units()))[:5])
    assert (result.top_solutions[0] == -result.top_solutions[1]).all()


def test_clamped_variables_keep_their_values_and_every_free_state_counts():
    problem = random_problem(9, 0, form="maxcut")
    states = naive.all_states(9, (0, 1))
    allowed = (states[:, 2] == 1) & (states[:, 7] == 0)
    result = enumerate_all(problem, top=1000, clamp={2: 1, 7: 0})
    assert result.top_values.tolist() == best_first(problem, naive.all_values(problem)[allowed]).tolist()
    assert (result.top_solutions[:, [2, 7]] == [1, 0]).all()


@pytest.mark.parametrize("scale", [1, 10**9])
def test_tasks_cover_all_states_whatever_the_threads(scale):
    weights = np.triu(np.random.default_rng(0).integers(1, 100, (27, 27)), 1) * scale + np.eye(27, k=1, dtype=int)
    problem, lowest = planted(weights, 1)
    one, three = (enumerate_all(problem, top=6, threads=threads) for threads in (1, 3))
    assert (one.value, one.evaluations) == (lowest, 2**26)
    assert one.top_solutions.tolist() == three.top_solutions.tolist()


def test_limits_end_a_long_enumeration_with_the_best_so_far():
    problem = random_problem(MAX_EXACT, 0, kind="float")
    for limits, stop in [
        ({"seconds": 1e-9}, "time"),
        ({"target": 0}, "target"),
        ({"callback": lambda report: True}, "interrupted"),
    ]:
        result = enumerate_all(problem, top=3, **limits)
        assert (result.stop, len(result.top_values)) == (stop, 3)
        assert 0 < result.evaluations < 2**MAX_EXACT


def test_an_empty_problem_has_one_state_and_a_large_one_is_refused():
    assert enumerate_all(lehr.Qubo({}, offset=2), top=3).top_values.tolist() == [2]
    with pytest.raises(lehr.InputError, match=f"at most {MAX_EXACT} free variables, not {MAX_EXACT + 1}"):
        enumerate_all(random_problem(MAX_EXACT + 1, 0))
