"""Checkpoints of `solve` on a `Tsp`: stored ones of every format, and going on after an upgrade."""

from dataclasses import replace

import numpy as np
import pytest

import lehr
from tests.checkpoints.searches import check_finished, check_midway, solving
from tests.checkpoints.storing import STORED, fields_of, files_of, interrupted, numbers, opened, summary_in

# Unlike those of `numbers`, these do not repeat within a large tour.
SCATTERED = (np.arange(1, 1201) ** 3 % 100_003).reshape(-1, 2)
POINTS, COSTS = SCATTERED[:80], numbers(40, 40)
PATH = {"closed": False, "first": 3, "last": 8, "fixed_edges": [(1, 2), (2, 7), (7, 30), (11, 5)]}
CITIES, ONE_WAY = lehr.Tsp(POINTS), lehr.Tsp.from_matrix(COSTS, **PATH)

RUNS = {
    "tour-auto": solving(CITIES, "auto", 900, share=0.3),
    "tour-kicks": solving(lehr.Tsp(POINTS, metric="EUC_2D", **PATH), "lin-kernighan", 300, share=0.7),
    "tour-asymmetric": solving(ONE_WAY, "lin-kernighan", 300),
    # Its files were written with regions of 150 cities, and the one from midway has subtours to join.
    "tour-regions": solving(lehr.Tsp(SCATTERED), "lin-kernighan", 300, share=0.14, runs=1, start="random"),
    "tour-genetic": solving(CITIES, lehr.Genetic(population=16), 12, share=0.85, runs=1),
    "tour-anneal": solving(lehr.Tsp(POINTS % 9, metric="manhattan", closed=False), "anneal", 300_000, start="random"),
    "tour-descent": solving(lehr.Tsp.from_matrix((COSTS + COSTS.T) / 7), "descent", 900_000, start=list(range(40))),
    "tour-nearest": solving(lehr.Tsp(POINTS % 80, metric="geographic"), "nearest", 90),
    "tour-random": solving(ONE_WAY, "random", 90),
    "tour-exact": solving(lehr.Tsp.from_matrix(numbers(15, 15) % 4), "exact", None),
}


def report(result):
    return {name: field for name, field in fields_of(result).items() if name != "points"}


RUNS = {name: replace(run, report=report) for name, run in RUNS.items()}


def edges_of(tours):
    """Closed, symmetric tours, however they are written."""
    return sorted(sorted(map(sorted, zip(tour, np.roll(tour, 1).tolist(), strict=True))) for tour in tours)


def stop_at_once(run, path):
    return run.call(checkpoint=path, callback=lambda progress: True)


@files_of(RUNS, "midway")
def test_a_stored_run_goes_on(name, file, tmp_path):
    check_midway(RUNS[name], file, tmp_path)


@files_of(RUNS, "midway")
def test_a_stored_run_has_its_best_tour_before_it_searches(name, file, tmp_path):
    path, record = opened(file, tmp_path)
    assert stop_at_once(RUNS[name], path).value <= record["value"]
    summary, problem = summary_in(path), RUNS[name].call.keywords["problem"]
    assert summary["evaluations"] >= record["evaluations"]
    if name != "tour-exact":
        values = sorted(map(problem.evaluate, summary["others"]))
        assert all(new <= old for new, old in zip(values, sorted(record["values"]), strict=False))
        assert len(values) >= len(record["values"])


@files_of(["tour-anneal", "tour-descent", "tour-nearest", "tour-random"], "midway")
def test_a_stored_run_takes_only_the_rest_of_its_steps(name, file, tmp_path):
    path, record = opened(file, tmp_path)
    whole = 2 * RUNS[name].call.keywords["steps"]
    assert 0.2 * whole < record["evaluations"] < 0.8 * whole
    assert RUNS[name].call(checkpoint=path).evaluations == pytest.approx(whole, abs=4)


@files_of(RUNS, "finished")
def test_a_finished_file_gives_its_result(name, file, tmp_path):
    check_finished(RUNS[name], file, tmp_path)
    path, record = opened(file, tmp_path)
    result = RUNS[name].call(checkpoint=path, callback=pytest.fail)
    assert (result.solution.tolist(), result.evaluations) == (record["solution"], record["evaluations"])
    assert (result.method, result.trace["value"][-1]) == (record["method"], record["value"])
    assert result.route == record["solution"]


@files_of(["tour-genetic"], "midway")
def test_a_stored_population_is_bred_further(name, file, tmp_path, monkeypatch):
    from lehr.tours import genetic

    path, record = opened(file, tmp_path)
    stop_at_once(RUNS[name], path)
    assert edges_of(summary_in(path)["population"].tolist()) == edges_of(record["population"])
    assert len(record["population"]) == 16
    assert 0 < summary_in(path)["fraction"] < 1

    path, _ = opened(file, tmp_path)
    monkeypatch.setattr(genetic, "greedy_tour", lambda *_: pytest.fail("a member was made anew"))
    result = RUNS[name].call(checkpoint=path)
    assert result.evaluations > record["evaluations"]
    assert result.value <= min(map(CITIES.evaluate, record["population"]))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("tour-auto", lehr.Tsp(POINTS + np.eye(80, 2, dtype=int))),
        ("tour-auto", lehr.Tsp(POINTS[:-1])),
        ("tour-auto", lehr.Tsp(POINTS, metric="manhattan")),
        ("tour-auto", lehr.Tsp(POINTS, closed=False)),
        ("tour-auto", lehr.Tsp(POINTS, labels=range(1, 81))),
        ("tour-auto", lehr.Tsp.from_matrix(np.ones((80, 80)), points=POINTS)),
        ("tour-random", lehr.Tsp.from_matrix(COSTS + np.eye(40, k=39, dtype=int), **PATH)),
        ("tour-random", lehr.Tsp.from_matrix(COSTS.T, **PATH)),
        ("tour-random", lehr.Tsp.from_matrix(COSTS, **PATH | {"first": 4})),
        ("tour-random", lehr.Tsp.from_matrix(COSTS, **PATH | {"last": None})),
        ("tour-random", lehr.Tsp.from_matrix(COSTS, **PATH | {"fixed_edges": [(1, 2)]})),
        ("tour-descent", lehr.Tsp.from_matrix((COSTS + COSTS.T) / 7.001)),
    ],
)
def test_a_changed_problem_is_refused(name, changed, version, tmp_path):
    path, _ = opened(STORED / f"{name}.finished.v{version}.lehr", tmp_path)
    with pytest.raises(lehr.InputError, match="another problem"):
        RUNS[name].call(problem=changed, checkpoint=path)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_stopped_at_every_upgrade_loses_nothing(name, upgraded, tmp_path):
    value, evaluations = np.inf, 0
    for rounds in 1, 3, 4, 7, None:
        result = interrupted(RUNS[name], tmp_path / "run", rounds)[0]
        summary = summary_in(tmp_path / "run")
        assert summary["value"] == result.value <= value
        assert summary["evaluations"] == result.evaluations >= evaluations
        value, evaluations = result.value, result.evaluations
        if result.stop != "interrupted":
            break
    assert result.stop == "done"


def test_a_run_stopped_before_its_first_tour_does_not_begin_from_the_fallback(upgraded, tmp_path):
    run = solving(CITIES, "descent", 1, runs=1, start="greedy")
    fallback = stop_at_once(run, tmp_path / "run")
    assert run.call(checkpoint=tmp_path / "run").value == run.call().value < 0.7 * fallback.value


@pytest.mark.parametrize("method", ["auto", "genetic", "anneal"])
def test_more_seconds_go_on(method, tmp_path):
    problem, options = lehr.Tsp(SCATTERED), {"method": method, "checkpoint": tmp_path / "run"}
    first, seen = lehr.solve(problem, seconds=0.15, **options), []
    second = lehr.solve(problem, seconds=first.seconds + 0.3, callback=seen.append, **options)
    assert seen[0].value <= first.value + 1e-6
    assert second.value <= first.value
    assert second.evaluations > first.evaluations
