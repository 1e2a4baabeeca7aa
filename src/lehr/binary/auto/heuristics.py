"""The heuristics in the portfolio of "auto"."""

import functools

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import WARM_SKIP, cooling_ladder
from lehr.binary.auto.generations import Generation
from lehr.binary.auto.population import PopulationTask
from lehr.binary.dense import DenseLayout
from lehr.binary.layouts import choose_layout, fills_matrix, prefers_matrix
from lehr.binary.model import SpinModel
from lehr.binary.replicas import SpinLayout
from lehr.binary.search import BatchTask
from lehr.binary.tabu import TabuTask, flip_seconds
from lehr.run.families import SolveOptions

# Independent anneals, which leave most to recombine; population annealing; the same from the best state; tabu search.
ANNEAL, POPULATION, REHEAT, TABU = "anneal", "population", "reheat", "tabu"

_SMALL_MATRIX = 3000
_REPLACED_SHARE = 0.25


class Heuristics:
    """Makes restarts on one model, building each layout when it is first needed."""

    def __init__(self, options: SolveOptions, model: SpinModel, unit: float) -> None:
        self.options, self.model, self.unit = options, model, unit
        self.allows_tabu = (model.size <= _SMALL_MATRIX or prefers_matrix(model)) and options.schedule.is_default
        self.favours_tabu = self.allows_tabu and fills_matrix(model) and bool(model.fields.any())
        self.ladder = np.zeros(0)

    @functools.cached_property
    def layout(self) -> SpinLayout:
        return self.matrix if prefers_matrix(self.model) else choose_layout(self.model, self.options.budget.runs)

    @functools.cached_property
    def matrix(self) -> DenseLayout:
        return DenseLayout(self.model)

    def prepare(self) -> SpinLayout:
        """Find the temperatures, which restarts need."""
        self.ladder = cooling_ladder(self.options, self.layout, self.unit)
        return self.layout

    def sweep_seconds(self, runs: int) -> float:
        return self.layout.sweep_seconds(runs)

    def walk(self, generator: np.random.Generator, start: NDArray[np.bool_] | None, stride: int = 1) -> TabuTask:
        return TabuTask(self.matrix.replicas(1, generator), start=start, stride=stride)

    def restart(
        self,
        heuristic: str,
        runs: int,
        generation: Generation,
        generator: np.random.Generator,
        best: NDArray[np.bool_] | None,
    ) -> BatchTask:
        """A task whose steps take as long as sweeps.

        Once restarts are long, the same settings keep leading into the same valleys, so they are then varied.
        """
        varied = generation.saturated
        if heuristic == TABU:
            stride = max(1, round(self.sweep_seconds(runs) / flip_seconds(self.matrix)))
            return self.walk(generator, best if varied and generator.random() < 0.3 else None, stride)
        share = 0.0 if heuristic == ANNEAL else _REPLACED_SHARE
        skip = WARM_SKIP if heuristic == REHEAT else 0.0
        if varied:
            share *= generator.choice([0.5, 1])
            skip = generator.uniform(0.2, 0.6) if heuristic == REHEAT else generator.uniform(0, 0.5 if share else 0.3)
        ladder = self.ladder[int(skip * len(self.ladder)) if self.options.schedule.is_default else 0 :]
        start = best if heuristic == REHEAT else None
        return PopulationTask(self.layout.replicas(runs, generator), ladder, share, generation.sweeps, start)
