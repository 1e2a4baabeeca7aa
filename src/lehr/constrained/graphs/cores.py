"""Greedy colourings and cliques along a degeneracy order (Matula and Beck, 1983), in time linear in the edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import kernel
from lehr.jit.scalars import maximum

# The search for cliques looks at each edge about this many times, but a small graph's more often.
_VISITS_PER_EDGE, _LEAST_VISITS = 20, 10**7


class DegeneracyOrder(NamedTuple):
    """What is left of a graph as vertices of least degree are taken away.

    Attributes:
        order: The vertices, the last to go first.
        cores: For each vertex, the largest k for which it is in a subgraph whose degrees are all k or more.
    """

    order: Indices
    cores: Indices


def degeneracy_order(edges: sparse.csr_array) -> DegeneracyOrder:
    degrees = np.diff(edges.indptr).astype(np.int64)
    order = np.argsort(degrees, kind="stable")
    firsts = np.searchsorted(degrees[order], np.arange(degrees.max(initial=0) + 1))
    _peel(*_lists(edges), degrees, order, np.argsort(order), firsts)
    return DegeneracyOrder(order[::-1].copy(), degrees)


def first_fit(edges: sparse.csr_array, order: Indices, colours: Indices) -> Indices:
    """Give each vertex of colour −1, in turn, the first colour that none of its neighbours has."""
    colours = colours.astype(np.int64)
    _first_fit(*_lists(edges), order, colours, np.full(max(len(colours), colours.max(initial=0)) + 2, -1))
    return colours


def greedy_cliques(edges: sparse.csr_array, order: Indices, worths: Vector) -> tuple[NDArray[np.bool_], Vector]:
    """Grow a clique from each vertex. Returns the heaviest, and the weight of the heaviest that each vertex was in."""
    size = len(order)
    earlier = sparse.tril(edges[order][:, order], format="csr").sorted_indices()
    best, heaviest, places = np.zeros(size, np.int64), np.zeros(size), np.argsort(order)
    visits = _LEAST_VISITS + _VISITS_PER_EDGE * earlier.nnz
    count = _grow(*_lists(earlier), worths[order], np.full(size, -1), best, heaviest, visits)
    return np.isin(places, best[:count]), heaviest[places]


def clique_size(edges: sparse.csr_array) -> int:
    """That of a greedy clique, which no colouring can have fewer colours than."""
    return int(greedy_cliques(edges, degeneracy_order(edges).order, np.ones(edges.shape[0]))[0].sum())


def _lists(edges: sparse.csr_array) -> tuple[Indices, NDArray[np.int32]]:
    return edges.indptr.astype(np.int64), edges.indices.astype(np.int32, copy=False)


@kernel
def _peel(
    starts: Indices, ends: NDArray[np.int32], degrees: Indices, order: Indices, places: Indices, firsts: Indices
) -> None:
    """Batagelj and Zaveršnik's (2003): `order` stays sorted by degree, and `firsts` is where each degree begins."""
    for place in range(len(order)):
        vertex = order[place]
        for k in range(starts[vertex], starts[vertex + 1]):
            other = ends[k]
            if degrees[other] > degrees[vertex]:
                first = firsts[degrees[other]]
                displaced = order[first]
                order[places[other]], places[displaced] = displaced, places[other]
                order[first], places[other] = other, first
                firsts[degrees[other]] += 1
                degrees[other] -= 1


@kernel
def _first_fit(starts: Indices, ends: NDArray[np.int32], order: Indices, colours: Indices, marks: Indices) -> None:
    for place in range(len(order)):
        vertex = order[place]
        if colours[vertex] < 0:
            for k in range(starts[vertex], starts[vertex + 1]):
                marks[colours[ends[k]] + 1] = vertex
            colours[vertex] = 0
            while marks[colours[vertex] + 1] == vertex:
                colours[vertex] += 1


@kernel
def _grow(
    starts: Indices,
    ends: NDArray[np.int32],
    worths: Vector,
    marks: Indices,
    best: Indices,
    heaviest: Vector,
    visits: int,
) -> int:
    """Each vertex lists its earlier neighbours in order. One joins the clique if it lists all who joined before."""
    record, best_size = 0.0, 0
    for vertex in range(len(worths)):
        weight, size = worths[vertex], 0
        for k in range(starts[vertex], starts[vertex + 1]):
            other, known = ends[k], 0
            for j in range(starts[other], starts[other + 1]):
                known += marks[ends[j]] == vertex
            visits -= starts[other + 1] - starts[other]
            if known == size:
                marks[other], weight, size = vertex, weight + worths[other], size + 1
        heaviest[vertex] = weight
        if weight > record:
            best[0], best_size = vertex, 1
        for k in range(starts[vertex], starts[vertex + 1]):
            if marks[ends[k]] == vertex:
                heaviest[ends[k]] = maximum(heaviest[ends[k]], weight)
                if weight > record:
                    best[best_size], best_size = ends[k], best_size + 1
        record = maximum(record, weight)
        if visits < 0:
            break
    return best_size
