"""The two ways to follow a gradient: L-BFGS on all patterns, and Adam on batches."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.adam import BIAS_HASTE, Adam
from lehr.boltzmann.annealing import CHECKUP_SECONDS
from lehr.boltzmann.batches import Batches
from lehr.boltzmann.course import MOST_CHECKED, Settings, diverged
from lehr.boltzmann.gradients import Contrast, PseudoLikelihood
from lehr.boltzmann.inference import weighing_seconds
from lehr.boltzmann.lesson import Lesson
from lehr.boltzmann.network import Network
from lehr.run.budget import now
from lehr.run.interrupt import is_stopping
from lehr.run.random import stream

_QUICKLY_COUNTED = 22
_WEIGHING_SECONDS, _FEWEST_CHECKED = 1.0, 8
_TRIAL_ITERATIONS, _FINAL_ITERATIONS = 100, 1000
_RESTARTS, _RESTART_SECONDS = 8, 2.0
# These are for units with one link, and shrink with the root of the number.
_RATE, _NARROWEST_PRIOR = 0.05, 0.3
# Over the number of units, this is about the rate at which plain gradient steps stay stable. Tiny networks need it.
_STABLE_RATE = 0.5
# A cause that many units share costs a hidden unit few weights, so those decay less and are used for it first.
# In a large network that goes only so far, as strong hidden units slow the chains.
_HIDDEN_DECAY, _LARGE_HIDDEN_DECAY, _LARGE = 0.1, 0.5, 64


class _Learner:
    patience, usual_prior, caution = 2, 1.0, 0.0

    def __init__(self, lesson: Lesson, gradient: Contrast | PseudoLikelihood, settings: Settings, dtype: type) -> None:
        self._lesson, self._gradient, self._settings = lesson, gradient, settings
        self._generator, self._dtype = stream(settings.seed, 1), dtype
        self._network, self.epochs = lesson.blank_network().copy(dtype), 0.0
        # Tied biases could not each take up their own part.
        self._centres = (lesson.centres * (not lesson.wiring.shares_biases)).astype(dtype)
        # Rows with many gaps are slow to weigh, so that fewer of them must do.
        row_seconds = weighing_seconds(lesson.wiring, lesson.clamped[:, : lesson.wiring.n_visible])
        self.checked_rows = int(np.clip(_WEIGHING_SECONDS / row_seconds, _FEWEST_CHECKED, MOST_CHECKED))
        self.checkup_seconds = max(
            2 * CHECKUP_SECONDS * 2.0 ** min(lesson.wiring.size - _QUICKLY_COUNTED, 0) + 0.003,
            2 * row_seconds * min(self.checked_rows, len(lesson.weights)),
        )
        visible = np.arange(lesson.wiring.size) < lesson.wiring.n_visible
        hidden_decay = _LARGE_HIDDEN_DECAY if lesson.wiring.size > _LARGE else _HIDDEN_DECAY
        self._decaying: NDArray[Any] = np.where(visible & visible[:, None], 1, hidden_decay).astype(dtype)
        lesson.wiring.share(self._decaying, np.zeros(len(visible)))
        self._scale = 1 / math.sqrt(max(lesson.wiring.links.sum() / lesson.wiring.size, 1))
        self.narrowest_prior = _NARROWEST_PRIOR * self._scale

    def model(self) -> Network:
        return self._lesson.surveyed(self._network.copy(), self._settings.seed)

    def resume(self, model: Network) -> None:
        self._network = model.copy(self._dtype)

    def log_likelihoods(self, model: Network, at: NDArray[np.intp]) -> NDArray[np.float64]:
        return self._lesson.log_likelihoods(model, at, self._settings.seed, self._settings.budget.threads)


class WholeLearner(_Learner):
    """L-BFGS, for a gradient of all patterns that has no noise. Its one step goes all the way."""

    def __init__(self, lesson: Lesson, gradient: Contrast | PseudoLikelihood, settings: Settings) -> None:
        super().__init__(lesson, gradient, settings, np.float64)
        self.step_seconds = _TRIAL_ITERATIONS * gradient.seconds(len(lesson.weights))
        # Hidden units may find a pattern only once the decay is slight.
        self.patience = 100 if lesson.wiring.size > lesson.wiring.n_visible else 1
        self._pairs = np.nonzero(np.triu(lesson.wiring.links))

    def begin(self, weights: NDArray[np.float64], decay: float, epochs: float | None, *, final: bool) -> None:
        self._at, self._decay = np.flatnonzero(weights), decay
        self._shares = weights[self._at] / weights.sum()
        self._iterations = math.ceil(epochs) if epochs else _FINAL_ITERATIONS if final else _TRIAL_ITERATIONS
        fresh = final and not self.epochs and self._lesson.wiring.size > self._lesson.wiring.n_visible
        self._starts = int(min(max(_RESTART_SECONDS / self.step_seconds, 1), _RESTARTS)) if fresh else 1

    def advance(self, first: int, last: int, total: int) -> list[tuple[float, float, float]]:
        ends = [self._descend() for _ in range(self._starts)]
        _, point, progress = min(ends, key=lambda end: end[0])
        self._network, self.epochs = self._unpacked(point), self.epochs + len(progress)
        # Rounding could part weights that had the same start and the same slopes.
        self._lesson.wiring.share(self._network.weights, self._network.biases)
        return progress

    def _descend(self) -> tuple[float, NDArray[np.float64], list[tuple[float, float, float]]]:
        from scipy import optimize

        progress: list[tuple[float, float, float]] = []

        def look_up(intermediate_result: Any) -> None:
            point = intermediate_result.x
            progress.append(
                (self.epochs + len(progress) + 1, now(), self._pull(point) @ point / 2 - intermediate_result.fun)
            )
            if is_stopping():
                raise StopIteration

        self._lesson.wake_hidden(network := self._network.copy(), self._generator)
        start = np.r_[network.weights[self._pairs], network.biases + network.weights @ self._centres]
        options = {"maxiter": self._iterations, "maxcor": 20, "ftol": 1e-9, "gtol": 1e-6}
        end = optimize.minimize(self.loss, start, jac=True, method="L-BFGS-B", callback=look_up, options=options)
        return end.fun, end.x, progress

    def loss(self, point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Minus the penalised mean log-likelihood and its gradient, at a point that lists the links and the biases."""
        value, weights, biases = self._gradient(self._unpacked(point), self._at, self._shares, self._centres)
        self._lesson.wiring.share(weights, biases)
        pull = self._pull(point)
        return float(pull @ point) / 2 - value, pull - np.r_[weights[self._pairs], biases]

    def _pull(self, point: NDArray[np.float64]) -> NDArray[np.float64]:
        """The gradient of the penalty."""
        return self._decay * np.r_[self._decaying[self._pairs], np.zeros(len(self._centres))] * point  # type: ignore[no-any-return]

    def _unpacked(self, point: NDArray[np.float64]) -> Network:
        wiring = self._lesson.wiring
        weights = np.zeros(wiring.links.shape)
        weights[self._pairs] = weights.T[self._pairs] = point[: -wiring.size]
        return Network(wiring, weights, point[-wiring.size :] - weights @ self._centres, self._lesson.leanings)


class BatchLearner(_Learner):
    """Adam on batches, at a rate that falls to zero in each stretch."""

    def __init__(self, lesson: Lesson, gradient: Contrast, settings: Settings) -> None:
        super().__init__(lesson, gradient, settings, np.float32)
        size = lesson.wiring.size
        self.step_seconds = gradient.seconds(settings.batch_size) + 6e-9 * size**2
        self._rate = settings.learning_rate or max(_RATE * self._scale, _STABLE_RATE / size)
        self._adams, self._half_links = (Adam(size**2), Adam(size)), lesson.wiring.links * np.float32(0.5)

    def begin(self, weights: NDArray[np.float64], decay: float, epochs: float | None, *, final: bool) -> int:
        self._batches, self._decay = Batches(weights, self._settings.batch_size, self._generator), decay
        self._lesson.wake_hidden(self._network, self._generator)
        return self._batches.steps(epochs, self.step_seconds, final=final)

    def advance(self, first: int, last: int, total: int) -> None:
        self._batches.advance(first, last, total, self._train, (self._network.weights, self._network.biases))
        self.epochs += (last - first) / self._batches.per_epoch

    def _train(self, batches: NDArray[np.intp], shares: NDArray[np.float64]) -> None:
        network = self._network
        for at, rate in zip(batches, self._rate * shares, strict=True):
            _, weights, biases = self._gradient(network, at, np.full(len(at), 1 / len(at)), self._centres)
            # A product of matrices is symmetric only to within rounding, which Adam would magnify.
            weights = (weights + weights.T) * self._half_links
            network.wiring.share(weights, biases)
            changes = self._adams[0].changes(network.weights * self._decaying, weights, rate, self._decay)
            network.weights += changes
            network.biases += (
                self._adams[1].changes(network.biases, biases, rate * BIAS_HASTE, 0) - changes @ self._centres
            )

    def model(self) -> Network:
        if not self._lesson.is_explained_by(self._network):
            raise diverged(self._rate)
        return super().model()
