"""The search for one formula: run the islands within the limits, and finish what they found."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lehr.api.result import Stop
from lehr.numerics.random import stream
from lehr.run.budget import Budget, now
from lehr.run.calls import barrier_seconds, present_call
from lehr.run.interrupt import Interrupt, stoppable
from lehr.run.stages import Stage
from lehr.search.genetic.island import migrate
from lehr.symbolic.finishing import FormulaFinisher
from lehr.symbolic.formula import Formula
from lehr.symbolic.genes import Genes
from lehr.symbolic.islands import FormulaIslandTask
from lehr.symbolic.polish import FormulaDataset
from lehr.symbolic.population import STEP_SECONDS, FormulaProblem

OUTER_NODES = 4
_DEFAULT_STEPS = 600
_BARRIER_STEPS, _MIGRATION_STEPS, _MIGRANTS = 12, 96, 12
# After an exact fit, so many meetings pass without a smaller one before the search ends.
_PATIENCE = 2
# How long finishing may go on after Ctrl-C, and by what share of the time limit it may overrun.
GRACE_SECONDS, _OVERTIME = 0.1, 0.05


class Plan(NamedTuple):
    budget: Budget
    seed: int
    max_size: int
    max_depth: int
    islands: int
    began: float

    @property
    def deadline(self) -> float:
        return self.began + (self.budget.seconds or math.inf)


class FormulaResult(NamedTuple):
    """`best` is one of the `front`, which runs from the smallest formula to the most accurate."""

    best: Formula
    front: list[Formula]
    evaluations: int
    stop: Stop
    seed: int
    seconds: float


class FormulaSearch:
    """The islands meet between stages. There are none if the target or every column is constant."""

    def __init__(self, names: Sequence[str], dataset: FormulaDataset, plan: Plan) -> None:
        finisher = FormulaFinisher(names, dataset, plan.max_size, stream(plan.seed, 0))
        self._examples, self._finisher, self._plan = dataset, finisher, plan
        sample, scaling = finisher.sample, finisher.scaling
        problem = FormulaProblem(
            columns=scaling.to_search_units(sample.columns),
            target=sample.target / sample.spread,
            box=scaling.to_search_units(finisher.box),
            classifying=sample.classifying,
            operators=dataset.operators,
            max_nodes=plan.max_size - OUTER_NODES,
            max_depth=plan.max_depth,
        )
        searchable = len(scaling.varying) and sample.target.min() < sample.target.max()
        self._islands = [FormulaIslandTask(problem, plan.seed, k) for k in range(plan.islands if searchable else 0)]
        self._steps = self._migrated_at = self._stalled = 0
        self._timed_out = False
        # Finishing counts against the time limit.
        self._deadline = plan.deadline - min(finisher.seconds, (plan.budget.seconds or 0) / 3)

    def next_stage(self) -> Stage | None:
        if not self._islands:
            return None
        budget = self._plan.budget
        left = (total := budget.steps or (math.inf if budget.seconds else _DEFAULT_STEPS)) - self._steps
        if self._steps:
            self._stalled += self._finisher.exact is not None
            with stoppable(lambda: now() > self._plan.deadline):
                if self._finisher.look_for_exact(self._fronts(), len(self._islands)):
                    self._stalled = 0
            self._timed_out = left > 0 and now() >= self._deadline
            if left <= 0 or self._stalled > _PATIENCE or self._timed_out:
                return None
            if self._steps >= self._migrated_at + _MIGRATION_STEPS:
                migrate(self._islands, _MIGRANTS)
                self._migrated_at = self._steps
        steps = int(min(self._steps_to_barrier(), left))
        self._steps += steps
        return Stage(self._islands, steps, budget.seconds and max(self._deadline - now(), 0), steps / total)

    def finish(self, stop: Stop) -> FormulaResult:
        """Given why the islands stopped."""
        finisher, plan = self._finisher, self._plan
        # The step under way at the deadline is completed, and takes longer the more there is to finish.
        overtime = _OVERTIME * ((plan.budget.seconds or 0) - finisher.seconds)
        deadline = now() + GRACE_SECONDS if stop == "interrupted" else plan.deadline + overtime
        with Interrupt() as interrupt, stoppable(lambda: interrupt.requested or now() > deadline):
            interrupt.deferred = True
            best, front = finisher.finish(self._fronts())
        if interrupt.requested or stop == "interrupted":
            stop = "interrupted"
        elif finisher.exact is not None or not self._islands:
            stop = "target" if self._examples.leaves_only_rounding(best.genes) else "done"
        elif self._timed_out:
            stop = "time"
        return FormulaResult(
            best, front, sum(island.evaluations for island in self._islands), stop, plan.seed, now() - plan.began
        )

    def _fronts(self) -> list[tuple[Genes, float]]:
        return [pair for island in self._islands for pair in island.front()]

    def _steps_to_barrier(self) -> int:
        """On an executor meetings are dear. They grow rare by degrees, as most laws are found early."""
        if self._plan.budget.seconds and (call := present_call()) and call.session and self._finisher.exact is None:
            return min(max(self._steps // 2, _BARRIER_STEPS), round(barrier_seconds() / STEP_SECONDS))
        return _BARRIER_STEPS
