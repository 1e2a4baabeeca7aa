"""A batch of walkers, as a task whose steps are moves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Anneal
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state
from lehr.numerics.schedules import temperature_after
from lehr.search.incumbent import CostTask
from lehr.search.job import ProblemJob
from lehr.search.metropolis import TABLE_SIZE, WALKER, ExchangeState, WalkState, walk
from lehr.search.moves import OWN
from lehr.search.object_walkers import ObjectWalkers
from lehr.search.problem import MAX_MOVES
from lehr.search.row_walkers import RowWalkers
from lehr.search.spaces import Reals

FROZEN = np.zeros(1)


class WalkerTask(CostTask[ObjectWalkers | RowWalkers]):
    """Walkers that move in step.

    Attributes:
        temperatures: The ladder that the present stage goes down.
        swaps: For tempering, how the walkers exchange temperatures.
    """

    def __init__(self, job: ProblemJob, runs: range, *, walkers_per_run: int = 1) -> None:
        problem, settings = job.problem, job.options.settings
        rule = settings.rule if isinstance(settings, Anneal) else "metropolis"
        self.job, self.runs, self.generator = job, runs, job.stream(1, runs.start)
        self.step_evaluations = len(runs) * walkers_per_run
        self.walkers = aligned_zeros((self.step_evaluations,), WALKER)
        self.walkers["best"], self.walkers["multiplier"] = math.inf, 1
        kind = ObjectWalkers if problem.incremental or not problem.has_space else RowWalkers
        self.scorer = kind(job, self.walkers, self.generator)
        kinds = np.array(self.scorer.kinds)
        # Short steps of reals are always taken often, so their success would crowd out the moves that leave a valley.
        adapts = len(kinds) > 1 and not (isinstance(problem.space, Reals) and not problem.own_moves)
        self.walk = WalkState(
            walkers=self.walkers,
            record=self.scorer.record,
            rng_state=new_rng_state(self.generator),
            kinds=kinds,
            table=np.arange(TABLE_SIZE) % len(kinds),
            credit=aligned_zeros((OWN + MAX_MOVES if adapts else 0, 2), float),
            variates=variates(rule),
            changes=aligned_zeros((1,), float),
            costs=aligned_zeros((1,), float),
        )
        self.temperatures: NDArray[np.float64] = FROZEN
        self.temperature = math.nan
        self.swaps: ExchangeState | None = None
        self._restart_states: Sequence[Any] | None = ()

    @property
    def values(self) -> list[float]:
        return self.walkers["best"].reshape(len(self.runs), -1).min(axis=1).tolist()  # type: ignore[no-any-return]

    def restart_from(self, state: Any) -> None:
        """Begin the next stage from a state, or with `None` from the job's starts or at random."""
        self._restart_states = () if state is None else [state] * len(self.walkers)

    def observe(self, changes: int, rungs: int) -> None:
        """Keep so many of the changes that are proposed, a power of two, and the costs at so many temperatures."""
        self.walk = self.walk._replace(changes=aligned_zeros((changes,), float), costs=aligned_zeros((rungs,), float))
        self.walk.costs[:] = math.inf

    def warm_up(self) -> None:
        """Compile now, so that the first round's time is that of its steps."""
        self.scorer.run(walk, self.walk, self.scorer.positions, self.swaps, self.temperatures, 0, 0, 1)

    def advance(self, first: int, last: int, total: int) -> bool:
        if self._restart_states is not None and not self.scorer.at_target:
            openings = range(self.runs.start, self.runs.start + len(self.walkers))
            self.scorer.place(self._restart_states or self.job.initial_states(self.generator, openings))
            self._restart_states = None
            self.walkers["best"] = np.minimum(self.walkers["best"], self.walkers["cost"])
            self.walkers["age"] = self.walkers["gained"] = 0
        self.scorer.run(walk, self.walk, self.scorer.positions, self.swaps, self.temperatures, first, last, total)
        heated = len(self.temperatures) > 1 or self.temperatures[0] > 0
        if heated and self.walk.patience < 0 and len(self.walk.changes) == 1:
            self.temperature = temperature_after(self.temperatures, last, total) * self.walkers["multiplier"].min()
        return self.scorer.at_target
