"""Annealing and hill climbing over keys."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.grams import UNITS
from lehr.ciphers.lexicon import Lexicon
from lehr.ciphers.scoring import State, Text, Whole, change_of, choosing_change, make_change, settle, word_cost
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import RngState, below, next_u64

# Words are consulted only about a change that the characters put within this much of being accepted.
_BENEFIT_OF_DOUBT = 6 * UNITS
_TIE = 1e-6


class Freedom(NamedTuple):
    """What a walk may change.

    Attributes:
        movable: The symbols that are not pinned, with the `used` ones that occur in the text first.
        letters: The characters that a symbol may take on its own; none unless the cipher is homophonic.
    """

    movable: Whole
    used: int
    letters: Whole


@inline
def move_of(freedom: Freedom, key: Whole, first: int, second: int) -> Any:
    """A used symbol, with either another to swap with or a letter to take. Returns two symbols and a step."""
    a = widened(freedom.movable[first])
    if len(freedom.letters):
        return a, len(key) - 1, widened(freedom.letters[second]) - key[a]
    b = widened(freedom.movable[second])
    return a, b, widened(key[b]) - key[a]


@inline
def choices_of(freedom: Freedom) -> int:
    return len(freedom.letters) if len(freedom.letters) else len(freedom.movable)


@kernel
def walk(
    text: Text,
    lexicon: Lexicon,
    state: State,
    freedom: Freedom,
    best: Whole,
    rng_state: RngState,
    variates: NDArray[np.float32],
    ladder: NDArray[np.float64],
    steps: int,
    weight: float,
    least: float,
) -> float:
    """Walk down the ladder from the state's key, `steps` on each rung. `weight` is the word model's share of the cost.

    Returns the least cost seen. If that is below `least`, its key is left in `best`.
    """
    characters, choosing = settle(text, state)
    words = word_cost(text, state, lexicon) if weight else 0
    cost = (1 - weight) * characters + weight * words + choosing
    if cost < least - _TIE:
        least = cost
        copy_range(state.key, best, 0, len(best))
    for temperature in ladder:
        for _ in range(steps):
            word = next_u64(rng_state)
            a, b, step = move_of(
                freedom, state.key, below(word << 32, freedom.used), below(word << 12, choices_of(freedom))
            )
            if not step:
                continue
            limit = temperature * variate(variates, word)
            spelling = change_of(text, state, a, b, step)
            change = spelling + choosing_change(text, state, a, b, step)
            if change > limit + weight * _BENEFIT_OF_DOUBT:
                continue
            make_change(text, state, a, b, step)
            if weight:
                reworded = word_cost(text, state, lexicon)
                change += weight * (reworded - words - spelling)
                if change > limit:
                    make_change(text, state, a, b, -step)
                    continue
                words = reworded
            cost += change
            if cost < least - _TIE:
                least = cost
                copy_range(state.key, best, 0, len(best))
    return least


@kernel
def survey(
    text: Text, lexicon: Lexicon, state: State, freedom: Freedom, weight: float, reach: float, costs: Any
) -> float:
    """Find the cost of every move from the state's key, or infinity if it is surely beyond reach. Returns its own."""
    characters, choosing = settle(text, state)
    words = word_cost(text, state, lexicon)
    cost = (1 - weight) * characters + weight * words + choosing
    for first in range(costs.shape[0]):
        for second in range(costs.shape[1]):
            costs[first, second] = np.inf
            a, b, step = move_of(freedom, state.key, first, second)
            if step and (len(freedom.letters) or second > first):
                spelling = change_of(text, state, a, b, step)
                change = spelling + choosing_change(text, state, a, b, step)
                if change <= reach + weight * _BENEFIT_OF_DOUBT:
                    make_change(text, state, a, b, step)
                    costs[first, second] = cost + change + weight * (word_cost(text, state, lexicon) - words - spelling)
                    make_change(text, state, a, b, -step)
    return float(cost)
