"""Annealing a homophonic key with moves that weigh every letter for a symbol at once.

A letter is proposed by the heat bath rule under 4-grams, whose costs for all letters are a few vector loads from a
small table. The Metropolis rule then corrects for what the 5-grams add (Christen and Fox's delayed acceptance, 2005).
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.annealing import (
    TIE,
    Ciphertext,
    Ints,
    KeySpace,
    KeyState,
    full_cost,
    homophone_change,
    make_change,
    ngram_change,
)
from lehr.ciphers.language import Language
from lehr.ciphers.ngrams import ORDER, offsets_along
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, widened
from lehr.jit.vectors import aligned_zeros, convert, load, splat, store
from lehr.numerics.acceptance import variate
from lehr.numerics.random import RngState, below, next_u64

_LANES, _QUANTILES = 32, 4096
# Blended costs favour common letters less sharply, so less is needed to keep symbols from crowding onto those.
_ENTROPY_WEIGHT = 0.8
_RUN = ORDER - 1
_SIDE = _RUN - 1


class Proposals(NamedTuple):
    """What is needed to propose letters. A blank stands beyond the text's ends, and for a symbol beside itself.

    Attributes:
        rows: For each position in a 4-gram and each three other characters, the cost with each character there. It
            is zero if one of the three is a blank.
        starts, neighbours: For each symbol, the three symbols before and after each of its places.
        gumbels: Quantiles of the logarithm of an exponential variate. Adding them to costs and taking the least
            draws from the Boltzmann distribution.
    """

    rows: NDArray[np.uint8]
    starts: Ints
    neighbours: Ints
    gumbels: NDArray[np.float64]


def smoothed(text: Ciphertext, language: Language) -> tuple[Ciphertext, Proposals]:
    """The text under the costs that `sweep` searches, and its proposals."""
    table = language.blended_table(spaced=text.spaced)
    text = text._replace(table=table, entropies=_ENTROPY_WEIGHT * text.entropies)
    size, blank = text.size, len(text.counts) - 1
    first = offsets_along(_RUN, size)[-1]
    costs = text.table[first : first + size**_RUN].reshape((size,) * _RUN)
    rows = aligned_zeros((_RUN, *(size + 1,) * _SIDE, -(-size // _LANES) * _LANES), np.uint8)
    for position in range(_RUN):
        rows[position, :size, :size, :size, :size] = np.moveaxis(costs, _SIDE - position, -1)
    places = np.argsort(text.symbols, kind="stable")
    around = np.pad(text.symbols, _SIDE, constant_values=blank)[places[:, None] + np.r_[:_SIDE, _RUN : _RUN + _SIDE]]
    around[around == text.symbols[places, None]] = blank
    return text, Proposals(rows, np.r_[0, np.cumsum(text.counts)].astype(np.int32), around, _gumbels())


@functools.cache
def _gumbels() -> NDArray[np.float64]:
    quantiles = np.log(-np.log((np.arange(_QUANTILES) + 0.5) / _QUANTILES))
    return np.resize(np.random.default_rng(0).permutation(quantiles), _QUANTILES + 2 * _LANES)


@inline
def _sum_rows(proposals: Proposals, letters: Ints, symbol: int, costs: Ints) -> None:
    """Each character's cost for a symbol, in the 4-grams that hold the symbol once."""
    rows, around = proposals.rows, proposals.neighbours
    base, width = rows.shape[1], rows.shape[-1]
    for block in range(0, width, _LANES):
        total = splat(0, costs, _LANES)
        for k in range(proposals.starts[symbol], proposals.starts[symbol + 1]):
            for position in range(_RUN):
                row = position
                for back in range(_SIDE):
                    row = row * base + letters[np.uint32(around[np.uint32(k), position + back])]
                total += convert(load(rows, row * width + block, _LANES), costs)
        store(costs, block, total)


@kernel
def sweep(
    text: Ciphertext,
    proposals: Proposals,
    state: KeyState,
    key_space: KeySpace,
    best: Ints,
    rng_state: RngState,
    variates: NDArray[np.float32],
    ladder: NDArray[np.float64],
    sweeps: int,
    least: float,
    letters: Ints,
    costs: Ints,
) -> float:
    """Like `walk` under characters alone, with `sweeps` over the symbols on each rung.

    `letters` is scratch as long as the key, and `costs` as long as one of the proposals' rows.
    """
    characters, homophone_cost = full_cost(text, state)
    cost, blank, entropies = characters + homophone_cost, len(letters) - 1, text.entropies
    if cost < least:
        least = cost
        copy_range(state.key, best, 0, len(best))
    copy_range(state.key, letters, 0, blank)
    letters[blank] = text.size
    for temperature in ladder:
        for _ in range(sweeps):
            for turn in range(key_space.used):
                symbol, word = widened(key_space.movable[turn]), next_u64(rng_state)
                _sum_rows(proposals, letters, symbol, costs)
                now, count, first = widened(letters[symbol]), text.counts[symbol], below(word << 32, _QUANTILES)
                chosen, lowest = now, np.inf
                for letter in range(len(key_space.letters)):
                    others = state.tallies[letter] - (count if letter == now else 0)
                    joining = entropies[np.uint32(others + count)] - entropies[np.uint32(others)]
                    drawn = costs[letter] + joining + temperature * proposals.gumbels[np.uint32(first + letter)]
                    chosen = letter if drawn < lowest else chosen
                    lowest = min(drawn, lowest)
                if chosen == now:
                    continue
                change = ngram_change(text, state, symbol, blank, chosen - now)
                if change - (costs[chosen] - costs[now]) > temperature * variate(variates, word):
                    continue
                cost += change + homophone_change(text, state, symbol, blank, chosen - now)
                make_change(text, state, symbol, blank, chosen - now)
                letters[symbol] = chosen
                if cost < least - TIE:
                    least = cost
                    copy_range(state.key, best, 0, len(best))
    return least
