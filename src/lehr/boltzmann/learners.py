"""The two ways to follow a gradient: L-BFGS on all patterns, and Adam on batches."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.adam import BIAS_HASTE, Adam
from lehr.boltzmann.annealing import CHECKUP_SECONDS
from lehr.boltzmann.batches import Batches
from lehr.boltzmann.climb import Ascent, Climb
from lehr.boltzmann.course import Settings, diverged
from lehr.boltzmann.gradients import Contrast, PseudoLikelihood
from lehr.boltzmann.holdout import MOST_CHECKED
from lehr.boltzmann.inference import weighing_seconds
from lehr.boltzmann.lesson import Lesson
from lehr.boltzmann.network import Network
from lehr.numerics.random import stream
from lehr.run.budget import MAX_STEPS

_QUICKLY_COUNTED = 22
_WEIGHING_SECONDS, _FEWEST_CHECKED = 1.0, 8
_TRIAL_PASSES, _FINAL_PASSES, _TOLERANCE = 110, 1100, 1e-9
_RESTARTS, _RESTART_SECONDS = 8, 2.0
# These are for units with one link, and shrink with the root of the number.
_RATE, _NARROWEST_PRIOR = 0.05, 0.3
# Over the number of units, this is about the rate at which plain gradient steps stay stable. Tiny networks need it.
_STABLE_RATE = 0.5
# A cause that many units share costs a hidden unit few weights, so those decay less and are used for it first.
# In a large network that goes only so far, as strong hidden units slow the chains.
_HIDDEN_DECAY, _LARGE_HIDDEN_DECAY, _LARGE = 0.1, 0.5, 64


class _Learner:
    patience, usual_prior, caution, converges = 2, 1.0, 0.0, False

    def __init__(self, lesson: Lesson, gradient: Contrast | PseudoLikelihood, settings: Settings, dtype: type) -> None:
        self._lesson, self._gradient, self._settings = lesson, gradient, settings
        self._generator, self._dtype = stream(settings.seed, 1), dtype
        self._network, self.epochs, self._final = lesson.blank_network().copy(dtype), 0.0, False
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
        network = self._network.copy()
        return self._lesson.surveyed(network, self._settings.seed) if self._final else network

    def curve(self) -> list[tuple[float, float, float]]:
        return []

    def resume(self, model: Network) -> None:
        self._network = model.copy(self._dtype)

    def log_likelihoods(self, model: Network, at: NDArray[np.intp]) -> NDArray[np.float64]:
        return self._lesson.log_likelihoods(model, at, self._settings.seed, self._settings.budget.threads)


class WholeLearner(_Learner):
    """L-BFGS, for a gradient of all patterns that has no noise. A stretch keeps the best of one or more climbs."""

    converges = True

    def __init__(self, lesson: Lesson, gradient: Contrast | PseudoLikelihood, settings: Settings) -> None:
        super().__init__(lesson, gradient, settings, np.float64)
        self.step_seconds = gradient.seconds(len(lesson.weights))
        # Hidden units may find a pattern only once the decay is slight.
        self.patience = 100 if lesson.wiring.size > lesson.wiring.n_visible else 1
        self._pairs = np.nonzero(np.triu(lesson.wiring.links))
        # The best of the stretch's earlier climbs, if there is one, and the present climb.
        self._climbs: list[Climb] = []

    def begin(self, weights: NDArray[np.float64], decay: float, epochs: float | None, *, final: bool) -> int:
        self._at, self._final, self._earlier = np.flatnonzero(weights), final, self.epochs
        self._shares = weights[self._at] / weights.sum()
        self._decays = decay * np.r_[self._decaying[self._pairs], np.zeros(len(self._centres))]
        # The first pass only finds the slope at the start.
        self._passes = 1 + (math.ceil(epochs) if epochs else _FINAL_PASSES if final else _TRIAL_PASSES)
        fresh = final and not self.epochs and self._lesson.wiring.size > self._lesson.wiring.n_visible
        starts = int(min(max(_RESTART_SECONDS / (_TRIAL_PASSES * self.step_seconds), 1), _RESTARTS)) if fresh else 1
        self._origin, self._starts_left = self._network, starts
        self._climbs = [self._new_climb()]
        return min(starts * self._passes, MAX_STEPS)

    def advance(self, first: int, last: int, total: int) -> bool:
        over = False
        for _ in range(first, last):
            climb = self._climbs[-1]
            climb.try_step()
            if climb.done or climb.passes == self._passes:
                if over := not self._starts_left:
                    break
                self._climbs = [self._best, self._new_climb()]
        self.epochs = self._earlier + max(self._best.passes - 1, 0)
        return over

    def model(self) -> Network:
        if self._climbs:
            self._network = self._unpacked(self._best.point)
            # Rounding could part weights that had the same start and the same slopes.
            self._lesson.wiring.share(self._network.weights, self._network.biases)
        return super().model()

    def curve(self) -> list[tuple[float, float, float]]:
        return self._best.curve.rows() if self._climbs else []

    def ascent(self, point: NDArray[np.float64]) -> Ascent:
        """The mean log-likelihood, less the penalty, at a point that lists the links and the biases."""
        value, weights, biases = self._gradient(self._unpacked(point), self._at, self._shares, self._centres)
        self._lesson.wiring.share(weights, biases)
        pull = self._decays * point
        return value - float(pull @ point) / 2, value, np.r_[weights[self._pairs], biases] - pull, None

    @property
    def _best(self) -> Climb:
        return max(self._climbs, key=lambda climb: climb.value)

    def _new_climb(self) -> Climb:
        self._starts_left -= 1
        self._lesson.wake_hidden(network := self._origin.copy(), self._generator)
        start = np.r_[network.weights[self._pairs], network.biases + network.weights @ self._centres]
        return Climb(self.ascent, start, _TOLERANCE * self._lesson.wiring.n_visible, self.step_seconds)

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
        self._final = final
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
