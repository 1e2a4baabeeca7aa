"""The ways in which "auto" can spend an episode, and its record of which of them are working."""

import functools
import statistics
from collections import deque

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import WARM_SKIP, cooling_ladder
from lehr.binary.dense import DenseLayout
from lehr.binary.job import Job
from lehr.binary.layouts import choose_layout, prefers_matrix
from lehr.binary.model import SpinModel
from lehr.binary.population import PopulationTask
from lehr.binary.replicas import Layout
from lehr.binary.search import BatchTask
from lehr.binary.tabu import TabuTask, flip_seconds

# Independent runs, which leave the most to recombine; competing runs; the same from the best state so far; tabu search.
ANNEAL, SELECT, REHEAT, TABU = "anneal", "select", "reheat", "tabu"

_SMALL_MATRIX = 3000
_SELECTED_SHARE = 0.25
_LEAST_WEIGHT = 1 / 12
_REWARD = 1.5


class Tactics:
    """Makes episodes on one model, building each layout when it is first needed."""

    def __init__(self, job: Job, model: SpinModel, unit: float) -> None:
        self.job, self.model, self.unit = job, model, unit
        self.allows_tabu = (model.size <= _SMALL_MATRIX or prefers_matrix(model)) and job.schedule.is_default

    @functools.cached_property
    def layout(self) -> Layout:
        return self.matrix if prefers_matrix(self.model) else choose_layout(self.model, self.job.budget.runs)

    @functools.cached_property
    def matrix(self) -> DenseLayout:
        return DenseLayout(self.model)

    @functools.cached_property
    def ladder(self) -> NDArray[np.float64]:
        return cooling_ladder(self.job, self.layout, self.unit)

    def walk(self, generator: np.random.Generator, start: NDArray[np.bool_] | None, stride: int = 1) -> TabuTask:
        return TabuTask(self.matrix.replicas(1, generator), start=start, stride=stride)

    def episode(
        self,
        tactic: str,
        runs: int,
        sweeps: int,
        generator: np.random.Generator,
        best: NDArray[np.bool_] | None,
        *,
        varied: bool,
    ) -> BatchTask:
        """A task whose steps take as long as sweeps.

        Once episodes are long, the same settings keep leading into the same valleys, so they are then `varied`.
        """
        if tactic == TABU:
            stride = max(1, round(self.layout.sweep_seconds(runs) / flip_seconds(self.matrix)))
            return self.walk(generator, best if varied and generator.random() < 0.3 else None, stride)
        share, skip = 0.0 if tactic == ANNEAL else _SELECTED_SHARE, WARM_SKIP if tactic == REHEAT else 0.0
        if varied:
            share *= generator.choice([0.5, 1])
            skip = generator.uniform(0.2, 0.6) if tactic == REHEAT else generator.uniform(0, 0.5 if share else 0.3)
        ladder = self.ladder[int(skip * len(self.ladder)) if self.job.schedule.is_default else 0 :]
        start = best if tactic == REHEAT else None
        return PopulationTask(self.layout.replicas(runs, generator), ladder, share, sweeps, start)


class Bandit:
    """Shares episodes among tactics, giving more to those that beat the median of recent episodes."""

    def __init__(self, weights: dict[str, float]) -> None:
        self.weights = weights
        self.credits = dict.fromkeys(weights, 0.0)
        self.recent: deque[float] = deque(maxlen=9)

    def pick(self) -> str:
        for tactic, weight in self.weights.items():
            self.credits[tactic] += weight / sum(self.weights.values())
        chosen = max(self.credits, key=self.credits.__getitem__)
        self.credits[chosen] -= 1
        return chosen

    def judge(self, tactic: str, energy: int, record: int) -> None:
        """An episode that began from the best state is judged against `record`, which it must beat."""
        if tactic == REHEAT:
            factor = _REWARD**2 if energy < record else 1 / _REWARD
        else:
            median = statistics.median_low(self.recent or [energy])
            factor = _REWARD if energy < median else 1 if energy == median else 1 / _REWARD
            self.recent.append(energy)
        self.weights[tactic] *= factor
        heaviest = max(self.weights.values())
        self.weights = {name: max(weight / heaviest, _LEAST_WEIGHT) for name, weight in self.weights.items()}
