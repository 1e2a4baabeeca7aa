"""The optimisers of a Boltzmann machine: L-BFGS on all patterns, and Adam on mini-batches."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.adam import BIAS_RATE_FACTOR, Adam
from lehr.boltzmann.ais import VALIDATION_SECONDS
from lehr.boltzmann.batches import MiniBatches
from lehr.boltzmann.gradients import Contrast, PseudoLikelihood
from lehr.boltzmann.holdout import MOST_VALIDATED
from lehr.boltzmann.inference import marginal_seconds
from lehr.boltzmann.lbfgs import LbfgsRun, ValueAndGradient
from lehr.boltzmann.network import NetworkModel
from lehr.boltzmann.phases import SampledPhase
from lehr.boltzmann.saving import stored_array
from lehr.boltzmann.trainer import FitOptions, diverged
from lehr.boltzmann.training_set import TrainingPatterns
from lehr.numerics.random import stream
from lehr.run.budget import MAX_STEPS
from lehr.run.stages import RunSummary

_QUICKLY_ENUMERATED = 22
_MARGINAL_SECONDS, _FEWEST_VALIDATED = 1.0, 8
_TRIAL_PASSES, _FINAL_PASSES, _TOLERANCE = 110, 1100, 1e-9
_RESTARTS, _RESTART_SECONDS = 8, 2.0
# These are for units with one link, and shrink with the root of the number.
_RATE, _NARROWEST_PRIOR = 0.05, 0.3
# Over the number of units, this is about the rate at which plain gradient steps stay stable. Tiny networks need it.
_STABLE_RATE = 0.5
# A cause that many units share costs a hidden unit few weights, so those decay less and are used for it first.
# In a large network that goes only so far, as strong hidden units slow the chains.
_HIDDEN_DECAY, _LARGE_HIDDEN_DECAY, _LARGE = 0.1, 0.5, 64


class _NetworkTask:
    patience, usual_prior, overfit_penalty, converges = 2, 1.0, 0.0, False
    method: str

    def __init__(
        self, data: TrainingPatterns, gradient: Contrast | PseudoLikelihood, options: FitOptions, dtype: type
    ) -> None:
        self._data, self._gradient, self._options = data, gradient, options
        self._generator, self._dtype = stream(options.seed, 1), dtype
        self._network, self.epochs, self._final = data.blank_network().copy(dtype), 0.0, False
        # Tied biases could not each take up their own part.
        self._centres = (data.centres * (not data.wiring.shares_biases)).astype(dtype)
        # Rows with many gaps are slow to marginalise, so that fewer of them must do.
        row_seconds = marginal_seconds(data.wiring, data.clamped[:, : data.wiring.n_visible])
        self.validation_rows = int(np.clip(_MARGINAL_SECONDS / row_seconds, _FEWEST_VALIDATED, MOST_VALIDATED))
        self.validation_seconds = max(
            2 * VALIDATION_SECONDS * 2.0 ** min(data.wiring.size - _QUICKLY_ENUMERATED, 0) + 0.003,
            2 * row_seconds * min(self.validation_rows, len(data.weights)),
        )
        visible = np.arange(data.wiring.size) < data.wiring.n_visible
        hidden_decay = _LARGE_HIDDEN_DECAY if data.wiring.size > _LARGE else _HIDDEN_DECAY
        self._decay_factors: NDArray[Any] = np.where(visible & visible[:, None], 1, hidden_decay).astype(dtype)
        data.wiring.share(self._decay_factors, np.zeros(len(visible)))
        self._scale = 1 / math.sqrt(max(data.wiring.links.sum() / data.wiring.size, 1))
        self.narrowest_prior = _NARROWEST_PRIOR * self._scale

    def model(self) -> NetworkModel:
        network = self._network.copy()
        return self._data.prepared_for_ais(network, self._options.seed) if self._final else network

    def curve(self) -> list[tuple[float, float, float]]:
        return []

    def resume(self, model: NetworkModel) -> None:
        self._network = model.copy(self._dtype)

    def summary(self) -> RunSummary:
        return {"current": self.tables(self._network), "method": self.method, "restarts": 0}

    def restore(self, summary: RunSummary) -> None:
        self.resume(self.from_tables(summary["current"]))
        # The same stream again would repeat the batches and the starts already tried.
        self._generator = stream(self._options.seed, 1, math.ceil(self.epochs), summary["restarts"])
        if summary["stop"]:
            self.method = summary["method"]

    def tables(self, model: NetworkModel) -> RunSummary:
        return {name: getattr(model, name) for name in ("weights", "biases", "fantasies", "least_log_z")}

    def from_tables(self, tables: RunSummary) -> NetworkModel:
        wiring = self._data.wiring
        weights = stored_array(tables, "weights", wiring.links.shape)
        biases = stored_array(tables, "biases", (wiring.size,))
        return NetworkModel(wiring, weights, biases, self._data.base_biases, tables["fantasies"], tables["least_log_z"])

    def log_likelihoods(self, model: NetworkModel, at: NDArray[np.intp]) -> NDArray[np.float64]:
        return self._data.log_likelihoods(model, at, self._options.seed, self._options.budget.threads)


class LbfgsTask(_NetworkTask):
    """L-BFGS, for a gradient of all patterns that has no noise. A stage keeps the best of one or more runs."""

    converges = True

    def __init__(self, data: TrainingPatterns, gradient: Contrast | PseudoLikelihood, options: FitOptions) -> None:
        super().__init__(data, gradient, options, np.float64)
        self.step_seconds = gradient.seconds(len(data.weights))
        # Hidden units may find a pattern only once the decay is slight.
        self.patience = 100 if data.wiring.size > data.wiring.n_visible else 1
        self._pairs = np.nonzero(np.triu(data.wiring.links))
        # The best of the stage's earlier runs, if there is one, and the present run.
        self._runs: list[LbfgsRun] = []
        self._restarts = 0

    def begin(
        self, weights: NDArray[np.float64], decay: float, epochs: float | None, done: float, *, final: bool
    ) -> int:
        self._at, self._final, self._earlier = np.flatnonzero(weights), final, self.epochs
        self._shares = weights[self._at] / weights.sum()
        self._decays = decay * np.r_[self._decay_factors[self._pairs], np.zeros(len(self._centres))]
        # The first pass only finds the gradient at the start.
        self._passes = 1 + (math.ceil(epochs) if epochs else _FINAL_PASSES if final else _TRIAL_PASSES)
        if final and not self.epochs and self._data.wiring.size > self._data.wiring.n_visible:
            self._restarts = int(min(max(_RESTART_SECONDS / (_TRIAL_PASSES * self.step_seconds), 1), _RESTARTS)) - 1
        self._runs = [self._new_run(self._network.copy(), round(done))]
        self._first, self._done = self._runs[0], done
        return min((1 + self._restarts) * self._passes, MAX_STEPS)

    def advance(self, first: int, last: int, total: int) -> bool:
        over = False
        for _ in range(first, last):
            run = self._runs[-1]
            run.try_step()
            if run.done or run.passes >= self._limit:
                if over := not self._restarts:
                    break
                self._restarts -= 1
                self._runs = [self._best, self._new_run(self._data.blank_network(), 0)]
        self.epochs = self._earlier + max(self._best.passes - 1, 0)
        return over

    def model(self) -> NetworkModel:
        self._network = self._current()
        return super().model()

    def summary(self) -> RunSummary:
        summary: RunSummary = super().summary() | {"current": self.tables(self._current()), "restarts": self._restarts}
        if self._final:
            best, last = self._best, self._runs[-1]
            # Only the best run is saved, so an unfinished one that trails it is owed a new start.
            summary["restarts"] += int(last is not best and not last.done and last.passes < self._limit)
            summary["stage_epochs"] = max(best.passes - 1.0, 0.0) + (self._done if best is self._first else 0)
        return summary

    def restore(self, summary: RunSummary) -> None:
        super().restore(summary)
        self._restarts = summary["restarts"]

    def curve(self) -> list[tuple[float, float, float]]:
        return [(self._earlier + row[0], *row[1:]) for row in self._best.curve.rows()] if self._runs else []

    def evaluate(self, point: NDArray[np.float64]) -> ValueAndGradient:
        """The mean log-likelihood, less the penalty, at a point that lists the links and the biases."""
        value, weights, biases = self._gradient(self._unpacked(point), self._at, self._shares, self._centres)
        self._data.wiring.share(weights, biases)
        shrinkage = self._decays * point
        return value - float(shrinkage @ point) / 2, value, np.r_[weights[self._pairs], biases] - shrinkage, None

    @property
    def _best(self) -> LbfgsRun:
        return max(self._runs, key=lambda run: run.value)

    def _current(self) -> NetworkModel:
        if not self._runs:
            return self._network
        network = self._unpacked(self._best.point)
        # Rounding could part weights that had the same start and the same gradients.
        network.wiring.share(network.weights, network.biases)
        return network

    def _new_run(self, network: NetworkModel, done: int) -> LbfgsRun:
        self._limit = self._passes - done
        if not done:
            self._data.reinitialise_idle(network, self._generator)
        start = np.r_[network.weights[self._pairs], network.biases + network.weights @ self._centres]
        return LbfgsRun(self.evaluate, start, _TOLERANCE * self._data.wiring.n_visible, self.step_seconds)

    def _unpacked(self, point: NDArray[np.float64]) -> NetworkModel:
        wiring = self._data.wiring
        weights = np.zeros(wiring.links.shape)
        weights[self._pairs] = weights.T[self._pairs] = point[: -wiring.size]
        return NetworkModel(wiring, weights, point[-wiring.size :] - weights @ self._centres, self._data.base_biases)


class AdamTask(_NetworkTask):
    """Adam on batches, at a rate that falls to zero in each stage."""

    def __init__(self, data: TrainingPatterns, gradient: Contrast, options: FitOptions) -> None:
        super().__init__(data, gradient, options, np.float32)
        size = data.wiring.size
        self.step_seconds = gradient.seconds(options.batch_size) + 6e-9 * size**2
        self._rate = options.learning_rate or max(_RATE * self._scale, _STABLE_RATE / size)
        self._adams, self._half_links = (Adam(size**2), Adam(size)), data.wiring.links * np.float32(0.5)

    def begin(
        self, weights: NDArray[np.float64], decay: float, epochs: float | None, done: float, *, final: bool
    ) -> int:
        self._batches = MiniBatches(weights, self._options.batch_size, self._generator, done)
        self._decay, self._final = decay, final
        if not done:
            self._data.reinitialise_idle(self._network, self._generator)
        return self._batches.steps(epochs, self.step_seconds, final=final)

    def advance(self, first: int, last: int, total: int) -> None:
        self._batches.advance(first, last, total, self._train, (self._network.weights, self._network.biases))
        self.epochs += (last - first) / self._batches.per_epoch

    def restore(self, summary: RunSummary) -> None:
        super().restore(summary)
        free = cast(Contrast, self._gradient).free
        if isinstance(free, SampledPhase) and free.states is not None and self._data.outputs is None:
            # Chains that are far from equilibrium would undo some of the learning.
            fantasies = self._data.prepared_for_ais(self._network.copy(), self._options.seed).fantasies
            free.states[:] = np.resize(fantasies, free.states.shape)

    def _train(self, batches: NDArray[np.intp], shares: NDArray[np.float64]) -> None:
        network = self._network
        for at, rate in zip(batches, self._rate * shares, strict=True):
            _, weights, biases = self._gradient(network, at, np.full(len(at), 1 / len(at)), self._centres)
            # A product of matrices is symmetric only to within rounding, which Adam would magnify.
            weights = (weights + weights.T) * self._half_links
            network.wiring.share(weights, biases)
            changes = self._adams[0].changes(network.weights * self._decay_factors, weights, rate, self._decay)
            network.weights += changes
            bias_changes = self._adams[1].changes(network.biases, biases, rate * BIAS_RATE_FACTOR, 0)
            network.biases += bias_changes - changes @ self._centres

    def model(self) -> NetworkModel:
        if not self._data.is_explained_by(self._network):
            raise diverged(self._rate)
        return super().model()
