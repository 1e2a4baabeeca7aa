"""Rounds of restarts, shared among the hypotheses, until enough of them agree.

A restart anneals from a random key under the character model, and then briefly under the word model too.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.ciphers.annealing import Ciphertext, Ints, new_state, walk
from lehr.ciphers.heat_bath import Proposals, sweep
from lehr.ciphers.hypothesis import WORD_WEIGHT, KeyHypothesis, ScoredKey
from lehr.ciphers.layouts import UNLIKELY
from lehr.ciphers.ngrams import UNITS
from lehr.ciphers.revision import comparable, revised
from lehr.ciphers.word_patterns import beam_keys, suits_patterns
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state, stream
from lehr.run.budget import Budget
from lehr.run.stages import Outcome, Stage, Status

_RUNGS = 16
# A change touches more of a longer text, so temperatures, in nats, grow with the uses of a symbol.
_SWAP_TEMPERATURE, _HOMOPHONE_TEMPERATURE = (1.35, 0.44), (1.2, 0.16)
_SWAP_LADDER, _SPREAD = np.geomspace(1, 0.6, _RUNGS), 0.12
# A homophonic key is found in a narrow band of temperatures. The last rungs only quench it.
_HOMOPHONE_LADDER = np.r_[np.geomspace(1, 0.75, _RUNGS - 2), 0.55, 0.25]
_MIN_SWAPS, _MAX_SWAPS, _SWAPS_TIMES_LETTERS, _MOVES_PER_HOMOPHONE = 9000, 30_000, 1.6e6, 2000
_DESCENT_SHARE = 0.25
_POLISHING, _POLISHING_MOVES_PER_SYMBOL = np.geomspace(1.6, 0.5, 4) * UNITS, 25
# Limits that keep a step short with hundreds of symbols, as each polishing move reads the whole sample.
_MAX_MOVES, _MAX_POLISHING_TIMES_LETTERS = 2_000_000, 2_000_000
# Words cannot save a key whose characters cost this much more than the best one's.
_HOPELESS = 14 * UNITS
_MOVE_SECONDS, _MOVE_SECONDS_PER_USE, _WORD_SECONDS_PER_LETTER = 4e-8, 2.5e-8, 1.5e-8

# A hypothesis comes with its prior penalty, and is set up only when its turn comes.
PendingHypothesis = tuple[float, Callable[[], KeyHypothesis]]

# With no time limit, the seconds of one core that sizes predict for a search that never settles.
_SHORT_SECONDS, _LONG_SECONDS, _HOMOPHONIC_SECONDS = 0.55, 2.0, 12.0
# From this many letters on, restarts that fail are made longer rather than just more.
_LONG = 150
# Other hypotheses get their turn after this share of the work, and that many restarts each.
_FIRST_SHARE, _TRIAL_RESTARTS = 0.1, 4
_ROUND, _LEADERS_SHARE, _DOUBTFUL_SHARE, _GIBBERISH_SHARE = 4, 0.8, 0.4, 0.1
# The more a key beats the null model by, in nats, the fewer restarts need agree on it.
_AGREEMENT = ((60, 2), (35, 4), (20, 8), (8, 14), (-math.inf, 24))
# Language beats the null model by about a nat a letter. A reading with far less may be of the wrong layout.
_FLUENT_PER_LETTER, _FLUENT = 0.6, 8.0
_NEARLY_AS_GOOD, _CLEAR_LEAD, _RESTARTS_TO_RULE_OUT = 0.85, 6.0, 6
_RESTARTS_TO_TRUST_A_SHIFT = 6
# Every so often the best key is reheated, which mends a few letters that must change together.
_REHEATING_TURN = 7
_RESTARTS_BEFORE_PATTERNS, _PATTERN_SECONDS = 8, 0.05
_RESTARTS_TO_DOUBLE, _MAX_EFFORT = 12, 8


class _KeyRestartTask:
    """A task with a step for each rung, and a last one for the words. It climbs a hill if it does not `anneal`.

    With a `start` it goes down the ladder under the words too, as characters alone would lead back to that key.
    """

    def __init__(
        self,
        hypothesis: KeyHypothesis,
        placement: int,
        generator: np.random.Generator,
        *,
        anneal: bool,
        effort: float = 1.0,
        start: Ints | None = None,
    ) -> None:
        sample, homophonic = hypothesis.sample, hypothesis.layout.homophonic
        self.hypothesis, self._placement, self._key_space = hypothesis, placement, sample.key_space(placement)
        self._rng_state = new_rng_state(generator)
        self.independent = start is None
        self._best = hypothesis.random_key(placement, generator) if start is None else start.copy()
        self._state, self._least = new_state(sample.text, self._best), math.inf
        uses, used = sample.letters / np.count_nonzero(sample.counts), self._key_space.used
        base, growth = _HOMOPHONE_TEMPERATURE if homophonic else _SWAP_TEMPERATURE
        temperature = anneal * UNITS * (base + growth * uses) * math.exp(generator.normal(0, _SPREAD))
        self._ladder = temperature * (_HOMOPHONE_LADDER if homophonic else _SWAP_LADDER)
        swaps = min(max(_SWAPS_TIMES_LETTERS / sample.letters, _MIN_SWAPS), _MAX_SWAPS, 100 * used**2)
        moves = (_MOVES_PER_HOMOPHONE * used if homophonic else swaps) * (effort if anneal else _DESCENT_SHARE)
        self._polishing = anneal * _POLISHING
        self._polishing_moves = min(_POLISHING_MOVES_PER_SYMBOL * used, _MAX_POLISHING_TIMES_LETTERS // sample.letters)
        self._rung_moves = int(min(moves, _MAX_MOVES) / _RUNGS) if self.independent else self._polishing_moves
        self._polishing_threshold = hypothesis.best_ngram_cost + _HOPELESS if self.independent else math.inf
        move = _MOVE_SECONDS + _MOVE_SECONDS_PER_USE * uses
        wording = self._polishing_moves * (move + _WORD_SECONDS_PER_LETTER * min(sample.letters, 100))
        self.step_seconds = 2e-5 + (self._rung_moves * move + wording / 8 if self.independent else 2 * wording)
        self._smoothed = sample.smoothed if homophonic and self.independent and used else None
        self.moves, self.ngram_cost = 0, math.inf
        self.scored: ScoredKey | None = None

    def advance(self, first: int, last: int, total: int) -> None:
        if self._smoothed:
            self._sweep(self._ladder[first:last], *self._smoothed)
        elif first < _RUNGS:
            self._walk(self._ladder[first:last], self._rung_moves, 0.0 if self.independent else WORD_WEIGHT)
        if last == total:
            self.finish()

    def finish(self) -> ScoredKey:
        if not self.scored:
            self.ngram_cost = self._least if self.independent else math.inf
            moves = self._polishing_moves if self._least <= self._polishing_threshold else 0
            self._state.key[:], self._least = self._best, math.inf
            self._walk(self._polishing, moves, WORD_WEIGHT)
            self.scored = self.hypothesis.sample.scored(self._least, self._placement, self._best)
        return self.scored

    def _sweep(self, ladder: NDArray[np.float64], text: Ciphertext, proposals: Proposals) -> None:
        state, space, noise = self._state, self._key_space, variates("metropolis")
        sweeps = self._rung_moves // space.used
        letters, costs = state.key.copy(), np.zeros(proposals.rows.shape[-1], np.int32)
        self._least = sweep(
            text,
            proposals,
            state,
            space,
            self._best,
            self._rng_state,
            noise,
            ladder,
            sweeps,
            self._least,
            letters,
            costs,
        )
        self.moves += sweeps * space.used * len(ladder)

    def _walk(self, ladder: NDArray[np.float64], moves: int, weight: float) -> None:
        text, lexicon = self.hypothesis.sample.text, self.hypothesis.sample.lexicon
        state, space, noise = self._state, self._key_space, variates("metropolis")
        self._least = walk(
            text, lexicon, state, space, self._best, self._rng_state, noise, ladder, moves, weight, self._least
        )
        self.moves += moves * len(ladder)


def _is_fluent(hypothesis: KeyHypothesis) -> bool:
    sample = hypothesis.sample
    return hypothesis.margin > max(_FLUENT, _FLUENT_PER_LETTER * sample.letters - sample.key_cost)


def _is_hard(hypothesis: KeyHypothesis) -> bool:
    """Whether it is worth many restarts that all end in gibberish, as those for homophones mostly do."""
    enough = not hypothesis.penalty or hypothesis.sample.letters >= _LONG
    return hypothesis.layout.homophonic and hypothesis.penalty < UNLIKELY and enough


def _usual_seconds(hypothesis: KeyHypothesis) -> float:
    if _is_hard(hypothesis):
        return _HOMOPHONIC_SECONDS
    return _LONG_SECONDS if hypothesis.sample.letters >= _LONG else _SHORT_SECONDS


class KeySearch:
    """The search and its problem, whose solutions are hypotheses, valued by their margins over the null model."""

    maximize, rounding, tolerance = True, 0.0, 0.0
    labels: Sequence[Hashable] = ()

    def __init__(self, waiting: list[PendingHypothesis], budget: Budget, seed: int, *, anneal: bool) -> None:
        self.problem, self._budget, self._anneal = self, budget, anneal
        self._waiting, self._generator, self._seed = waiting, stream(seed, 0), seed
        self._hypotheses: list[KeyHypothesis] = []
        self._over = False
        self._first_error: InputError | None = None
        self._restarts: list[_KeyRestartTask] = []
        self._spent, self._moves, self._started, self._status = 0.0, 0, 0, 0.0
        while self._waiting and (not self._hypotheses or self._waiting[0][0] < UNLIKELY):
            self._open()
        if self._first_error and not self._hypotheses:
            raise self._first_error
        self._plausible = list(self._hypotheses)
        self._likely = [each for each in self._plausible if each.penalty == self._plausible[0].penalty]
        self.likeliest = self._likely[0]
        self._adopted: set[KeyHypothesis] = set()
        self._patterns_tried = False

    def _open(self) -> None:
        try:
            self._hypotheses.append(self._waiting.pop(0)[1]())
        except InputError as error:
            self._first_error = self._first_error or error

    def allows(self, solution: KeyHypothesis) -> bool:
        return True

    def evaluate(self, solution: KeyHypothesis) -> float:
        return solution.margin

    def solution(self) -> KeyHypothesis:
        """Layouts differ in what they leave out of the text, so one that was not likely must be clearly better."""
        # Margins on excerpts of different lengths cannot be compared, so those layouts wait for `revised`.
        waits = self.likeliest.is_excerpted and _is_fluent(self.likeliest)
        running = [each for each in self._hypotheses if not (waits and self._awaits_revision(each))]
        best = max(running, key=self.evaluate)
        plausible = [each for each in running if each in self._plausible]
        likely = max(plausible, key=lambda each: each.margin - _CLEAR_LEAD * (each not in self._likely))
        return likely if _is_fluent(likely) and likely.margin > _NEARLY_AS_GOOD * best.margin else best

    def _awaits_revision(self, hypothesis: KeyHypothesis) -> bool:
        return (
            hypothesis in self._plausible and hypothesis not in self._likely and comparable(hypothesis, self.likeliest)
        )

    def exhausted(self) -> bool:
        """Whether the search did enough for its finding nothing to count against there being anything to find."""
        if any(_is_hard(each) and not self._is_settled(each) for each in self._plausible):
            return False
        return self._over or self._spent > self._usual_seconds()

    def confirmed(self) -> bool:
        """Whether the search ran its course, or the best reading was at least found twice or is a shift."""
        leader = self.solution()
        return self.exhausted() or leader.agreeing() > 1 or bool(leader.best and leader.discount(leader.best.key))

    def _usual_seconds(self) -> float:
        return max(_usual_seconds(hypothesis) for hypothesis in (self.solution(), *self._plausible))

    def status(self) -> Status:
        return Status(self._status, math.nan, self._moves)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        self._collect([restart for restart in self._restarts if restart.scored])
        self._try_patterns(self.likeliest)
        self._share_key(self.solution())
        leader, usual = self.solution(), self._usual_seconds()
        allowed = usual if seconds_left is None else math.inf
        others_due = self._spent > _FIRST_SHARE * min(usual, self._budget.seconds or usual)
        chosen = self._next_hypotheses(leader, others_due=others_due)
        if not chosen or self._spent > allowed:
            self._over = True
            return None
        self._restarts = [self._restart(hypothesis, turn) for turn, hypothesis in enumerate(chosen)]
        seconds = sum((_RUNGS + 1) * restart.step_seconds for restart in self._restarts)
        self._spent += seconds
        return Stage(self._restarts, _RUNGS + 1, share=seconds / usual)

    def _try_patterns(self, hypothesis: KeyHypothesis) -> None:
        """Repeated words give the landscape deep false optima, which a search over whole words does not have."""
        stuck = len(hypothesis.results) >= _RESTARTS_BEFORE_PATTERNS and not _is_fluent(hypothesis)
        if stuck and self._anneal and not self._patterns_tried and suits_patterns(hypothesis):
            self._patterns_tried = True
            self._spent += _PATTERN_SECONDS
            for scored in beam_keys(hypothesis, self._generator):
                hypothesis.add(scored, independent=False)

    def _share_key(self, leader: KeyHypothesis) -> None:
        """A layout that mistakes a few symbols still reads well, and its key is a short climb from the right one's."""
        fresh = leader in self._plausible and leader not in self._adopted
        if fresh and _is_fluent(leader) and self._is_settled(leader):
            self._adopted.add(leader)
            for each in self._plausible:
                if each is not leader and not (leader.is_excerpted and comparable(each, leader)):
                    each.adopt(leader, self._generator)

    def _next_hypotheses(self, leader: KeyHypothesis, *, others_due: bool) -> list[KeyHypothesis]:
        settled, fluent = self._is_settled(leader), _is_fluent(leader)
        if settled:
            rivals = [each for each in self._likely if each is not leader and len(each.results) < _RESTARTS_TO_RULE_OUT]
            if rivals or fluent:
                return rivals * 2
        if not fluent and (others_due or settled):
            while self._waiting and all(len(each.results) >= _TRIAL_RESTARTS for each in self._hypotheses):
                self._open()
            if untried := [each for each in self._hypotheses if len(each.results) < _TRIAL_RESTARTS]:
                return untried[:1] * (_TRIAL_RESTARTS // 2)
        hard = [each for each in self._plausible if _is_hard(each) and not fluent and not self._is_settled(each)]
        if settled and not hard:
            return []
        if not self._started:
            return self._likely * 2
        # Where most restarts succeed, a large round would only overshoot the agreement that is needed.
        easy = fluent or leader.sample.letters >= _LONG
        count = max(_ROUND // 2 if easy else _ROUND, self._budget.threads if self._budget.seconds else 0)
        # A likely hypothesis that trails may only be harder to solve, so it is never given up.
        share = _LEADERS_SHARE if fluent or (leader in self._likely and leader.margin > -_FLUENT) else _DOUBTFUL_SHARE
        share = _GIBBERISH_SHARE if hard else share
        others = list(dict.fromkeys(self._likely + hard))
        priors = np.exp([-each.penalty / 2 for each in others])
        shares = [share, *(1 - share) * priors / priors.sum()]
        return [[leader, *others][k] for k in self._generator.choice(len(shares), count, p=shares)]

    def _is_settled(self, hypothesis: KeyHypothesis) -> bool:
        best, restarts, fluent = hypothesis.best, len(hypothesis.results), _is_fluent(hypothesis)
        if restarts < len(hypothesis.placements) and not (fluent and hypothesis.margin > 30):
            return False
        if best and hypothesis.discount(best.key) and fluent and restarts >= _RESTARTS_TO_TRUST_A_SHIFT:
            return True
        return hypothesis.agreeing() >= next(count for margin, count in _AGREEMENT if hypothesis.margin >= margin)

    def _restart(self, hypothesis: KeyHypothesis, turn: int) -> _KeyRestartTask:
        """Placements of the hints are tried in order. Once all have been, or one reads well, the best gets half."""
        number, best, count = len(hypothesis.results) + turn, hypothesis.best, len(hypothesis.placements)
        placement = number % count
        if best and number % 2 and (number >= count or _is_fluent(hypothesis)):
            placement = best.placement
        elif count > 1 and number >= count and not number % 2:
            placement = int(self._generator.integers(count))
        hard = hypothesis.layout.homophonic or hypothesis.sample.letters >= _LONG
        effort = min(2 ** (number / _RESTARTS_TO_DOUBLE), _MAX_EFFORT) if hard else 1.0
        self._started += 1
        generator = stream(self._seed, self._started)
        if best and number % _REHEATING_TURN == _REHEATING_TURN - 1:
            return _KeyRestartTask(hypothesis, best.placement, generator, anneal=self._anneal, start=best.key)
        return _KeyRestartTask(hypothesis, placement, generator, anneal=self._anneal, effort=effort / min(count, 4))

    def _collect(self, restarts: list[_KeyRestartTask]) -> None:
        for restart in restarts:
            hypothesis = restart.hypothesis
            hypothesis.add(restart.finish(), independent=restart.independent)
            hypothesis.best_ngram_cost = min(hypothesis.best_ngram_cost, restart.ngram_cost)
            self._moves += restart.moves
        self._restarts = []
        self._status = max(self.solution().margin, -1e9)

    def finish(self) -> Outcome:
        self._collect([restart for turn, restart in enumerate(self._restarts) if restart.moves or not turn])
        leader: Any = self.solution()
        if _is_fluent(leader):
            leader = revised(leader, self._plausible, self._generator)
        return Outcome(leader, np.array([leader.sample.null_cost - scored.cost for scored in leader.results]))
