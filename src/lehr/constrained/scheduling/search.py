"""The walks over a disjunctive graph, and the way between their sequences and a standard form's states."""

import heapq
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.scheduling.graph import ConditionalArcs, DisjunctiveGraph, disjunctive_graph
from lehr.constrained.scheduling.tabu import COUNTERS, STEP_WORK, ShopState, shop_steps
from lehr.jit.vectors import aligned_zeros
from lehr.run.families import SolveOptions

_TASK_SECONDS = 8e-9


def sequence_by(graph: DisjunctiveGraph, priorities: Vector) -> Indices:
    """Sequences with no cycle: of the tasks whose predecessors are placed, the one of least priority comes next."""
    waiting, ranks, keys = np.diff(graph.before.starts).tolist(), np.zeros(len(priorities)), priorities.tolist()
    starts, successors = graph.after.starts.tolist(), graph.after.places.tolist()
    ready = sorted((keys[task], task) for task, count in enumerate(waiting) if not count)
    for rank in range(len(ranks)):
        _, task = heapq.heappop(ready)
        ranks[task] = rank
        for later in successors[starts[task] : starts[task + 1]]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (keys[later], later))
    return np.lexsort((ranks, graph.first))


class ShopWalk(Walk):
    def __init__(self, shop: "ShopHeuristic", priorities: Vector, generator: np.random.Generator, goal: float) -> None:
        self._graph, self._either, self._binary, self.goal = shop.graph, shop.either, shop.binary, goal
        size, counters = len(priorities), aligned_zeros((1,), COUNTERS)[0]
        counters["least"] = counters["best"] = math.inf
        counters["word"] = generator.bit_generator.random_raw()
        self.state = ShopState(
            sequence=np.zeros(size, np.int64),
            positions=np.zeros(size, np.int64),
            heads=np.zeros(size),
            tails=np.zeros(size),
            order=np.zeros(size + 1, np.int64),
            waiting=np.zeros(size, np.int64),
            path=np.zeros(size, np.int64),
            tabu=np.zeros(len(shop.graph.lags), np.int64),
            moved=np.zeros(size),
            best_sequence=sequence_by(shop.graph, priorities),
            best_heads=np.zeros(size),
            counters=counters,
        )

    @property
    def step_seconds(self) -> float:
        return STEP_WORK * _TASK_SECONDS

    @property
    def best(self) -> float:
        return float(self.state.counters["best"])

    @property
    def evaluations(self) -> int:
        return int(self.state.counters["tried"])

    def advance(self, first: int, last: int, total: int) -> bool:
        shop_steps(self._graph, self.state, self.goal, last - first)
        return self.best <= self.goal

    def found(self) -> NDArray[Any]:
        """A schedule that passes a deadline is pulled back within its bounds, and so breaks rows instead."""
        either, places, state = self._either, np.argsort(self.state.best_sequence), np.zeros(len(self._binary))
        state[either.switch] = np.where(places[either.tail] < places[either.head], either.value, 1 - either.value)
        state[~self._binary] = np.minimum(self.state.best_heads, self._graph.deadline)
        return state[None][: int(self.state.counters["work"] > 0)]


class ShopHeuristic(Heuristic):
    """Walks go on from turn to turn, but the one furthest behind starts again between two of the pool's schedules."""

    fit = Fit.GOOD

    def __init__(self, graph: DisjunctiveGraph, either: ConditionalArcs, binary: NDArray[np.bool_]) -> None:
        self.graph, self.either, self.binary = graph, either, binary
        self._walks: list[ShopWalk] = []

    def walks(self, turn: Turn) -> Sequence[Walk]:
        self._walks = self._walks or [self._new_walk(turn, index) for index in range(turn.runs)]
        behind = max(range(turn.runs), key=lambda index: self._walks[index].best)
        if turn.pool.best < self._walks[behind].best and self._walks[behind].evaluations:
            self._walks[behind] = self._new_walk(turn, behind)
        for walk in self._walks:
            walk.goal = turn.goal
        return self._walks

    def _new_walk(self, turn: Turn, index: int) -> ShopWalk:
        generator, times = turn.generator(index), turn.pool.elites()[:, ~self.binary]
        if turn.pool.best == math.inf:
            return ShopWalk(self, generator.random(len(self.graph.first)), generator, turn.goal)
        # The mean of two schedules keeps every order on which they agree.
        return ShopWalk(self, times[0] + times[generator.integers(len(times))], generator, turn.goal)


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    found = disjunctive_graph(presolved.form)
    return [ShopHeuristic(*found, presolved.form.binary)] if found else []
