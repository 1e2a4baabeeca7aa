"""What all methods for binary problems share: batches of runs, and reading the answer out of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.encoding import NEAR_TIES
from lehr.binary.job import Job
from lehr.binary.replicas import Layout, Replicas
from lehr.binary.runners_up import best_distinct, listing_seconds
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.restarts import Restarts, most_tasks
from lehr.run.stages import Outcome, Stage, Status

NOT_STARTED = np.iinfo(np.int64).max
# Kept back from a time limit, per turn of the threads, for the closing descent and for scoring the answer.
CLOSING_SWEEPS = 8

# Without a time limit the number of runs may not depend on the threads, or neither could the result be the same.
_USUAL_BATCHES = 4
_MOST_SPINS = 2**33
_SEEDS = 256


class BatchTask(ABC):
    """A batch of replicas as a task for the driver."""

    def __init__(self, replicas: Replicas, step_seconds: float, start: NDArray[np.bool_] | None = None) -> None:
        self.replicas = replicas
        self.step_seconds = step_seconds
        self.start = start
        self.temperature = math.nan
        self.evaluations = 0
        self.restarts = 0

    @abstractmethod
    def advance(self, first: int, last: int, total: int) -> None: ...

    @property
    def best_energies(self) -> NDArray[np.int64]:
        return self.replicas.best_energies

    def best_states(self, count: int) -> NDArray[np.bool_]:
        return self.replicas.states(np.argsort(self.best_energies, kind="stable")[:count])

    def restart(self) -> None:
        self.replicas.restart(self.start)
        self.restarts += 1

    def polish(self) -> None:
        """End early, leaving each run's best state a local minimum."""
        self.replicas.polish()


def batch_sizes(layout: Layout, budget: Budget, size: int) -> list[int]:
    """How many runs go in each batch. A time limit leaves out the runs that could hardly begin."""
    runs = budget.runs or size * (budget.threads if budget.seconds else _USUAL_BATCHES)
    if budget.runs and runs * layout.model.size > _MOST_SPINS:
        raise InputError(f"runs × variables is {runs * layout.model.size:,}; the limit is {_MOST_SPINS:,}")
    runs = min(runs, size * most_tasks(budget, layout.sweep_seconds(size)))
    return [min(size, runs - first) for first in range(0, runs, size)]


def make_batches(layout: Layout, budget: Budget, seed: int, size: int | None = None) -> list[Replicas]:
    """Split the runs into batches, each with a random stream of its own."""
    sizes = batch_sizes(layout, budget, size or layout.batch_size)
    return [layout.replicas(runs, stream(seed, 1, index)) for index, runs in enumerate(sizes)]


def usual_steps(wanted: int, step_seconds: float) -> int:
    """The length of a run when no budget is given: what the problem's size calls for, up to about a second."""
    return max(100, min(wanted, int(1 / step_seconds)))


class BinarySearch(ABC):
    """Turns the energies and states of a model into the values and solutions of its problem."""

    def __init__(self, job: Job) -> None:
        self.job, self.encoding, self.problem = job, job.encoding, job.encoding.problem
        self.tolerance = job.encoding.tolerance

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        listing = min(listing_seconds(self.encoding.model, self.job.top), (self.job.budget.seconds or 0) / 2)
        return self.plan(None if seconds_left is None else seconds_left - listing)

    @abstractmethod
    def plan(self, seconds_left: float | None) -> Stage | None:
        """The next stage, within the time that listing the runners-up leaves."""

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def close(self) -> NDArray[np.int64]:
        """Polish the best state briefly, and return the lowest energy of each run."""

    @abstractmethod
    def leaders(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        """Good states with their energies, from the lowest up."""

    def solution(self) -> NDArray[Any]:
        return self.encoding.solution(next(self.leaders())[1])

    def finish(self) -> Outcome:
        energies = self.close()
        distinct, kinds = np.unique(energies[energies != NOT_STARTED], return_inverse=True)
        solutions = self._runners_up() if self.job.top else self._near_ties()
        values = [self.encoding.value(energy) for energy in distinct.tolist()]
        if self.job.top or isinstance(values[0], float):
            # Exact energies are in order already.
            exact = [self.problem.evaluate(solution) for solution in solutions[: None if self.tolerance else 1]]
            order = sorted(range(len(exact)), key=exact.__getitem__, reverse=self.problem.maximize)
            best, worse = exact[order[0]], min if self.problem.maximize else max
            solutions[: len(order)], values = (
                [solutions[k] for k in order],
                [best, *(worse(value, best) for value in values[1:])],
            )
        return Outcome(solutions[0], np.array(values)[kinds], solutions[: self.job.top])

    def _near_ties(self) -> list[NDArray[np.int8]]:
        states: dict[int, NDArray[np.bool_]] = {}
        for _, (energy, state) in zip(range(NEAR_TIES if self.encoding.slack else 1), self.leaders(), strict=False):
            if states and energy > min(states) + self.encoding.slack:
                break
            states.setdefault(energy, state)
        return [self.encoding.solution(state) for state in states.values()]

    def _runners_up(self) -> list[NDArray[np.int8]]:
        found = (state for _, (_, state) in zip(range(_SEEDS), self.leaders(), strict=False))
        generator, mirrored = stream(self.job.seed, 2), self.job.mirrored
        return list(
            self.encoding.solution(
                best_distinct(self.encoding.model, found, self.job.top, generator, mirrored=mirrored)
            )
        )


class BatchSearch(BinarySearch):
    """A search whose answer is the best state of its tasks' replicas."""

    def __init__(self, job: Job, tasks: Sequence[BatchTask]) -> None:
        super().__init__(job)
        self.tasks = tasks
        turns, first = -(-len(tasks) // job.budget.threads), tasks[0].replicas
        self._closing_seconds = (1 + turns) * CLOSING_SWEEPS * first.layout.sweep_seconds(first.runs)

    def before_closing(self, seconds_left: float | None) -> float | None:
        """The time for sweeps, which leaves enough for the closing descent."""
        return None if seconds_left is None else seconds_left - self._closing_seconds

    def status(self) -> Status:
        return Status(
            self.encoding.value(self._energies().min()),
            self.tasks[0].temperature * self.encoding.energy_unit,
            sum(task.evaluations for task in self.tasks),
        )

    def close(self) -> NDArray[np.int64]:
        self.tasks[int(self._energies().argmin()) // self.tasks[0].replicas.runs].polish()
        return self._energies()

    def leaders(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        energies = self._energies()
        for run in np.argsort(energies, kind="stable")[: np.count_nonzero(energies != NOT_STARTED)]:
            batch, place = divmod(run, self.tasks[0].replicas.runs)
            yield int(energies[run]), self.tasks[batch].replicas.states([place])[0]

    def _energies(self) -> NDArray[np.int64]:
        return np.concatenate([task.best_energies for task in self.tasks])


class RestartSearch(BatchSearch):
    """Runs its tasks in the stages that the budget calls for."""

    def __init__(self, job: Job, tasks: Sequence[BatchTask], usual: int) -> None:
        super().__init__(job, tasks)
        self._restarts = Restarts(job.budget, usual)

    def plan(self, seconds_left: float | None) -> Stage | None:
        return self._restarts.next_stage(self.tasks, self.before_closing(seconds_left))
