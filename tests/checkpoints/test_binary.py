"""Checkpoints of Ising, QUBO, Max-Cut, polynomials, and problems with constraints or integers."""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr
from lehr.run import stages
from tests.checkpoints.searches import check_finished, check_midway, no_worse, solving
from tests.checkpoints.storing import fields_of, files_of, interrupted, numbers, opened, summary_in


def from_text(name, text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text)
        return lehr.read(Path(folder, name))


def edges(size, *strides):
    """A ring with chords, of weights ±1."""
    pairs = [(i, (i + stride) % size) for stride in strides for i in range(size)]
    return dict(zip(pairs, (numbers(len(pairs)) % 2 * 2 - 1).tolist(), strict=True))


def dense(size=40, offset=0, maximize=False, scale=1):
    return lehr.Qubo(scale * (numbers(size, size) % 19 - 9), offset, maximize)


def packed(size=30, capacity=5000, weights=1, low=-np.inf):
    rows = [LinearConstraint(weights * numbers(size), low, capacity), LinearConstraint(np.eye(size)[2], 1, 1)]
    return lehr.Qubo(numbers(size, size) - 600, constraints=rows)


def cubic(size=41, weight=1, shift=3, **options):
    keys = [(k % size, (k * k + 1) % (size - 1), (7 * k + shift) % (size - 2)) for k in range(3 * size)]
    return lehr.Polynomial({key: weight * (k % 5 - 2.5) for k, key in enumerate(keys)}, **options)


def clauses(hard=60, sign=1):
    literals = (numbers(200, 3) % 37 + 1) * (numbers(200, 3) // 37 % 2 * 2 - 1)
    literals[0, 0] *= sign
    return from_text(
        "a.wcnf", "".join(f"{'h' if k < hard else 1 + k % 7} {a} {b} {c} 0\n" for k, (a, b, c) in enumerate(literals))
    )


def integers(capacity=400, high=11, profit=9, rows=True):
    names = [f"x{i}" for i in range(12)]
    objective = " + ".join(f"{profit + k * k % 13} {name}" for k, name in enumerate(names))
    row = " + ".join(f"{5 + k * k % 17} {name}" for k, name in enumerate(names))
    bounds = "".join(f" 1 <= {name} <= {high}\n" for name in names)
    text = f"Maximize\n obj: {objective} + [ - 2 x0 * x1 - 6 x2 ^ 2 ] / 2\nSubject To\n"
    text += f" c: {row} <= {capacity}\n" if rows else ""
    return from_text("a.lp", f"{text}Bounds\n{bounds}General\n {' '.join(names)}\nEnd\n")


def with_traced_value(result):
    """The trace has the best value before the closing descent, which is what a file saved midway holds."""
    return fields_of(result) | {"traced_value": result.trace["value"][-2]}


GLASS = lehr.Ising(edges(70, 1, 7, 31))
# Vertices with two and with three edges, so that both rules of the reduction apply.
SPARSE = lehr.MaxCut(edges(240, 1) | {(i, 120 + 7 * i % 120): 1 for i in range(120) if i % 8})
RUNS = {
    "binary-auto": solving(SPARSE, "auto", 8000, share=0.75, clamp={3: 1}),
    "binary-auto-top": solving(lehr.MaxCut(edges(70, 1, 7, 31)), "auto", 10_000, share=0.6, top=5),
    "binary-anneal": solving(GLASS, "anneal", 16_000, clamp={0: -1, 9: 1}, top=4),
    "binary-tempering": solving(GLASS, "tempering", 12_000),
    "binary-mean-field": solving(GLASS, "mean-field", 4000),
    "binary-tabu": solving(dense(scale=np.pi), "tabu", 100_000),
    "binary-descent": solving(GLASS.to_qubo(), "descent", 300),
    "binary-exact": solving(lehr.MaxCut(edges(32, 1, 5)), "exact", None, top=6),
    "constrained": solving(packed(), "auto", 8000, top=3, clamp={5: 0}),
    "constrained-exact": solving(packed(19, 1200), "exact", None, top=3),
    "constrained-infeasible": solving(packed(low=10**6, capacity=np.inf), "anneal", 20_000),
    "integers": solving(integers(), "auto", 8000, top=3, clamp={"x4": 2}),
    "polynomial": solving(cubic(spins=True), "anneal", 4000, top=4, clamp={1: -1}),
    "polynomial-exact": solving(cubic(17, maximize=True), "exact", None, top=10),
    "clauses": solving(clauses(), "auto", 2000),
}
RUNS = {name: dataclasses.replace(run, report=with_traced_value) for name, run in RUNS.items()}
every_run = pytest.mark.parametrize("name", RUNS)


@pytest.fixture
def single_steps(monkeypatch):
    monkeypatch.setattr(stages, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(stages, "_SHORTEST_ROUND", 0)


def assert_distinct(problem, result):
    states = result.top_solutions
    if isinstance(problem, lehr.MaxCut):
        states = states ^ states[:, :1]
    assert len(np.unique(states, axis=0)) == len(states)
    assert result.top_values.tolist() == pytest.approx([problem.evaluate(state) for state in result.top_solutions])


@files_of(RUNS, "midway")
def test_a_stored_search_goes_on(name, file, tmp_path):
    check_midway(RUNS[name], file, tmp_path)


@files_of(RUNS, "midway")
@pytest.mark.usefixtures("single_steps")
def test_a_stored_search_has_its_best_state_before_any_new_step(name, file, tmp_path):
    """A search from scratch may end as well as the stored one, but it cannot begin there."""
    (path, record), run, seen = opened(file, tmp_path), RUNS[name], []
    result = run.call(checkpoint=path, callback=lambda progress: seen.append(progress) or True)
    assert no_worse(run, seen[0].value, record["traced_value"])
    assert_distinct(run.call.keywords["problem"], result)


@files_of(["binary-mean-field"], "midway")
@pytest.mark.usefixtures("single_steps")
def test_mean_field_keeps_the_signs_of_its_means(name, file, tmp_path):
    """Its replicas hold only random states until the anneal ends."""
    path, record = opened(file, tmp_path)
    first = []
    RUNS[name].call(checkpoint=path, callback=lambda progress: first.append(progress.value) or True)
    assert first[0] < (record["traced_value"] + record["value"]) / 2


@files_of(RUNS, "finished")
def test_a_finished_search_gives_its_result(name, file, tmp_path):
    check_finished(RUNS[name], file, tmp_path)


@files_of({name: run for name, run in RUNS.items() if "exact" in name}, "finished")
def test_a_finished_enumeration_is_not_made_again(name, file, tmp_path):
    path, record = opened(file, tmp_path)
    assert RUNS[name].call(checkpoint=path).evaluations < 1.1 * record["evaluations"]


CHANGED = {
    "binary-tempering": lambda: [
        lehr.Ising(edges(70, 1, 7, 32)),
        lehr.Ising(edges(70, 1, 7, 31), {0: 1}),
        lehr.Ising(edges(70, 1, 7, 31), offset=1),
        lehr.Ising(edges(70, 1, 7, 31), labels=range(69, -1, -1)),
        lehr.MaxCut(edges(70, 1, 7, 31)),
    ],
    "binary-tabu": lambda: [
        dense(scale=np.pi, maximize=True),
        lehr.Qubo(np.pi * (numbers(40, 40) % 19 - 9), constraints=LinearConstraint(np.ones(40), ub=9)),
    ],
    "constrained": lambda: [packed(capacity=5001), packed(weights=2), packed(low=1), lehr.Qubo(numbers(30, 30) - 600)],
    "integers": lambda: [integers(capacity=401), integers(high=12), integers(profit=8), integers(rows=False)],
    "polynomial": lambda: [
        cubic(),
        cubic(spins=True, weight=2),
        cubic(spins=True, shift=4),
        cubic(spins=True, offset=1),
        cubic(spins=True, maximize=True),
    ],
    "clauses": lambda: [clauses(hard=61), clauses(sign=-1)],
}


@files_of(CHANGED, "finished")
def test_a_changed_problem_is_refused(name, file, tmp_path):
    path, _ = opened(file, tmp_path)
    method = "anneal" if name == "binary-tabu" else RUNS[name].call.keywords["method"]
    for problem in CHANGED[name]():
        with pytest.raises(lehr.InputError, match="another problem"):
            RUNS[name].call(checkpoint=path, problem=problem, method=method)


@every_run
@pytest.mark.usefixtures("upgraded")
def test_a_search_stopped_under_several_versions_loses_nothing(name, tmp_path):
    run, path, before = RUNS[name], tmp_path / "run", None
    for rounds in 2, 1, 1:
        interrupted(run, path, rounds)
        summary = summary_in(path)
        if before:
            assert summary["evaluations"] >= before["evaluations"]
            assert summary["value"] == before["value"] or no_worse(run, summary["value"], before["value"])
        before = summary
    result = run.call(checkpoint=path)
    assert no_worse(run, result.value, before["value"])
    saved = sorted(dict(zip(map(bytes, before.get("top", ())), before.get("top_values", ()), strict=True)).values())
    saved = saved[::-1] if run.call.keywords["problem"].maximize else saved
    assert all(no_worse(run, *pair) for pair in zip(result.top_values, saved, strict=False))
    assert_distinct(run.call.keywords["problem"], result)


@pytest.mark.parametrize("name", ["binary-auto-top", "constrained", "integers", "polynomial", "clauses"])
def test_more_seconds_go_on(name, tmp_path):
    run = RUNS[name]
    first = run.call(checkpoint=tmp_path / "run", steps=None, seconds=0.05)
    second = run.call(checkpoint=tmp_path / "run", steps=None, seconds=first.seconds + 0.45)
    assert second.evaluations > first.evaluations
    assert all(no_worse(run, *pair) for pair in zip(second.top_values, first.top_values, strict=False))
    assert no_worse(run, second.value, first.value)
    assert_distinct(run.call.keywords["problem"], second)


def test_an_enumeration_cut_short_is_no_worse_than_its_start():
    problem = dense(36)
    start = lehr.solve(problem, seed=0)
    result = lehr.solve(problem, method="exact", start=start.solution, top=3, callback=lambda _: True)
    assert result.value <= start.value
    assert_distinct(problem, result)
