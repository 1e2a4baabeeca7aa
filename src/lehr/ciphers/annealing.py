"""Simulated annealing and hill climbing over substitution keys. A move looks up only the n-grams that it touches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import Codes
from lehr.ciphers.language import Language
from lehr.ciphers.lexicon import Lexicon, ViterbiWorkspace, new_lattice, viterbi_cost
from lehr.ciphers.ngrams import ORDER, UNITS, offsets_along
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import RngState, below, next_u64

Ints = NDArray[np.int32]

# Words are consulted only about a change that the characters put within this much of being accepted.
_SCREENING_MARGIN = 6 * UNITS
TIE = 1e-6


class Ciphertext(NamedTuple):
    """A ciphertext as kernels see it. A key has a character for each symbol, and may go on with those left over.

    Attributes:
        symbols: The symbol at each place.
        counts: How often each occurs.
        spaced: Whether the plaintext has spaces.
        size: The number of plain characters.
        offsets: For each place, where the table for the run that ends there begins.
        powers: For each symbol and place, what a step in the symbol's character adds to that run's index.
        starts, touched: For each symbol, the places whose runs it is in.
        entropies: n log n for each count, if several symbols may share a letter, and otherwise zeros.
    """

    symbols: Ints
    counts: Ints
    spaced: bool
    size: int
    table: NDArray[np.uint8]
    offsets: Ints
    powers: Ints
    starts: Ints
    touched: Ints
    entropies: NDArray[np.float64]


class KeyState(NamedTuple):
    """A key, each run's index and cost under it, how often each character occurs, and scratch for the word model."""

    key: Ints
    indices: Ints
    costs: Ints
    tallies: Ints
    plain: Codes
    lattice: ViterbiWorkspace


def new_text(symbols: Ints, slots: int, language: Language, *, spaced: bool, homophonic: bool) -> Ciphertext:
    size, length = len(language.alphabet) + 2 * spaced, len(symbols)
    powers, places = np.zeros((slots + 1, length), np.int32), np.arange(length)
    for back in range(min(ORDER, length)):
        powers[symbols[: length - back], places[back:]] += size**back
    owners, touched = np.nonzero(powers)
    counts = np.arange(length + 1.0)
    return Ciphertext(
        symbols=symbols.astype(np.int32),
        counts=np.bincount(symbols, minlength=slots + 1).astype(np.int32),
        spaced=spaced,
        size=size,
        table=language.table(spaced=spaced),
        offsets=offsets_along(length, size),
        powers=powers,
        starts=np.searchsorted(owners, np.arange(slots + 2)).astype(np.int32),
        touched=touched.astype(np.int32),
        entropies=UNITS * counts * np.log(np.maximum(counts, 1)) if homophonic else np.zeros(length + 1),
    )


def new_state(text: Ciphertext, key: Ints) -> KeyState:
    length = len(text.symbols)
    indices, costs = np.zeros((2, length), np.int32)
    tallies, plain = np.zeros(text.size, np.int32), np.zeros(length, np.uint8)
    return KeyState(key.copy(), indices, costs, tallies, plain, new_lattice(length))


@inline
def full_cost(text: Ciphertext, state: KeyState) -> Any:
    """Bring a state into line with its key. Returns its cost as characters, and that of choosing among homophones."""
    for place in range(len(state.indices)):
        state.indices[place] = text.offsets[place]
    for character in range(text.size):
        state.tallies[character] = 0
    homophone_cost, total = 0.0, 0
    for symbol in range(len(state.key)):
        state.tallies[state.key[symbol]] += text.counts[symbol]
        homophone_cost -= text.entropies[text.counts[symbol]]
        for place in text.touched[text.starts[symbol] : text.starts[symbol + 1]]:
            state.indices[place] += text.powers[symbol, place] * state.key[symbol]
    for tally in state.tallies:
        homophone_cost += text.entropies[tally]
    for place in range(len(state.indices)):
        state.costs[place] = text.table[state.indices[place]]
        total += state.costs[place]
    return total, homophone_cost


@inline
def ngram_change(text: Ciphertext, state: KeyState, a: int, b: int, step: int) -> Any:
    """The cost of moving symbol `a` on by `step` characters, and `b` back. The last symbol stands for none."""
    mine, theirs, change = text.powers[a], text.powers[b], 0
    for k in range(text.starts[a], text.starts[a + 1]):
        place = np.uint32(text.touched[np.uint32(k)])
        index = state.indices[place] + (mine[place] - theirs[place]) * step
        change += widened(text.table[np.uint64(index)]) - state.costs[place]
    for k in range(text.starts[b], text.starts[b + 1]):
        place = np.uint32(text.touched[np.uint32(k)])
        index = state.indices[place] + (mine[place] - theirs[place]) * step
        change += (widened(text.table[np.uint64(index)]) - state.costs[place]) * (mine[place] == 0)
    return change


@inline
def homophone_change(text: Ciphertext, state: KeyState, a: int, b: int, step: int) -> Any:
    moved = text.counts[a] - text.counts[b]
    leaving, joining = state.tallies[state.key[a]], state.tallies[state.key[a] + step]
    entropies = text.entropies
    return entropies[leaving - moved] - entropies[leaving] + entropies[joining + moved] - entropies[joining]


@inline
def make_change(text: Ciphertext, state: KeyState, a: int, b: int, step: int) -> None:
    for turn in range(2):
        symbol, shift = (b, -step) if turn else (a, step)
        if symbol < len(state.key) - 1:
            state.tallies[state.key[symbol]] -= text.counts[symbol]
            state.key[symbol] += shift
            state.tallies[state.key[symbol]] += text.counts[symbol]
        for k in range(text.starts[symbol], text.starts[symbol + 1]):
            place = np.uint32(text.touched[np.uint32(k)])
            state.indices[place] += text.powers[symbol, place] * shift
            state.costs[place] = text.table[np.uint32(state.indices[place])]


@subroutine
def _word_cost(text: Ciphertext, state: KeyState, lexicon: Lexicon) -> Any:
    for place in range(len(state.plain)):
        state.plain[place] = state.key[text.symbols[place]]
    return viterbi_cost(lexicon, state.lattice, state.plain, state.costs, text.spaced)


class KeySpace(NamedTuple):
    """What a walk may change.

    Attributes:
        movable: The symbols that are not pinned, with the `used` ones that occur in the text first.
        letters: The characters that a symbol may take on its own; none unless the cipher is homophonic.
    """

    movable: Ints
    used: int
    letters: Ints

    def only(self, chosen: NDArray[np.bool_]) -> "KeySpace":
        """The space in which just those of `movable` that are `chosen` may change."""
        return KeySpace(self.movable[chosen], int(chosen[: self.used].sum()), self.letters)


@inline
def _move_of(key_space: KeySpace, key: Ints, first: int, second: int) -> Any:
    """A used symbol, with either another to swap with or a letter to take. Returns two symbols and a step."""
    a = widened(key_space.movable[first])
    if len(key_space.letters):
        return a, len(key) - 1, widened(key_space.letters[second]) - key[a]
    b = widened(key_space.movable[second])
    return a, b, widened(key[b]) - key[a]


@inline
def _choices_of(key_space: KeySpace) -> int:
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
    words = _word_cost(text, state, lexicon) if weight else 0
    cost = (1 - weight) * characters + weight * words + homophone_cost
    if cost < least - TIE:
        least = cost
        copy_range(state.key, best, 0, len(best))
    for temperature in ladder:
        for _ in range(steps):
            word = next_u64(rng_state)
            first, second = below(word << 32, key_space.used), below(word << 12, _choices_of(key_space))
            a, b, step = _move_of(key_space, state.key, first, second)
            if not step:
                continue
            limit = temperature * variate(variates, word)
            ngram_delta = ngram_change(text, state, a, b, step)
            change = ngram_delta + homophone_change(text, state, a, b, step)
            if change > limit + weight * _SCREENING_MARGIN:
                continue
            make_change(text, state, a, b, step)
            if weight:
                reworded = _word_cost(text, state, lexicon)
                change += weight * (reworded - words - ngram_delta)
                if change > limit:
                    make_change(text, state, a, b, -step)
                    continue
                words = reworded
            cost += change
            if cost < least - TIE:
                least = cost
                copy_range(state.key, best, 0, len(best))
    return least


@kernel
def score_moves(
    text: Ciphertext, lexicon: Lexicon, state: KeyState, key_space: KeySpace, weight: float, reach: float, costs: Any
) -> float:
    """Find the cost of every move from the state's key, or infinity if it is surely beyond reach. Returns its own."""
    characters, homophone_cost = full_cost(text, state)
    words = _word_cost(text, state, lexicon)
    cost = (1 - weight) * characters + weight * words + homophone_cost
    for first in range(costs.shape[0]):
        for second in range(costs.shape[1]):
            costs[first, second] = np.inf
            a, b, step = _move_of(key_space, state.key, first, second)
            if step and (len(key_space.letters) or second > first):
                ngram_delta = ngram_change(text, state, a, b, step)
                change = ngram_delta + homophone_change(text, state, a, b, step)
                if change <= reach + weight * _SCREENING_MARGIN:
                    make_change(text, state, a, b, step)
                    word_delta = _word_cost(text, state, lexicon) - words
                    costs[first, second] = cost + change + weight * (word_delta - ngram_delta)
                    make_change(text, state, a, b, -step)
    return float(cost)
