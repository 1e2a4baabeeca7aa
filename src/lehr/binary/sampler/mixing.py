"""The integrated autocorrelation time of chains of spins, from a short log.

The energy alone can look settled while chains sit in different modes, and global flips make every single spin look
free. So the log is also read for overlaps between states and for products of pairs of spins, which those flips keep.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.model import SpinModel
from lehr.binary.sampler.heat_bath import GibbsLog
from lehr.jit.decorators import kernel
from lehr.numerics.diagnostics import diagnose

_MAX_MONITORED = 2048
# A chain must be this many correlation times long for the time to be known.
_TIMES_PER_CHAIN = 16


class Mixing(NamedTuple):
    """The longest correlation time found, and the length of the chains that it was found in, both in sweeps."""

    time: float
    sweeps: int

    @property
    def known(self) -> bool:
        """Whether the chains were long enough to tell. If not, the true time may be any amount longer."""
        return self.time * _TIMES_PER_CHAIN <= self.sweeps


def monitored_variables(model: SpinModel) -> NDArray[np.intp]:
    """The most strongly coupled variables, which are the first to stick, in that order; then some of the rest."""
    order = np.argsort(-model.strengths, kind="stable")
    if model.size <= _MAX_MONITORED:
        return order
    half = _MAX_MONITORED // 2
    return np.concatenate([order[:half], order[np.linspace(half, model.size - 1, half).astype(np.intp)]])


def measure_mixing(logs: Sequence[GibbsLog]) -> Mixing:
    """Read full logs of the same variables and thinning. Of a ladder, only the coldest rung counts."""
    chains = [states for log in logs for states in log.states]
    rows, count = chains[0].shape
    overlaps, sums = np.zeros((len(chains), rows, 2), np.int64), np.zeros((len(chains), 2, 2 * count - 1), np.int16)
    # The references come from the first row, which is then left out because it overlaps with itself.
    for chain, states in enumerate(chains):
        _tally(states, (chains[0][0], chains[-1][0]), overlaps[chain], sums[chain])
    energies = np.concatenate([log.energies[-len(log.states) :] for log in logs])
    series = np.dstack([energies - energies[0, 0], overlaps, np.abs(overlaps)])[:, 1:]
    time = max(series[:, :, 0].size / diagnose(series).ess.min(), _slowest(sums, rows // 2))
    return Mixing(float(time) * logs[0].every, rows * logs[0].every)


def _slowest(sums: NDArray[np.int16], half: int) -> float:
    """The longest correlation time, in rows, that the spread of half chains' means shows beyond sampling noise."""
    chains, _, count = sums.shape
    means = sums.reshape(-1, count) / np.float32(half)
    times = half * means.var(axis=0, ddof=1) / (1 - np.square(means).mean(axis=0) + 4 / half)
    # Wilson and Hilferty's bound on the largest of so many chi-squared ratios.
    spread = 2 / (9 * (2 * chains - 1))
    noise_bound = (1 - spread + (math.sqrt(2 * math.log(count)) + 1) * math.sqrt(spread)) ** 3
    return float(times.max() / noise_bound)


@kernel
def _tally(
    states: NDArray[np.int8],
    references: tuple[NDArray[np.int8], NDArray[np.int8]],
    overlaps: NDArray[np.int64],
    sums: NDArray[np.int16],
) -> None:
    """Each row's overlaps; and for each half of the rows, the sum of every spin and of its product with the next."""
    rows, count = states.shape
    for row in range(rows):
        state = states[row]
        for k, reference in enumerate(references):
            overlap = 0
            for i in range(count):
                overlap += state[i] * reference[i]
            overlaps[row, k] = overlap
        if row < rows - rows % 2:
            spins, products = sums[row // (rows // 2), :count], sums[row // (rows // 2), count:]
            for i in range(count):
                spins[i] += state[i]
            for i in range(count - 1):
                products[i] += state[i] * state[i + 1]
