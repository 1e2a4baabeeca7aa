"""The walks over a clash graph, and the heuristics that keep them from turn to turn."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.colouring.clashes import BARRED, LANES, ClashGraph
from lehr.constrained.colouring.kernel import (
    COUNTERS,
    METROPOLIS,
    NEVER,
    POPULATION,
    STEP_WORK,
    TABU,
    WEIGHTING,
    ColouringState,
    Numbers,
    colouring_steps,
)
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.jit.vectors import aligned_zeros

_WORK_SECONDS = 7e-10
# Tabu search looks at every clashing vertex for each move, and copies whole colourings between its runs.
_MOST_TABU_VERTICES = 20_000
# With more colours than this, a random one is seldom worth trying.
_MOST_METROPOLIS_COLOURS = 12


class ColourCoding(Protocol):
    """The way between colourings and the states of a presolved problem."""

    def state_of(self, colours: Numbers, count: int) -> NDArray[Any]:
        """The state of a colouring by the first `count` colours."""

    def colours_of(self, state: NDArray[Any]) -> Numbers:
        """Each vertex's colour, or −1."""


class ColouringWalk(Walk):
    """It goes on from a colouring in which vertices of colour −1 are still to be placed."""

    def __init__(
        self, graph: ClashGraph, coding: ColourCoding, start: Numbers, generator: np.random.Generator, search: int
    ) -> None:
        self._graph, self._coding, self.goal = graph, coding, -math.inf
        size, width, counters = len(start), graph.width, aligned_zeros((1,), COUNTERS)[0]
        counters["kept_cost"] = counters["best_cost"] = counters["elite_cost"] = NEVER
        counters["energy"], counters["active"], counters["best_colours"] = math.inf, width, width
        counters["word"] = generator.bit_generator.random_raw()
        counters["search"], tabu = search, search == TABU
        self.state = ColouringState(
            table=graph.fields.copy(),
            closed=np.repeat(np.array([0, BARRED], np.int32), [width, LANES]),
            tabu=np.zeros(len(graph.fields) * tabu, np.int32),
            weights=graph.weights.copy() if search == WEIGHTING else graph.weights,
            colours=np.full(size, -1, np.int32),
            target=start.astype(np.int32),
            kept=np.zeros(size, np.int32),
            best=np.zeros(size, np.int32),
            clashing=np.zeros(size, np.int32),
            positions=np.full(size, -1, np.int32),
            changed=np.zeros(size, np.int32),
            is_changed=np.zeros(size, np.bool_),
            gains=np.zeros(size, np.int32),
            population=np.zeros((POPULATION, size * tabu), np.int32),
            sizes=np.zeros((2, width), np.int32),
            heads=np.zeros((2, width), np.int32),
            links=np.zeros((2, size * tabu), np.int32),
            counters=counters,
        )

    @property
    def step_seconds(self) -> float:
        return STEP_WORK * _WORK_SECONDS

    @property
    def best(self) -> float:
        return float(self.state.counters["energy"])

    @property
    def evaluations(self) -> int:
        return int(self.state.counters["tried"])

    @property
    def finished(self) -> bool:
        return bool(self.state.counters["finished"])

    def advance(self, first: int, last: int, total: int) -> bool:
        colouring_steps(self._graph, self.state, self.goal, last - first)
        return self.finished or self.best <= self.goal

    def found(self) -> NDArray[Any]:
        state, counters = self.state, self.state.counters
        if counters["kept_cost"] < counters["best_cost"]:
            return self._coding.state_of(state.kept, int(counters["active"]))[None]
        return self._coding.state_of(state.best, int(counters["best_colours"]))[None][
            : int(counters["best_cost"] < NEVER)
        ]


class ColouringHeuristic(Heuristic):
    """Walks go on from turn to turn. One that is behind the pool by a colour goes on from the pool's colouring."""

    def __init__(self, graph: ClashGraph, coding: ColourCoding, fit: Fit, bound: float, search: int) -> None:
        self._graph, self._coding, self._search = graph, coding, search
        self.fit, self.bound = fit, bound
        self._walks: dict[int, ColouringWalk] = {}

    def walks(self, turn: Turn) -> Sequence[Walk]:
        graph, pool = self._graph, turn.pool
        descends = graph.fewest < graph.width
        for index in range(turn.runs):
            walk = self._walks.get(index)
            if not walk or (descends and walk.evaluations and pool.best < walk.best):
                start = self._coding.colours_of(pool.elites(1)[0])
                if not (pool.best < math.inf if descends else pool.warm and not index):
                    start = np.full_like(start, -1)
                walk = ColouringWalk(graph, self._coding, start, turn.generator(index), self._search)
            self._walks[index], walk.goal = walk, turn.goal
        self.exhausted = any(walk.finished for walk in self._walks.values())
        return list(self._walks.values())


def colouring_heuristics(graph: ClashGraph, coding: ColourCoding, fit: Fit, bound: float) -> list[Heuristic]:
    """The focused searches aim at no clash at all, so they are left out where clashes differ in cost."""
    alike = graph.weights.max(initial=1) == 1 and not (graph.fields % BARRED).any()
    suited = {
        TABU: len(graph.order) <= _MOST_TABU_VERTICES,
        WEIGHTING: alike,
        METROPOLIS: alike and graph.width <= _MOST_METROPOLIS_COLOURS,
    }
    return [ColouringHeuristic(graph, coding, fit, bound, search) for search in suited if suited[search]]
