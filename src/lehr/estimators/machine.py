"""`BoltzmannMachine`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.options import flag
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.inference import Inference
from lehr.estimators.learning import GenerativeEstimator
from lehr.estimators.networks import NetworkEstimator
from lehr.estimators.patterns import PatternColumns
from lehr.run.calls import CheckpointPath


class BoltzmannMachine(NetworkEstimator, GenerativeEstimator):
    """A network of binary units that learns the distribution of patterns (Ackley, Hinton and Sejnowski, 1985).

    Patterns are 0/1, ±1 or booleans, with NaN where a value is missing. Columns of text or categories become groups.

    Args:
        n_hidden: How many hidden units. By default as many as are visible, but from 4 to 32.
        connections: "full"; "semi-restricted", with no links among hidden units; "restricted", with none among visible
            ones either; or a matrix that marks the links. "auto" is full up to 3 hidden units, then semi-restricted.
        groups: Lists of units of which exactly one is on, such as the columns of a one-hot code.
        shared: Lists of (i, j) links that share one weight. (i, i) stands for the bias of unit i.
        method: "exact", "persistent", "annealed", "mean-field" or "pseudo-likelihood". "auto" is "exact" where a
            gradient takes under 4 ms, and otherwise "persistent".
        weight_decay: The L2 penalty on half the sum of squared weights, beside the mean log-likelihood. By default
            validation chooses it.
        validation: The share of rows held out to choose the decay. By default 0.2, or none if `epochs` is given.
        epochs: How many passes to make. By default that follows from the sizes.
        seconds: How long to learn for.
        batch_size: The rows in a mini-batch.
        learning_rate: Adam's first rate, which falls to zero. By default it follows from the sizes.
        binarize: A threshold above which a number counts as on. Without it, numbers that are not bits are an error.
        random_state: A seed or a `RandomState`. By default a seed is drawn.
        n_jobs: How many threads: by default or with −1 one for each core, with −2 all but one, and so on.

    Attributes:
        method_: The method of learning that was used.
        history_: The learning curve: `epoch`, `seconds`, and the mean log-likelihood in `training` and `validation`.
        weight_decay_, seed_: The decay and the seed that were used.
        n_features_in_, feature_names_in_: The number of columns, and their names if X had any.

    >>> model = BoltzmannMachine(n_hidden=2).fit([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    >>> model.complete([[1, 1, np.nan], [np.nan, 0, 1]]).tolist()
    [[1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, checkpoint: CheckpointPath = None) -> Self:
        """Learn the distribution of the rows.

        Args:
            X: Rows of bits or categories, with NaN where a value is missing.
            y: Ignored.
            sample_weight: How many times each row counts.
            checkpoint: A file that is saved every few seconds, and from which the same fit resumes.
        """
        with self._fitting() as options:
            return self._fit(options, *PatternColumns.of(self, X), sample_weight, None, checkpoint)

    def complete_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability that each visible unit is on, given the rest of its row of `X`."""
        return (1 + self._means(self._read(X)[0])) / 2

    def complete(self, X: Any, *, draw: bool = False, random_state: Any = None) -> Any:
        """A copy of `X` in which each missing cell has its likeliest value.

        With `draw`, a row's missing cells are drawn together, so that they also agree with each other.
        `random_state` is a seed for that, in place of the model's.
        """
        rows, wiring = self._read(X)[0], self._inference.wiring
        if flag("draw", draw):
            signs = self._inference.draw_given(rows, self._generator(random_state), self._threads)
        else:
            means = self._means(rows)
            signs = np.where(means > 0, np.int8(1), np.int8(-1))
            for group in wiring.groups.listed():
                if group[0] < wiring.n_visible:
                    signs[:, group] = np.where(means[:, group].argmax(axis=1)[:, None] == np.arange(len(group)), 1, -1)
        return self._columns.filled(self, X, signs)

    def _means(self, rows: Signs) -> NDArray[np.float64]:
        means, gapped = rows.astype(float), (rows == 0).any(axis=1)
        means[gapped] = self._inference.marginalise(rows[gapped], self._threads)[1]
        return means

    @property
    def _model(self) -> Inference:
        return self._inference

    @property
    def _n_visible(self) -> int:
        return self._inference.wiring.n_visible

    def _log_sums(self, X: Any) -> NDArray[np.float64]:
        rows, unseen = self._read(X)
        return np.where(
            unseen.any(axis=1), -np.inf, self._inference.marginalise(rows, self._threads, with_means=False)[0]
        )

    def _written(self, states: Signs) -> Any:
        return self._columns.written(self, states[:, : self._n_visible])
