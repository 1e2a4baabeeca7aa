"""`BoltzmannClassifier`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.boltzmann.bits import Signs, is_missing
from lehr.boltzmann.phases import settled_means
from lehr.estimators.networks import Networked
from lehr.estimators.patterns import Columns
from lehr.numerics.random import stream
from lehr.run.calls import CheckpointPath


class BoltzmannClassifier(ClassifierMixin, Networked):  # type: ignore[misc]
    """A Boltzmann machine with a group of units for the classes, after those of the features.

    Args:
        training: "joint" learns the features' distribution too, and so can integrate out those that are missing.
            "conditional" spends the network on the classes alone, and refuses missing features.

    The other arguments are those of `BoltzmannMachine`.

    >>> model = BoltzmannClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"])
    >>> model.predict([[0, 1]]).tolist(), model.predict_proba([[0, np.nan]]).round(2).tolist()
    (['differ'], [[0.5, 0.5]])
    """

    def __init__(
        self,
        n_hidden: int | None = None,
        *,
        training: str = "joint",
        connections: Any = "auto",
        groups: Any = None,
        shared: Any = None,
        method: str = "auto",
        weight_decay: float | None = None,
        validation: float | None = None,
        epochs: float | None = None,
        seconds: float | None = None,
        batch_size: int = 64,
        learning_rate: float | None = None,
        binarize: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden, self.connections, self.groups, self.shared = n_hidden, connections, groups, shared
        self.training, self.method, self.weight_decay, self.validation = training, method, weight_decay, validation
        self.epochs, self.seconds, self.batch_size, self.learning_rate = epochs, seconds, batch_size, learning_rate
        self.binarize, self.random_state, self.n_jobs = binarize, random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: CheckpointPath = None) -> Self:
        """`checkpoint` is a file that is saved every few seconds, and from which the same fit resumes."""
        with self._fitting() as settings:
            _refuse_unlabelled(y)
            y = validate_data(self, y=y)
            columns, features = Columns.of(self, X)
            check_consistent_length(features, y)
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            self._conditional = one_of("training", self.training, ("joint", "conditional")) == "conditional"
            self._refuse_guesses(features)
            labels = np.where(codes[:, None] == np.arange(len(self.classes_)), np.int8(1), np.int8(-1))
            patterns = np.c_[features, labels]
            outputs = slice(features.shape[1], patterns.shape[1]) if self._conditional else None
            return self._fit(settings, columns, patterns, sample_weight, outputs, checkpoint)

    def predict_proba(self, X: Any, ruled_out: Any = None) -> NDArray[np.float64]:
        """The chance of each class. Missing features, and categories that the fit never saw, are integrated out.

        `ruled_out` lists classes that no row can have, or is a boolean matrix with a column for each class.
        """
        rows = self._read(X)[0]
        first = rows.shape[1] - len(self.classes_)
        self._refuse_guesses(rows[:, :first])
        rows[:, first:] = -self._barred(ruled_out, len(rows)).view(np.int8)
        if self._conditional and self.method_ == "mean-field":
            # Such weights are tuned to the deterministic network, and the stochastic one may not agree with it.
            means = settled_means(self._inference.network, rows, stream(self.seed_))
        else:
            means = self._inference.weigh(rows, self._threads)[1]
        chances = np.maximum(1 + means[:, first:], 0) * (rows[:, first:] == 0)
        return chances / chances.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def predict(self, X: Any, ruled_out: Any = None) -> NDArray[Any]:
        chances = self.predict_proba(X, ruled_out)
        return self.classes_[chances.argmax(axis=1)]  # type: ignore[no-any-return]

    def _barred(self, ruled_out: Any, count: int) -> NDArray[np.bool_]:
        classes, shape = self.classes_.tolist(), (count, len(self.classes_))
        if np.ndim(ruled_out) == 2:
            barred = np.array(ruled_out)
            if barred.shape != shape or barred.dtype != bool:
                raise InputError(
                    f"as a matrix, ruled_out must be booleans of shape {shape}, "
                    f"not {barred.dtype} of shape {barred.shape}"
                )
        else:
            single = isinstance(ruled_out, str) or not np.iterable(ruled_out)
            listed = [] if ruled_out is None else [ruled_out] if single else list(ruled_out)
            if strangers := [each for each in listed if each not in classes]:
                raise InputError(f"ruled_out has {strangers[0]!r}, which is not one of the classes {classes!r:.200}")
            barred = np.tile([each in listed for each in classes], (count, 1))
        if barred.all(axis=1).any():
            raise InputError(f"ruled_out leaves no class for row {barred.all(axis=1).argmax()}")
        return barred

    def _refuse_guesses(self, features: Signs) -> None:
        if self._conditional and not features.all():
            raise InputError(
                f"row {features.all(axis=1).argmin()} has a missing value (NaN) or a new category. "
                "Conditional training does not learn how features vary, so it could only guess; use training='joint'"
            )

    def _visible_names(self) -> list[str]:
        return [*super()._visible_names(), *(f"class {each}" for each in self.classes_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.training != "conditional"
        return tags

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"classes": self.classes_.tolist(), "conditional": self._conditional}

    @classmethod
    def _restored(cls, entries: dict[str, Any]) -> Self:
        model = super()._restored(entries)
        model.classes_, model._conditional = np.array(entries["classes"]), bool(entries["conditional"])
        if model._columns.variables.n_units + len(model.classes_) != entries["n_visible"]:
            raise InputError("the model is damaged: its classes do not fit its units")
        return model


def _refuse_unlabelled(y: Any) -> None:
    """Among text, NumPy would make a class of NaN, and fail to sort `None`."""
    if y is not None and any(gaps := [*map(is_missing, np.asarray(y, object).ravel().tolist())]):
        raise InputError(f"y has NaN or no class in row {gaps.index(True)}; drop such rows")
