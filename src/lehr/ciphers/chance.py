"""How well a text can be told with no key at all. A key has found something only if it tells the text more briefly."""

import math

import numpy as np
from numpy.typing import NDArray

_CONCENTRATIONS = (0.3, 1.0, 3.0, 10.0)
_LONGEST_PERIOD = 12


def cost_by_chance(stream: NDArray[np.int32], kinds: int) -> float:
    """In nats: the least of learning the symbols' frequencies, what follows each, or what recurs with a period.

    These tell random, shuffled, repetitive and polyalphabetic texts well, and a language badly.
    """
    symbols = np.unique(stream, return_inverse=True)[1]
    kinds = max(kinds, int(symbols.max()) + 1)
    contexts = [np.roll(symbols, 1), *(np.arange(len(symbols)) % period for period in range(1, _LONGEST_PERIOD + 1))]
    return min(_cost_of_learning(symbols, context, kinds) for context in contexts) + math.log(len(_CONCENTRATIONS))


def _cost_of_learning(symbols: NDArray[np.intp], contexts: NDArray[np.intp], kinds: int) -> float:
    """The least cost under a Dirichlet prior on the symbols of each context."""
    together = np.bincount(np.unique(contexts * kinds + symbols, return_counts=True)[1])
    totals = np.bincount(np.bincount(contexts))

    def rising(multiplicities: NDArray[np.intp], start: float) -> float:
        counts = np.flatnonzero(multiplicities).tolist()
        return float(sum(multiplicities[count] * (math.lgamma(start + count) - math.lgamma(start)) for count in counts))

    return min(rising(totals, kinds * each) - rising(together, each) for each in _CONCENTRATIONS)
