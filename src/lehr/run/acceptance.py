"""Acceptance rules, as thresholds: a move is taken when it costs at most the temperature times a random variate.

Metropolis, min(1, exp(−Δ/T)), takes exponential variates, and heat bath, 1 / (1 + exp(Δ/T)), takes logistic ones. An
optimiser need not draw them afresh: it scales a table of quantiles once per temperature and reads it at random
places, which keeps `exp` out of the inner loop. Lanes that read the table together are not quite independent, so
samplers must not use it.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import inline
from lehr.run.vectors import CACHE_LINE, convert, load, store, where

RULES = ("metropolis", "heat-bath")

_QUANTILES = 4096
_PLACE_SHIFT = np.uint64(64 - 12)
# The first entries are repeated at the end, so that a vector read at any place sees every quantile equally often.
TABLE_SIZE = _QUANTILES + CACHE_LINE
_TAIL_PLACE = CACHE_LINE
_TAIL_START = math.log(_QUANTILES)

# At temperature 1, these thresholds take exactly the moves that lower an integer cost.
DOWNHILL = np.full(TABLE_SIZE, -1, np.float32)


@functools.cache
def variates(rule: str) -> NDArray[np.float32]:
    """A rule's quantiles in a fixed shuffled order, the largest at the place that `redraw_tail` rewrites."""
    shares = (np.arange(_QUANTILES - 1) + 0.5) / _QUANTILES
    quantiles = np.log(shares / (1 - shares)) if rule == "heat-bath" else -np.log1p(-shares)
    table = np.insert(np.random.default_rng(0).permutation(quantiles), _TAIL_PLACE, _TAIL_START)
    return np.concatenate([table, table[:CACHE_LINE]]).astype(np.float32)


@inline
def fill_thresholds(thresholds: NDArray[Any], table: NDArray[np.float32], temperature: float, limit: float) -> None:
    """Scale the variates and round them down to integers within ±limit, which no cost exceeds."""
    for place in range(0, TABLE_SIZE, 16):
        scaled = load(table, place, 16) * temperature
        scaled = where(scaled > limit, limit, where(scaled < -limit, -limit, scaled))
        whole = convert(scaled, thresholds)
        store(thresholds, place, where(convert(whole, table) > scaled, whole - 1, whole))


@inline
def redraw_tail(
    thresholds: NDArray[Any], table: NDArray[np.float32], temperature: float, limit: float, word: np.uint64
) -> None:
    """Draw the largest variate anew, so that moves rarer than one in 4,096 still happen at their proper rate.

    Both rules have an exponential tail, which is memoryless.
    """
    if table[_TAIL_PLACE] > 0:
        uniform = (np.float64(word >> np.uint64(32)) + 0.5) * 2.0**-32
        thresholds[_TAIL_PLACE] = min((_TAIL_START - math.log(uniform)) * temperature, limit)


@inline
def table_place(word: np.uint64) -> np.uint64:
    """Where a random word says to read the thresholds."""
    return word >> _PLACE_SHIFT
