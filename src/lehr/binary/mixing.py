"""Tell from a short log how many sweeps chains of spins take to forget where they were.

The energy alone can look settled while chains sit in different valleys, and mirror moves make every single spin look
free. So the log is also read for overlaps between states and for products of pairs of spins, which a mirror leaves be.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.heat_bath import Log
from lehr.binary.model import SpinModel
from lehr.run.diagnostics import diagnose

_MOST_WATCHED = 2048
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


def watched_variables(model: SpinModel) -> NDArray[np.intp]:
    """The most strongly coupled variables, which are the first to stick, in that order; then some of the rest."""
    order = np.argsort(-model.strengths, kind="stable")
    if model.size <= _MOST_WATCHED:
        return order
    half = _MOST_WATCHED // 2
    return np.concatenate([order[:half], order[np.linspace(half, model.size - 1, half).astype(np.intp)]])


def measure_mixing(logs: Sequence[Log]) -> Mixing:
    """Read full logs of the same variables and rhythm. Of a ladder, only the coldest rung counts."""
    spins = np.concatenate([log.states for log in logs])
    energies = np.concatenate([log.energies[-len(log.states) :] for log in logs])
    # The references come from the first row, which is then left out because it overlaps with itself.
    overlaps = spins[:, 1:].astype(np.float32) @ spins[[0, -1], 0].T.astype(np.float32)
    series = np.dstack([energies[:, 1:] - energies[0, 0], overlaps, np.abs(overlaps)])
    time = series[:, :, 0].size / diagnose(series).ess.min()
    time = max(time, _slowest(spins), _slowest(spins[:, :, 1:] * spins[:, :, :-1]))
    return Mixing(float(time) * logs[0].every, spins.shape[1] * logs[0].every)


def _slowest(signs: NDArray[np.int8]) -> float:
    """The longest correlation time, in rows, that the spread of half chains' means shows beyond the play of chance."""
    chains, rows, count = signs.shape
    if not count:
        return 0
    half = rows // 2
    means = signs[:, : 2 * half].reshape(chains, 2, half, count).sum(axis=2, dtype=np.int16).reshape(-1, count) / half
    times = half * means.var(axis=0, ddof=1) / (1 - np.square(means).mean(axis=0) + 4 / half)
    # Wilson and Hilferty's bound on the largest of so many chi-squared ratios.
    spread = 2 / (9 * (2 * chains - 1))
    chance = (1 - spread + (math.sqrt(2 * math.log(count)) + 1) * math.sqrt(spread)) ** 3
    return float(times.max() / chance)
