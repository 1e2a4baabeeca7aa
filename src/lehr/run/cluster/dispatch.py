"""Advancing a stage on an executor. A dispatch costs as much as many rounds, so workers run several at a time."""

import math
from collections.abc import Callable
from functools import partial

from lehr.run.budget import Budget, now
from lehr.run.cluster.session import ExecutorSession
from lehr.run.rounds import run_remote_rounds
from lehr.run.stages import Stage
from lehr.run.workers import split_evenly

# A dispatch is this many times as long as the sending, within these seconds.
_WORK_PER_SEND, _SHORTEST, _LONGEST = 40, 0.25, 5.0
# Early dispatches are short, as the target may be near. The first also shows how long the sending takes.
_FIRST, _SHARE_OF_ELAPSED = 0.03, 0.5
_UNKNOWN_OVERHEAD = 0.03
# A reply is awaited for this share of the time limit after it.
_LATENESS = 0.05


class RemoteDispatch:
    """One call's dispatches.

    Args:
        stopping: Whether Ctrl-C has ended the run. It is asked often while workers are awaited.
        at_target: Whether the search stands at its target.

    Attributes:
        out_of_time: Whether a worker had to leave a step halfway, after which no task may advance.
    """

    def __init__(
        self,
        session: ExecutorSession,
        budget: Budget,
        began: float,
        stopping: Callable[[], bool],
        at_target: Callable[[], bool],
    ) -> None:
        self._session, self._budget, self._began = session, budget, began
        self._stopping, self._at_target = stopping, at_target
        self._limit = began + (budget.seconds or math.inf)
        self._compiled: set[type] = set()
        self._remote_stage: Stage | None = None
        self._most_rounds = math.inf
        self.out_of_time = False

    def advance(self, stage: Stage, threads: int) -> bool:
        """Advance the stage on the workers, unless the `threads` here would be as quick. Says whether it did."""
        unfinished = stage.underway
        if len(unfinished) < 2 or stage.waiting:
            self._remote_stage = None
            return False
        seconds = sum(stage.seconds_to_go(index) for index in unfinished) / min(threads, len(unfinished))
        seconds = min(seconds, min(stage.deadline or math.inf, self._limit) - now())
        if not self._session.is_worth(seconds):
            self._remote_stage = None
            return False
        if stage is not self._remote_stage:
            self._session.broadcasts.invalidate()
            self._remote_stage, self._most_rounds = stage, math.inf
        return self._dispatch(stage, unfinished)

    def _dispatch(self, stage: Stage, unfinished: list[int]) -> bool:
        session, overhead = self._session, self._session.overhead or _UNKNOWN_OVERHEAD
        seconds = min(
            max(_WORK_PER_SEND * overhead, _SHORTEST), _LONGEST, _FIRST + _SHARE_OF_ELAPSED * (now() - self._began)
        )
        shares = _assigned(stage, unfinished, session.size())
        # A seeded search must end in the very round in which it would end here, so all tasks run as many rounds.
        lockstep = self._budget.seconds is None and not stage.measured
        lockstep = lockstep and (self._budget.target is not None or stage.settled is not None)
        rounds = None
        if lockstep:
            round_seconds = max(sum(map(stage.round_seconds, share)) for share in shares)
            rounds = int(max(1, min(seconds / round_seconds, self._most_rounds)))
        rounds_there = partial(run_remote_rounds, seconds=seconds, rounds=rounds, limit=self._limit - overhead)
        jobs = session.send(
            [partial(rounds_there, stage.part(share, overhead)) for share in shares],
            self._stopping,
            deadline=self._limit + _LATENESS * (self._budget.seconds or 0),
            effects=True,
            compiles=type(stage.tasks[0]) not in self._compiled,
        )
        self._compiled.add(type(stage.tasks[0]))
        replies = [job.reply for job in jobs if job.reply]
        if not replies or (lockstep and len(replies) < len(jobs)):
            return False
        undo = session.merge(jobs)
        self.out_of_time = any(reply.returned for reply in replies)
        if rounds and rounds > 1 and (stage.is_settled or self._at_target()):
            # That happened in one of these rounds, and halving finds out which.
            undo()
            self._most_rounds = rounds // 2
            return self._dispatch(stage, unfinished)
        return True


def _assigned(stage: Stage, unfinished: list[int], workers: int) -> list[list[int]]:
    """The tasks of each worker. Where they do not divide evenly, those that lag get the emptier ones."""
    ranked, count = sorted(unfinished, key=lambda k: stage.progress[k].fraction), max(min(workers, len(unfinished)), 1)
    return [sorted(part) for part in split_evenly(ranked, count)]
