"""Boltzmann learning (Ackley, Hinton and Sejnowski, 1985): correlations in the clamped phase less the free phase's.

Gradients are centred (Montavon and Müller, 2012): weights multiply the units' distances from their usual values, and
the biases take up the rest. That leaves the model as it is, but keeps the weights from doing the biases' work.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.network import NetworkModel
from lehr.boltzmann.phases import Phase, PhaseStatistics
from lehr.boltzmann.training_set import TrainingPatterns

_BLOCK_CELLS = 2**22


class CentredGradient(NamedTuple):
    """A mean log-likelihood, where it is known, and its gradient for centred weights."""

    value: float
    weights: NDArray[Any]
    biases: NDArray[Any]


class Contrast:
    """The gradient from two phases, given some patterns, their shares and the centres.

    Args:
        chains: How many rows the free phase has, if they are not the patterns' own.
    """

    def __init__(self, clamped: Phase, free: Phase, chains: int | None) -> None:
        self.clamped, self.free, self.chains = clamped, free, chains

    def seconds(self, rows: int) -> float:
        return 2e-4 + rows * self.clamped.row_seconds + (self.chains or rows) * self.free.row_seconds

    def __call__(
        self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64], centres: NDArray[Any]
    ) -> CentredGradient:
        free = at, -shares
        if self.chains is not None:
            free = np.arange(self.chains), np.full(self.chains, -shares.sum() / self.chains)
        gradient = CentredGradient(0.0, np.zeros_like(network.weights), np.zeros_like(network.biases))
        for phase, (rows, signed) in (self.clamped, (at, shares)), (self.free, free):
            for first in range(0, len(rows), block := _BLOCK_CELLS // len(centres)):
                part = signed[first : first + block]
                gradient = _plus(gradient, phase(network, rows[first : first + block], part), part, centres)
        return gradient


def _plus(
    gradient: CentredGradient, found: PhaseStatistics, shares: NDArray[np.float64], centres: NDArray[Any]
) -> CentredGradient:
    distances = found.means.astype(centres.dtype) - centres
    weighted = distances.T * shares.astype(centres.dtype)
    gradient.weights[:] += weighted @ distances
    if np.ndim(found.covariances):
        gradient.weights[:] += found.covariances
    value = gradient.value + float(np.sum(shares * found.sums))
    return CentredGradient(value, gradient.weights, gradient.biases + weighted.sum(axis=1))


class PseudoLikelihood:
    """The gradient of the pseudo-likelihood (Besag, 1975): each variable's probability given all the others."""

    def __init__(self, data: TrainingPatterns) -> None:
        self._rows = data.clamped

    def seconds(self, rows: int) -> float:
        size = len(self._rows[0])
        return 2e-4 + rows * (5e-8 * size + 1e-10 * size**2)

    def __call__(
        self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64], centres: NDArray[Any]
    ) -> CentredGradient:
        value, weights, biases = 0.0, np.zeros_like(network.weights), np.zeros_like(network.biases)
        for first in range(0, len(at), block := _BLOCK_CELLS // len(centres)):
            rows, part = self._rows[at[first : first + block]], shares[first : first + block]
            fields = network.fields(rows)
            means, sums = network.wiring.independent(fields, np.zeros_like(rows))
            residuals = (rows - means).T * part
            value += float(part @ (np.einsum("ri,ri->r", fields, rows) - sums))
            weights, biases = weights + residuals @ (rows - centres), biases + residuals.sum(axis=1)
        return CentredGradient(value, weights + weights.T, biases)
