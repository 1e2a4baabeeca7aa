"""The word model: a trie, word bigrams, and segmentation into words by Viterbi's algorithm with a beam."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import Alphabet, Codes
from lehr.ciphers.ngrams import UNITS, as_costs
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import count_bits, widened
from lehr.numerics.random import mix64

LONGEST_WORD = 30
ENDS_A_WORD = np.uint64(1 << 63)
# A word that is not listed costs this much, and for each letter its cost as a character and a little more.
_UNKNOWN_WORD, _UNKNOWN_LETTER = 5 * UNITS, UNITS // 2
_CUT_WORD, _CUT_LETTERS = 3 * UNITS, 5
# Readings of the text so far that cost this much more than its best are dropped.
_BEAM, _BEAM_WIDTH = 9 * UNITS, 4
_INFINITE = 1 << 40


class WordModel(NamedTuple):
    """A model as it is stored. Words are numbered by length and then by spelling, as the trie's nodes are.

    Attributes:
        branches: For each node, a bit for each letter that leads on from it, and the top bit if a word ends there.
        costs: Each word's cost with no context.
        escapes: What an unlisted word costs after each word, beyond that.
        gaps, pair_costs: The listed pairs, as steps from one's index to the next, and the second word's cost in each.
    """

    branches: NDArray[np.uint64]
    costs: NDArray[np.uint8]
    escapes: NDArray[np.uint8]
    gaps: NDArray[np.uint64]
    pair_costs: NDArray[np.uint8]


class Lexicon(NamedTuple):
    """The model as kernels use it.

    Attributes:
        links: For each node, its first child and the number of its word.
        pairs: A hash table of 256 × (a pair's index + 1) + its cost.
    """

    space: int
    branches: NDArray[np.uint64]
    links: NDArray[np.int32]
    costs: NDArray[np.uint8]
    escapes: NDArray[np.uint8]
    pairs: NDArray[np.int64]


class ViterbiWorkspace(NamedTuple):
    """For each place, the best segmentations that end there: their last word, cost and origin."""

    counts: NDArray[np.int64]
    words: NDArray[np.int64]
    costs: NDArray[np.int64]
    origins: NDArray[np.int64]


def new_lattice(length: int) -> ViterbiWorkspace:
    return ViterbiWorkspace(np.zeros(length + 2, np.int64), *np.zeros((3, length + 2, _BEAM_WIDTH), np.int64))


def in_trie_order(words: Any, alphabet: Alphabet) -> list[str]:
    ranks = {ord(letter): rank for rank, letter in enumerate(alphabet.letters)}
    return sorted(words, key=lambda word: (len(word), word.translate(ranks)))


def stored_words(words: Sequence[str], alphabet: Alphabet, shares: NDArray[Any], pairs: Any) -> WordModel:
    """`shares` are the probabilities with no context, and the sparse `pairs` those that a first word sets aside."""
    prefixes = in_trie_order({word[:length] for word in words for length in range(len(word) + 1)}, alphabet)
    branches = dict.fromkeys(prefixes, 0) | dict.fromkeys(words, int(ENDS_A_WORD))
    for prefix in prefixes[1:]:
        branches[prefix[:-1]] |= 1 << alphabet.letters.index(prefix[-1])
    escapes, pairs = 1 - pairs.sum(axis=1), pairs.tocsr().sorted_indices().tocoo()
    return WordModel(
        np.array(list(branches.values()), np.uint64),
        as_costs(shares),
        as_costs(escapes),
        np.diff(pairs.row.astype(np.int64) * len(words) + pairs.col, prepend=0).astype(np.uint64),
        as_costs(pairs.data + escapes[pairs.row] * shares[pairs.col]),
    )


def lexicon_of(words: WordModel, letters: int) -> Lexicon:
    ends = words.branches >= ENDS_A_WORD
    children = np.bitwise_count(words.branches) - ends
    links = np.column_stack([np.cumsum(children, dtype=np.int32) - children + 1, np.cumsum(ends, dtype=np.int32) - 1])
    pairs = np.zeros(1 << (3 * len(words.gaps) // 2 + 1).bit_length(), np.int64)
    _hash_pairs(np.cumsum(words.gaps, dtype=np.int64), words.pair_costs, pairs)
    return Lexicon(letters, words.branches, links, words.costs, words.escapes, pairs)


@inline
def _slot_of(pairs: NDArray[np.int64], index: int) -> int:
    slot = widened(mix64(np.uint64(index)) >> 1) & (len(pairs) - 1)
    while pairs[slot] and pairs[slot] >> 8 != index + 1:
        slot = (slot + 1) & (len(pairs) - 1)
    return slot


@kernel
def _hash_pairs(indices: NDArray[np.int64], costs: NDArray[np.uint8], pairs: NDArray[np.int64]) -> None:
    for k in range(len(indices)):
        pairs[_slot_of(pairs, indices[k])] = (indices[k] + 1) << 8 | costs[k]


@inline
def _cost_after(lexicon: Lexicon, before: int, word: int) -> Any:
    if before < 0:
        return widened(lexicon.costs[word])
    entry = lexicon.pairs[_slot_of(lexicon.pairs, before * len(lexicon.costs) + word)]
    return entry & 255 if entry else widened(lexicon.costs[word]) + lexicon.escapes[before]


@inline
def _push(lattice: ViterbiWorkspace, place: int, word: int, cost: int, origin: int) -> None:
    """Put a reading among a place's best, which are kept in order."""
    rank = lattice.counts[place]
    if rank < _BEAM_WIDTH:
        lattice.counts[place] += 1
    elif cost < lattice.costs[place, rank - 1]:
        rank -= 1
    else:
        return
    while rank and lattice.costs[place, rank - 1] > cost:
        lattice.words[place, rank] = lattice.words[place, rank - 1]
        lattice.costs[place, rank] = lattice.costs[place, rank - 1]
        lattice.origins[place, rank] = lattice.origins[place, rank - 1]
        rank -= 1
    lattice.words[place, rank], lattice.costs[place, rank], lattice.origins[place, rank] = word, cost, origin


@inline
def viterbi_cost(lexicon: Lexicon, lattice: ViterbiWorkspace, plain: Codes, letter_costs: Any, spaced: bool) -> Any:
    """The cost of a text's best segmentation into words. If it is `spaced`, words part only where it says."""
    size, space = len(plain), lexicon.space
    for place in range(size + 1):
        lattice.counts[place] = 0
    _push(lattice, 0, -1, 0, -1)
    unknown, unknown_origin = _INFINITE, 0
    for first in range(size + 1):
        if unknown < _INFINITE and (not spaced or first == size or plain[first] >= space):
            ending = letter_costs[first] if spaced and first < size else 0
            _push(lattice, first, -1, unknown + ending, unknown_origin)
        if first == size:
            break
        best, here = lattice.costs[first, 0], first * _BEAM_WIDTH
        if plain[first] >= space:
            # Words pay for one space after them. Other marks cost what they do as characters.
            stop = plain[first] > space
            extra = 0 if not stop and (first == 0 or plain[first - 1] < space) else widened(letter_costs[first])
            for rank in range(lattice.counts[first]):
                word = -1 if stop else lattice.words[first, rank]
                _push(lattice, first + 1, word, lattice.costs[first, rank] + extra, here + rank)
            unknown = _INFINITE
            continue
        # A passage may be cut in the middle of a word.
        opening = best + (_CUT_WORD if first == 0 or first >= size - _CUT_LETTERS else _UNKNOWN_WORD)
        if lattice.counts[first] and opening < unknown:
            unknown, unknown_origin = opening, here
        unknown += letter_costs[first] + _UNKNOWN_LETTER
        node, last = 0, first
        while lattice.counts[first] and last < size and plain[last] < space:
            bit = np.uint64(1) << np.uint64(plain[last])
            if not lexicon.branches[node] & bit:
                break
            node, last = lexicon.links[node, 0] + count_bits(lexicon.branches[node] & (bit - np.uint64(1))), last + 1
            if lexicon.branches[node] >= ENDS_A_WORD and (not spaced or last == size or plain[last] >= space):
                word, cheapest, origin = widened(lexicon.links[node, 1]), _INFINITE, 0
                for rank in range(lattice.counts[first]):
                    if lattice.costs[first, rank] <= best + _BEAM:
                        cost = lattice.costs[first, rank] + _cost_after(lexicon, lattice.words[first, rank], word)
                        if cost < cheapest:
                            cheapest, origin = cost, here + rank
                _push(lattice, last, word, cheapest, origin)
    return lattice.costs[size, 0]


@kernel
def mark_words(
    lexicon: Lexicon, lattice: ViterbiWorkspace, plain: Codes, letter_costs: Any, begins: NDArray[np.bool_]
) -> None:
    """Mark the letters at which words begin, in a text with no spaces."""
    viterbi_cost(lexicon, lattice, plain, letter_costs, False)
    reading = lattice.origins[len(plain), 0]
    while reading >= 0:
        begins[reading // _BEAM_WIDTH] = True
        reading = lattice.origins[reading // _BEAM_WIDTH, reading % _BEAM_WIDTH]
