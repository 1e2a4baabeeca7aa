"""The posterior probability of the best key, beside its neighbours, the keys of other restarts and the null model."""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lehr.ciphers.annealing import Ints, new_state, score_moves
from lehr.ciphers.hypothesis import WORD_WEIGHT, KeyHypothesis, ScoredKey, TextSample, excerpt
from lehr.ciphers.ngrams import UNITS, costs_along
from lehr.ciphers.word_patterns import pattern_moves, suits_patterns

# The models are surer than they should be, so their differences in nats are divided by this.
_CALIBRATION = 1.8
_PHRASE, _MAX_REPETITION = 6, 2.5
# What the null model is charged beyond its cost, as most texts that people bring are ciphers.
_NULL_PENALTY = 5.0
# Keys that cost this many nats more than the best have no weight worth counting.
_REACH = 12.0
_MAX_RIVALS, _MAX_EXPANSIONS, _MAX_STEPS = 24, 24, 300
# Expanding a key costs letters times symbols. Where that is large few are expanded, and never a hopeless one.
_MAX_WORK, _MAX_HOPELESS_WORK = 50_000_000, 15_000
# Beyond this many letters, fewer keys are expanded in proportion.
_SHORT = 100
_PATTERN_ROUNDS = 4
# A reading counts as right if this share of its letters is.
_RIGHT = 0.95
# A text in another language, or a key that is half right, can beat the null model by this much a letter.
_NEAR_MISS_PER_LETTER = 0.45
_STRETCH, _MIN_STRETCHES, _MAX_READ = 40, 3, 40_000
# A stretch is garbled if it costs this many times what random letters do. It may be that the writer meant it so.
_GARBLED, _PART_READ = 1.2, 0.5


class KeyPosterior(NamedTuple):
    """The keys, the best first; each one's probability; and that of the best being right but for a few letters."""

    keys: Ints
    weights: NDArray[np.float64]
    confidence: float
    beats_null: bool


def key_posterior(hypothesis: KeyHypothesis) -> KeyPosterior:
    ordinary = hypothesis.sample
    hopeless = hypothesis.margin < -_NULL_PENALTY - _REACH
    if hopeless and ordinary.letters * len(hypothesis.layout.names) > _MAX_HOPELESS_WORK:
        sample, results = ordinary, _by_cost(hypothesis.results + hypothesis.shifts)[:1]
    else:
        sample = hypothesis.judged_sample()
        results = _by_cost(_explore(hypothesis, sample).values())
    keys, costs = np.array([scored.key for scored in results]), np.array([scored.cost for scored in results])
    # A sample that seeks out rare symbols is full of names and headings, so the margin is the ordinary one's.
    margin = sample.null_cost - costs[0] if sample is ordinary else hypothesis.margin
    rival = costs[0] + margin + _NULL_PENALTY - max(_NEAR_MISS_PER_LETTER * ordinary.letters - ordinary.key_cost, 0)
    weights = np.exp((min(costs[0], rival) - np.r_[costs, rival]) / (_CALIBRATION * _repetition(ordinary)))
    weights = weights[:-1] / weights.sum()
    confidence = float(weights[sample.agreement(keys, keys[0]) >= _RIGHT].sum())
    if (garbled := _garbled_share(hypothesis, keys[0])) > 1 - _RIGHT:
        confidence = min(confidence, _PART_READ, 1 - garbled)
    return KeyPosterior(keys, weights, confidence, costs[0] < rival)


def _repetition(sample: TextSample) -> float:
    """How many times over the text says things. The models count a repeated phrase as new evidence each time."""
    symbols = sample.text.symbols
    if len(symbols) < _PHRASE:
        return 1.0
    phrases = sliding_window_view(symbols, _PHRASE)
    return min(len(phrases) / len(np.unique(phrases, axis=0)), _MAX_REPETITION)


def _by_cost(results: Iterable[ScoredKey]) -> list[ScoredKey]:
    return sorted(results, key=lambda scored: scored.cost)


def _garbled_share(hypothesis: KeyHypothesis, key: Ints) -> float:
    """How much of the reading is in stretches worse than random letters, as those under a second key are."""
    text, stream = hypothesis.sample.text, excerpt(hypothesis.layout.stream[0], _MAX_READ)
    if len(stream) < _MIN_STRETCHES * _STRETCH:
        return 0.0
    costs = costs_along(text.table, text.size, key[stream].astype(np.uint8)) / UNITS
    return float((sliding_window_view(costs, _STRETCH).mean(axis=1) > _GARBLED * math.log(text.size)).mean())


def _explore(hypothesis: KeyHypothesis, sample: TextSample) -> dict[bytes, ScoredKey]:
    """Look at every move from the best keys, the best first."""
    found: dict[bytes, ScoredKey] = {}
    frontier: list[tuple[float, bytes]] = []

    def admit(scored: ScoredKey) -> None:
        if (identity := hypothesis.identity(scored.key)) not in found:
            found[identity] = scored
            heapq.heappush(frontier, (scored.cost, identity))

    ranked = _by_cost(hypothesis.results + hypothesis.shifts)
    if sample is hypothesis.sample:
        for scored in list({hypothesis.identity(scored.key): scored for scored in ranked}.values())[:_MAX_RIVALS]:
            admit(scored)
        for _ in range(_PATTERN_ROUNDS * suits_patterns(hypothesis)):
            best = frontier[0]
            for scored in pattern_moves(hypothesis, found[best[1]]):
                admit(scored)
            if frontier[0] == best:
                break
    else:
        admit(sample.descended(ranked[0].key, ranked[0].placement))
    state, least, expansions = new_state(sample.text, ranked[0].key), frontier[0][0], 0
    work = sample.letters * len(hypothesis.layout.names)
    for _ in range(min(max(_MAX_WORK // work, 1), _MAX_STEPS)):
        enough = expansions > _MAX_EXPANSIONS * min(1, _SHORT / sample.letters)
        if not frontier or frontier[0][0] >= (least if enough else least + _REACH):
            break
        scored = found[heapq.heappop(frontier)[1]]
        least, expansions = min(least, scored.cost), 0 if scored.cost < least else expansions + 1
        key_space, state.key[:] = sample.key_space(scored.placement), scored.key
        costs = np.empty((key_space.used, len(key_space.letters) or len(key_space.movable)))
        reach = UNITS * (least + _REACH - scored.cost)
        own = score_moves(sample.text, sample.lexicon, state, key_space, WORD_WEIGHT, reach, costs)
        for first, second in np.argwhere(costs < own + reach).tolist():
            key, slot = scored.key.copy(), key_space.movable[first]
            if len(key_space.letters):
                key[slot] = key_space.letters[second]
            else:
                key[[slot, key_space.movable[second]]] = key[[key_space.movable[second], slot]]
            admit(sample.scored(costs[first, second], scored.placement, key))
    return found
