"""The search that the driver sees: rounds of restarts, shared among the guesses, until enough of them agree."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.ciphers.attempt import Attempt
from lehr.ciphers.restart import RUNGS, Restart
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.stages import Outcome, Stage, Status

# With no time limit, the seconds of one core that sizes predict for a search that never settles.
_SHORT_SECONDS, _LONG_SECONDS, _HOMOPHONIC_SECONDS = 0.55, 2.0, 7.0
# From this many letters on, restarts that fail are made longer rather than just more.
_LONG = 150
# Other guesses get their turn after this share of the work, and that many restarts each.
_FIRST_SHARE, _TRIAL_RESTARTS = 0.1, 4
_ROUND, _LEADERS_SHARE, _DOUBTFUL_SHARE = 4, 0.8, 0.4
# The more a key beats chance by, in nats, the fewer restarts need agree on it.
_AGREEMENT = ((60, 2), (35, 4), (20, 8), (8, 14), (-math.inf, 24))
# Language beats chance by about a nat a letter. A reading with far less may be of the wrong layout.
_FLUENT_PER_LETTER, _FLUENT = 0.6, 8.0
_NEARLY_AS_GOOD, _RESTARTS_TO_RULE_OUT = 0.85, 6
_RESTARTS_TO_TRUST_A_SHIFT = 6
# Every so often the best key is warmed and cooled again, which mends a few letters that must change together.
_REHEATING_TURN = 7
_RESTARTS_TO_DOUBLE, _MOST_EFFORT = 12, 8


def is_fluent(attempt: Attempt) -> bool:
    sample = attempt.sample
    return attempt.margin > max(_FLUENT, _FLUENT_PER_LETTER * sample.letters - sample.key_cost)


def _usual_seconds(attempt: Attempt) -> float:
    if attempt.layout.homophonic and not attempt.doubt:
        return _HOMOPHONIC_SECONDS
    return _LONG_SECONDS if attempt.sample.letters >= _LONG else _SHORT_SECONDS


class KeySearch:
    """Both the search and its problem, whose solutions are attempts, and whose values are their margins over chance."""

    maximize, rounding, tolerance = True, 0.0, 0.0
    labels: Sequence[Hashable] = ()

    def __init__(
        self, guesses: list[tuple[float, Callable[[], Attempt]]], budget: Budget, seed: int, *, anneal: bool
    ) -> None:
        """Each guess comes with its doubt, and is set up only when its turn comes."""
        self.problem, self._budget, self._anneal = self, budget, anneal
        self._waiting, self._generator, self._seed = guesses, stream(seed, 0), seed
        self._attempts: list[Attempt] = []
        self._refusal: InputError | None = None
        self._restarts: list[Restart] = []
        self._spent, self._moves, self._started, self._status = 0.0, 0, 0, 0.0
        while self._waiting and (not self._attempts or not self._waiting[0][0]):
            self._open()
        if self._refusal and not self._attempts:
            raise self._refusal
        self._likely = list(self._attempts)

    def _open(self) -> None:
        try:
            self._attempts.append(self._waiting.pop(0)[1]())
        except InputError as error:
            self._refusal = self._refusal or error

    def allows(self, solution: Attempt) -> bool:
        return True

    def evaluate(self, solution: Attempt) -> float:
        return solution.margin

    def solution(self) -> Attempt:
        """Layouts differ in what they leave out of the text, so one that was not likely must be clearly better."""
        best = max(self._attempts, key=self.evaluate)
        likely = max(self._likely, key=self.evaluate)
        return likely if is_fluent(likely) and likely.margin > _NEARLY_AS_GOOD * best.margin else best

    def status(self) -> Status:
        return Status(self._status, math.nan, self._moves)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        self._collect([restart for restart in self._restarts if restart.finding])
        leader = self.solution()
        usual = max(_usual_seconds(attempt) for attempt in (leader, *self._likely))
        allowed = usual if seconds_left is None else math.inf
        chosen = self._next_attempts(
            leader, others_due=self._spent > _FIRST_SHARE * min(usual, self._budget.seconds or usual)
        )
        if not chosen or self._spent > allowed:
            return None
        self._restarts = [self._restart(attempt, turn) for turn, attempt in enumerate(chosen)]
        seconds = sum((RUNGS + 1) * restart.step_seconds for restart in self._restarts)
        self._spent += seconds
        return Stage(self._restarts, RUNGS + 1, share=seconds / usual)

    def _next_attempts(self, leader: Attempt, *, others_due: bool) -> list[Attempt]:
        settled, fluent = self._is_settled(leader), is_fluent(leader)
        if settled:
            rivals = [
                each for each in self._likely if each is not leader and len(each.findings) < _RESTARTS_TO_RULE_OUT
            ]
            if rivals or fluent:
                return rivals * 2
        if not fluent and (others_due or settled):
            while self._waiting and all(len(attempt.findings) >= _TRIAL_RESTARTS for attempt in self._attempts):
                self._open()
            if untried := [attempt for attempt in self._attempts if len(attempt.findings) < _TRIAL_RESTARTS]:
                return untried[:1] * (_TRIAL_RESTARTS // 2)
        if settled:
            return []
        if not self._started:
            return self._likely * 2
        # Where most restarts succeed, a large round would only overshoot the agreement that is needed.
        easy = fluent or leader.sample.letters >= _LONG
        count = max(_ROUND // (1 + easy), self._budget.threads if self._budget.seconds else 0)
        # A likely guess that trails may only be harder to solve, so it is never given up.
        share = _LEADERS_SHARE if fluent or (leader in self._likely and leader.margin > -_FLUENT) else _DOUBTFUL_SHARE
        shares = [share, *[(1 - share) / len(self._likely)] * len(self._likely)]
        return [[leader, *self._likely][k] for k in self._generator.choice(len(shares), count, p=shares)]

    def _is_settled(self, attempt: Attempt) -> bool:
        if len(attempt.findings) < len(attempt.placings) and not (is_fluent(attempt) and attempt.margin > 30):
            return False
        best = attempt.best
        if (
            best
            and attempt.discount(best.key)
            and is_fluent(attempt)
            and len(attempt.findings) >= _RESTARTS_TO_TRUST_A_SHIFT
        ):
            return True
        return attempt.agreeing() >= next(count for margin, count in _AGREEMENT if attempt.margin >= margin)

    def _restart(self, attempt: Attempt, turn: int) -> Restart:
        """Placings of the hints are tried in order. Once all have been, or one reads well, the best gets half."""
        number, best, count = len(attempt.findings) + turn, attempt.best, len(attempt.placings)
        placing = best.placing if best and number % 2 and (number >= count or is_fluent(attempt)) else number % count
        if count > 1 and number >= count and not number % 2:
            placing = int(self._generator.integers(count))
        effort = (
            min(2 ** (number / _RESTARTS_TO_DOUBLE), _MOST_EFFORT)
            if attempt.layout.homophonic or attempt.sample.letters >= _LONG
            else 1.0
        )
        self._started += 1
        if best and number % _REHEATING_TURN == _REHEATING_TURN - 1:
            return Restart(
                attempt, best.placing, stream(self._seed, self._started), anneal=self._anneal, start=best.key
            )
        return Restart(
            attempt, placing, stream(self._seed, self._started), anneal=self._anneal, effort=effort / min(count, 4)
        )

    def _collect(self, restarts: list[Restart]) -> None:
        for restart in restarts:
            attempt = restart.attempt
            attempt.findings.append(restart.finish())
            attempt.independent.append(restart.independent)
            attempt.least_spelling = min(attempt.least_spelling, restart.spelling)
            self._moves += restart.moves
        self._restarts = []
        self._status = max(self.solution().margin, -1e9)

    def finish(self) -> Outcome:
        self._collect([restart for turn, restart in enumerate(self._restarts) if restart.moves or not turn])
        leader: Any = self.solution()
        return Outcome(leader, np.array([leader.sample.chance - finding.cost for finding in leader.findings]))
