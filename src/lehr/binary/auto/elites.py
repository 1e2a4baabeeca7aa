"""The elite pool: the best states of the restarts so far."""

import numpy as np
from numpy.typing import NDArray

from lehr.binary.auto.recombination import MOST_PARENTS
from lehr.binary.search import NOT_STARTED, RunsTask, best_states, lowest


class ElitePool:
    """The best distinct states so far, and the lowest energy that each run of each island has had.

    Attributes:
        elites: Energies and states from the lowest energy up. Among equals the newest is first, so that a search
            that builds on the best state drifts across plateaus.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.elites: list[tuple[int, NDArray[np.bool_]]] = []
        self.records: dict[tuple[int, int], int] = {}
        self.evaluations = 0

    @property
    def lowest(self) -> int:
        return self.elites[0][0] if self.elites else NOT_STARTED

    @property
    def best(self) -> NDArray[np.bool_] | None:
        """The best state as a single row, if there is one yet."""
        return self.elites[0][1][None] if self.elites else None

    def add(self, energy: int, state: NDArray[np.bool_]) -> None:
        if not any(known == energy and np.array_equal(other, state) for known, other in self.elites):
            self.elites = sorted([(energy, state), *self.elites], key=lambda elite: elite[0])[: self.capacity]

    def absorb(self, task: RunsTask, island: int, states: int) -> None:
        """Note a task's runs as those of an island, and offer its few best states to the elites."""
        if lowest(task) == NOT_STARTED:
            return
        energies = task.best_energies.tolist()
        for energy, state in zip(sorted(energies), best_states(task, states), strict=False):
            self.add(energy, state)
        for run, energy in enumerate(energies):
            self.records[island, run] = min(energy, self.records.get((island, run), energy))
        self.evaluations += task.evaluations

    def partners(self, generator: np.random.Generator) -> list[NDArray[np.bool_]]:
        """Partners for one recombination: the two best states, and others at random."""
        others = generator.permutation(max(len(self.elites) - 2, 0))[: MOST_PARENTS - 3] + 2
        return [state for _, state in self.elites[:2]] + [self.elites[k][1] for k in others]
