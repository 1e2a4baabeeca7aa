"""The best distinct states that a search has found, and the task that recombines them."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.binary.model import SpinModel
from lehr.binary.recombination import MOST_PARENTS, best_by_component, merge_seconds, recombine


class Elites:
    """Energies and states from the lowest energy up. Among equals the newest comes first, so plateaus are explored."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.members: list[tuple[int, NDArray[np.bool_]]] = []

    def add(self, energy: int, state: NDArray[np.bool_]) -> None:
        for known_energy, known in self.members:
            if known_energy == energy and np.array_equal(known, state):
                return
        self.members = sorted([(energy, state), *self.members], key=lambda member: member[0])[: self.capacity]

    def mates(self, generator: np.random.Generator) -> list[NDArray[np.bool_]]:
        """The two best, and a few others at random."""
        others = generator.permutation(max(len(self.members) - 2, 0))[: MOST_PARENTS - 3] + 2
        return [state for _, state in self.members[:2]] + [self.members[k][1] for k in others]


class MergeTask:
    """Recombines a state with a few donors at each step, until they are used up or stop helping.

    Attributes:
        first_gain: What the first step gained.
    """

    temperature = math.nan
    evaluations = 0

    def __init__(self, model: SpinModel, states: NDArray[np.bool_], generator: np.random.Generator) -> None:
        self.model, self.generator = model, generator
        self.state, self.donors = states[0], states[1:]
        self.energy = model.energy(self.state)
        self.step_seconds = merge_seconds(model)
        self.steps = -(-len(self.donors) // (MOST_PARENTS - 1))
        self.first_gain = 0
        self.merges, self.chances = 0, 1

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            if not self.chances or not len(self.donors):
                return
            before = self.energy
            if not self.merges:
                self.state = best_by_component(self.model, np.concatenate([self.state[None], self.donors]))
            mates, self.donors = np.split(self.donors, [MOST_PARENTS - 1])
            self.state = recombine(self.model, np.concatenate([self.state[None], mates]), self.generator)
            self.energy = self.model.energy(self.state)
            self.first_gain = self.first_gain if self.merges else before - self.energy
            self.merges, self.chances = self.merges + 1, 2 if self.energy < before else self.chances - 1
