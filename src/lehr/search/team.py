"""A task of walkers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.vectors import aligned_zeros
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state, stream
from lehr.numerics.schedules import temperature_after
from lehr.search.job import Job
from lehr.search.moves import OWN
from lehr.search.problem import MAX_MOVES
from lehr.search.row_walkers import RowWalkers
from lehr.search.spaces import Reals
from lehr.search.state_walkers import StateWalkers
from lehr.search.walk import TABLE_SIZE, WALKER, Exchange, Walk, walk

_MOST_TEAMS = 64
FROZEN = np.zeros(1)


class Team:
    """Walkers that move in step.

    Attributes:
        temperatures: The ladder that the present stage goes down.
        swaps: For tempering, how the walkers exchange temperatures.
    """

    def __init__(self, job: Job, runs: range, rule: str = "metropolis", *, walkers_per_run: int = 1) -> None:
        problem = job.problem
        self.job, self.runs, self.generator = job, runs, stream(job.seed, 1, runs.start)
        self.walkers = aligned_zeros((len(runs) * walkers_per_run,), WALKER)
        self.walkers["best"], self.walkers["heat"] = math.inf, 1
        kind = StateWalkers if problem.incremental or not problem.has_space else RowWalkers
        self.keeper: StateWalkers | RowWalkers = kind(job, self.walkers, self.generator)
        kinds = np.array(self.keeper.kinds)
        # Short steps of reals are always taken often, so their success would crowd out the moves that leave a valley.
        adapts = len(kinds) > 1 and not (isinstance(problem.space, Reals) and not problem.own_moves)
        self.walk = Walk(
            *(
                self.walkers,
                self.keeper.ledger,
                new_rng_state(self.generator),
                kinds,
                np.arange(TABLE_SIZE) % len(kinds),
            ),
            *(aligned_zeros(((OWN + MAX_MOVES) * adapts, 2), float), variates(rule), aligned_zeros((1,), float)),
            *(aligned_zeros((1,), float), -1, 1),
        )
        self.temperatures: NDArray[np.float64] = FROZEN
        self.temperature = math.nan
        self.swaps: Exchange | None = None
        self._destination: Sequence[Any] | None = ()

    @property
    def step_seconds(self) -> float:
        return self.job.evaluation_seconds * len(self.walkers)

    @property
    def values(self) -> list[float]:
        return self.walkers["best"].reshape(len(self.runs), -1).min(axis=1).tolist()  # type: ignore[no-any-return]

    def send_to(self, state: Any) -> None:
        """Begin the next stage from a state, or with `None` from the job's starts or at random."""
        self._destination = () if state is None else [state] * len(self.walkers)

    def observe(self, changes: int, rungs: int) -> None:
        """Keep so many of the changes that are proposed, a power of two, and the costs at so many temperatures."""
        self.walk = self.walk._replace(changes=aligned_zeros((changes,), float), costs=aligned_zeros((rungs,), float))
        self.walk.costs[:] = math.inf

    def warm_up(self) -> None:
        """Compile now, so that the first round's time is that of its steps."""
        self.keeper.run(walk, self.walk, self.keeper.places, self.swaps, self.temperatures, 0, 0, 1)

    def nudge(self) -> None:
        self.keeper.nudge()

    def advance(self, first: int, last: int, total: int) -> bool:
        if self._destination is not None and not self.keeper.at_target:
            openings = range(self.runs.start, self.runs.start + len(self.walkers))
            self.keeper.place(self._destination or self.job.opening_states(self.generator, openings))
            self._destination = None
            self.walkers["best"] = np.minimum(self.walkers["best"], self.walkers["cost"])
            self.walkers["age"] = self.walkers["gained"] = 0
        self.keeper.run(walk, self.walk, self.keeper.places, self.swaps, self.temperatures, first, last, total)
        heated = len(self.temperatures) > 1 or self.temperatures[0] > 0
        if heated and self.walk.patience < 0 and len(self.walk.changes) == 1:
            self.temperature = temperature_after(self.temperatures, last, total) * self.walkers["heat"].min()
        return self.keeper.at_target


def divide(job: Job, runs: int) -> list[range]:
    """The runs of each team. A batch function scores all at once, and otherwise teams are what threads share out."""
    job.check_room("the runs", runs, 32)
    teams = 1 if job.problem.batch else min(runs, _MOST_TEAMS)
    return [range(runs * k // teams, runs * (k + 1) // teams) for k in range(teams)]
