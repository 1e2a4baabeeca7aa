"""`RBM`."""

from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lehr.base.errors import InputError
from lehr.base.options import one_of, whole_number
from lehr.boltzmann.annealing import RUNS
from lehr.boltzmann.bits import CODINGS, Coding, Signs, unmasked
from lehr.boltzmann.course import HISTORY, Course
from lehr.boltzmann.rbm.learner import METHODS, RbmLearner, blank_rbm
from lehr.boltzmann.rbm.model import Rbm, lists_of
from lehr.boltzmann.saving import stored_array
from lehr.estimators.conventions import PlotPath
from lehr.estimators.learning import Generative, read_only, stored_fantasies
from lehr.estimators.patterns import numbers_of, signs_of
from lehr.run.calls import CheckpointPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lehr.binary.problems import Ising

MAX_WEIGHTS = 2**27
_VECTORS = ("visible_biases", "hidden_biases", "leanings")
# What `set_params` may change between calls of `partial_fit`.
_STREAMING_OPTIONS = ("method", "batch_size", "learning_rate", "weight_decay")


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Generative):  # type: ignore[misc]
    """A restricted Boltzmann machine: links join visible and hidden units only (Smolensky, 1986).

    Args:
        n_hidden: How many hidden units.
        method: The free phase's chains are "persistent", or "tempered" on ladders of temperatures.

    The other arguments are those of `BoltzmannMachine`. Patterns may be a sparse matrix, and have no missing values.

    Attributes:
        components_, intercept_visible_, intercept_hidden_: W, a and b, where visible bits v and hidden bits h have the
            weight exp(hᵀWv + aᵀv + bᵀh).
    """

    def __init__(
        self,
        n_hidden: int = 256,
        *,
        method: str = "persistent",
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
        self.n_hidden, self.method, self.weight_decay, self.validation = n_hidden, method, weight_decay, validation
        self.epochs, self.seconds, self.batch_size, self.learning_rate = epochs, seconds, batch_size, learning_rate
        self.binarize, self.random_state, self.n_jobs = binarize, random_state, n_jobs

    def fit(self, X: Any, y: Any = None, *, checkpoint: CheckpointPath = None) -> Self:
        """`checkpoint` is a file that is saved every few seconds, and from which the same fit resumes."""
        with self._fitting() as settings:
            (patterns, coding), method = self._patterns(X, reset=True), one_of("method", self.method, METHODS)
            lists, weights = lists_of(patterns), np.ones(patterns.shape[0])
            with settings.sitting(self._given(X=patterns), checkpoint, lists, weights) as (settings, call):
                learner = RbmLearner(self._blank(patterns, call.seed), patterns, method, settings, lists=lists)
                course = Course(learner, weights, settings)
                self._rbm, stop = course.run(call)
            self._coding, self._updates = coding, cast(RbmLearner, course.learner).updates
            self._streaming: tuple[RbmLearner, dict[str, Any]] | None = None
            return self._note_fit(settings.seed, course.decay, course.history, stop)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one pass over X, at a rate that falls slowly from call to call."""
        fitted = self.__sklearn_is_fitted__()
        patterns, coding = self._patterns(X, reset=not fitted)
        options = {name: getattr(self, name) for name in _STREAMING_OPTIONS}
        if fitted and self._streaming and self._streaming[1] == options:
            learner = self._streaming[0]
        else:
            settings, method = self._settings(), one_of("method", self.method, METHODS)
            start, updates = (self._rbm, self._updates) if fitted else (self._blank(patterns, settings.seed), 0)
            learner = RbmLearner(start, patterns, method, settings, updates)
        # A learner that fails is dropped, and the model stays as it was.
        self._streaming = None
        self._rbm = learner.stream(patterns)
        self._streaming = learner, options
        self._updates, self._coding = learner.updates, self._coding if fitted else coding
        return self._note_fit(learner.seed, learner.decay, self.history_ if fitted else np.zeros(0, HISTORY))

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The chance that each hidden unit is on."""
        check_is_fitted(self)
        return self._rbm.features(self._patterns(X)[0], self._threads)

    @property
    def components_(self) -> NDArray[np.float32]:
        return read_only(self._rbm.weights)

    @property
    def intercept_visible_(self) -> NDArray[np.float32]:
        return read_only(self._rbm.visible_biases)

    @property
    def intercept_hidden_(self) -> NDArray[np.float32]:
        return read_only(self._rbm.hidden_biases)

    def to_ising(self) -> "Ising":
        """The visible and then the hidden units as spins, which at temperature 1 have the same distribution."""
        from lehr.binary.problems import Qubo

        check_is_fitted(self)
        rbm = self._rbm
        blocks = [
            [sparse.diags_array(rbm.visible_biases), rbm.weights.T],
            [None, sparse.diags_array(rbm.hidden_biases)],
        ]
        return Qubo(-sparse.block_array(blocks, dtype=np.float64)).to_ising()

    def plot_weights(self, path: PlotPath = None, *, shape: tuple[int, int] | None = None) -> "Figure":
        """Draw each hidden unit's weights as a picture of a `shape`, by default square."""
        from lehr.plots.networks import plot_tiles

        check_is_fitted(self)
        return plot_tiles(self._rbm.weights, shape, path)

    def _patterns(self, X: Any, *, reset: bool = False) -> tuple[Any, Coding]:
        """A CSR array that stores only the units that are on."""
        options = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": "allow-nan"}
        X = validate_data(self, unmasked(X), reset=reset, **options)
        # A list with `None` in it comes through as objects.
        X = X.astype(float) if X.dtype == object else X
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            X.sum_duplicates()
            if (self.binarize or 0) < 0:
                raise InputError("with a sparse matrix, binarize must not be negative")
        signs, coding = signs_of(X.data if sparse.issparse(X) else X, self.binarize)
        if sparse.issparse(X) and coding == "±1" and X.nnz < X.shape[0] * X.shape[1]:
            raise InputError("X has −1, and cells that are not stored are 0. A sparse matrix must hold 0 and 1")
        if not signs.all():
            raise InputError(
                "X has NaN, and an RBM takes no missing values; BoltzmannMachine(connections='restricted') does"
            )
        on = np.flatnonzero(signs > 0)
        bounds, units = (
            (X.indptr, X.indices[on]) if sparse.issparse(X) else (np.arange(len(X) + 1) * X.shape[1], on % X.shape[1])
        )
        return sparse.csr_array((np.ones(len(on), np.float32), units, np.searchsorted(on, bounds)), X.shape), coding

    def _blank(self, patterns: Any, seed: int) -> Rbm:
        n_hidden = whole_number("n_hidden", self.n_hidden, 1)
        if (weights := max(n_hidden, 64) * max(patterns.shape[1], 64)) > MAX_WEIGHTS:
            raise InputError(f"the RBM would hold {weights:,} weights, and the limit is {MAX_WEIGHTS:,}")
        return blank_rbm(patterns, n_hidden, seed)

    @property
    def _model(self) -> Rbm:
        return self._rbm

    @property
    def _n_visible(self) -> int:
        return len(self._rbm.visible_biases)

    @property
    def _n_features_out(self) -> int:
        return len(self._rbm.hidden_biases)

    def _log_sums(self, X: Any) -> NDArray[np.float64]:
        return self._rbm.log_sums(self._patterns(X)[0], self._threads)

    def _written(self, states: Signs) -> Any:
        return numbers_of(states > 0, self._coding, self.binarize)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags

    def _stored(self) -> dict[str, Any]:
        entries = super()._stored() | {"coding": self._coding, "updates": self._updates}
        return entries | {name: getattr(self._rbm, name) for name in ("weights", *_VECTORS, "fantasies", "least_log_z")}

    @classmethod
    def _restored(cls, entries: dict[str, Any]) -> Self:
        model, n_hidden = super()._restored(entries), whole_number("n_hidden", len(entries["weights"]), 1)
        shapes = (n_hidden, model.n_features_in_), (model.n_features_in_,), (n_hidden,), (model.n_features_in_,)
        weights, visible, hidden, leanings = (
            stored_array(entries, *each).astype(np.float32) for each in zip(("weights", *_VECTORS), shapes, strict=True)
        )
        fantasies = stored_fantasies(entries, (RUNS, model.n_features_in_))
        model._rbm = Rbm(weights, visible, hidden, leanings, fantasies, float(entries["least_log_z"]))
        model._coding = one_of("coding", entries["coding"], CODINGS)  # type: ignore[assignment]
        model._updates, model._streaming = whole_number("updates", entries["updates"], 0), None
        return model
