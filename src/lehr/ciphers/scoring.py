"""The cost of a key, and of a change to it. A change looks up only the n-grams that it touches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import Codes
from lehr.ciphers.language import Language
from lehr.ciphers.lexicon import Lexicon, ViterbiWorkspace, new_lattice, viterbi_cost
from lehr.ciphers.ngrams import ORDER, UNITS, offsets_along
from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import widened

Ints = NDArray[np.int32]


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
def word_cost(text: Ciphertext, state: KeyState, lexicon: Lexicon) -> Any:
    for place in range(len(state.plain)):
        state.plain[place] = state.key[text.symbols[place]]
    return viterbi_cost(lexicon, state.lattice, state.plain, state.costs, text.spaced)
