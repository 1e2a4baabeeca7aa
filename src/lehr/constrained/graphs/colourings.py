"""A graph to colour, reduced to the core that is hard to colour."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.constrained.colouring.clashes import BARRED, MAX_CELLS, ClashGraph
from lehr.constrained.colouring.kernel import Numbers
from lehr.constrained.colouring.search import colouring_heuristics
from lehr.constrained.graphs.cores import degeneracy_order, first_fit, greedy_cliques
from lehr.constrained.graphs.problem import GraphProblem
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.rows import Indices, Vector
from lehr.run.families import SolveOptions


class PresolvedColouring:
    """A `Presolved` and a `ColourCoding`, whose states are colours of the core. Those that are clamped come first.

    A clique needs as many colours as it has vertices. With that many, or with all that are allowed, a vertex of fewer
    neighbours always finds a colour, so it is left until the rest have theirs.

    Attributes:
        starts: A greedy colouring, and those given.
    """

    def __init__(self, problem: GraphProblem, clamped: Indices, given: list[NDArray[Any]]) -> None:
        self.problem, edges, held = problem, problem.edges, clamped >= 0
        self._order, cores = degeneracy_order(edges)
        clique = greedy_cliques(edges, self._order, np.ones(problem.size))[0]
        named = np.unique(clamped[held])
        self._palette = np.r_[named, np.setdiff1d(np.arange(problem.size + 1), named)]
        needed = max(int(clique.sum()), len(named))
        self.floor = self._enough = problem.colours or needed
        # With colours to spare, the first colouring ends the search, but need not have the fewest.
        self.resolves = self._enough <= needed
        self._core = np.flatnonzero((cores >= self._enough) | clique | held.any())
        self._edges, self.size = edges[self._core][:, self._core], len(self._core)
        self._ends = self._edges.tocoo().coords
        self._held = np.where(held, np.searchsorted(named, clamped), -1)[self._core]
        first, second = (self._held[ends] for ends in self._ends)
        self._hopeless = len(named) > (problem.colours or math.inf) or bool(((first == second) & (first >= 0)).any())
        self.infeasible = self._hopeless or needed > (problem.colours or math.inf)
        self.sweep_seconds = 1e-7 + 1.5e-8 * self.size + 4e-9 * self._edges.nnz
        greedy = first_fit(self._edges, np.argsort(np.argsort(self._order)[self._core]), self._held)
        self._width = max(min(int(greedy.max(initial=0)) + 1, problem.colours or problem.size), len(named))
        self.starts = np.minimum([greedy, *(self._state(each, named) for each in given)], max(self._width - 1, 0))
        self.starts = self.starts.astype(np.int32)

    def heuristics(self, options: SolveOptions) -> list[Heuristic]:
        violations, energies = self.scores(self.starts)
        if self._hopeless or (energies[violations == 0] <= self.floor).any():
            return []
        if self.size * self._width > MAX_CELLS:
            raise InputError(
                f"the graph's core has {self.size:,} vertices and may need {self._width:,} colours, "
                f"but their product can be at most {MAX_CELLS:,}"
            )
        held, colours = self._held[:, None], np.arange(self._width + 1)
        fields = ((held >= 0) & (held != colours[:-1])) * np.int32(BARRED)
        graph = ClashGraph.of(self._edges, fields, min(self._enough, self._width), np.maximum(colours, self._enough))
        return colouring_heuristics(graph, self, Fit.SPECIALIST, -math.inf)

    def scores(self, states: NDArray[Any]) -> tuple[Vector, NDArray[Any]]:
        clashes = [np.count_nonzero(each[self._ends[0]] == each[self._ends[1]]) / 2 for each in states]
        counts = [np.count_nonzero(np.bincount(self._extended(each))) for each in states]
        return np.array(clashes) + self._hopeless, np.array(counts)

    def value(self, energy: Any) -> Any:
        return energy

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        return self._palette[np.unique(self._extended(state), return_inverse=True)[1]]  # type: ignore[no-any-return]

    def any_state(self) -> NDArray[Any]:
        return self.starts[0]  # type: ignore[no-any-return]

    def state_of(self, colours: Numbers, count: int) -> NDArray[Any]:
        return colours.copy()

    def colours_of(self, state: NDArray[Any]) -> Numbers:
        return state

    def _extended(self, state: NDArray[Any]) -> Indices:
        colours = np.full(self.problem.size, -1)
        colours[self._core] = np.unique(state, return_inverse=True)[1]
        return first_fit(self.problem.edges, self._order, colours)

    def _state(self, solution: NDArray[Any], named: Indices) -> Indices:
        colours = solution[self._core]
        others = len(named) + np.searchsorted(np.setdiff1d(colours, named), colours)
        ranks = np.where(np.isin(colours, named), np.searchsorted(named, colours), others)
        return np.where(self._held >= 0, self._held, ranks)
