"""`GeneticSelector`."""

import numbers
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from lehr.base.errors import InputError
from lehr.estimators.conventions import PlotPath, Timed, jobs_of, pass_on_ctrl_c, seed_of, threads_of, undone_on_error
from lehr.estimators.features import training_columns
from lehr.estimators.subsets import model_of
from lehr.run.calls import CheckpointPath
from lehr.selection.choosing import classifies, select
from lehr.selection.dataset import Dataset, Masks, Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GeneticSelector(SelectorMixin, Timed):  # type: ignore[misc]
    """Wrapper feature selection by a genetic algorithm, with the choice scored by nested cross-validation.

    Args:
        estimator: The model that scores a subset. By default a linear one or nearest neighbours, whichever does better.
            If its `random_state` is `None`, a copy gets the selector's seed.
        scoring: A scikit-learn scorer. By default the estimator's own, or with no estimator balanced accuracy or R².
        cv: A number of shuffled folds, which are stratified and keep groups whole, or any scikit-learn `cv`.
        penalty: What a feature costs in score: one number, or one for each feature, in order or by name. By default
            0.002, scaled by the outcome's variance or deviation for errors, and 0 for other scores of numbers.
        max_features: The most features that may be chosen, the required ones included.
        required: Names or indices of features that are always chosen.
        assess: Whether to score the choice on unseen rows, which under 2,500 rows takes five more searches.
        generations: The length of each search. By default it follows the size of the data.
        population: The number of subsets in a generation; by default 20 to 100. If neither this nor `generations` is
            given, the subsets of a few features are enumerated.
        seconds: A time limit for the whole fit.
        random_state: A seed. By default one is drawn. Without `seconds` it repeats a fit, whatever `n_jobs` is.
        n_jobs: Threads for compiled models, by default one for each core; processes for others, by default one.

    Attributes:
        support_: Whether each feature is chosen.
        score_: The choice's mean score on unseen rows. It and the next five are NaN with `assess=False`.
        score_error_: Its standard error.
        all_features_score_: The score of all features on the same rows.
        all_features_score_error_: Its standard error.
        gain_: `score_` less `all_features_score_`.
        gain_error_: Its standard error.
        search_score_: The search's own cross-validated score, which is optimistically biased.
        stability_: The share of the searches that chose each feature.
        selection_: A record with `features`, `model`, `scoring`, `evaluations`, `seconds`, `seed` and `stop`.
        n_features_in_: The number of columns seen in `fit`.
        feature_names_in_: Their names, if `X` had any.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        scoring: Any = None,
        cv: Any = 5,
        penalty: Any = None,
        max_features: int | None = None,
        required: Any = None,
        assess: bool = True,
        generations: int | None = None,
        population: int | None = None,
        seconds: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.scoring, self.cv, self.assess = estimator, scoring, cv, assess
        self.penalty, self.max_features, self.required = penalty, max_features, required
        self.generations, self.population, self.seconds = generations, population, seconds
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(
        self, X: Any, y: Any, groups: Any = None, *, checkpoint: CheckpointPath = None, executor: Any = None
    ) -> Self:
        """Choose the features. Ctrl-C raises `KeyboardInterrupt`, and leaves the best subset so far, unassessed.

        Args:
            X: A table of numbers, text or categories, with no empty cells.
            y: The class or number to predict for each row.
            groups: A label for each row. Rows of one group are never on both sides of a fold.
            checkpoint: A file in which to save the fit every few seconds. The same call resumes from it.
            executor: A `concurrent.futures` executor or Dask client on whose workers subsets are scored.
        """
        with undone_on_error(self, "selection_"):
            return self._fit(X, y, groups, checkpoint, executor)

    def _fit(self, X: Any, y: Any, groups: Any, checkpoint: CheckpointPath, executor: Any) -> Self:
        categorical = getattr(getattr(y, "dtype", None), "name", "") == "category"
        names, columns, y = training_columns(self, X, y)
        check_consistent_length(y, groups)
        estimator, scoring = self.estimator, self.scoring
        classify = classifies(scoring) if classifies(scoring) is not None else categorical or None
        if estimator is not None and (is_classifier(estimator) or is_regressor(estimator)):
            classify = is_classifier(estimator)
        data, model = Dataset.of(names, columns, y, classify), None
        seed, threads = seed_of(self.random_state), threads_of(self.n_jobs)
        if estimator is not None or (scoring is not None and classifies(scoring) is None):
            model, scoring = model_of(estimator, scoring, data, (jobs_of(self.n_jobs) or 1) if executor is None else 1)
        shared = "penalty", "max_features", "required", "assess", "generations", "population", "seconds"
        options: dict[str, Any] = {name: getattr(self, name) for name in shared} | {"seed": seed, "threads": threads}
        options |= {"checkpoint": checkpoint, "executor": executor}
        codes = None if groups is None else np.unique(column_or_1d(groups).astype(str), return_inverse=True)[1]
        found = select(data, model, scoring=scoring, cv=self._splits(X, y, groups), groups=codes, **options)
        self.selection_, self.support_, self.stability_ = found, found.support, found.stability
        self.search_score_ = found.search_score
        for name, score in found.scores.items():
            setattr(self, f"{name}_", score)
        pass_on_ctrl_c(found.stop)
        return self

    def _splits(self, X: Any, y: NDArray[Any], groups: Any) -> Any:
        if self.cv is None or isinstance(self.cv, numbers.Real):
            return 5 if self.cv is None else self.cv
        rows = np.arange(len(y))
        splits: list[tuple[Rows, Rows]] = [(rows[a], rows[b]) for a, b in check_cv(self.cv).split(X, y, groups)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise InputError("cv must give at least one split, and each must have rows to train and to test on")
        if groups is not None:
            labels = column_or_1d(groups).astype(str)
            if any(np.isin(labels[test], labels[train]).any() for train, test in splits):
                raise InputError("cv puts rows of one group on both sides; give a number of folds, or a GroupKFold")
        return splits

    def plot(self, path: PlotPath = None) -> "Figure":
        """Draw the search, the scores on unseen rows and the features, and save the figure if a `path` is given."""
        check_is_fitted(self, "support_")
        return self.selection_.plot(path)

    def _get_support_mask(self) -> Masks:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
