"""Finding the flows and distances again in couplings that came multiplied out.

With a row for each pair of items and a column for each pair of places, the couplings of a Koopmans-Beckmann problem are
a matrix of rank 1, or of rank 2 if neither factor is symmetric. Cross approximation (Bebendorf, 2000) takes it apart
from one row and one column for each term, and a product with a random vector (Freivalds, 1977) shows what is left.
Couplings within an item or a place are ignored, as no assignment pays them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.assignment.costs import are_whole
from lehr.constrained.assignment.grid import AssignmentGrid
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import kernel
from lehr.numerics.random import stream

Term = tuple[Vector, Vector, int]

_MOST_TERMS = 4
# What is left may be this share of the largest row of couplings, which rounding accounts for.
_NOISE = 2.0**-43


def factored(couplings: sparse.csr_array, grid: AssignmentGrid) -> list[Term] | None:
    """The terms of an `AssignmentCosts`, or `None` if a few will not do."""
    terms: list[Term] = []
    if not couplings.nnz:
        return terms
    entries = couplings.indptr, couplings.indices, couplings.data, grid.item_of, grid.place_of
    probe, (left, sizes) = 1 + stream(0).random(len(grid.item_of)), np.zeros((2, len(grid.item_of)))
    _multiply(*entries, probe, left, sizes)
    while np.abs(left).max() > _NOISE * sizes.max():
        if len(terms) == (_MOST_TERMS if grid.is_full else 1):
            return None
        first = int(np.abs(left).argmax())
        term = _cross(couplings, grid, terms, first) if grid.is_full else _completed(entries, grid)
        left -= (term[0] @ grid.spread(probe) @ term[1].T)[grid.item_of, grid.place_of]
        terms.append(term)
    return terms


def _cross(couplings: sparse.csr_array, grid: AssignmentGrid, terms: list[Term], first: int) -> Term:
    """The term through the largest coupling of a variable that the terms so far leave."""
    cells, item, place = grid.cells, grid.item_of[first], grid.place_of[first]
    row = grid.spread(couplings[[first]].toarray()[0]) - sum(np.outer(f[item], d[place]) for f, d, _ in terms)
    row[item] = row[:, place] = 0
    other, there = np.unravel_index(np.abs(row).argmax(), row.shape)
    flow = couplings[cells[:, place]][:, cells[:, there]].toarray() - sum(f * d[place, there] for f, d, _ in terms)
    distance = couplings[cells[item]][:, cells[other]].toarray() - sum(f[item, other] * d for f, d, _ in terms)
    sign = 1 if flow[item, other] * flow[other, item] >= 0 else -1
    flow, distance = flow + sign * flow.T, (distance + sign * distance.T) / 2
    return _in_lowest_terms(flow, distance / (flow[item, other] or 1), sign)


def _completed(entries: tuple[Any, Any, Vector, Indices, Indices], grid: AssignmentGrid) -> Term:
    """One symmetric term. With cells missing no row of couplings is whole, so each factor fills in the other."""
    flow, distance = (np.zeros((size, size)) for size in grid.cells.shape)
    arguments = *entries, flow, distance
    while any(_fill(*arguments, seed) for seed in (False, True)):
        pass
    return _in_lowest_terms(flow, distance, 1)


def _in_lowest_terms(flow: Vector, distance: Vector, sign: int) -> Term:
    """If the couplings are whole numbers, the flows are too, and the distances are whole or halves."""
    np.fill_diagonal(flow, 0)
    np.fill_diagonal(distance, 0)
    flow = _snapped(flow)
    whole = are_whole(flow) and np.abs(flow).max() < 2**53
    unit = (np.gcd.reduce(flow.astype(np.int64), axis=None) if whole else np.abs(flow).max()) or 1
    return flow / unit, _snapped(2 * unit * distance) / 2, sign


def _snapped(matrix: Vector) -> Vector:
    whole: Vector = np.rint(matrix)
    return whole if np.allclose(matrix, whole, rtol=_NOISE / 4, atol=0) else matrix


@kernel
def _multiply(
    starts: NDArray[Any],
    columns: NDArray[Any],
    values: Vector,
    item_of: Indices,
    place_of: Indices,
    probe: Vector,
    product: Vector,
    sizes: Vector,
) -> None:
    for a in range(len(probe)):
        total = size = 0.0
        for k in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
            b = np.uint64(columns[k])
            term = values[k] * probe[b] * ((item_of[a] != item_of[b]) & (place_of[a] != place_of[b]))
            total, size = total + term, size + abs(term)
        product[a], sizes[a] = total, size


@kernel
def _fill(
    starts: NDArray[Any],
    columns: NDArray[Any],
    values: Vector,
    item_of: Indices,
    place_of: Indices,
    flow: Vector,
    distance: Vector,
    seed: bool,
) -> bool:
    """Wherever one factor of a coupling is known, set the other; with `seed`, set both of one. Say if any was set."""
    changed = False
    for a in range(len(item_of)):
        i, p = np.uint64(item_of[a]), np.uint64(place_of[a])
        for k in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
            j, q = np.uint64(item_of[columns[k]]), np.uint64(place_of[columns[k]])
            if (flow[i, j] and distance[p, q]) or i == j or p == q or not values[k]:
                continue
            if flow[i, j]:
                distance[p, q] = distance[q, p] = values[k] / flow[i, j]
            elif distance[p, q]:
                flow[i, j] = flow[j, i] = values[k] / distance[p, q]
            elif seed:
                flow[i, j] = flow[j, i] = values[k]
                distance[p, q] = distance[q, p] = 1.0
                seed = False
            else:
                continue
            changed = True
    return changed
