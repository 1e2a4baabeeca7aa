"""The contract between a method and the driver.

A search hands out stages. A stage is a set of independent tasks, each of which holds all of its state and can advance
it by any number of steps. Between rounds nothing else is alive, so a search can be copied, saved or sent elsewhere.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.run.budget import MAX_STEPS

# Rounds are short enough to answer Ctrl-C, and long enough that waking the threads for each is cheap.
_ROUND_SECONDS = 0.03
_SHORTEST_ROUND = 0.002
_EAGER_ROUND = 5e-5
_TRUSTED_STEPS = 4096
_TRUSTED_GROWTH = 32


class Problem(Protocol):
    maximize: bool

    @property
    def rounding(self) -> float: ...

    @property
    def labels(self) -> Sequence[Hashable]: ...

    def evaluate(self, solution: Any) -> float: ...

    def allows(self, solution: Any) -> bool: ...


class Task(Protocol):
    @property
    def step_seconds(self) -> float:
        """A rough time for one step. Unless the stage is measured it comes from sizes alone, so plans repeat."""

    def advance(self, first: int, last: int, total: int) -> bool | None:
        """Do steps `first` up to `last` of `total`. How a stage is cut into calls must not change its outcome.

        Under a time limit `total` is revised between calls, and `first / total` is kept. The last call has
        `last == total`, and may have no steps. A true result says that the task has nothing left to do.
        """


class Status(NamedTuple):
    value: float
    temperature: float
    evaluations: int


class Outcome(NamedTuple):
    """The best state, the best value of each run, and as many of the best distinct states as were asked for.

    Attributes:
        runner_up_values: Those of `top` after its first, where they are known and would be slow to find again.
    """

    solution: Any
    values: NDArray[Any]
    top: Sequence[NDArray[Any]] = ()
    generations: NDArray[np.void] | None = None
    runner_up_values: Sequence[float] | None = None


@dataclass
class Pace:
    """Where a task stands in its stage."""

    step_seconds: float
    position: int = 0
    total: int = 1
    taken: int = 0

    @property
    def finished(self) -> bool:
        return self.position == self.total


@dataclass
class Stage:
    """Tasks to advance by `steps`, or for `seconds`, or until the first of the two runs out.

    Attributes:
        share: This stage's part of the whole search, for the progress bar of a call with no time limit.
        eager: Whether a target may be hit at any moment, so that the first rounds should be very short.
        nudge: Given when steps run the user's code, whose speed is unknown. It is called from another thread, and must
            make the tasks soon ask whether the run is stopping. Such a stage is measured: its rounds are planned by the
            clock, and its tasks halt at the target by themselves.
        meeting_steps: The least gap between meetings, where measured tasks wait for each other. A target counts only
            there, and their places owe nothing to the clock, so a seed repeats. `None` for no meetings.
    """

    tasks: Sequence[Task]
    steps: int | None = None
    seconds: float | None = None
    share: float = 1.0
    eager: bool = False
    nudge: Callable[[], None] | None = None
    meeting_steps: int | None = None
    paces: list[Pace] = field(init=False)
    _meeting: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.paces = [Pace(task.step_seconds, total=self.steps or 1) for task in self.tasks]

    @property
    def fraction(self) -> float:
        return sum(pace.position / pace.total for pace in self.paces) / len(self.paces)

    @property
    def cut_short(self) -> bool:
        """Whether time, rather than a count of steps, ended the stage."""
        return self.steps is None or any(pace.taken < self.steps for pace in self.paces)

    @property
    def met(self) -> bool:
        return all(pace.finished or pace.position >= self._meeting for pace in self.paces)

    def begin_round(self) -> None:
        if self.meeting_steps is not None and self.met:
            self._meeting += self._meeting // 4 + self.meeting_steps

    def next_leg(self, index: int, seconds_left: float | None) -> int:
        """Plan a task's steps for one round, given the time that it has left, and return where they end."""
        pace, task = self.paces[index], self.tasks[index]
        seconds = max(_ROUND_SECONDS / max(1, len(self.tasks) / 16), _SHORTEST_ROUND)
        if self.eager:
            seconds = min(seconds, _EAGER_ROUND + pace.taken * task.step_seconds / 4)
        measured = self.nudge is not None
        if measured:
            # The first few calls of a function say little about the rest.
            seconds = min(seconds, (_TRUSTED_STEPS + _TRUSTED_GROWTH * pace.taken) * pace.step_seconds)
        if seconds_left is None:
            step_seconds = pace.step_seconds if measured else task.step_seconds
            return min(pace.position + max(1, int(seconds / step_seconds)), pace.total, self._meeting or pace.total)
        fitting = min(max(seconds_left / pace.step_seconds, 0), MAX_STEPS)
        # A measured step can be left halfway, so it is always worth beginning, and a first call may be a slow one.
        left = max(math.ceil(fitting), 2 * (fitting > 0 and not pace.taken)) if measured else round(fitting)
        if self.steps is not None:
            left = min(left, self.steps - pace.taken)
        if left != pace.total - pace.position:
            pace.total = max(1, round(left / (1 - pace.position / pace.total)))
            pace.position = pace.total - left
        # A short first leg measures the speed. Nearing the deadline by halves keeps a slow round from overshooting it.
        seconds = min(seconds, max(seconds_left / 2 if pace.taken else 0, _SHORTEST_ROUND))
        return min(pace.position + max(1, int(seconds / pace.step_seconds)), pace.total)


class Work(Protocol):
    """Stages that follow each other."""

    @property
    def activity(self) -> str:
        """A word or two for the progress bar."""

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        """What to do now that the previous stage has ended, or `None` when all is done."""


class Search(Protocol):
    """One call's state, for one method on one problem."""

    @property
    def problem(self) -> Problem: ...

    @property
    def tolerance(self) -> float:
        """How far the value in `status` may be from the problem's own value of `solution`."""

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        """What to do now that the previous stage has ended, or `None` when the search is over."""

    def status(self) -> Status:
        """Where the search stands. This may be called while tasks advance, though not before the first has begun."""

    def solution(self) -> Any:
        """The best state so far."""

    def finish(self) -> Outcome:
        """Polish the best state briefly, wherever the search stands."""
