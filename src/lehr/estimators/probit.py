"""`ProbitClassifier`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from lehr.api.samples import tails_of
from lehr.base.errors import InputError
from lehr.estimators.conventions import pass_on_ctrl_c, seed_of, threads_of, undone_on_error
from lehr.estimators.features import design_matrix, training_columns
from lehr.probit.fitting import fit_probit
from lehr.probit.posterior import probabilities
from lehr.run.calls import CheckpointPath


class ProbitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian probit regression for two classes: the second has the chance Φ(intercept + x · coefficients).

    Columns of text or categories get a coefficient for each category but the first.

    Args:
        prior_scale: The standard deviation of the normal prior on the effect of one standard deviation of a column, and
            on the intercept at the columns' means.
        draws: How many draws to keep from each chain.
        chains: How many chains to run.
        random_state: A seed. By default one is drawn.
        n_jobs: How many threads to use; by default, one for each core.

    Attributes:
        samples_: The posterior draws of the intercept and the coefficients, in the columns' own units.
        intercept_, coef_: Their means.
        classes_: The two classes.
    """

    def __init__(
        self,
        prior_scale: float = 2.5,
        *,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior_scale, self.draws, self.chains = prior_scale, draws, chains
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, *, checkpoint: CheckpointPath = None, executor: Any = None) -> Self:
        """`checkpoint` and `executor` are as in `lehr.solve`."""
        with undone_on_error(self, "samples_"):
            return self._fit(X, y, checkpoint, executor)

    def _fit(self, X: Any, y: Any, checkpoint: CheckpointPath, executor: Any) -> Self:
        names, columns, y = training_columns(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            found = f"{len(self.classes_)} class{'es' * (len(self.classes_) > 1)}"
            raise InputError(f"Only binary classification is supported, and y has {found}")
        options = {
            "draws": self.draws,
            "chains": self.chains,
            "seed": seed_of(self.random_state),
            "threads": threads_of(self.n_jobs),
            "checkpoint": checkpoint,
            "executor": executor,
        }
        self._design, samples = fit_probit(names, columns, y == self.classes_[1], self.prior_scale, **options)
        if samples.values.size:
            means = samples.draws.mean(axis=(0, 1))
            self.samples_, self.intercept_, self.coef_ = samples, means[:1], means[None, 1:]
        pass_on_ctrl_c(samples.stop)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The chance of each class, averaged over the posterior."""
        return self._probabilities(X, ())

    def predict(self, X: Any) -> NDArray[Any]:
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]  # type: ignore[no-any-return]

    def predict_interval(self, X: Any, level: float = 0.95) -> NDArray[np.float64]:
        """For each row, the ends of the central interval that holds the second class's chance with this probability."""
        return self._probabilities(X, tails_of(level))[:, 2:]

    def _probabilities(self, X: Any, quantiles: tuple[float, ...]) -> NDArray[np.float64]:
        check_is_fitted(self, "samples_")
        return probabilities(self.samples_, design_matrix(self, X, self._design), quantiles)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
