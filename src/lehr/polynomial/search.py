"""What the methods for polynomials share: stopping at the bound, and reading the answer out of their tasks."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lehr.binary.best_k import Moves, best_first
from lehr.binary.encoding import NEAR_TIES
from lehr.binary.search import NOT_STARTED, RunsTask, best_runs, lowest, run_energies
from lehr.binary.summaries import summarise, with_inherited
from lehr.polynomial.encoding import PolynomialEncoding
from lehr.polynomial.exact import TermEnumerationTask
from lehr.run.families import SolveOptions
from lehr.run.restarts import Restarts
from lehr.run.stages import Outcome, RunSummary, Stage, Status

# The k best states are sought among the neighbours of this many of the best states, or more if those are too few.
_EXPANDED = 32


class PolynomialSearch:
    """Runs its tasks in the stages of `restarts`, less `closing_seconds`. Without those, its one task enumerates."""

    def __init__(
        self,
        encoding: PolynomialEncoding,
        options: SolveOptions,
        tasks: Sequence[RunsTask],
        restarts: Restarts | None = None,
        closing_seconds: float = 0,
    ) -> None:
        self.encoding, self.problem, self.tolerance = encoding, encoding.problem, encoding.tolerance
        self.options, self.tasks = options, tasks
        self._restarts, self._closing_seconds = restarts, closing_seconds
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        begun, self._begun = self._begun, True
        if self._restarts is None:
            return None if begun else Stage(self.tasks, cast(TermEnumerationTask, self.tasks[0]).steps)
        if begun and self._solved():
            return None
        sweeping = None if seconds_left is None else seconds_left - self._closing_seconds
        stage = self._restarts.next_stage(self.tasks, sweeping)
        return stage and replace(stage, eager=self.encoding.model.is_clauses, settled=self._solved)

    def status(self) -> Status:
        temperature = self.tasks[-1].temperature * abs(self.encoding.unit)
        return Status(self.encoding.value(self._lowest()), temperature, sum(task.evaluations for task in self.tasks))

    def solution(self) -> NDArray[np.int8]:
        return self.encoding.solution(next(best_runs(self.tasks))[1])

    def summary(self) -> RunSummary:
        known = with_inherited(best_runs(self.tasks), self.encoding.model.energy, self.options)
        return summarise(self.problem, (self.encoding.solution(state) for _, state in known), self.options.top)

    def finish(self) -> Outcome:
        count = max(self.options.top, NEAR_TIES if self.tolerance else 1)
        leaders = best_runs(self.tasks)
        if self.options.top and self._restarts:
            leaders = best_first(with_inherited(leaders, self.encoding.model.energy, self.options), self._single_flips)
        found = sorted(itertools.islice(leaders, count), key=lambda pair: pair[0])
        allowed = [state for energy, state in found if energy < self.encoding.infeasible]
        solutions = [self.encoding.solution(state) for state in allowed or [found[0][1]]]
        if self.tolerance:
            solutions.sort(key=self.problem.evaluate, reverse=self.problem.maximize)
        energies = run_energies(self.tasks)
        # Focused searches come on top of the runs asked for, and replace the worst.
        runs = self.options.budget.runs if self._restarts else 1
        energies = energies[np.sort(np.argsort(energies, kind="stable")[:runs])]
        values = [self.encoding.value(energy) for energy in energies[energies != NOT_STARTED].tolist()]
        if allowed:
            best, worse = self.problem.evaluate(solutions[0]), min if self.problem.maximize else max
            rounded = self.encoding.value(self._lowest())
            values = [best if value == rounded else worse(value, best) for value in values]
        return Outcome(solutions[0], np.array(values), solutions[: self.options.top] if allowed else [])

    def _lowest(self) -> int:
        return min(map(lowest, self.tasks))

    def _solved(self) -> bool:
        return self._lowest() <= self.encoding.model.bound

    def _single_flips(self, energy: int, state: NDArray[np.bool_], closed: int, waiting: int) -> list[Moves]:
        if closed > _EXPANDED and waiting >= self.options.top:
            return []
        costs = self.encoding.model.flip_costs(state)
        cheapest = np.argsort(costs, kind="stable")[: self.options.top + 1].tolist()
        return [iter([(energy + int(costs[i]), slice(i, i + 1))]) for i in cheapest]
