"""Simulated annealing and hill climbing over substitution keys."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.lexicon import Lexicon
from lehr.ciphers.ngrams import UNITS
from lehr.ciphers.scoring import (
    Ciphertext,
    Ints,
    KeyState,
    full_cost,
    homophone_change,
    make_change,
    ngram_change,
    word_cost,
)
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import RngState, below, next_u64

# Words are consulted only about a change that the characters put within this much of being accepted.
_SCREENING_MARGIN = 6 * UNITS
_TIE = 1e-6


class KeySpace(NamedTuple):
    """What a walk may change.

    Attributes:
        movable: The symbols that are not pinned, with the `used` ones that occur in the text first.
        letters: The characters that a symbol may take on its own; none unless the cipher is homophonic.
    """

    movable: Ints
    used: int
    letters: Ints


@inline
def move_of(key_space: KeySpace, key: Ints, first: int, second: int) -> Any:
    """A used symbol, with either another to swap with or a letter to take. Returns two symbols and a step."""
    a = widened(key_space.movable[first])
    if len(key_space.letters):
        return a, len(key) - 1, widened(key_space.letters[second]) - key[a]
    b = widened(key_space.movable[second])
    return a, b, widened(key[b]) - key[a]


@inline
def choices_of(key_space: KeySpace) -> int:
    return len(key_space.letters) if len(key_space.letters) else len(key_space.movable)


@kernel
def walk(
    text: Ciphertext,
    lexicon: Lexicon,
    state: KeyState,
    key_space: KeySpace,
    best: Ints,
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
    characters, homophone_cost = full_cost(text, state)
    words = word_cost(text, state, lexicon) if weight else 0
    cost = (1 - weight) * characters + weight * words + homophone_cost
    if cost < least - _TIE:
        least = cost
        copy_range(state.key, best, 0, len(best))
    for temperature in ladder:
        for _ in range(steps):
            word = next_u64(rng_state)
            first, second = below(word << 32, key_space.used), below(word << 12, choices_of(key_space))
            a, b, step = move_of(key_space, state.key, first, second)
            if not step:
                continue
            limit = temperature * variate(variates, word)
            ngram_delta = ngram_change(text, state, a, b, step)
            change = ngram_delta + homophone_change(text, state, a, b, step)
            if change > limit + weight * _SCREENING_MARGIN:
                continue
            make_change(text, state, a, b, step)
            if weight:
                reworded = word_cost(text, state, lexicon)
                change += weight * (reworded - words - ngram_delta)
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
def score_moves(
    text: Ciphertext, lexicon: Lexicon, state: KeyState, key_space: KeySpace, weight: float, reach: float, costs: Any
) -> float:
    """Find the cost of every move from the state's key, or infinity if it is surely beyond reach. Returns its own."""
    characters, homophone_cost = full_cost(text, state)
    words = word_cost(text, state, lexicon)
    cost = (1 - weight) * characters + weight * words + homophone_cost
    for first in range(costs.shape[0]):
        for second in range(costs.shape[1]):
            costs[first, second] = np.inf
            a, b, step = move_of(key_space, state.key, first, second)
            if step and (len(key_space.letters) or second > first):
                ngram_delta = ngram_change(text, state, a, b, step)
                change = ngram_delta + homophone_change(text, state, a, b, step)
                if change <= reach + weight * _SCREENING_MARGIN:
                    make_change(text, state, a, b, step)
                    word_delta = word_cost(text, state, lexicon) - words
                    costs[first, second] = cost + change + weight * (word_delta - ngram_delta)
                    make_change(text, state, a, b, -step)
    return float(cost)
