"""The cost of a key, and of a change to it. A change looks up only the runs of characters that it touches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import Codes
from lehr.ciphers.grams import ORDER, UNITS, offsets_along
from lehr.ciphers.language import Language
from lehr.ciphers.lexicon import Lattice, Lexicon, cost_as_words, new_lattice
from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import widened

Whole = NDArray[np.int32]


class Text(NamedTuple):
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

    symbols: Whole
    counts: Whole
    spaced: bool
    size: int
    table: NDArray[np.uint8]
    offsets: Whole
    powers: Whole
    starts: Whole
    touched: Whole
    entropies: NDArray[np.float64]


class State(NamedTuple):
    """A key, each run's index and cost under it, how often each character occurs, and room for the word model."""

    key: Whole
    indices: Whole
    costs: Whole
    tallies: Whole
    plain: Codes
    lattice: Lattice


def new_text(symbols: Whole, slots: int, language: Language, *, spaced: bool, homophonic: bool) -> Text:
    size, length = len(language.alphabet) + 2 * spaced, len(symbols)
    powers, places = np.zeros((slots + 1, length), np.int32), np.arange(length)
    for back in range(min(ORDER, length)):
        powers[symbols[: length - back], places[back:]] += size**back
    owners, touched = np.nonzero(powers)
    counts = np.arange(length + 1.0)
    return Text(
        symbols.astype(np.int32),
        np.bincount(symbols, minlength=slots + 1).astype(np.int32),
        spaced,
        size,
        language.table(spaced=spaced),
        offsets_along(length, size),
        powers,
        np.searchsorted(owners, np.arange(slots + 2)).astype(np.int32),
        touched.astype(np.int32),
        UNITS * homophonic * counts * np.log(np.maximum(counts, 1)),
    )


def new_state(text: Text) -> State:
    length = len(text.symbols)
    key, tallies = np.zeros(len(text.counts), np.int32), np.zeros(text.size, np.int32)
    return State(
        key,
        np.zeros(length, np.int32),
        np.zeros(length, np.int32),
        tallies,
        np.zeros(length, np.uint8),
        new_lattice(length),
    )


@inline
def settle(text: Text, state: State) -> Any:
    """Bring a state into line with its key. Returns its cost as characters, and that of choosing among homophones."""
    for place in range(len(state.indices)):
        state.indices[place] = text.offsets[place]
    for character in range(text.size):
        state.tallies[character] = 0
    choosing, total = 0.0, 0
    for symbol in range(len(state.key)):
        state.tallies[state.key[symbol]] += text.counts[symbol]
        choosing -= text.entropies[text.counts[symbol]]
        for place in text.touched[text.starts[symbol] : text.starts[symbol + 1]]:
            state.indices[place] += text.powers[symbol, place] * state.key[symbol]
    for tally in state.tallies:
        choosing += text.entropies[tally]
    for place in range(len(state.indices)):
        state.costs[place] = text.table[state.indices[place]]
        total += state.costs[place]
    return total, choosing


@inline
def change_of(text: Text, state: State, a: int, b: int, step: int) -> Any:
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
def choosing_change(text: Text, state: State, a: int, b: int, step: int) -> Any:
    moved, leaving, joining = (
        text.counts[a] - text.counts[b],
        state.tallies[state.key[a]],
        state.tallies[state.key[a] + step],
    )
    entropies = text.entropies
    return entropies[leaving - moved] - entropies[leaving] + entropies[joining + moved] - entropies[joining]


@inline
def make_change(text: Text, state: State, a: int, b: int, step: int) -> None:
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
def word_cost(text: Text, state: State, lexicon: Lexicon) -> Any:
    for place in range(len(state.plain)):
        state.plain[place] = state.key[text.symbols[place]]
    return cost_as_words(lexicon, state.lattice, state.plain, state.costs, text.spaced)
