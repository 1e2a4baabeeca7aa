"""Boltzmann learning: each weight follows its correlation in the clamped phase, less that in the free phase.

Gradients are centred (Montavon and Müller, 2012): weights multiply the units' distances from their usual values, and
the biases take up the rest. That leaves the model as it is, but keeps the weights from doing the biases' work.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.lesson import Lesson
from lehr.boltzmann.network import Network
from lehr.boltzmann.phases import Found, Phase

_BLOCK_CELLS = 2**22


class Slope(NamedTuple):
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
        self, network: Network, at: NDArray[np.intp], shares: NDArray[np.float64], centres: NDArray[Any]
    ) -> Slope:
        free = (
            (at, -shares)
            if self.chains is None
            else (np.arange(self.chains), np.full(self.chains, -shares.sum() / self.chains))
        )
        slope = Slope(0.0, np.zeros_like(network.weights), np.zeros_like(network.biases))
        for phase, (rows, signed) in (self.clamped, (at, shares)), (self.free, free):
            for first in range(0, len(rows), block := _BLOCK_CELLS // len(centres)):
                part = signed[first : first + block]
                slope = _plus(slope, phase(network, rows[first : first + block], part), part, centres)
        return slope


def _plus(slope: Slope, found: Found, shares: NDArray[np.float64], centres: NDArray[Any]) -> Slope:
    distances = found.means.astype(centres.dtype) - centres
    weighted = distances.T * shares.astype(centres.dtype)
    slope.weights[:] += weighted @ distances
    if np.ndim(found.covariances):
        slope.weights[:] += found.covariances
    return Slope(slope.value + float(np.sum(shares * found.sums)), slope.weights, slope.biases + weighted.sum(axis=1))


class PseudoLikelihood:
    """The gradient of the sum of each variable's log chance given all the others (Besag, 1975)."""

    def __init__(self, lesson: Lesson) -> None:
        self._rows = lesson.clamped

    def seconds(self, rows: int) -> float:
        size = len(self._rows[0])
        return 2e-4 + rows * (5e-8 * size + 1e-10 * size**2)

    def __call__(
        self, network: Network, at: NDArray[np.intp], shares: NDArray[np.float64], centres: NDArray[Any]
    ) -> Slope:
        value, weights, biases = 0.0, np.zeros_like(network.weights), np.zeros_like(network.biases)
        for first in range(0, len(at), block := _BLOCK_CELLS // len(centres)):
            rows, part = self._rows[at[first : first + block]], shares[first : first + block]
            fields = network.fields(rows)
            means, sums = network.wiring.independent(fields, np.zeros_like(rows))
            surprises = (rows - means).T * part
            value += float(part @ (np.einsum("ri,ri->r", fields, rows) - sums))
            weights, biases = weights + surprises @ (rows - centres), biases + surprises.sum(axis=1)
        return Slope(value, weights + weights.T, biases)
