"""What all methods for binary problems share: batches of runs, and reading the answer out of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import Encoding
from lehr.binary.replicas import Layout, Replicas
from lehr.run.budget import Budget
from lehr.run.errors import InputError
from lehr.run.random import stream
from lehr.run.stages import Outcome, Stage, Status

# Without a time limit the number of runs may not depend on the threads, or neither could the result be the same.
_USUAL_BATCHES = 4
_MOST_SPINS = 2**33
_NOT_STARTED = np.iinfo(np.int64).max
# Rounded weights can misorder near ties, so this many of them are compared on the problem itself.
_NEAR_TIES = 8


class BatchTask(ABC):
    """A batch of replicas as a task for the driver."""

    def __init__(self, replicas: Replicas, step_seconds: float) -> None:
        self.replicas = replicas
        self.step_seconds = step_seconds
        self.temperature = math.nan
        self.evaluations = 0

    @abstractmethod
    def advance(self, first: int, last: int, total: int) -> None: ...


def make_batches(layout: Layout, budget: Budget, seed: int) -> list[Replicas]:
    """Split the runs into batches, each with a random stream of its own."""
    size = layout.batch_size
    runs = budget.runs or size * (budget.threads if budget.seconds and not budget.steps else _USUAL_BATCHES)
    if budget.runs and runs * layout.model.size > _MOST_SPINS:
        raise InputError(f"runs × variables is {runs * layout.model.size:,}; the limit is {_MOST_SPINS:,}")
    return [layout.replicas(min(size, runs - first), stream(seed, 1, first)) for first in range(0, runs, size)]


class BatchSearch(ABC):
    """A search whose answer is the best state of its tasks' replicas."""

    def __init__(self, encoding: Encoding, tasks: Sequence[BatchTask]) -> None:
        self.encoding = encoding
        self.problem = encoding.problem
        self.tolerance = encoding.slack and encoding.slack * encoding.energy_unit
        self.tasks = tasks

    @abstractmethod
    def next_stage(self, seconds_left: float | None) -> Stage | None: ...

    def status(self) -> Status:
        return Status(
            self.encoding.value(self._energies().min()),
            self.tasks[0].temperature * self.encoding.energy_unit,
            sum(task.evaluations for task in self.tasks),
        )

    def solution(self) -> NDArray[Any]:
        return self._solution_of(int(self._energies().argmin()))

    def finish(self) -> Outcome:
        self._batch_of(int(self._energies().argmin()))[0].polish()
        energies = self._energies()
        started = np.flatnonzero(energies != _NOT_STARTED)
        distinct, firsts, kinds = np.unique(energies[started], return_index=True, return_inverse=True)
        values = [self.encoding.value(energy) for energy in distinct.tolist()]
        solutions = [self._solution_of(started[firsts[0]])]
        if isinstance(values[0], float):
            near = int(np.searchsorted(distinct[:_NEAR_TIES], distinct[0] + self.encoding.slack, side="right"))
            solutions += [self._solution_of(started[first]) for first in firsts[1:near]]
            exact = [self.problem.evaluate(solution) for solution in solutions]
            best, worst = (max, min) if self.problem.maximize else (min, max)
            solutions = [solutions[exact.index(best(exact))]]
            values = exact + [worst(value, best(exact)) for value in values[near:]]
        return Outcome(solutions[0], np.array(values)[kinds])

    def _energies(self) -> NDArray[np.int64]:
        return np.concatenate([task.replicas.best_energies for task in self.tasks])

    def _batch_of(self, run: int) -> tuple[Replicas, int]:
        batch, place = divmod(run, self.tasks[0].replicas.runs)
        return self.tasks[batch].replicas, place

    def _solution_of(self, run: int) -> NDArray[np.int8]:
        replicas, place = self._batch_of(run)
        return self.encoding.solution(replicas.states([place])[0])
