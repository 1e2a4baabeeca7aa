"""From a table to fronts of formulas: a search for each target, one after another, within one call's limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import MAX_ISLANDS
from lehr.base.options import whole_number
from lehr.numerics.random import checked_seed
from lehr.run.budget import Budget, now
from lehr.run.calls import Call, CheckpointPath, calling
from lehr.run.driver import run_work
from lehr.run.stages import Stage
from lehr.symbolic.evolution import GRACE_SECONDS, OUTER_NODES, FormulaResult, FormulaSearch, Plan
from lehr.symbolic.operators import Operators
from lehr.symbolic.polish import FormulaDataset

MAX_SIZE = 200
_DEFAULT_ISLANDS = 2


@dataclass(frozen=True)
class FormulaOptions:
    """What the user asked for. `None` leaves the seed or the number of islands open."""

    budget: Budget
    seed: int | None
    operators: Operators
    max_size: int
    max_depth: int
    islands: int | None
    checkpoint: CheckpointPath
    executor: Any
    began: float = field(default_factory=now)

    @classmethod
    def checked(
        cls,
        operators: Any,
        max_size: object,
        max_depth: object,
        islands: object,
        seed: object,
        checkpoint: CheckpointPath = None,
        executor: Any = None,
        **limits: Any,
    ) -> "FormulaOptions":
        """The limits are `seconds`, `steps` and `threads`."""
        return cls(
            Budget.checked(runs=None, target=None, **limits),
            None if seed is None else checked_seed(seed),
            Operators(operators),
            whole_number("max_size", max_size, 1 + OUTER_NODES, MAX_SIZE),
            whole_number("max_depth", max_depth, 1),
            None if islands is None else whole_number("islands", islands, 1, MAX_ISLANDS),
            checkpoint,
            executor,
        )


def find_formulas(
    names: Sequence[str], columns: NDArray[np.float64], target: NDArray[np.float64], settings: FormulaOptions
) -> FormulaResult:
    """`columns` has a row for each name."""
    return find_each(names, columns, target, [None], settings)[0]


def find_each(
    names: Sequence[str],
    columns: NDArray[np.float64],
    y: NDArray[Any],
    classes: Sequence[int | None],
    settings: FormulaOptions,
) -> list[FormulaResult]:
    """A dichotomizer for each of these classes of `y`, or for `None` a formula for `y` itself. They share the time."""
    limits = settings.budget
    given: dict[str, Any] = {"call": "formula" if classes[0] is None else "dichotomizers"}
    given |= {"X": columns, "X.names": names, "y": y}
    given |= {name: getattr(settings, name) for name in ("operators", "max_size", "max_depth", "islands")}
    given |= {"seconds": limits.seconds, "steps": limits.steps}
    hosts = {"checkpoint": settings.checkpoint, "executor": settings.executor}
    with calling(given, seed=settings.seed, threads=limits.threads, began=settings.began, **hosts) as call:
        budget, series, halted = call.fitted(limits), FormulaTrainer(), math.inf
        # Without a time limit the number must not follow the threads, or a seed would not repeat.
        islands = settings.islands or (min(budget.threads, MAX_ISLANDS) if budget.seconds else _DEFAULT_ISLANDS)
        whole = Plan(budget, call.seed, settings.max_size, settings.max_depth, islands, call.began)
        stop = run_work(series, budget, "formula", call=call) if call.checkpoint and call.checkpoint.resumes else "done"
        while left := classes[len(series.found) :]:
            if series.present is None:
                target = y if left[0] is None else np.where(y == left[0], 1.0, -1.0)
                dataset = FormulaDataset(columns, target, settings.operators, classifying=left[0] is not None)
                plan = _share(whole, len(left), halted) if len(classes) > 1 else whole
                series.present = FormulaSearch(names, dataset, plan)
                stop = run_work(series, plan.budget, "formula", call=call)
            series.found.append(series.present.finish(stop))
            series.present = None
            if series.found[-1].stop == "interrupted":
                # What is finished in haste must not take the place of the saved search.
                halted, call = min(halted, now()), Call(call.seed, call.threads)
        if call.checkpoint:
            run_work(series, budget, "formula", call=call)
    return series.found


def _share(whole: Plan, searches_left: int, halted: float) -> Plan:
    """After Ctrl-C the other classes get one step, and soon only a constant, so that there is still a classifier."""
    seconds = whole.budget.seconds and max(whole.deadline - now(), 1e-9) / searches_left
    budget = replace(whole.budget, seconds=1e-9 if halted < math.inf else seconds)
    islands = whole.islands if now() < halted + GRACE_SECONDS / 2 else 0
    return whole._replace(budget=budget, islands=islands, began=now())


class FormulaTrainer:
    """What a checkpoint holds: the finished searches' formulas, and the present search."""

    activity = "evolving"

    def __init__(self) -> None:
        self.found: list[FormulaResult] = []
        self.present: FormulaSearch | None = None

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        return self.present.next_stage() if self.present else None
