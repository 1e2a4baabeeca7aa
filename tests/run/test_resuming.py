"""Every method of every family gives its usual result through a checkpoint, and through an executor."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from scipy import stats

import lehr
from lehr.jit.decorators import compile_seconds
from lehr.run import stages
from lehr.run.cluster import session
from tests.instances import random_problem, spin_glass
from tests.run.test_conformance import CASES, endless_cases, every_case, outcome, over


@pytest.fixture(autouse=True)
def many_rounds(monkeypatch):
    """Short runs then have the many rounds and dispatches of long ones."""
    monkeypatch.setattr(stages, "_ROUND_SECONDS", 3e-4)
    monkeypatch.setattr(stages, "_SHORTEST_ROUND", 1e-4)
    monkeypatch.setattr(session, "_WORTH_SENDING", 0)


@pytest.fixture(scope="module")
def pool():
    """Its threads share no state with the caller, as everything goes through bytes."""
    with ThreadPoolExecutor(3) as executor:
        yield executor


def in_several_calls(call, path, **options):
    """Stop after one round, then after ever more, and resume each time."""
    for attempt in range(1000):
        rounds, seen = int(1.5**attempt), []
        result = call(checkpoint=path, callback=lambda report: seen.append(report) or len(seen) == rounds, **options)  # noqa: B023
        if len(seen) < rounds:
            assert attempt
            return result
    raise AssertionError("the run makes no progress")


def aims(case, aim):
    return {"steps": None, "target": np.median(case.solve().values), "runs": 3} if aim else {"runs": 3}


@every_case
@pytest.mark.parametrize("aim", [False, True])
def test_a_resumed_search_gives_the_unbroken_result(case, aim, tmp_path):
    options = aims(case, aim) if aim else {}
    expected = outcome(case.solve(**options))
    assert outcome(in_several_calls(partial(case.solve, **options), tmp_path / "run")) == expected
    # A run that is over gives its result again, and needs no code that it did not have.
    before = compile_seconds()
    assert outcome(case.solve(checkpoint=tmp_path / "run", threads=1, callback=pytest.fail, **options)) == expected
    assert compile_seconds() == before


@every_case
@pytest.mark.parametrize("aim", [False, True])
def test_an_executor_gives_the_local_result(case, aim, pool):
    options = aims(case, aim)
    assert outcome(case.solve(executor=pool, **options)) == outcome(case.solve(**options))


@over([case for case in CASES if case.clamps and case.tops and case.method in ("auto", "genetic")])
def test_starts_clamps_and_runners_up_survive_both_at_once(case, pool, tmp_path):
    problem = case.build()
    start = case.solve(problem, steps=1).solution
    solve = partial(case.solve, problem, start=start, clamp={problem.labels[0]: start[0]}, top=4)
    expected, found = solve(), in_several_calls(solve, tmp_path / "run", executor=pool)
    assert outcome(found) == outcome(expected)
    assert np.array_equal(found.top_solutions, expected.top_solutions)


@endless_cases
def test_a_time_limit_counts_all_calls(case, pool, tmp_path):
    problem, seen = case.build(), []
    solve = partial(case.solve, problem, seconds=0.15, checkpoint=tmp_path / "run")
    first = solve(callback=lambda report: report.seconds > 0.03)
    second = solve(callback=seen.append, executor=pool)
    assert all(report.seconds > 0.03 for report in seen)
    assert second.evaluations >= first.evaluations
    assert second.value == problem.evaluate(second.solution)
    assert second.stop in ("time", "done")


@numba.njit
def compiled_bowl(x, scales):
    return -(scales * x * x).sum() / 2, -scales * x


def hop(x, rng):
    x[rng.randrange(2)] += rng.choice((-1, 1))
    return x


plain = lehr.Density(lambda x: (-x @ x / 2, -x), 3, gradient=True, bounds=(-9, None))
compiled = lehr.Density(compiled_bowl, 3, np.array([1.0, 4, 9]), gradient=True)
flat = spin_glass(4, 0, dimensions=2)
SAMPLINGS = {
    "exact": (flat, {"method": "exact", "chains": 100}),
    "auto": (spin_glass(6, 0, dimensions=2), {"temperature": 3}),
    "gibbs": (flat, {"method": "gibbs", "chains": 200, "clamp": {0: 1}}),
    "lattice": (spin_glass(40, 0, dimensions=2), {"temperature": 4}),
    "dense": (random_problem(70, 0, kind="float", density=1), {"temperature": 40, "chains": 70}),
    "tempering": (flat, {"method": "tempering"}),
    **{name: (compiled, {"method": name, "warmup": 150}) for name in ("metropolis", "langevin", "mala", "hmc")},
    "plain": (plain, {"warmup": 100}),
    "ladder": (compiled, {"method": "tempering", "warmup": 200}),
    "modes": (lehr.Density(lambda x: -min(abs(x[0]), abs(x[0] - 30)), 1), {"warmup": 120, "thin": 1}),
    "reference": (compiled, {"method": lehr.Tempering(reference=stats.norm(0, 2), rungs=3), "warmup": 40, "thin": 1}),
    "proposals": (
        lehr.Density(lambda x: -abs(x).sum() / 1.0, 2),
        {"method": lehr.Metropolis(propose=hop), "start": [0, 0], "warmup": 100},
    ),
}


@pytest.mark.parametrize("name", SAMPLINGS)
def test_samples_are_the_same_resumed_and_on_an_executor(name, pool, tmp_path):
    target, options = SAMPLINGS[name]
    sample = partial(lehr.sample, target, draws=70, seed=0, **options)
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning):
        expected = sample()
        for found in in_several_calls(sample, tmp_path / "run"), sample(executor=pool):
            assert np.array_equal(found.draws, expected.draws)
            assert np.array_equal(found.values, expected.values)
            for field in "log_evidence", "evaluations", "warnings", "thin":
                assert getattr(found, field) == getattr(expected, field)
