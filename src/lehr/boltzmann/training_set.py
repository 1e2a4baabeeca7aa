"""The training set of a Boltzmann machine, the initial weights that follow from it, and its likelihood."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import RUNS, burnt_in, log_partition, systematic_sample
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.gradients import ExactPhase
from lehr.boltzmann.inference import Inference
from lehr.boltzmann.network import NetworkModel, Wiring
from lehr.numerics.random import stream

# A hidden unit whose weights have decayed below this length has no say, and no gradient to give it one.
_IDLE = 0.15
_MOST_SUMMED = 2048


class TrainingPatterns:
    """The distinct patterns, and their weights.

    Args:
        outputs: For conditional learning, the visible units to be predicted from the others.

    Attributes:
        clamped, free: Rows for the whole network in each phase. In joint learning `free` is one blank row.
        exact_phases: Those of the same rows. They never change, so a checkpoint need not hold them.
    """

    def __init__(self, wiring: Wiring, patterns: Signs, weights: NDArray[np.float64], outputs: slice | None) -> None:
        patterns = np.ascontiguousarray(patterns)
        _, first, which = np.unique(patterns.view(f"V{wiring.n_visible}")[:, 0], return_index=True, return_inverse=True)
        totals = np.bincount(which, weights).astype(np.float64)
        self.wiring, self.outputs, self.weights = wiring, outputs, totals[totals > 0]
        self.clamped = wiring.with_hidden(patterns[first[totals > 0]])
        self.free = np.zeros((1, wiring.size), np.int8) if outputs is None else self.clamped.copy()
        self.free[:, outputs or slice(0)] = 0
        self.exact_phases = ExactPhase(wiring, self.clamped), ExactPhase(wiring, self.free)
        shares = self.weights / self.weights.sum()
        # Half a pattern either way keeps a unit that never changes from an infinite bias.
        ups, downs = (
            np.einsum("r,ri->i", shares, self.clamped == sign) + 0.5 / max(self.weights.sum(), len(shares))
            for sign in (1, -1)
        )
        self.base_biases = np.where(wiring.singles, np.log(ups / downs), np.log(ups)) / 2
        self.centres = (ups - downs) / (ups + downs)

    def blank_network(self) -> NetworkModel:
        network = NetworkModel(
            self.wiring, np.zeros(self.wiring.links.shape), self.base_biases.copy(), self.base_biases
        )
        self.wiring.share(network.weights, network.biases)
        return network

    def reinitialise_idle(self, network: NetworkModel, generator: np.random.Generator) -> None:
        """Give idle hidden units weights from ±√(3 / N), so that each has a field of variance about 1."""
        wiring, weights = self.wiring, network.weights
        idle = (np.arange(wiring.size) >= wiring.n_visible) & (np.linalg.norm(weights, axis=1) < _IDLE)
        if idle.any():
            fresh = np.triu(generator.uniform(-1, 1, weights.shape) * math.sqrt(3 / (wiring.size + 1)), 1)
            fresh = np.where(wiring.links & (idle | idle[:, None]), fresh + fresh.T, weights)
            wiring.share(fresh, network.biases, pooled=False)
            if not wiring.shares_biases:
                network.biases -= (fresh - weights) @ self.centres
            weights[:] = fresh

    def is_explained_by(self, network: NetworkModel) -> bool:
        """Whether the other units predict each known one at least about as well as a coin would."""
        rows = self.clamped[systematic_sample(self.weights, 4 * RUNS, stream(0))]
        means = np.where(rows == 0, self.centres, rows)
        with np.errstate(all="ignore"):
            for _ in range(2):
                fields = network.fields(means)
                means = self.wiring.independent(fields, rows)[0]
            guesses = self.wiring.independent(fields, 0 * rows)[0]
            judged = (rows != 0) & (self.free[0] == 0)
            return bool(np.log((1 + guesses * rows)[judged] / 2 + 1e-12).sum() >= -judged.sum())

    def prepared_for_ais(self, network: NetworkModel, seed: int) -> NetworkModel:
        """The network, with what the patterns can tell a later estimate of log Z."""
        if self.outputs is None and not network.fantasies.size:
            generator, inference = stream(seed, 4), Inference(network, seed)
            rows = self.clamped[systematic_sample(self.weights, RUNS, generator)]
            fantasies = burnt_in(inference, inference.filled(rows, generator), generator)
            whole = self.clamped[self.clamped[:, : self.wiring.n_visible].all(axis=1), : self.wiring.n_visible]
            if len(whole) and self.wiring.unlinked[0, self.wiring.n_visible :].all():
                sums = inference.marginalise(generator.permutation(whole)[:_MOST_SUMMED], 1, with_means=False)[0]
                network.least_log_z = float(np.logaddexp.reduce(sums))
            # This comes last, as this work may be abandoned halfway.
            network.fantasies = fantasies
        return network

    def log_likelihoods(
        self, network: NetworkModel, at: NDArray[np.intp], seconds: float, seed: int, threads: int
    ) -> NDArray[np.float64]:
        inference, visible = Inference(network, seed), slice(self.wiring.n_visible)
        sums = inference.marginalise(self.clamped[at, visible], threads, with_means=False)[0]
        if self.outputs is not None:
            return sums - inference.marginalise(self.free[at, visible], threads, with_means=False)[0]  # type: ignore[no-any-return]
        if (log_z := inference.exact_log_z(seconds, threads)) is None:
            self.prepared_for_ais(network, seed)
            log_z = log_partition(inference, seconds, seed, threads).cautious
        return sums - log_z  # type: ignore[no-any-return]
