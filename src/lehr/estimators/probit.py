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
from lehr.probit.fitting import fit_probit, probabilities
from lehr.run.calls import CheckpointPath


class ProbitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian probit regression for two classes: the second has the probability Φ(intercept + x · coefficients).

    Columns of text or categories get a coefficient for each category but the first.

    Args:
        prior_scale: The standard deviation of the normal prior on the effect of one standard deviation of a column, and
            on the intercept at the columns' means.
        draws: How many draws to keep from each chain.
        chains: How many chains to run.
        categorical: Names or indices of columns to take as categories, though they hold numbers, dates or identifiers.
        keep: Names or indices of columns to use though they look like row numbers, identifiers or dates.
        random_state: A seed. By default one is drawn.
        n_jobs: How many threads to use; by default, one for each core.

    Attributes:
        samples_: The posterior draws of the intercept and the coefficients, in the columns' own units.
        intercept_: The intercept's posterior mean, of shape (1,).
        coef_: The coefficients' posterior means, of shape (1, coefficients), in the order of `samples_.labels[1:]`.
        classes_: The two classes, sorted.
        columns_: How each column was taken, by name: its `kind`, its `categories`, and the `reason` if it was left out.
        n_features_in_: The number of columns seen by `fit`.
        feature_names_in_: Their names, if it was given a data frame.
    """

    def __init__(
        self,
        prior_scale: float = 2.5,
        *,
        draws: int = 1000,
        chains: int = 4,
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior_scale, self.draws, self.chains = prior_scale, draws, chains
        self.categorical, self.keep = categorical, keep
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, *, checkpoint: CheckpointPath = None, executor: Any = None) -> Self:
        """Sample the posterior with NUTS. Ctrl-C raises `KeyboardInterrupt`, and keeps the draws made so far.

        Args:
            X: A data frame, an array or a list of rows, of numbers or text, with no missing values.
            y: Each row's class, one of two.
            checkpoint: A file that is saved every few seconds. The same call resumes from it.
            executor: A `concurrent.futures.Executor`, a Dask client or the module `ray`, to spread the chains over.
        """
        with undone_on_error(self, "samples_"):
            names, columns, y = training_columns(self, X, y)
            check_classification_targets(y)
            self.classes_ = np.unique(y)
            if len(self.classes_) != 2:
                found = "1 class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
                raise InputError(f"Only binary classification is supported, and y has {found}")
            self._design, samples = fit_probit(
                names,
                columns,
                y == self.classes_[1],
                self.prior_scale,
                draws=self.draws,
                chains=self.chains,
                seed=seed_of(self.random_state),
                threads=threads_of(self.n_jobs),
                checkpoint=checkpoint,
                executor=executor,
            )
            if samples.values.size:
                means = samples.draws.mean(axis=(0, 1))
                self.samples_, self.intercept_, self.coef_ = samples, means[:1], means[None, 1:]
        pass_on_ctrl_c(samples.stop)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The posterior predictive probability of each class, for each row of `X`."""
        return self._probabilities(X, ())

    def predict(self, X: Any) -> NDArray[Any]:
        """The more probable class for each row of `X`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]  # type: ignore[no-any-return]

    def predict_interval(self, X: Any, level: float = 0.95) -> NDArray[np.float64]:
        """For each row of `X`, the central interval that holds the second class's probability, at this `level`."""
        return self._probabilities(X, tails_of(level))[:, 2:]

    def _probabilities(self, X: Any, quantiles: tuple[float, ...]) -> NDArray[np.float64]:
        check_is_fitted(self, "samples_")
        return probabilities(self.samples_, design_matrix(self, X, self._design), quantiles)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
