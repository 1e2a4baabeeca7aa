"""A presolved problem handed to the search of another family, such as that of QUBOs or of tours."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.pool import FeasiblePool
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Search, Stage


class Translation(Protocol):
    """The other family's problem, which is to be minimised, and the map of states both ways.

    Attributes:
        offset: A feasible state's energy less the value of its solution.
    """

    @property
    def problem(self) -> Any: ...

    @property
    def family(self) -> Family[Any]:
        """This is a property, as a checkpoint cannot hold a family."""

    @property
    def offset(self) -> float: ...

    def state(self, solution: Any) -> NDArray[Any]:
        """The feasible state that a solution of the other problem stands for."""

    def solution(self, state: NDArray[Any]) -> Any:
        """The solution for a state to start from, or `None` if it has none."""


class SearchHeuristic(Heuristic):
    """A specialist that leaves the whole search to another family, with the user's budget, method and schedule.

    If that search proves its answer, the proof is taken for the presolved problem, so the two must be equivalent.
    """

    fit, whole = Fit.SPECIALIST, True

    def __init__(self, translation: Translation, options: SolveOptions) -> None:
        self._translation, self._options = translation, options
        self._watcher: _Watcher | None = None

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        self._watcher = watcher = self._watcher or _Watcher(self._begin(turn), self._translation)
        stage = watcher.search.next_stage(seconds_left)
        watcher.opening = watcher.opening or stage
        return stage

    def watched(self, stage: Stage) -> Sequence[Walk]:
        return [self._watcher] if self._watcher else []

    def finish(self, pool: FeasiblePool) -> None:
        if not self._watcher or not self._watcher.begun:
            return
        outcome, translation = self._watcher.search.finish(), self._translation
        pool.add(np.array([translation.state(each) for each in (outcome.solution, *outcome.top)]))
        pool.runs = dict(enumerate((outcome.values + translation.offset).tolist()))
        self.bound = pool.best if outcome.optimal else self.bound

    def _begin(self, turn: Turn) -> Search:
        translation, options = self._translation, self._options
        given = map(translation.solution, turn.pool.elites(len(turn.pool.kept))) if turn.pool.warm else ()
        starts = [each for each in given if each is not None]
        target = None if options.budget.target is None else turn.goal - translation.offset
        budget = dataclasses.replace(options.budget, target=target)
        options = options._replace(budget=budget, start=starts or None, clamp=None, inherited=None)
        return translation.family.begin_search(translation.problem, options)


class _Watcher(Walk):
    """Reports on a search whose own tasks advance. That cannot be asked before its `opening` stage has begun."""

    def __init__(self, search: Search, translation: Translation) -> None:
        self.search, self._translation = search, translation
        self.opening: Stage | None = None

    @property
    def begun(self) -> bool:
        return self.opening is not None and any(each.taken or each.finished for each in self.opening.progress)

    @property
    def temperature(self) -> float:  # type: ignore[override]
        return self.search.status().temperature if self.begun else math.nan

    @property
    def best(self) -> float:
        return self.search.status().value + self._translation.offset if self.begun else math.inf

    @property
    def evaluations(self) -> int:
        return self.search.status().evaluations if self.begun else 0

    def found(self) -> NDArray[Any]:
        return np.array([self._translation.state(self.search.solution())] if self.begun else [])
