"""What all methods for binary problems share: batches of runs, and reading the answer out of them."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.base.errors import InputError
from lehr.binary.best_k import MOST_SEEDS, Scored, best_distinct, best_k_seconds
from lehr.binary.encoding import NEAR_TIES, SpinEncoding
from lehr.binary.model import SpinModel
from lehr.binary.replicas import SpinLayout, SpinReplicas
from lehr.binary.summaries import oriented, summarise, with_inherited
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.restarts import Restarts, most_tasks
from lehr.run.stages import Outcome, RunSummary, Stage, Status, Task

NOT_STARTED = np.iinfo(np.int64).max
# Kept back from a time limit, per turn of the threads, for the closing descent and for scoring the answer.
CLOSING_SWEEPS = 8

# Without a time limit the number of runs may not depend on the threads, or neither could the result be the same.
_USUAL_BATCHES = 4
_MOST_SPINS = 2**33


class RunsTask(Task, Protocol):
    """A task with the best energy and state of each of its runs."""

    @property
    def best_energies(self) -> NDArray[np.int64]: ...

    @property
    def evaluations(self) -> int: ...

    @property
    def temperature(self) -> float: ...

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        """The best states of the listed runs, a row each."""


def run_energies(tasks: Sequence[RunsTask]) -> NDArray[np.int64]:
    return np.concatenate([task.best_energies for task in tasks])


def best_runs(tasks: Sequence[RunsTask]) -> Iterator[Scored]:
    """The best state of each run that has begun, from the lowest energy up."""
    energies = run_energies(tasks)
    firsts = np.cumsum([0, *(len(task.best_energies) for task in tasks)])
    for run in np.argsort(energies, kind="stable")[: np.count_nonzero(energies != NOT_STARTED)]:
        index = int(np.searchsorted(firsts, run, "right")) - 1
        yield int(energies[run]), tasks[index].states([run - firsts[index]])[0]


def best_states(task: RunsTask, count: int) -> NDArray[np.bool_]:
    """The states of a task's `count` best runs, from the lowest energy up."""
    return task.states(np.argsort(task.best_energies, kind="stable")[:count])


def lowest(task: RunsTask) -> int:
    return int(task.best_energies.min())


class BatchTask(ABC):
    """A batch of replicas as a task for the driver."""

    def __init__(self, replicas: SpinReplicas, step_seconds: float, start: NDArray[np.bool_] | None = None) -> None:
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

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.replicas.states(runs)

    def restart(self) -> None:
        self.replicas.restart(self.start)
        self.restarts += 1

    def polish(self) -> None:
        """End early, leaving each run's best state a local minimum."""
        self.replicas.polish()


def batch_sizes(layout: SpinLayout, budget: Budget, size: int) -> list[int]:
    """How many runs go in each batch. A time limit leaves out the runs that could hardly begin."""
    runs = budget.runs or size * (budget.threads if budget.seconds else _USUAL_BATCHES)
    if budget.runs and runs * layout.model.size > _MOST_SPINS:
        raise InputError(f"runs × variables is {runs * layout.model.size:,}; the limit is {_MOST_SPINS:,}")
    runs = min(runs, size * most_tasks(budget, layout.sweep_seconds(size)))
    return [min(size, runs - first) for first in range(0, runs, size)]


def make_batches(layout: SpinLayout, budget: Budget, seed: int, size: int | None = None) -> list[SpinReplicas]:
    """Split the runs into batches, each with a random stream of its own."""
    sizes = batch_sizes(layout, budget, size or layout.batch_size)
    return [layout.replicas(runs, stream(seed, 1, index)) for index, runs in enumerate(sizes)]


def batch_starts(
    model: SpinModel, states: NDArray[np.bool_] | None, batches: Sequence[SpinReplicas]
) -> list[NDArray[np.bool_] | None]:
    """The start of each batch. Runs take the given states in turn, from the lowest energy up."""
    if states is None or len(states) == 1:
        return [states] * len(batches)
    ranked = states[np.argsort([model.energy(state) for state in states], kind="stable")]
    runs = [batch.runs for batch in batches]
    return list(np.split(ranked[np.arange(sum(runs)) % len(ranked)], np.cumsum(runs)[:-1]))


def usual_steps(wanted: int, step_seconds: float) -> int:
    """The length of a run when no budget is given: what the problem's size calls for, up to about a second."""
    return max(100, min(wanted, int(1 / step_seconds)))


class BinarySearch(ABC):
    """Turns the energies and states of a model into the values and solutions of its problem."""

    def __init__(self, encoding: SpinEncoding, options: SolveOptions) -> None:
        self.encoding, self.options = encoding, options
        self.problem, self.tolerance = encoding.problem, encoding.tolerance

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        listing = min(best_k_seconds(self.encoding.model, self.options.top), (self.options.budget.seconds or 0) / 2)
        return self.plan(None if seconds_left is None else seconds_left - listing)

    @abstractmethod
    def plan(self, seconds_left: float | None) -> Stage | None:
        """The next stage, within the time that listing the k best leaves."""

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def close(self) -> NDArray[np.int64]:
        """Polish the best state briefly, and return the lowest energy of each run."""

    @abstractmethod
    def leaders(self) -> Iterator[Scored]:
        """Good states with their energies, from the lowest up."""

    def solution(self) -> NDArray[Any]:
        return self.encoding.solution(next(self.leaders())[1])

    def summary(self) -> RunSummary:
        return self._summary_of(self._known())

    def _summary_of(self, known: Iterable[Scored]) -> RunSummary:
        solutions = self._solutions(state for _, state in known)
        return summarise(self.problem, solutions, self.options.top, mirrored=self.encoding.mirrored)

    def finish(self) -> Outcome:
        energies = self.close()
        distinct, kinds = np.unique(energies[energies != NOT_STARTED], return_inverse=True)
        solutions = self._best_k() if self.options.top else self._near_ties()
        values = [self.encoding.value(energy) for energy in distinct.tolist()]
        if self.options.top or isinstance(values[0], float):
            # Exact energies are in order already.
            if self.tolerance:
                solutions.sort(key=self.problem.evaluate, reverse=self.problem.maximize)
            best, worse = self.problem.evaluate(solutions[0]), min if self.problem.maximize else max
            values = [best, *(worse(value, best) for value in values[1:])]
        return Outcome(solutions[0], np.array(values)[kinds], solutions[: self.options.top])

    def _near_ties(self) -> list[NDArray[np.int8]]:
        states: dict[int, NDArray[np.bool_]] = {}
        for energy, state in itertools.islice(self.leaders(), NEAR_TIES if self.encoding.slack else 1):
            if states and energy > min(states) + self.encoding.slack:
                break
            states.setdefault(energy, state)
        return [self.encoding.solution(state) for state in states.values()]

    def _best_k(self) -> list[NDArray[np.int8]]:
        encoding, found = self.encoding, [state for _, state in itertools.islice(self._known(), MOST_SEEDS)]
        generator = stream(self.options.seed, 2)
        states = best_distinct(encoding.model, found, self.options.top, generator, mirrored=encoding.mirrored)
        return list(self._solutions(states))

    def _known(self) -> Iterator[Scored]:
        return with_inherited(self.leaders(), self.encoding.model.energy, self.options)

    def _solutions(self, states: Iterable[NDArray[np.bool_]]) -> Iterator[NDArray[np.int8]]:
        solutions = map(self.encoding.solution, states)
        return oriented(solutions, self.options) if self.encoding.mirrored else solutions


class BatchSearch(BinarySearch):
    """A search whose answer is the best state of its tasks' replicas."""

    def __init__(self, encoding: SpinEncoding, options: SolveOptions, tasks: Sequence[BatchTask]) -> None:
        super().__init__(encoding, options)
        self.tasks = tasks
        turns, first = -(-len(tasks) // options.budget.threads), tasks[0].replicas
        self._closing_seconds = (1 + turns) * CLOSING_SWEEPS * first.layout.sweep_seconds(first.runs)

    def before_closing(self, seconds_left: float | None) -> float | None:
        """The time for sweeps, which leaves enough for the closing descent."""
        return None if seconds_left is None else seconds_left - self._closing_seconds

    def status(self) -> Status:
        return Status(
            self.encoding.value(run_energies(self.tasks).min()),
            self.tasks[0].temperature * self.encoding.energy_unit,
            sum(task.evaluations for task in self.tasks),
        )

    def close(self) -> NDArray[np.int64]:
        self.tasks[int(run_energies(self.tasks).argmin()) // self.tasks[0].replicas.runs].polish()
        return run_energies(self.tasks)

    def leaders(self) -> Iterator[Scored]:
        return best_runs(self.tasks)


class RestartSearch(BatchSearch):
    """Runs its tasks in the stages that the budget calls for."""

    def __init__(self, encoding: SpinEncoding, options: SolveOptions, tasks: Sequence[BatchTask], usual: int) -> None:
        super().__init__(encoding, options, tasks)
        self._restarts = Restarts(options.budget, usual)

    def plan(self, seconds_left: float | None) -> Stage | None:
        return self._restarts.next_stage(self.tasks, self.before_closing(seconds_left))
