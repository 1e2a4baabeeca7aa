"""The search that the driver sees: rounds of restarts, shared among the hypotheses, until enough of them agree."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.ciphers.hypothesis import KeyHypothesis
from lehr.ciphers.restart import RUNGS, KeyRestartTask
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.stages import Outcome, Stage, Status

# A hypothesis comes with its prior penalty, and is set up only when its turn comes.
PendingHypothesis = tuple[float, Callable[[], KeyHypothesis]]

# With no time limit, the seconds of one core that sizes predict for a search that never settles.
_SHORT_SECONDS, _LONG_SECONDS, _HOMOPHONIC_SECONDS = 0.55, 2.0, 7.0
# From this many letters on, restarts that fail are made longer rather than just more.
_LONG = 150
# Other hypotheses get their turn after this share of the work, and that many restarts each.
_FIRST_SHARE, _TRIAL_RESTARTS = 0.1, 4
_ROUND, _LEADERS_SHARE, _DOUBTFUL_SHARE = 4, 0.8, 0.4
# The more a key beats the null model by, in nats, the fewer restarts need agree on it.
_AGREEMENT = ((60, 2), (35, 4), (20, 8), (8, 14), (-math.inf, 24))
# Language beats the null model by about a nat a letter. A reading with far less may be of the wrong layout.
_FLUENT_PER_LETTER, _FLUENT = 0.6, 8.0
_NEARLY_AS_GOOD, _RESTARTS_TO_RULE_OUT = 0.85, 6
_RESTARTS_TO_TRUST_A_SHIFT = 6
# Every so often the best key is warmed and cooled again, which mends a few letters that must change together.
_REHEATING_TURN = 7
_RESTARTS_TO_DOUBLE, _MAX_EFFORT = 12, 8


def is_fluent(hypothesis: KeyHypothesis) -> bool:
    sample = hypothesis.sample
    return hypothesis.margin > max(_FLUENT, _FLUENT_PER_LETTER * sample.letters - sample.key_cost)


def _usual_seconds(hypothesis: KeyHypothesis) -> float:
    if hypothesis.layout.homophonic and not hypothesis.penalty:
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
        self._first_error: InputError | None = None
        self._restarts: list[KeyRestartTask] = []
        self._spent, self._moves, self._started, self._status = 0.0, 0, 0, 0.0
        while self._waiting and (not self._hypotheses or not self._waiting[0][0]):
            self._open()
        if self._first_error and not self._hypotheses:
            raise self._first_error
        self._likely = list(self._hypotheses)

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
        best = max(self._hypotheses, key=self.evaluate)
        likely = max(self._likely, key=self.evaluate)
        return likely if is_fluent(likely) and likely.margin > _NEARLY_AS_GOOD * best.margin else best

    def status(self) -> Status:
        return Status(self._status, math.nan, self._moves)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        self._collect([restart for restart in self._restarts if restart.scored])
        leader = self.solution()
        usual = max(_usual_seconds(hypothesis) for hypothesis in (leader, *self._likely))
        allowed = usual if seconds_left is None else math.inf
        others_due = self._spent > _FIRST_SHARE * min(usual, self._budget.seconds or usual)
        chosen = self._next_hypotheses(leader, others_due=others_due)
        if not chosen or self._spent > allowed:
            return None
        self._restarts = [self._restart(hypothesis, turn) for turn, hypothesis in enumerate(chosen)]
        seconds = sum((RUNGS + 1) * restart.step_seconds for restart in self._restarts)
        self._spent += seconds
        return Stage(self._restarts, RUNGS + 1, share=seconds / usual)

    def _next_hypotheses(self, leader: KeyHypothesis, *, others_due: bool) -> list[KeyHypothesis]:
        settled, fluent = self._is_settled(leader), is_fluent(leader)
        if settled:
            rivals = [each for each in self._likely if each is not leader and len(each.results) < _RESTARTS_TO_RULE_OUT]
            if rivals or fluent:
                return rivals * 2
        if not fluent and (others_due or settled):
            while self._waiting and all(len(each.results) >= _TRIAL_RESTARTS for each in self._hypotheses):
                self._open()
            if untried := [each for each in self._hypotheses if len(each.results) < _TRIAL_RESTARTS]:
                return untried[:1] * (_TRIAL_RESTARTS // 2)
        if settled:
            return []
        if not self._started:
            return self._likely * 2
        # Where most restarts succeed, a large round would only overshoot the agreement that is needed.
        easy = fluent or leader.sample.letters >= _LONG
        count = max(_ROUND // 2 if easy else _ROUND, self._budget.threads if self._budget.seconds else 0)
        # A likely hypothesis that trails may only be harder to solve, so it is never given up.
        share = _LEADERS_SHARE if fluent or (leader in self._likely and leader.margin > -_FLUENT) else _DOUBTFUL_SHARE
        shares = [share, *[(1 - share) / len(self._likely)] * len(self._likely)]
        return [[leader, *self._likely][k] for k in self._generator.choice(len(shares), count, p=shares)]

    def _is_settled(self, hypothesis: KeyHypothesis) -> bool:
        best, restarts, fluent = hypothesis.best, len(hypothesis.results), is_fluent(hypothesis)
        if restarts < len(hypothesis.placements) and not (fluent and hypothesis.margin > 30):
            return False
        if best and hypothesis.discount(best.key) and fluent and restarts >= _RESTARTS_TO_TRUST_A_SHIFT:
            return True
        return hypothesis.agreeing() >= next(count for margin, count in _AGREEMENT if hypothesis.margin >= margin)

    def _restart(self, hypothesis: KeyHypothesis, turn: int) -> KeyRestartTask:
        """Placements of the hints are tried in order. Once all have been, or one reads well, the best gets half."""
        number, best, count = len(hypothesis.results) + turn, hypothesis.best, len(hypothesis.placements)
        placement = number % count
        if best and number % 2 and (number >= count or is_fluent(hypothesis)):
            placement = best.placement
        elif count > 1 and number >= count and not number % 2:
            placement = int(self._generator.integers(count))
        hard = hypothesis.layout.homophonic or hypothesis.sample.letters >= _LONG
        effort = min(2 ** (number / _RESTARTS_TO_DOUBLE), _MAX_EFFORT) if hard else 1.0
        self._started += 1
        generator = stream(self._seed, self._started)
        if best and number % _REHEATING_TURN == _REHEATING_TURN - 1:
            return KeyRestartTask(hypothesis, best.placement, generator, anneal=self._anneal, start=best.key)
        return KeyRestartTask(hypothesis, placement, generator, anneal=self._anneal, effort=effort / min(count, 4))

    def _collect(self, restarts: list[KeyRestartTask]) -> None:
        for restart in restarts:
            hypothesis = restart.hypothesis
            hypothesis.results.append(restart.finish())
            hypothesis.independent.append(restart.independent)
            hypothesis.best_ngram_cost = min(hypothesis.best_ngram_cost, restart.ngram_cost)
            self._moves += restart.moves
        self._restarts = []
        self._status = max(self.solution().margin, -1e9)

    def finish(self) -> Outcome:
        self._collect([restart for turn, restart in enumerate(self._restarts) if restart.moves or not turn])
        leader: Any = self.solution()
        return Outcome(leader, np.array([leader.sample.null_cost - scored.cost for scored in leader.results]))
