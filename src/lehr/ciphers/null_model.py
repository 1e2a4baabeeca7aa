"""The null model: a text's description length with no key. A key has found something only if it does better."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CONCENTRATIONS = np.array([0.3, 1.0, 3.0, 10.0])
_LONGEST_PERIOD = 12


def null_model_cost(stream: NDArray[np.int32], kinds: int) -> float:
    """In nats: the least of learning the symbols' frequencies, what follows each, or what recurs with a period.

    These compress random, shuffled, repetitive and polyalphabetic texts well, and a language badly.
    """
    symbols = np.unique(stream, return_inverse=True)[1]
    kinds = max(kinds, int(symbols.max()) + 1)
    contexts = [np.roll(symbols, 1), *(np.arange(len(symbols)) % period for period in range(1, _LONGEST_PERIOD + 1))]
    return min(_cost_of_learning(symbols, context, kinds) for context in contexts) + math.log(len(_CONCENTRATIONS))


def _cost_of_learning(symbols: NDArray[np.intp], contexts: NDArray[np.intp], kinds: int) -> float:
    """The least cost under a Dirichlet prior on the symbols of each context."""
    together = np.unique(contexts * kinds + symbols, return_counts=True)[1]
    costs = _log_rising(np.bincount(contexts), kinds * _CONCENTRATIONS) - _log_rising(together, _CONCENTRATIONS)
    return float(costs.min())


def _log_rising(counts: NDArray[np.intp], starts: NDArray[np.float64]) -> Any:
    """For each start, the sum over counts of log(start × (start + 1) × …), with as many factors as the count."""
    larger = len(counts) - np.cumsum(np.bincount(counts))
    return (np.log(starts[:, None] + np.arange(len(larger))) * larger).sum(axis=1)
