"""The walks of tabu search over independent sets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.independent.tabu import CALENDAR, COUNTERS, LANES, STEP_MOVES, BitGraph, SetState, tabu_steps
from lehr.constrained.rows import Vector
from lehr.jit.vectors import aligned_zeros

# Counts of neighbours must fit in 13 bits, and the matrix then takes 8 MB.
MOST_TABU_VERTICES = 8191
_MOVE_SECONDS, _BYTE_SECONDS = 5e-8, 2.5e-11

Flags = NDArray[np.bool_]


def bit_graph(edges: sparse.csr_array, worths: Vector, empty: float = 0.0, *, complement: bool = False) -> BitGraph:
    size = len(worths)
    adjacent = np.zeros((size, -(-size // LANES) * LANES), bool)
    adjacent[edges.nonzero()] = True
    if complement:
        adjacent[:, :size] ^= ~np.eye(size, dtype=bool)
    adjacency = np.packbits(adjacent, axis=1, bitorder="little").view(np.uint64)
    if worths.min() == worths.max():
        return BitGraph(adjacency, np.ones(size, np.int16), worths, float(empty), 1 << 14)
    # A power of two keeps whole numbers whole, so that equal sums tie.
    scale = 2.0 ** math.floor(math.log2(2**28 / worths.sum()))
    return BitGraph(adjacency, np.maximum(np.rint(scale * worths), 1).astype(np.int32), worths, float(empty), 1 << 30)


class SetWalk(Walk):
    """It begins with an independent set. A state is the set's flags, but for those that are `flipped`."""

    def __init__(self, graph: BitGraph, flipped: Flags, start: Flags, generator: np.random.Generator) -> None:
        self._graph, self._flipped, self.goal = graph, flipped, -math.inf
        (size, words), counters = graph.adjacency.shape, aligned_zeros((1,), COUNTERS)[0]
        counters["best"], counters["word"] = math.inf, generator.bit_generator.random_raw()
        counters["weight"], counters["heaviest"] = graph.weights[start].sum(), -1
        rows = np.unpackbits(graph.adjacency[start].view(np.uint8), axis=1, count=size, bitorder="little")
        losses = aligned_zeros((words * LANES,), graph.weights.dtype)
        losses[:size] = np.einsum("m,mv->v", graph.weights[start], rows) - graph.weights + graph.barred * start
        losses[size:] = graph.barred
        self.state = SetState(
            losses=losses,
            members=np.packbits(np.r_[start, np.zeros(-size % LANES, bool)], bitorder="little").view(np.uint64),
            best=np.zeros(words, np.uint64),
            ties=aligned_zeros((words,), np.uint64),
            calendar=np.full(CALENDAR, -1, np.int32),
            links=np.zeros(size, np.int32),
            counters=counters,
        )

    @property
    def step_seconds(self) -> float:
        return STEP_MOVES * (_MOVE_SECONDS + _BYTE_SECONDS * self.state.losses.nbytes)

    @property
    def best(self) -> float:
        return float(self.state.counters["best"])

    @property
    def evaluations(self) -> int:
        return int(self.state.counters["moves"]) * len(self._flipped)

    def advance(self, first: int, last: int, total: int) -> bool:
        tabu_steps(self._graph, self.state, self.goal, last - first)
        return self.best <= self.goal

    def found(self) -> NDArray[Any]:
        members = np.unpackbits(self.state.best.view(np.uint8), count=len(self._flipped), bitorder="little")
        return (members ^ self._flipped)[None][: int(self.best < math.inf)]


class SetHeuristic(Heuristic):
    """Walks go on from turn to turn. The first begins with the pool's best set."""

    def __init__(self, graph: BitGraph, flipped: Flags, fit: Fit) -> None:
        self._graph, self._flipped, self.fit = graph, flipped, fit
        self._walks: list[SetWalk] = []

    def walks(self, turn: Turn) -> Sequence[Walk]:
        for index in range(len(self._walks), turn.runs):
            start = (turn.pool.elites(1)[0] != self._flipped) & (not index and turn.pool.best < math.inf)
            self._walks.append(SetWalk(self._graph, self._flipped, start, turn.generator(index)))
        for walk in self._walks:
            walk.goal = turn.goal
        return self._walks
