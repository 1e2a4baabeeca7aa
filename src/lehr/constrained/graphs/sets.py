"""A graph in which to find an independent set or a clique, reduced to the vertices that could be in a better one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.delegation import SearchHeuristic
from lehr.constrained.graphs.cores import degeneracy_order, first_fit, greedy_cliques
from lehr.constrained.graphs.problem import CLIQUE, GraphProblem
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.independent.penalties import PenalisedSet
from lehr.constrained.independent.search import MOST_TABU_VERTICES, Flags, SetHeuristic, bit_graph
from lehr.constrained.independent.structure import specialist
from lehr.constrained.rows import Indices, Vector
from lehr.run.families import SolveOptions

# A QUBO this small is enumerated, which proves the answer.
_ENUMERATED, _PRUNING_ROUNDS = 22, 8


class PresolvedSet:
    """A `Presolved` whose states are flags for the vertices that are kept.

    Attributes:
        starts: The sets that were given, and a greedy clique.
    """

    resolves = True

    def __init__(self, problem: GraphProblem, clamped: Indices, given: list[NDArray[Any]]) -> None:
        self.problem, self._clique, self._held = problem, problem.find == CLIQUE, (clamped == 1).astype(np.int8)
        adjacent = problem.edges @ self._held.astype(np.int64)
        fitting = adjacent + self._held == self._held.sum() if self._clique else adjacent == 0
        self.infeasible = not fitting[clamped == 1].all()
        self._constant = (problem.weights @ self._held).item()
        self._keep(np.flatnonzero(fitting & (clamped < 0) & (problem.weights > 0)))
        self.floor = -float(self._worths.sum())
        if self._clique and self.size:
            given = [*given, np.zeros(problem.size, np.int8)]
            self._prune(np.any(given, axis=0)[self._kept], given[-1])
        self.starts = np.array([each[self._kept] for each in given], np.int8).reshape(len(given), self.size)
        self.sweep_seconds = 1e-7 + 1.5e-8 * self.size + 4e-9 * self._edges.nnz

    def _keep(self, vertices: Indices) -> None:
        self._kept, self.size = vertices, len(vertices)
        self._edges, self._worths = self.problem.edges[vertices][:, vertices], self.problem.weights[vertices] * 1.0

    def _prune(self, wanted: Flags, greedy: NDArray[np.int8]) -> None:
        """Flag a greedy clique, and keep only that, the wanted vertices, and those that could be in a heavier one.

        If they are too many for the search, it gets those that were in the heaviest greedy cliques.
        """
        edges, worths = self._edges, self._worths
        order, cores = degeneracy_order(edges)
        clique, heaviest = greedy_cliques(edges, order, worths)
        greedy[self._kept], record = clique, worths[clique].sum()
        hopeful = (cores + 1) * worths.max() > record
        for _ in range(_PRUNING_ROUNDS):
            hopeful &= worths + edges @ (worths * hopeful) > record
        # A clique has at most one vertex of each colour.
        colours, dearest = first_fit(edges, order, np.full(self.size, -1)), np.zeros(self.size)
        np.maximum.at(dearest, colours[hopeful], worths[hopeful])
        self.floor = -max(record, dearest.sum())
        ranked = np.lexsort((-cores, -heaviest, ~(wanted | clique)))
        self._keep(self._kept[np.sort(ranked[(hopeful | wanted | clique)[ranked]][:MOST_TABU_VERTICES])])

    def heuristics(self, options: SolveOptions) -> list[Heuristic]:
        violations, energies = self.scores(self.starts)
        if self.infeasible or not self.size or (energies[violations == 0] <= self.floor).any():
            return []
        edges, worths, flipped = self._edges, self._worths, np.zeros(self.size, bool)
        if self.size <= _ENUMERATED:
            edges = sparse.csr_array(edges.toarray() == np.eye(self.size)) if self._clique else edges
            return [SearchHeuristic(PenalisedSet(edges, worths, flipped, 0.0), options._replace(method="exact"))]
        if self._clique:
            return [SetHeuristic(bit_graph(edges, worths, complement=True), flipped, Fit.SPECIALIST)]
        return [specialist(edges, worths, flipped, 0.0, options)]

    def scores(self, states: NDArray[Any]) -> tuple[Vector, NDArray[Any]]:
        columns = np.asarray(states, np.float64).T
        within, sizes = np.einsum("is,is->s", self._edges @ columns, columns), columns.sum(axis=0)
        broken = sizes * (sizes - 1) - within if self._clique else within
        return broken / 2 + self.infeasible, -(self._worths @ columns)

    def value(self, energy: Any) -> Any:
        return self._constant - energy

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        solution = np.array(self._held, np.int8)
        solution[self._kept] = state
        return solution

    def any_state(self) -> NDArray[Any]:
        return np.zeros(self.size, np.int8)
