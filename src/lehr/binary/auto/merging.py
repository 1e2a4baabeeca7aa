"""Tasks that end with one state: recombining a list of states, and enumerating a model that has become small."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.auto.recombination import MOST_PARENTS, best_by_component, components, merge_seconds, recombine
from lehr.binary.exact import ground_state
from lehr.binary.model import SpinModel


class _SingleStateTask:
    temperature = math.nan
    evaluations = 0

    def __init__(self, model: SpinModel, state: NDArray[np.bool_]) -> None:
        self.model = model
        self.hold(state)

    def hold(self, state: NDArray[np.bool_]) -> None:
        self.state, self.best_energies = state, np.array([self.model.energy(state)])

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.state[None]


class GroundStateTask(_SingleStateTask):
    """Finds the ground state in a single step."""

    def __init__(self, model: SpinModel) -> None:
        super().__init__(model, np.zeros(model.size, np.bool_))
        self.step_seconds = 1e-5 + 3e-11 * 2**model.size

    def advance(self, first: int, last: int, total: int) -> None:
        self.hold(ground_state(self.model))
        self.evaluations = 2**self.model.size


class RecombinationTask(_SingleStateTask):
    """Recombines the first state with a few of the others at each step, until they are used up or stop helping.

    Attributes:
        first_gain: What the first step gained, once it is made.
    """

    def __init__(self, model: SpinModel, states: NDArray[np.bool_], generator: np.random.Generator) -> None:
        super().__init__(model, states[0])
        self.donors, self.generator = states[1:], generator
        self.step_seconds = merge_seconds(model)
        self.steps = -(-len(self.donors) // (MOST_PARENTS - 1))
        self.first_gain: int | None = None
        self.patience = 1

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            if not self.patience or not len(self.donors):
                return
            before, state = int(self.best_energies[0]), self.state
            if self.first_gain is None and components(self.model).any():
                state = best_by_component(self.model, np.concatenate([state[None], self.donors]))
            partners, rest = np.split(self.donors, [MOST_PARENTS - 1])
            self.hold(recombine(self.model, np.concatenate([state[None], partners]), self.generator))
            self.donors, gain = rest, before - int(self.best_energies[0])
            self.first_gain = gain if self.first_gain is None else self.first_gain
            self.patience = 2 if gain else self.patience - 1
