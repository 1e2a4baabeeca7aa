"""scikit-learn's estimators as models that score subsets, compiled where Lehr has the same model."""

import copy
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.metrics import check_scoring
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed

from lehr.base.errors import InputError
from lehr.run.interrupt import abandon_if_stopping
from lehr.run.workers import Workers
from lehr.selection.dataset import Dataset, Floats, Masks
from lehr.selection.folds import Fold
from lehr.selection.metrics import OF_CLASSES, OF_NUMBERS, scores_of
from lehr.selection.models import CompiledModel, SubsetModel, SubsetScorer, score_afresh

# The settings in which each may differ from its defaults.
_FREE_SETTINGS = {
    NearestCentroid: set(),
    KNeighborsClassifier: {"n_neighbors", "algorithm", "leaf_size", "n_jobs"},
    KNeighborsRegressor: {"n_neighbors", "algorithm", "leaf_size", "n_jobs"},
    Ridge: {"alpha", "copy_X", "random_state"},
}
_OWN_SCORES = {ClassifierMixin.score: "accuracy", KNeighborsClassifier.score: "accuracy", RegressorMixin.score: "r2"}


def model_of(estimator: Any, scoring: Any, data: Dataset, processes: int) -> tuple[SubsetModel, str]:
    """The model, and the name of its score."""
    if estimator is None:
        estimator = make_pipeline(StandardScaler(), Ridge() if data.classes is None else KNeighborsClassifier())
    steps = [step for _, step in estimator.steps] if type(estimator) is Pipeline else [estimator]
    if scoring is None:
        scoring = _OWN_SCORES.get(getattr(type(steps[-1]), "score", None))
    scorer = check_scoring(estimator, scoring)
    known = isinstance(scoring, str) and scoring in (OF_NUMBERS if data.classes is None else OF_CLASSES)
    if known and (compiled := _compiled(steps, scoring)):
        return compiled, scoring
    name = scoring if isinstance(scoring, str) else "score"
    return _EstimatorModel(type(steps[-1]).__name__, clone(estimator), scoring if known else scorer, processes), name


def _compiled(steps: list[Any], metric: str) -> CompiledModel | None:
    *before, last = steps
    scaled = len(before) == 1 and type(before[0]) is StandardScaler and _is_plain(before[0], {"copy", "with_mean"})
    if (before and not scaled) or type(last) not in _FREE_SETTINGS or not _is_plain(last, _FREE_SETTINGS[type(last)]):
        return None
    if type(last) is NearestCentroid:
        return CompiledModel(metric, scaled)
    if type(last) is Ridge:
        fits = isinstance(last.alpha, numbers.Real) and 0 < float(last.alpha) < np.inf
        return CompiledModel(metric, scaled, alpha=float(last.alpha)) if fits else None
    fits = isinstance(last.n_neighbors, numbers.Integral) and int(last.n_neighbors) > 0
    return CompiledModel(metric, scaled, k=int(last.n_neighbors)) if fits else None


def _is_plain(estimator: Any, free: set[str]) -> bool:
    usual = type(estimator)().get_params()
    return all(key in free or repr(value) == repr(usual[key]) for key, value in estimator.get_params().items())


@dataclass(frozen=True)
class _EstimatorModel:
    """Any estimator, fitted afresh for each subset and fold. The metric is a function, or names one of Lehr's."""

    name: str
    estimator: Any
    metric: Any
    processes: int
    most_rows: None = None

    @property
    def settings(self) -> Mapping[str, Any]:
        parameters = self.estimator.get_params().items()
        return {key: value for key, value in parameters if not key.endswith(("n_jobs", "verbose"))}

    def scorer(self, data: Dataset, folds: Sequence[Fold], workers: Workers, seed: int) -> SubsetScorer:
        unseeded = [key for key, value in self.settings.items() if key.endswith("random_state") and value is None]
        seeded = copy.deepcopy(self.estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))
        return _EstimatorScorer(self, seeded, data, folds, seed)


@dataclass
class _EstimatorScorer:
    model: _EstimatorModel
    estimator: Any
    data: Dataset
    folds: Sequence[Fold]
    seed: int
    checked: bool = False

    @property
    def batch(self) -> int:
        return 1 if self.model.processes == 1 else 16 * self.model.processes

    def affordable(self, features: int) -> int:
        return min(100 + 25 * features, 1500)

    def score(self, masks: Masks) -> Floats:
        if self.model.processes == 1 or len(masks) == 1:
            scores = [self._scores(mask) for mask in masks]
        else:
            scores, jobs = [], (delayed(self._scores)(mask) for mask in masks)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"\d+ tasks", UserWarning)
                for each in Parallel(self.model.processes, return_as="generator")(jobs):
                    abandon_if_stopping()
                    scores.append(each)
        self.checked = True
        if np.isnan(scores).any():
            raise InputError("the score is NaN on some fold, perhaps for want of rows or of a class; use fewer folds")
        return np.array(scores, float)

    def portable(self) -> Callable[[Masks], Floats]:
        return partial(score_afresh, self.model, self.data, self.folds, self.seed)

    def _scores(self, mask: Masks) -> list[float]:
        data, scorer, scores = self.data, self.model.metric, []
        table = data.columns[mask].T
        y = data.outcomes if data.classes is None else data.classes[data.outcomes]
        with config_context(skip_parameter_validation=self.checked):
            for train, tests in self.folds:
                abandon_if_stopping()
                # It is a clone already, and cloning again would inspect its signature every time.
                fitted = copy.deepcopy(self.estimator).fit(table[train], y[train])
                for rows in tests:
                    if not isinstance(scorer, str):
                        scores.append(scorer(fitted, table[rows], y[rows]))
                        continue
                    # scikit-learn's metrics spend longer on checks than a quick model does on fitting.
                    predicted = np.ravel(fitted.predict(table[rows]))
                    if data.classes is not None:
                        predicted = np.where(predicted == y[rows], data.outcomes[rows], -1)
                    scores.append(scores_of(scorer, predicted[None], data.outcomes[rows])[0])
        return scores
