"""Formulas and selections come out the same through a checkpoint, and through an executor."""

import itertools
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from lehr import GeneticSelector, InputError, SymbolicClassifier, SymbolicRegressor
from lehr.run.cluster import session
from lehr.selection.models import DistributedScorer
from lehr.selection.search import SubsetSearch
from lehr.symbolic import evolution
from lehr.symbolic.finishing import FormulaFinisher
from lehr.symbolic.population import FormulaPopulation
from tests.long_runs import CountingPool, signal_at

generator = np.random.default_rng(0)
X = generator.normal(size=(80, 7))
Y = np.abs(X[:, 0]) * X[:, 1] + X[:, 2] + generator.normal(size=80) / 2
CLASSES = np.digitize(Y, [-0.5, 0.5])
SMALL = {"generations": 3, "population": 6, "cv": 2}
FITS = {
    "regressor": (SymbolicRegressor(steps=14, max_size=12), Y),
    "own operator": (SymbolicRegressor(steps=14, max_size=12, operators=["+", "*", {"bend": lambda x: abs(x)}]), Y),
    "classifier": (SymbolicClassifier(steps=3, max_size=10), CLASSES),
    "usual models": (GeneticSelector(**SMALL), CLASSES),
    "estimator": (GeneticSelector(DecisionTreeRegressor(max_features=1), assess=False, **SMALL), Y),
}
every_fit = pytest.mark.parametrize("name", FITS)


@pytest.fixture(autouse=True)
def always_worth_sending(monkeypatch):
    monkeypatch.setattr(session, "_WORTH_SENDING", 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit"


def new(name, **options):
    return clone(FITS[name][0]).set_params(**{"random_state": 0, "n_jobs": 1} | options)


def outcome(model):
    if isinstance(model, GeneticSelector):
        found = model.selection_
        return found.features, found.search_score, found.unseen, list(found.stability), found.evaluations, found.seed
    return repr(getattr(model, "fronts_", None) or model.front_), model.evaluations_, model.seed_


def resumed_until_done(name, path, **options):
    for interruptions in range(20):
        try:
            return interruptions, new(name, **options).fit(X, FITS[name][1], checkpoint=path)
        except KeyboardInterrupt:
            continue
    raise AssertionError("the fit makes no progress")


@every_fit
def test_a_resumed_fit_is_the_unbroken_one_and_does_no_work_twice(name, path, monkeypatch):
    selects = isinstance(FITS[name][0], GeneticSelector)
    made = signal_at(
        monkeypatch, *((DistributedScorer, "score") if selects else (FormulaPopulation, "step")), {1, 4, 9, 14, 26}
    )
    interruptions, resumed = resumed_until_done(name, path, random_state=None)
    seed, work = outcome(resumed)[-1], len(made)
    assert interruptions >= 2
    assert outcome(new(name, random_state=None).fit(X, FITS[name][1], checkpoint=path)) == outcome(resumed)
    assert len(made) == work
    monkeypatch.undo()
    unbroken = signal_at(monkeypatch, *((DistributedScorer, "score") if selects else (FormulaPopulation, "step")), ())
    assert outcome(new(name, random_state=seed).fit(X, FITS[name][1])) == outcome(resumed)
    # After Ctrl-C, a classifier's other classes may get a step that is not kept.
    assert len(unbroken) == work or name == "classifier"


@pytest.mark.parametrize("method", ["_starts", "_note"])
def test_ctrl_c_while_a_selections_state_is_written_changes_nothing(method, path, monkeypatch):
    expected, original, calls = (
        outcome(new("usual models").fit(X, CLASSES)),
        getattr(SubsetSearch, method),
        itertools.count(),
    )

    def pressed_after(*arguments):
        returned = original(*arguments)
        if next(calls) in (1, 4):
            signal.raise_signal(signal.SIGINT)
        return returned

    monkeypatch.setattr(SubsetSearch, method, pressed_after)
    interruptions, resumed = resumed_until_done("usual models", path)
    assert (interruptions, outcome(resumed)) == (2, expected)


def test_formulas_finished_in_haste_are_not_saved(path, monkeypatch):
    expected = outcome(new("classifier").fit(X, CLASSES))
    signal_at(monkeypatch, FormulaFinisher, "finish", {1})
    interruptions, resumed = resumed_until_done("classifier", path)
    assert (interruptions, outcome(resumed)) == (1, expected)


@every_fit
def test_an_executor_gives_the_local_fit(name):
    with CountingPool(2) as pool:
        assert outcome(new(name).fit(X, FITS[name][1], executor=pool)) == outcome(new(name).fit(X, FITS[name][1]))
    assert pool.requests


def test_a_process_pool_gives_the_local_fit(path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name in "own operator", "estimator":
            found = new(name).fit(X, Y, executor=pool, checkpoint=path.with_name(name))
            assert outcome(found) == outcome(new(name).fit(X, Y))


def test_under_a_time_limit_each_worker_has_an_island_and_barriers_grow_rare(monkeypatch):
    stages = signal_at(monkeypatch, evolution, "Stage", ())
    with CountingPool(3) as pool:
        new("regressor", seconds=1000, steps=54, operators="+").fit(X, Y, executor=pool)
    assert [(len(islands), steps) for islands, steps, *_ in stages] == [(3, 12), (3, 12), (3, 12), (3, 18)]


def test_a_selection_under_a_time_limit_keeps_its_best_through_sigterm(path, monkeypatch):
    made = signal_at(monkeypatch, DistributedScorer, "score", {9}, signal.SIGTERM)
    with pytest.raises(SystemExit):
        new("estimator", seconds=1000).fit(X, Y, checkpoint=path)
    monkeypatch.undo()
    scored = [scorer._scorer.score(masks).mean() - 0.002 * masks.sum() for scorer, masks in made]
    later = signal_at(monkeypatch, DistributedScorer, "score", ())
    found = new("estimator", seconds=1000).fit(X, Y, checkpoint=path).selection_
    assert found.trace[-1][1] >= max(scored) - 1e-12
    assert found.evaluations == len({masks.tobytes() for _, masks in made + later}) == len(made + later)


@pytest.mark.parametrize(
    ("name", "rows", "options", "message"),
    [
        ("regressor", X[::-1], {}, "another problem: X is"),
        ("regressor", X, {"max_size": 13}, "other settings: max_size was 12"),
        ("regressor", X, {"random_state": np.random.RandomState(0)}, "seed was 0"),
        ("own operator", X, {"operators": ["+", "*", {"bend": lambda x: x * x}]}, "operators.bend"),
        ("usual models", X[::-1], {}, "another problem: data.columns"),
        ("usual models", X, {"penalty": 0.1}, "other settings: penalty"),
        ("usual models", X, {"estimator": GaussianNB(), "scoring": "balanced_accuracy"}, "estimator.name"),
        ("estimator", X, {"estimator__max_depth": 2}, "estimator.max_depth was None"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_untouched(name, rows, options, message, path):
    model = new(name).fit(X, FITS[name][1], checkpoint=path)
    saved, before = path.read_bytes(), outcome(model)
    with pytest.raises(InputError, match=message):
        model.set_params(**options).fit(rows, FITS[name][1], checkpoint=path)
    assert (path.read_bytes(), outcome(model)) == (saved, before)


def test_a_scorer_is_known_by_its_scores(path):
    new("estimator", scoring=lambda model, X, y: model.score(X, y)).fit(X, Y, checkpoint=path)
    with pytest.raises(InputError, match=r"estimator\.values"):
        new("estimator", scoring=lambda model, X, y: -model.score(X, y)).fit(X, Y, checkpoint=path)
