"""How far to trust the best key: its weight beside the keys around it, those of other restarts, and chance."""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lehr.ciphers.attempt import WORD_WEIGHT, Attempt, Finding, Sample
from lehr.ciphers.excerpts import excerpt
from lehr.ciphers.grams import UNITS, costs_along
from lehr.ciphers.scoring import Whole, new_state
from lehr.ciphers.walk import survey, walk
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state, stream

# The models are surer than they should be, so their differences in nats are divided by this.
_CAUTION = 1.8
# What chance is charged beyond its cost, as most texts that people bring are ciphers.
_FAITH = 5.0
# Keys that cost this many nats more than the best have no weight worth counting.
_REACH = 12.0
_MOST_RIVALS, _MOST_SURVEYS, _MOST_STEPS = 24, 24, 300
# A survey's work is letters times symbols. Where that is large few are made, and none around a hopeless key.
_MOST_WORK, _MOST_HOPELESS_WORK = 50_000_000, 15_000
# Beyond this many letters, fewer keys are surveyed in proportion.
_SHORT = 100
_SETTLING = 100
# A reading counts as right if this share of its letters is.
_RIGHT = 0.95
# A text in another language, or a key that is half right, can beat chance by this much a letter.
_NEAR_MISS_PER_LETTER = 0.45
_STRETCH, _FEWEST_STRETCHES, _MOST_READ = 40, 3, 40_000
# A stretch is garbled if it costs this many times what random letters do. It may be that the writer meant it so.
_GARBLED, _PART_READ = 1.2, 0.5


class Judgement(NamedTuple):
    """The keys, the best first; each one's probability; and that of the best being right but for a few letters."""

    keys: Whole
    weights: NDArray[np.float64]
    confidence: float
    beats_chance: bool


def judge(attempt: Attempt) -> Judgement:
    ordinary = attempt.sample
    if attempt.margin < -_FAITH - _REACH and ordinary.letters * len(attempt.layout.names) > _MOST_HOPELESS_WORK:
        sample, findings = ordinary, _by_cost(attempt.findings + attempt.shifts)[:1]
    else:
        sample = attempt.judged_sample()
        findings = _by_cost(_explore(attempt, sample).values())
    keys, costs = np.array([finding.key for finding in findings]), np.array([finding.cost for finding in findings])
    # A sample that seeks out rare symbols is full of names and headings, so chance is met on the ordinary one.
    margin = sample.chance - costs[0] if sample is ordinary else attempt.margin
    rival = costs[0] + margin + _FAITH - max(_NEAR_MISS_PER_LETTER * ordinary.letters - ordinary.key_cost, 0)
    weights = np.exp((min(costs[0], rival) - np.r_[costs, rival]) / _CAUTION)
    weights = weights[:-1] / weights.sum()
    confidence = float(weights[sample.agreement(keys, keys[0]) >= _RIGHT].sum())
    if (garbled := _garbled_share(attempt, keys[0])) > 1 - _RIGHT:
        confidence = min(confidence, _PART_READ, 1 - garbled)
    return Judgement(keys, weights, confidence, costs[0] < rival)


def _by_cost(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.cost)


def _garbled_share(attempt: Attempt, key: Whole) -> float:
    """How much of the reading is in stretches worse than random letters, as those under a second key are."""
    text, stream = attempt.sample.text, excerpt(attempt.layout.stream[0], _MOST_READ)
    if len(stream) < _FEWEST_STRETCHES * _STRETCH:
        return 0.0
    costs = costs_along(text.table, text.size, key[stream].astype(np.uint8)) / UNITS
    return float((sliding_window_view(costs, _STRETCH).mean(axis=1) > _GARBLED * math.log(text.size)).mean())


def _descended(sample: Sample, finding: Finding) -> Finding:
    """Settle the symbols that the search never saw, by characters alone, which is quick."""
    state, key, freedom = new_state(sample.text), finding.key.copy(), sample.freedom(finding.placing)
    state.key[:], chance = key, (new_rng_state(stream(0)), variates("metropolis"))
    walk(sample.text, sample.lexicon, state, freedom, key, *chance, np.zeros(1), _SETTLING * freedom.used, 0.0, np.inf)
    return sample.score(key, finding.placing)


def _explore(attempt: Attempt, sample: Sample) -> dict[bytes, Finding]:
    """Look at every move from the best keys, the best first."""
    found: dict[bytes, Finding] = {}
    frontier: list[tuple[float, bytes]] = []

    def admit(finding: Finding) -> None:
        if (identity := attempt.identity(finding.key)) not in found:
            found[identity] = finding
            heapq.heappush(frontier, (finding.cost, identity))

    ranked = _by_cost(attempt.findings + attempt.shifts)
    if sample is attempt.sample:
        for finding in list({attempt.identity(finding.key): finding for finding in ranked}.values())[:_MOST_RIVALS]:
            admit(finding)
    else:
        admit(_descended(sample, ranked[0]))
    state, least, surveys = new_state(sample.text), frontier[0][0], 0
    work = sample.letters * len(attempt.layout.names)
    for _ in range(min(max(_MOST_WORK // work, 1), _MOST_STEPS)):
        enough = surveys > _MOST_SURVEYS * min(1, _SHORT / sample.letters)
        if not frontier or frontier[0][0] >= least + _REACH * (not enough):
            break
        finding = found[heapq.heappop(frontier)[1]]
        least, surveys = min(least, finding.cost), 0 if finding.cost < least else surveys + 1
        freedom, state.key[:] = sample.freedom(finding.placing), finding.key
        costs = np.empty((freedom.used, len(freedom.letters) or len(freedom.movable)))
        reach = UNITS * (least + _REACH - finding.cost)
        own = survey(sample.text, sample.lexicon, state, freedom, WORD_WEIGHT, reach, costs)
        for first, second in np.argwhere(costs < own + reach).tolist():
            key, slot = finding.key.copy(), freedom.movable[first]
            if len(freedom.letters):
                key[slot] = freedom.letters[second]
            else:
                key[[slot, freedom.movable[second]]] = key[[freedom.movable[second], slot]]
            admit(sample.finding(costs[first, second], finding.placing, key))
    return found
