"""Island-model genetic programming (Koza, 1992) for one formula: run the islands, and finish what they found."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from lehr.api.methods import MAX_ISLANDS
from lehr.api.result import Stop
from lehr.base.options import whole_number
from lehr.numerics.random import checked_seed, stream
from lehr.run.budget import Budget, now
from lehr.run.calls import barrier_seconds, present_call
from lehr.run.interrupt import Interrupt, stoppable
from lehr.run.stages import RunSummary, Stage
from lehr.search.genetic.island import migrate
from lehr.symbolic.finishing import FormulaFinisher
from lehr.symbolic.genes import Genes
from lehr.symbolic.islands import FormulaIslandTask
from lehr.symbolic.operators import Operators
from lehr.symbolic.polish import FormulaDataset
from lehr.symbolic.population import STEP_SECONDS, FormulaProblem
from lehr.symbolic.postfix import as_postfix, from_postfix

MAX_SIZE, _OUTER_NODES = 200, 4
_DEFAULT_STEPS = 600
_BARRIER_STEPS, _MIGRATION_STEPS, _MIGRANTS = 12, 96, 12
# After an exact fit, so many barriers pass without a smaller one before the search ends.
_PATIENCE = 2
# How long finishing may go on after Ctrl-C, and by what share of the time limit it may overrun.
GRACE_SECONDS, _OVERTIME = 0.1, 0.05


@dataclass(frozen=True)
class FormulaOptions:
    """The options of a fit. `None` leaves the seed or the number of islands open until the fit begins."""

    budget: Budget
    seed: Any
    operators: Operators
    max_size: int
    max_depth: int
    islands: Any
    began: float = field(default_factory=now)

    @classmethod
    def checked(cls, budget: Budget, seed: Any, operators: Any, max_size: Any, max_depth: Any, islands: Any) -> Self:
        return cls(
            budget,
            None if seed is None else checked_seed(seed),
            Operators(operators),
            whole_number("max_size", max_size, 1 + _OUTER_NODES, MAX_SIZE),
            whole_number("max_depth", max_depth, 1),
            None if islands is None else whole_number("islands", islands, 1, MAX_ISLANDS),
        )

    @property
    def deadline(self) -> float:
        return self.began + (self.budget.seconds or math.inf)


class FormulaSearch:
    """Migration is between stages. There are no islands if the target or every column is constant.

    Args:
        saved: The `summary` to go on from, or an empty one.
    """

    def __init__(
        self, names: Sequence[str], dataset: FormulaDataset, options: FormulaOptions, saved: RunSummary
    ) -> None:
        finisher = FormulaFinisher(names, dataset, options.max_size, stream(options.seed, 0))
        self._dataset, self._finisher, self._options = dataset, finisher, options
        sample, scaling = finisher.sample, finisher.scaling
        problem = FormulaProblem(
            columns=scaling.to_search_units(sample.columns),
            target=sample.target / sample.spread,
            box=scaling.to_search_units(finisher.box),
            classifying=sample.classifying,
            operators=dataset.operators,
            max_nodes=options.max_size - _OUTER_NODES,
            max_depth=options.max_depth,
        )
        searchable = len(scaling.varying) and sample.target.min() < sample.target.max()
        self._steps = self._migrated_at = saved.get("steps", 0)
        count = options.islands if searchable else 0
        self._islands = [FormulaIslandTask(problem, options.seed, k, self._steps) for k in range(count)]
        for island, texts in zip(itertools.cycle(self._islands), saved.get("populations", ())):
            island.restore([from_postfix(scaling.in_search_variables(text), options.operators) for text in texts])
        if saved.get("exact"):
            finisher.exact = from_postfix(saved["exact"], options.operators)
        self._earlier_evaluations = saved.get("evaluations", 0) - sum(island.evaluations for island in self._islands)
        self._began = options.began - saved.get("seconds", 0)
        self._stalled = 0
        self._timed_out = False
        # Finishing counts against the time limit. The step under way at the limit is completed, and takes longer the
        # more there is to finish.
        allowed = (options.budget.seconds or 0) + saved.get("seconds", 0)
        reserve = min(finisher.seconds, allowed / 3)
        self._deadline = options.deadline - reserve
        self._finish_by = options.deadline + _OVERTIME * (allowed - finisher.seconds)
        if saved:
            # The time that it took to restore the populations must not cost the front.
            self._finish_by = max(self._finish_by, now() + reserve)

    def next_stage(self) -> Stage | None:
        if not self._islands:
            return None
        budget = self._options.budget
        total = budget.steps or (math.inf if budget.seconds else _DEFAULT_STEPS)
        left = total - self._steps
        if self._steps:
            self._stalled += self._finisher.exact is not None
            with stoppable(lambda: now() > self._options.deadline):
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

    def finish(self, stop: Stop, *, keep_populations: bool) -> RunSummary:
        """The final summary, given why the islands stopped. Only a search that time ended may need its populations."""
        finisher, options = self._finisher, self._options
        deadline = now() + GRACE_SECONDS if stop == "interrupted" else self._finish_by
        with Interrupt() as interrupt, stoppable(lambda: interrupt.requested or now() > deadline):
            interrupt.deferred = True
            best, front = finisher.finish(self._fronts())
        if interrupt.requested or stop == "interrupted":
            stop = "interrupted"
        elif finisher.exact is not None or not self._islands:
            stop = "target" if self._dataset.leaves_only_rounding(best.genes) else "done"
        elif self._timed_out:
            stop = "time"
        texts = [as_postfix(each.genes, options.operators) for each in front]
        ending = {"stop": stop, "front": texts, "scores": [each.score for each in front], "best": front.index(best)}
        return self.summary(populations=keep_populations and stop == "time") | ending

    def summary(self, *, populations: bool = True) -> RunSummary:
        operators, exact, variables = self._options.operators, self._finisher.exact, self._finisher.scaling.variables
        islands = self._islands if populations else []
        return {
            "steps": min((island.steps for island in self._islands), default=self._steps),
            "evaluations": self._earlier_evaluations + sum(island.evaluations for island in self._islands),
            "seconds": now() - self._began,
            "exact": exact and as_postfix(exact, operators),
            "populations": [[as_postfix(each, operators, variables) for each in one.members()] for one in islands],
        }

    def _fronts(self) -> list[tuple[Genes, float]]:
        return [pair for island in self._islands for pair in island.front()]

    def _steps_to_barrier(self) -> int:
        """On an executor barriers are expensive. They grow rarer by degrees, as most laws are found early."""
        if self._options.budget.seconds and (call := present_call()) and call.session and self._finisher.exact is None:
            return min(max(self._steps // 2, _BARRIER_STEPS), round(barrier_seconds() / STEP_SECONDS))
        return _BARRIER_STEPS
