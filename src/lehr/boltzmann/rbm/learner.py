"""Training an RBM: in a course, or a few batches at a time."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.annealing import CHECKUP_SECONDS, RUNS, evenly_drawn, log_partition, settled
from lehr.boltzmann.batches import Batches
from lehr.boltzmann.course import Settings, diverged
from lehr.boltzmann.holdout import MOST_CHECKED
from lehr.boltzmann.rbm.mixture import Mixture
from lehr.boltzmann.rbm.model import Rbm, lists_of, sum_softplus, sweep_seconds
from lehr.boltzmann.rbm.sweeps import TILE, Lists, as_bits, new_chains
from lehr.boltzmann.rbm.updates import BLOCK, Moving, Trainer, train
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.random import stream
from lehr.numerics.tempering import Ladder, distances, new_ladder, spaced

METHODS = ("persistent", "tempered")
_CHAINS, _LADDERS, _FEWEST_RUNGS, _MOST_RUNGS = 64, 32, 4, 16
# A small model's chains get as many sweeps between updates as fit into this time.
_SWEEPING_SECONDS, _MOST_SWEEPS = 4e-4, 16
_JUMP_PARTS, _WEIGHING_PARTS, _MIXTURE_CELLS = 256, 2048, 2**18
# Few patterns can be learned by heart, each in a narrow valley of its own, and then even one jump matters.
_JUMP_GAP, _ROWS_PER_GAP, _MANY_JUMPS = 6, 50, 0.2
# More patterns can bear a wider prior, and with plenty its width matters little.
_PRIOR_PER_ROOT_ROW, _WIDEST_START, _PLENTY = 0.004, 0.3, 5000
_POWER_STEPS, _WAKING_SHARE, _WIDEST_WAKING = 12, 0.5, 1.0
# With fewer weights than this, one more trial costs little.
_MANY_WEIGHTS = 50_000
_RATE, _START = 0.25, 0.3
# Without an end to aim for, the rate halves in this many updates, and falls ever more slowly.
_STREAMING_UPDATES, _STREAMING_DECAY, _LEAST_NEWS = 100, 1e-3, 0.01


def blank_rbm(patterns: Any, n_hidden: int, seed: int) -> Rbm:
    """Small random weights, under which each visible unit is on as often as in the patterns."""
    count, n_visible = patterns.shape
    rates = (np.bincount(patterns.indices, minlength=n_visible) + 0.5) / (count + 1)
    weights = stream(seed, 3).standard_normal((n_hidden, n_visible), np.float32) * np.float32(
        _START / math.sqrt(n_visible)
    )
    leanings = np.log(rates / (1 - rates)).astype(np.float32)
    return Rbm(
        weights,
        leanings - weights.sum(axis=0) / 2,
        -weights @ rates.astype(np.float32),
        leanings,
        np.zeros((0, n_visible), np.int8),
    )


def _waking_prior(patterns: Any) -> float:
    """A prior that lets the weights leave zero. Under narrower ones all trials would tie, having learned nothing.

    Near zero, weights grow at a quarter of the largest eigenvalue of the units' covariances, less the decay.
    """
    count, rows = patterns.shape[0], patterns.astype(np.float32)
    rates, vector = rows.sum(axis=0) / count, stream(0).standard_normal(patterns.shape[1])
    for _ in range(_POWER_STEPS):
        vector /= np.linalg.norm(vector) or 1
        # A unit's own variance is replaced by the largest possible, which keeps every eigenvalue above zero.
        vector = (rows @ vector) @ rows / count - rates * (rates @ vector) + (rates - 0.5) ** 2 * vector
    decay = _WAKING_SHARE * (np.linalg.norm(vector) - 0.25) / 4
    return 1 / math.sqrt(max(count * decay, _WIDEST_WAKING**-2))


class RbmLearner:
    """A `Learner` for a CSR array of patterns, whose `lists` may be at hand already."""

    caution, converges = 0.25, False

    checkup_seconds, checked_rows = 2 * CHECKUP_SECONDS, MOST_CHECKED

    def __init__(
        self, rbm: Rbm, patterns: Any, method: str, settings: Settings, updates: int = 0, lists: Lists | None = None
    ) -> None:
        n_hidden, n_visible = self._shape = rbm.weights.shape
        self._settings, self.seed, self._generator = settings, settings.seed, stream(settings.seed, 1, updates)
        self.epochs, self.updates, self._earlier, self._seen = 0.0, updates, updates, updates * settings.batch_size
        self._rate = settings.learning_rate or _RATE / math.sqrt(n_visible + n_hidden)
        usual = min(_PRIOR_PER_ROOT_ROW * math.sqrt(patterns.shape[0]), _WIDEST_START)
        self.narrowest_prior = max(usual, _waking_prior(patterns)) if patterns.shape[0] <= _PLENTY else usual
        self.usual_prior = 2 * self.narrowest_prior
        self.patience = 1 if patterns.shape[0] > _PLENTY and rbm.weights.size > _MANY_WEIGHTS else 2
        if method == "tempered":
            cold, rungs = _LADDERS, min(max(round(math.sqrt(n_visible + n_hidden) / 2), _FEWEST_RUNGS), _MOST_RUNGS)
            self._ladders: Ladder | None = _stacked([new_ladder(np.linspace(0, 1, rungs))] * cold)
            self._next_jump = sys.maxsize
        else:
            cold, rungs, self._ladders, self._next_jump = _CHAINS, 1, None, updates + _JUMP_GAP
        self._jump_gap = _JUMP_GAP
        one_sweep = sweep_seconds(n_visible, n_hidden)
        all_chains = cold * rungs * one_sweep
        self._sweeps = min(max(int(_SWEEPING_SECONDS / all_chains), 1), _MOST_SWEEPS)
        self.step_seconds = self._sweeps * all_chains + (settings.batch_size + cold) * one_sweep / 2
        self._trainer = self._new_trainer(rbm, patterns, cold, rungs)
        self.offer(patterns, lists)

    def _new_trainer(self, rbm: Rbm, patterns: Any, cold: int, rungs: int) -> Trainer:
        """For so many chains at the model's own temperature, each with a ladder of so many rungs."""
        (n_hidden, n_visible), (down, up), count = self._shape, rbm.new_layers(), cold * rungs
        visible, hidden = _at_rest(len(down.biases)), _at_rest(len(up.biases))
        visible.centres[:n_visible] = (1 + np.tanh(rbm.leanings / 2)) / 2
        hidden.centres[:n_hidden] = rbm.features(patterns[:256], 1).mean(axis=0)
        starts = np.resize(rbm.fantasies, (count, n_visible)) > 0 if len(rbm.fantasies) else None
        chains = new_chains(down, up, count, self._generator, starts)
        chains.betas[:] = 1
        rows = self._settings.batch_size + cold
        return Trainer(
            down=down,
            up=up,
            visible=visible,
            hidden=hidden,
            averages=aligned_zeros((len(up.tiles), -(-n_visible // BLOCK), 2 * BLOCK * TILE), np.float32),
            chains=chains,
            cold=np.arange(cold),
            uniforms=np.zeros(rungs + 8),
            columns=Lists(np.zeros(rows * n_visible, np.uint32), *np.zeros((2, len(down.biases)), np.int64)),
            stack=aligned_zeros((rows * TILE,), np.float32),
            block=aligned_zeros((BLOCK * TILE,), np.float32),
        )

    def offer(self, patterns: Any, lists: Lists | None = None) -> None:
        """Learn from these patterns from now on."""
        self._patterns, self._lists = patterns, lists or lists_of(patterns)

    def stream(self, patterns: Any) -> Rbm:
        """Make one pass over more patterns, and keep none of them."""
        count, n_visible = patterns.shape
        self.offer(patterns)
        self._seen += count
        rates, centres = patterns.sum(axis=0) / count, self._trainer.visible.centres[:n_visible]
        centres += (rates - centres) * max(count / self._seen, _LEAST_NEWS)
        smoothed = (centres * self._seen + 0.5) / (self._seen + 1)
        self._trainer.down.leanings[:n_visible] = np.log(smoothed / (1 - smoothed))
        decay = self._settings.weight_decay
        self.begin(np.ones(count), _STREAMING_DECAY if decay is None else decay, 1, final=True)
        for _ in range(math.ceil(self._batches.per_epoch)):
            self._train(self._batches.take(1), np.full(1, 1 / math.sqrt(1 + 3 * self.updates / _STREAMING_UPDATES)))
        rbm = self._weights_now()
        rbm.fantasies = (
            2 * as_bits(self._trainer.chains.visible, n_visible)[np.resize(self._trainer.cold, RUNS)].view(np.int8) - 1
        )
        self._check(rbm, patterns[:RUNS])
        self.offer(patterns[:0])
        return rbm

    def begin(self, weights: NDArray[np.float64], decay: float, epochs: float | None, *, final: bool) -> int:
        self._batches, self.decay = Batches(weights, self._settings.batch_size, self._generator), decay
        self._weights = weights
        self._respace()
        return self._batches.steps(epochs, self.step_seconds, final=final)

    def advance(self, first: int, last: int, total: int) -> None:
        down, up = self._trainer[:2]
        self._batches.advance(first, last, total, self._train, (down.tiles, up.tiles, down.biases, up.biases))
        self.epochs += (last - first) / self._batches.per_epoch

    def curve(self) -> list[tuple[float, float, float]]:
        return []

    def _train(self, batches: NDArray[np.intp], shares: NDArray[np.float64]) -> None:
        while len(batches):
            count, taken = min(self._next_jump - self.updates, len(batches)), self.updates - self._earlier
            rates, decay = self._rate * shares[:count], float(self.decay)
            train(self._trainer, self._ladders, self._lists, batches[:count], rates, decay, self._sweeps, taken)
            batches, shares, self.updates = batches[count:], shares[count:], self.updates + count
            if self.updates == self._next_jump:
                self._jump()

    def _respace(self) -> None:
        if self._ladders is None:
            return
        betas, *rest = self._ladders
        ladders = [Ladder(betas, *rows) for rows in zip(*rest, strict=True)]
        if ladders[0].counts[0] > 100:
            betas = spaced(betas, distances(ladders), len(betas))
            self._ladders = _stacked([new_ladder(betas, each) for each in ladders])

    def _jump(self) -> None:
        """Offer the chains new valleys. While few accept, the offers come ever more seldom."""
        trainer, generator = self._trainer, self._generator
        before = as_bits(trainer.chains.visible, self._shape[1])
        after = self._mixture(self._weights_now(), _JUMP_PARTS, generator).jumps(before)
        self._trainer = trainer._replace(chains=new_chains(trainer.down, trainer.up, len(after), generator, after))
        moved, longest = (after != before).any(axis=1).mean(), max(len(self._weights) // _ROWS_PER_GAP, _JUMP_GAP)
        wanted = _MANY_JUMPS if len(self._weights) > _PLENTY else 0
        self._jump_gap = _JUMP_GAP if moved > wanted else min(2 * self._jump_gap, longest)
        self._next_jump = self.updates + self._jump_gap

    def _mixture(self, rbm: Rbm, parts: int, generator: np.random.Generator) -> Mixture:
        parts = min(max(_MIXTURE_CELLS // self._shape[1], RUNS), parts)
        return Mixture(rbm, self._patterns[evenly_drawn(self._weights, parts, generator)], generator)

    def _weights_now(self) -> Rbm:
        (n_hidden, n_visible), (down, up) = self._shape, self._trainer[:2]
        weights = np.concatenate(down.tiles[:, :n_hidden], axis=1)[:, :n_visible].copy()
        visible, hidden, leanings = down.biases[:n_visible], up.biases[:n_hidden], down.leanings[:n_visible]
        return Rbm(weights, visible.copy(), hidden.copy(), leanings.copy(), np.zeros((0, n_visible), np.int8))

    def model(self) -> Rbm:
        rbm, generator = self._weights_now(), stream(self._settings.seed, 4)
        rows = self._patterns[evenly_drawn(self._weights, RUNS, generator)]
        self._check(rbm, rows)
        rbm.fantasies = settled(rbm, 2 * rows.toarray().astype(np.int8) - 1, generator)
        rbm.least_log_z = self._mixture(rbm, _WEIGHING_PARTS, generator).least_log_z()
        return rbm

    def _check(self, rbm: Rbm, rows: Any) -> None:
        """Even a blank model reconstructs patterns better than a coin does."""
        with np.errstate(all="ignore"):
            fields = (
                1 + np.tanh((rows @ rbm.weights.T + rbm.hidden_biases) / 2)
            ) / 2 @ rbm.weights + rbm.visible_biases
            if not sum_softplus(fields * (1 - 2 * rows.toarray())).sum() < fields.size:
                raise diverged(self._rate)

    def resume(self, model: Rbm) -> None:
        down, up = model.new_layers()
        self._trainer = self._trainer._replace(down=down, up=up)

    def log_likelihoods(self, model: Rbm, at: NDArray[np.intp]) -> NDArray[np.float64]:
        seed, threads = self._settings.seed, self._settings.budget.threads
        return (
            model.log_sums(self._patterns[at], threads) - log_partition(model, CHECKUP_SECONDS, seed, threads).cautious
        )


def _at_rest(size: int) -> Moving:
    return Moving(np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(2 * size, np.float32))


def _stacked(ladders: list[Ladder]) -> Ladder:
    """The cold chains' ladders as one. They share the betas, and have a row each in the other arrays."""
    return Ladder(ladders[0].betas, *(np.array(rows) for rows in list(zip(*ladders, strict=True))[1:]))
