"""Checkpoints of symbolic regression and feature selection across versions, and with more time."""

import contextlib

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor

from lehr import GeneticSelector, InputError, SymbolicClassifier, SymbolicRegressor
from tests.checkpoints.storing import Run, files_of, interrupted, opened, summary_in

X = np.arange(1, 481).reshape(60, 8) ** 3 % 1009 / 250
Y = np.abs(X[:, 0] - 2) * X[:, 1] + X[:, 7] / 4
CLASSES = np.digitize(Y, [1.5, 3])
# The search sees the first two of these columns in other units.
FAR = X[:, :3] * [1, 1e4, 1] + [1e6, 0, 0]
WIDE = np.c_[X, X[::-1], np.roll(X, 7, axis=0)]
SMALL = {"generations": 6, "population": 8, "cv": 2}


def report(model):
    if isinstance(model, GeneticSelector):
        names = "features", "search_score", "unseen", "evaluations", "seed", "stop"
        return {name: getattr(model.selection_, name) for name in names}
    fronts = getattr(model, "fronts_", None) or [model.front_]
    return {
        "formulas": list(map(str, getattr(model, "formulas_", None) or [model.formula_])),
        "fronts": [[str(formula) for formula in front] for front in fronts],
        "scores": [front[-1].score for front in fronts],
        "evaluations": model.evaluations_,
        "seed": model.seed_,
        "stop": getattr(model, "stop_", None),
    }


def fitting(model, X, y, **how):
    def call(checkpoint, X=X, y=y, **changes):
        fit = clone(model).set_params(**{"random_state": 0, "n_jobs": 1} | changes)
        with contextlib.suppress(KeyboardInterrupt):
            fit.fit(X, y, checkpoint=checkpoint)
        return fit

    return Run(call, report, **how)


FORMULAS = {
    "formula": fitting(SymbolicRegressor(steps=16, max_size=16), FAR, Y),
    "formula_own_operator": fitting(
        SymbolicRegressor(steps=12, islands=1, max_size=14, operators=["+", "*", {"bend": np.abs}]), X[:, :3], Y
    ),
    "formula_timed": fitting(SymbolicRegressor(0.4, max_size=14), X[:, :3], Y, share=0.3),
    "formula_classes": fitting(SymbolicClassifier(steps=6, islands=1, max_size=12), X[:, :3], CLASSES),
}
BY_DISTANCE = KNeighborsRegressor(weights="distance")
EACH_FIT = {"rounds": lambda: (KNeighborsRegressor, "predict")}
SELECTIONS = {
    "selection": fitting(GeneticSelector(**SMALL), X, CLASSES),
    "selection_estimator": fitting(GeneticSelector(BY_DISTANCE, assess=False, **SMALL), X, Y, **EACH_FIT),
    "selection_timed": fitting(GeneticSelector(BY_DISTANCE, seconds=0.5, cv=2, assess=False), WIDE, Y, **EACH_FIT),
}
RUNS = FORMULAS | SELECTIONS


@pytest.fixture
def bred(monkeypatch):
    """The steps asked for. They breed nothing, so every formula comes from the file."""
    steps = []
    monkeypatch.setattr("lehr.symbolic.population.FormulaPopulation.step", lambda self: steps.append(self))
    # However busy the machine, every formula of the front is looked at.
    monkeypatch.setattr("lehr.symbolic.finishing.is_stopping", bool)
    return steps


@pytest.fixture
def scored(monkeypatch):
    """The number of subsets in each batch that a search scores."""
    from lehr.selection.search import SubsetSearch

    counts, note = [], SubsetSearch._note
    monkeypatch.setattr(SubsetSearch, "_note", lambda *given: counts.append(len(given[1])) or note(*given))
    return counts


@files_of(RUNS, "finished")
def test_a_finished_fit_is_returned_as_it_was(name, file, tmp_path, bred, scored):
    path, record = opened(file, tmp_path)
    for _ in range(2):
        found = report(RUNS[name].call(path))
        found |= {"unseen": list(map(list, found["unseen"]))} if name in SELECTIONS else {}
        assert found == {key: record[key] for key in found}
    assert not bred and not scored


@files_of(FORMULAS, "midway")
def test_formulas_go_on_from_their_populations_with_the_rest_of_the_steps(name, file, tmp_path, bred):
    path, record = opened(file, tmp_path)
    model = RUNS[name].call(path, **{"seconds": 0.6} if name == "formula_timed" else {})
    # After Ctrl-C the last class had a step that was not saved.
    kept, found = slice(2), report(model)
    assert min(np.subtract(found["scores"], record["scores"])[kept]) > -0.02
    assert found["evaluations"] >= record["evaluations"] * (0.7 if name == "formula_classes" else 1)
    searches = summary_in(path)["searches"]
    if model.steps:
        assert [search["steps"] for search in searches[-2:]] == [model.steps] * len(searches[-2:])
        assert 0 < len(bred) <= 0.7 * model.steps * (model.islands or 2) * len(searches)


@files_of(SELECTIONS, "midway")
def test_a_selection_goes_on_from_its_cached_scores(name, file, tmp_path, scored):
    path, record = opened(file, tmp_path)
    found = RUNS[name].call(path).selection_
    assert (record["stop"], found.stop == "interrupted") == ("interrupted", False)
    assert found.evaluations - sum(scored) >= record["evaluations"] > 0
    assert found.trace[-1][1] >= record["search_score"] - 0.002 * len(record["features"]) - 1e-9
    if name == "selection_estimator":
        assert found.evaluations == opened(file.with_name(f"{name}.finished.v1.lehr"), tmp_path)[1]["evaluations"]


@files_of(["formula_timed", "selection_timed"], "finished")
def test_a_fit_that_time_ended_goes_on_with_more_seconds(name, file, tmp_path, bred, scored):
    path, record = opened(file, tmp_path)
    # On a busy machine, setting up may take all of a short extension.
    for seconds in 1.2, 4, 30:
        found = report(RUNS[name].call(path, seconds=seconds))
        if bred or scored:
            break
    assert record["stop"] == "time"
    assert bred or scored
    assert found["evaluations"] - sum(scored) == record["evaluations"]
    if name in FORMULAS:
        assert found["scores"][0] > record["scores"][0] - 0.02
    else:
        fitness = [each["search_score"] - 0.002 * len(each["features"]) for each in (record, found)]
        assert fitness[1] >= fitness[0] - 1e-9
    with pytest.raises(InputError, match="seconds was"):
        RUNS[name].call(path)


CHANGES = {
    "formula": [{"X": FAR[::-1]}, {"y": -Y}, {"operators": "+ *"}, {"max_size": 17}, {"max_depth": 4}, {"steps": 9}],
    "formula_own_operator": [{"operators": ["+", "*", {"bend": np.square}]}, {"islands": 2}],
    "selection": [{"X": X + 1}, {"y": 2 - CLASSES}, {"cv": 3}, {"penalty": 0}, {"required": 1}, {"assess": False}],
    "selection_estimator": [{"estimator__n_neighbors": 2}, {"scoring": "neg_mean_absolute_error"}, {"population": 9}],
}


@files_of(CHANGES, "midway")
def test_a_changed_problem_is_refused(name, file, tmp_path):
    path = opened(file, tmp_path)[0]
    for change in CHANGES[name]:
        with pytest.raises(InputError, match="is a checkpoint of"):
            RUNS[name].call(path, **change)
    assert path.read_bytes() == file.read_bytes()


def test_a_slow_scorer_is_known_by_its_scores_too(tmp_path, monkeypatch):
    monkeypatch.setattr("lehr.run.checkpoints.identity.SLOW_SECONDS", -1)
    call, path = RUNS["selection_estimator"].call, tmp_path / "fit"
    call(path, scoring=lambda model, X, y: model.score(X, y))
    with pytest.raises(InputError, match=r"estimator\.values"):
        call(path, scoring=lambda model, X, y: -model.score(X, y))


@pytest.mark.usefixtures("upgraded")
def test_the_formulas_of_a_fit_survive_several_upgrades(tmp_path, monkeypatch):
    path, run = tmp_path / "fit", RUNS["formula"]
    interrupted(run, path, 6)
    (first,) = summary_in(path)["searches"]
    monkeypatch.setattr("lehr.symbolic.population.FormulaPopulation.step", lambda self: None)
    for steps in 8, 10:
        interrupted(run, path, 2)
        (later,) = summary_in(path)["searches"]
        assert (later["steps"], later["evaluations"]) == (steps, first["evaluations"])
        # The restarts' formulas join the main population, where they may displace worse ones.
        for old, new in zip(first["populations"], later["populations"], strict=True):
            assert len(set(old) & set(new)) > 0.6 * len(old) > 10


def test_scores_from_other_folds_are_not_used(tmp_path, monkeypatch, scored):
    from lehr.selection.folds import CVSplitter

    path, run, plan = tmp_path / "fit", RUNS["selection_estimator"], CVSplitter.plan
    interrupted(run, path, 20)
    assert sum(scored) > 2
    scored.clear()
    monkeypatch.setattr(CVSplitter, "plan", lambda self, cv, assess: (plan(self, cv, assess)[0][::-1], []))
    monkeypatch.setattr("lehr.selection.models.GivenModel.identity", lambda *_: {})
    assert run.call(path).selection_.evaluations == sum(scored)
