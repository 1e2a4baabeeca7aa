"""The contract between the portfolio and a heuristic.

The portfolio gives turns. In its turn a heuristic has every thread, and hands out stages as a `Search` does. It is kept
between turns, so it may go on where it stopped, or start again from the pool.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.pool import FeasiblePool
from lehr.numerics.random import stream
from lehr.run.stages import Stage


class Fit(enum.IntEnum):
    """How well a heuristic suits a problem, judged from its structure alone."""

    # It may help, and gets a short turn in which to show it.
    POSSIBLE = 1
    # It is the usual choice, and keeps a share of the work whatever the others do.
    GOOD = 2
    # It is a specialist that is known to beat the general heuristics here, so that only specialists run.
    SPECIALIST = 3


class Walk:
    """A `Task` of a heuristic. Its states are in the coordinates of the presolved problem.

    Attributes:
        temperature: For the trace.
    """

    temperature = math.nan

    @property
    def step_seconds(self) -> float:
        """A rough time for one step, from sizes alone. A step should take under 10 ms."""
        raise NotImplementedError

    @property
    def best(self) -> float:
        """The energy of the best feasible state so far, or ∞. This is asked while the walk advances."""
        raise NotImplementedError

    @property
    def evaluations(self) -> int:
        """The moves tried since the walk was made."""
        raise NotImplementedError

    def advance(self, first: int, last: int, total: int) -> bool | None:
        """As in `Task`. A walk should stop, and return true, once `best` is down to the turn's goal."""
        raise NotImplementedError

    def found(self) -> NDArray[Any]:
        """Its best states, a row each, or its nearest to being feasible. There are none before it has begun."""
        raise NotImplementedError


@dataclass(frozen=True)
class Turn:
    """One heuristic's share of the search.

    Attributes:
        pool: The best states of all heuristics, brought up to date after every stage. Walks must not hold it.
        number: How many turns came before this one, those of other heuristics included.
        runs: How many walks to make side by side. Without a time limit it owes nothing to the number of threads.
        seconds: How long each walk may work. Unless the turn is `timed`, that is by its own `step_seconds`.
        timed: Whether the turn follows the clock. If not, nothing that it does may depend on the clock.
        goal: The energy at which the search stops.
        last: Whether this is the heuristic's last turn.
        top: How many distinct states the user asked for.
    """

    pool: FeasiblePool
    seed: int
    number: int
    runs: int
    seconds: float
    timed: bool
    goal: float
    last: bool
    top: int = 0

    def generator(self, *key: int) -> np.random.Generator:
        """A random stream of this turn's own."""
        return stream(self.seed, 2, self.number, *key)

    def stage(self, walks: Sequence[Walk], seconds_left: float | None, share: float = 1.0) -> Stage:
        """A stage that takes a share of the turn, but no more than what is left of it, and ends at the goal."""
        if seconds_left is not None:
            return self.until_goal(Stage(walks, None, min(share * self.seconds, seconds_left)))
        steps = share * self.seconds * min(self.runs / len(walks), 1) / max(walk.step_seconds for walk in walks)
        return self.until_goal(Stage(walks, max(1, round(steps))))

    def until_goal(self, stage: Stage) -> Stage:
        """A stage of walks, made to end for all of them once one has reached the goal."""
        stage.settled = partial(_any_at_goal, cast(Sequence[Walk], stage.tasks), self.goal)
        return stage


def _any_at_goal(walks: Sequence[Walk], goal: float) -> bool:
    return any(walk.best <= goal for walk in walks)


class Heuristic:
    """A way of searching. One whose turn is a single stage overrides `walks`; any other, `next_stage`.

    A module offers heuristics by a function of the presolved problem, which quickly returns none if they are unfit.

    Attributes:
        bound: An energy that it has proved no feasible state to be below; ∞ if it has proved that none is feasible.
        exhausted: Whether it has nothing more to offer, and wants no more turns.
        whole: Whether it is a specialist that plans the whole search itself, alone and in one turn.
    """

    fit = Fit.POSSIBLE
    bound = -math.inf
    exhausted = whole = False

    def walks(self, turn: Turn) -> Sequence[Walk]:
        raise NotImplementedError

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        """The turn's next stage, whose tasks are walks, or `None` to end the turn.

        Args:
            seconds_left: What is left of a timed turn.
        """
        return None if stages_done else turn.stage(self.walks(turn), seconds_left)

    def watched(self, stage: Stage) -> Sequence[Walk]:
        """The walks that tell how one of its stages is going."""
        return cast(Sequence[Walk], stage.tasks)

    def finish(self, pool: FeasiblePool) -> None:
        """Add to the pool what it has kept for the end of the search."""
