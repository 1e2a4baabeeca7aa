"""Searching by whole words, among the listed ones with the same pattern of repeated letters.

That leaves optima such as "boy" for every "you", where each change of one letter makes the reading worse.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.hypothesis import KeyHypothesis, ScoredKey
from lehr.ciphers.lexicon import ENDS_A_WORD, Lexicon
from lehr.ciphers.ngrams import UNITS

Word = tuple[int, ...]

_CANDIDATES = 3
# Candidates are ranked by their cost and this much for each letter that they change.
_CHANGE = 1.5 * UNITS
# A word that is rarer than the present one by more than this is not tried.
_RARER = 1 * UNITS
# Up to this many letters, a few wrong words can hold a search in a local optimum.
_MAX_LETTERS = 150
_BEAM, _SPELLINGS, _FINALISTS = 400, 1000, 3
# What the beam search pays to pass over a word, such as a name, and for each of its letters.
_SKIP, _SKIP_PER_LETTER = 5 * UNITS, 2 * UNITS


def suits_patterns(hypothesis: KeyHypothesis) -> bool:
    return hypothesis.layout.spaced and hypothesis.sample.letters <= _MAX_LETTERS


def beam_keys(hypothesis: KeyHypothesis, generator: np.random.Generator) -> Iterator[ScoredKey]:
    """The keys that climbs reach from a beam search, which spells one word after another. Spaces must be in clear."""
    sample, layout, lexicon = hypothesis.sample, hypothesis.layout, hypothesis.language.lexicon
    if layout.homophonic or layout.spacing != "kept":
        return
    runs = groupby(sample.text.symbols.tolist(), lambda slot: slot < layout.first_clear)
    words = Counter(tuple(run) for enciphered, run in runs if enciphered)
    candidates = {word: _commonest_like(lexicon, word) for word in words}
    # Long words constrain the key most, but repeated ones matter most to its cost.
    for order in dict.fromkeys([_in_order(dict.fromkeys(words, 1)), _in_order(words)]):
        keys, costs = np.full((1, len(layout.names)), -1), np.zeros(1)
        for word in order:
            spellings, prices = candidates[word]
            skip = _SKIP + _SKIP_PER_LETTER * len(word)
            keys, costs = _extended(keys, costs, word, spellings, words[word] * np.r_[prices, skip], lexicon.space)
        for partial in keys[:_FINALISTS].tolist():
            key = hypothesis.random_key(0, generator)
            hypothesis.assign(key, 0, {slot: code for slot, code in enumerate(partial) if code >= 0})
            yield min(sample.score(key, 0), sample.descended(key, 0), key=lambda scored: scored.cost)


def _in_order(weights: Mapping[Word, int]) -> tuple[Word, ...]:
    """Next comes the word with the most letters, by weight, for the fewest symbols that are yet to be spelt."""
    waiting, order, seen = list(weights), [], set[int]()
    while waiting:
        word = max(waiting, key=lambda word: (weights[word] * len(word) - len(set(word) - seen), len(word)))
        waiting.remove(word)
        order.append(word)
        seen.update(word)
    return tuple(order)


def _commonest_like(lexicon: Lexicon, word: Word) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    spellings, prices = _words_like(lexicon, word, np.inf, distinct=True)
    commonest = np.argsort(prices, kind="stable")[:_SPELLINGS]
    return spellings[commonest], prices[commonest].astype(float)


def _extended(
    keys: NDArray[np.intp],
    costs: NDArray[np.float64],
    word: Word,
    spellings: NDArray[np.intp],
    prices: NDArray[np.float64],
    letters: int,
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The best ways for partial keys, with -1 for no letter, to spell a word or, at the last price, pass over it."""
    holds = keys[:, :, None] == np.arange(letters)
    free, fits = ~holds.any(axis=1), np.ones((len(keys), len(spellings)), bool)
    for place, symbol in enumerate(word):
        fits &= np.where(keys[:, symbol, None] < 0, free, holds[:, symbol])[:, spellings[:, place]]
    parents, choices = np.nonzero(fits)
    totals = np.r_[costs[parents] + prices[choices], costs + prices[-1]]
    kept = np.argsort(totals, kind="stable")[:_BEAM]
    extended, spelt = keys[np.r_[parents, : len(keys)][kept]], kept < len(parents)
    extended[np.ix_(spelt, np.array(word))] = spellings[choices[kept[spelt]]]
    return extended, totals[kept]


def pattern_moves(hypothesis: KeyHypothesis, scored: ScoredKey) -> Iterator[ScoredKey]:
    """The keys that climbs reach with one word changed and held. A reading whose words are all listed has none."""
    sample, layout, lexicon = hypothesis.sample, hypothesis.layout, hypothesis.language.lexicon
    key, placement = scored.key, scored.placement
    runs = groupby(sample.text.symbols.tolist(), lambda slot: key[slot] < lexicon.space)
    costs = {
        word: _listed_cost(lexicon, key[list(word)].tolist())
        for word in (tuple(run) for letters, run in runs if letters)
    }
    if np.inf not in costs.values():
        return
    space = sample.key_space(placement)
    for word, cost in costs.items():
        if max(word) >= layout.first_clear:
            continue
        spellings, prices = _words_like(lexicon, word, cost + _RARER, distinct=not layout.homophonic)
        changes = (spellings != key[list(word)]).sum(axis=1)
        ranked = np.argsort(prices + _CHANGE * changes, kind="stable")
        rest = space.only(~np.isin(space.movable, word))
        for spelling in spellings[ranked[changes[ranked] > 0][:_CANDIDATES]].tolist():
            changed = key.copy()
            hypothesis.assign(changed, placement, dict(zip(word, spelling, strict=True)))
            yield sample.descended(changed, placement, rest)


def _listed_cost(lexicon: Lexicon, letters: list[int]) -> float:
    node = 0
    for letter in letters:
        branches = int(lexicon.branches[node])
        if not branches >> letter & 1:
            return np.inf
        node = lexicon.links[node, 0] + (branches & ((1 << letter) - 1)).bit_count()
    return float(lexicon.costs[lexicon.links[node, 1]]) if lexicon.branches[node] >= ENDS_A_WORD else np.inf


def _words_like(
    lexicon: Lexicon, word: Word, dearest: float, *, distinct: bool
) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    """The spellings and costs of words that repeat a letter where `word` does, and if `distinct` nowhere else."""
    nodes, spellings, one = np.zeros(1, np.intp), np.zeros((1, 0), np.intp), np.uint64(1)
    bits, taken = one << np.arange(lexicon.space, dtype=np.uint64), np.zeros(1, np.uint64)
    for place, symbol in enumerate(word):
        branches, first = lexicon.branches[nodes], word.index(symbol)
        if first < place:
            parents = np.flatnonzero(branches & bits[spellings[:, first]])
            letters = spellings[parents, first]
        else:
            parents, letters = np.nonzero((branches & ~taken if distinct else branches)[:, None] & bits)
        nodes = lexicon.links[nodes[parents], 0] + np.bitwise_count(branches[parents] & (bits[letters] - one))
        spellings, taken = np.column_stack([spellings[parents], letters]), taken[parents] | bits[letters]
    costs = lexicon.costs[lexicon.links[nodes, 1]]
    listed = (lexicon.branches[nodes] >= ENDS_A_WORD) & (costs <= dearest)
    return spellings[listed], costs[listed]
