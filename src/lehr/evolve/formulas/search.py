"""From a table to a front of formulas: run the islands within the limits, and finish what they found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.evolve.formulas.colony import Task
from lehr.evolve.formulas.finishing import Finisher
from lehr.evolve.formulas.formula import Formula, Genes
from lehr.evolve.formulas.islands import Island
from lehr.evolve.formulas.operators import Operators
from lehr.evolve.formulas.polish import Examples
from lehr.run.budget import Budget, now
from lehr.run.driver import run_work
from lehr.run.interrupt import Interrupt, stoppable
from lehr.run.methods import MAX_ISLANDS
from lehr.run.options import whole_number
from lehr.run.random import checked_seed, stream
from lehr.run.result import Stop
from lehr.run.stages import Stage
from lehr.search.genetic.island import migrate

MAX_SIZE = 200
_USUAL_STEPS, _USUAL_ISLANDS = 600, 2
_MEETING_STEPS, _MEETINGS_PER_MIGRATION, _MIGRANTS = 12, 8, 12
# After an exact fit, so many meetings pass without a smaller one before the search ends.
_SHRINKING = 2
_OUTER_NODES = 4
# How long finishing may go on after Ctrl-C, and by what share of the time limit it may overrun.
GRACE_SECONDS, _OVERTIME = 0.1, 0.05


@dataclass(frozen=True)
class Settings:
    budget: Budget
    seed: int
    operators: Operators
    max_size: int
    max_depth: int
    islands: int
    began: float = field(default_factory=now)

    @property
    def deadline(self) -> float:
        return self.began + (self.budget.seconds or math.inf)

    @classmethod
    def checked(
        cls, operators: Any, max_size: object, max_depth: object, islands: object, seed: object, **limits: Any
    ) -> "Settings":
        """The limits are `seconds`, `steps` and `threads`."""
        budget = Budget.checked(runs=None, target=None, **limits)
        if islands is None:
            # Without a time limit the number must not follow the threads, or a seed would not repeat.
            islands = budget.threads if budget.seconds else _USUAL_ISLANDS
        sizes = whole_number("max_size", max_size, 1 + _OUTER_NODES, MAX_SIZE), whole_number("max_depth", max_depth, 1)
        return cls(
            budget, checked_seed(seed), Operators(operators), *sizes, whole_number("islands", islands, 1, MAX_ISLANDS)
        )


class Found(NamedTuple):
    """`best` is one of the `front`, which runs from the smallest formula to the most accurate."""

    best: Formula
    front: list[Formula]
    evaluations: int
    stop: Stop


def find_formulas(
    names: Sequence[str],
    columns: NDArray[np.float64],
    target: NDArray[np.float64],
    settings: Settings,
    *,
    classifies: bool = False,
) -> Found:
    """`columns` has a row for each name. A dichotomizer's target is ±1."""
    examples = Examples(columns, target, settings.operators, classifies=classifies)
    finisher = Finisher(names, examples, settings.max_size, stream(settings.seed, 0))
    search = _Search(finisher, settings)
    stop = run_work(search, settings.budget, "formula") if search.islands else "done"
    # The step under way at the deadline is completed, and takes longer the more there is to finish.
    overtime = _OVERTIME * ((settings.budget.seconds or 0) - finisher.seconds)
    deadline = now() + GRACE_SECONDS if stop == "interrupted" else settings.deadline + overtime
    with Interrupt() as interrupt, stoppable(lambda: interrupt.requested or now() > deadline):
        interrupt.deferred = True
        best, front = finisher.finish(search.found())
    if interrupt.requested or stop == "interrupted":
        stop = "interrupted"
    elif finisher.exact is not None or not search.islands:
        stop = "target" if examples.leaves_only_rounding(best.genes) else "done"
    elif search.timed_out:
        stop = "time"
    return Found(best, front, sum(island.births for island in search.islands), stop)


class _Search:
    """The islands meet between stages. There are none if the target or every column is constant."""

    activity = "evolving"

    def __init__(self, finisher: Finisher, settings: Settings) -> None:
        self._finisher, self._settings = finisher, settings
        judged, frame = finisher.judged, finisher.frame
        task = Task(
            columns=frame.moderate(judged.columns),
            target=judged.target / judged.spread,
            box=frame.moderate(finisher.box),
            classifies=judged.classifies,
            operators=settings.operators,
            largest=settings.max_size - _OUTER_NODES,
            deepest=settings.max_depth,
        )
        searchable = len(frame.varying) and judged.target.min() < judged.target.max()
        self.islands = [Island(task, settings.seed, k) for k in range(settings.islands if searchable else 0)]
        self._meetings = self._calm = 0
        self.timed_out = False
        # Finishing counts against the time limit.
        self._deadline = settings.deadline - min(finisher.seconds, (settings.budget.seconds or 0) / 3)

    def found(self) -> list[tuple[Genes, float]]:
        return [pair for island in self.islands for pair in island.front()]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        budget = self._settings.budget
        total = budget.steps or (None if budget.seconds else _USUAL_STEPS)
        steps = min(_MEETING_STEPS, total - self._meetings * _MEETING_STEPS) if total else _MEETING_STEPS
        if self._meetings:
            self._calm += self._finisher.exact is not None
            with stoppable(lambda: now() > self._settings.deadline):
                if self._finisher.look_for_exact(self.found(), len(self.islands)):
                    self._calm = 0
            self.timed_out = steps > 0 and now() >= self._deadline
            if steps <= 0 or self._calm > _SHRINKING or self.timed_out:
                return None
            if self._meetings % _MEETINGS_PER_MIGRATION == 0:
                migrate(self.islands, _MIGRANTS)
        self._meetings += 1
        seconds = budget.seconds and max(self._deadline - now(), 0)
        return Stage(self.islands, steps, seconds, steps / (total or math.inf))
