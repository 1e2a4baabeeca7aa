"""What the methods for polynomials share: stopping at the bound, and reading the answer out of their tasks."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.encoding import NEAR_TIES
from lehr.binary.search import NOT_STARTED
from lehr.polynomial.encoding import Encoding
from lehr.run.stages import Outcome, Stage, Status, Task

# Runners-up are sought among the neighbours of this many of the best states, or more if those are too few.
_EXPANDED = 32


class Runs(Task, Protocol):
    """A task with the best energy and state of each of its runs."""

    @property
    def best_energies(self) -> NDArray[np.int64]: ...

    @property
    def evaluations(self) -> int: ...

    @property
    def temperature(self) -> float: ...

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]: ...


class PolynomialSearch:
    """Runs tasks in the stages that `plan` gives for the time left.

    Args:
        runs: How many values to report. Focused searches come on top of the runs asked for, and replace the worst.
        exhaustive: Whether the one task is an enumeration, whose runs are the best states of all.
    """

    def __init__(
        self,
        encoding: Encoding,
        tasks: Sequence[Runs],
        plan: Callable[[float | None], Stage | None],
        top: int,
        runs: int | None,
        exhaustive: bool = False,
    ) -> None:
        self.encoding, self.problem, self.tolerance = encoding, encoding.problem, encoding.tolerance
        self.tasks, self.plan, self.top, self.runs, self.exhaustive = tasks, plan, top, runs, exhaustive
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        stage = None if self._begun and self._solved() else self.plan(seconds_left)
        self._begun = True
        if stage is None or self.exhaustive:
            return stage
        return replace(stage, eager=self.encoding.model.is_clauses, settled=self._solved)

    def status(self) -> Status:
        temperature = self.tasks[-1].temperature * abs(self.encoding.unit)
        return Status(self.encoding.value(self._lowest()), temperature, sum(task.evaluations for task in self.tasks))

    def solution(self) -> NDArray[np.int8]:
        return self.encoding.solution(next(self._leaders())[1])

    def finish(self) -> Outcome:
        count = max(self.top, NEAR_TIES if self.tolerance else 1)
        found = list(itertools.islice(self._explored() if self.top and not self.exhaustive else self._leaders(), count))
        found.sort(key=lambda pair: pair[0])
        allowed = [state for energy, state in found if energy < self.encoding.infeasible]
        solutions = [self.encoding.solution(state) for state in allowed or [found[0][1]]]
        if self.tolerance:
            solutions.sort(key=self.problem.evaluate, reverse=self.problem.maximize)
        energies = np.concatenate([task.best_energies for task in self.tasks])
        energies = energies[np.sort(np.argsort(energies, kind="stable")[: self.runs])]
        values = [self.encoding.value(energy) for energy in energies[energies != NOT_STARTED].tolist()]
        if allowed:
            best, worse = self.problem.evaluate(solutions[0]), min if self.problem.maximize else max
            lowest = self.encoding.value(self._lowest())
            values = [best if value == lowest else worse(value, best) for value in values]
        return Outcome(solutions[0], np.array(values), solutions[: self.top * bool(allowed)])

    def _lowest(self) -> int:
        return min(int(task.best_energies.min()) for task in self.tasks)

    def _solved(self) -> bool:
        return self._lowest() <= self.encoding.model.bound

    def _leaders(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        """The best state of each run, from the lowest energy up."""
        runs = [
            (energy, index, run)
            for index, task in enumerate(self.tasks)
            for run, energy in enumerate(task.best_energies.tolist())
            if energy != NOT_STARTED
        ]
        return ((energy, self.tasks[index].states([run])[0]) for energy, index, run in sorted(runs))

    def _explored(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        """Distinct states, best first, from the runs' own and those that single flips lead to."""
        order, seen = itertools.count(), set()
        heap: list[Any] = [(energy, next(order), state, []) for energy, state in self._leaders()]
        while heap:
            energy, _, parent, flipped = heapq.heappop(heap)
            state = parent.copy()
            state[flipped] ^= True
            if (key := np.packbits(state).tobytes()) in seen:
                continue
            seen.add(key)
            yield energy, state
            if len(seen) <= _EXPANDED or len(heap) < self.top:
                costs = self.encoding.model.flip_costs(state)
                for i in np.argsort(costs, kind="stable")[: self.top + 1].tolist():
                    heapq.heappush(heap, (energy + int(costs[i]), next(order), state, [i]))
