"""The costs of giving items distinct places, as sums of products of a flow and a distance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.rows import Indices, Vector

MAX_PLACES = 3000
_BLOCK_CELLS = 2**18


def are_whole(*arrays: NDArray[Any]) -> bool:
    return all(np.array_equal(each, np.rint(each)) for each in arrays)


@dataclass(frozen=True, eq=False)
class AssignmentCosts:
    """With item i at place p[i], the energy is Σ linear[i, p[i]] + ½ Σ flows[t, i, j] · distances[t, p[i], p[j]].

    All matrices are square: items that cost nothing stand on the places that stay empty.

    Attributes:
        flows, distances: A matrix for each term t, with a zero diagonal. There is at least one term.
        signs: 1 for a term whose two matrices are symmetric, and −1 if they are antisymmetric.
        items: How many of the items are real. They come first.
        ceiling: A permutation with more energy than this uses a forbidden cell.
    """

    flows: Vector
    distances: Vector
    signs: Indices
    linear: Vector
    items: int
    ceiling: float

    @classmethod
    def of(cls, flow: NDArray[Any], distance: NDArray[Any], linear: NDArray[Any]) -> "AssignmentCosts":
        """For Σ linear[i, p[i]] + Σ flow[i, j] · distance[p[i], p[j]]."""
        flow, distance = np.asarray(flow, np.float64), np.asarray(distance, np.float64)
        linear = linear + np.outer(flow.diagonal(), distance.diagonal())
        terms = [(flow + flow.T, (distance + distance.T) / 2, 1)]
        if (flow != flow.T).any() and (distance != distance.T).any():
            terms.append((flow - flow.T, (distance - distance.T) / 2, -1))
        return cls.of_terms(terms, linear)

    @classmethod
    def of_terms(cls, terms: list[tuple[Vector, Vector, int]], linear: Vector, more: float = 0) -> "AssignmentCosts":
        """The diagonals of the terms are ignored. A cell whose linear cost is infinite is forbidden.

        Args:
            more: The most that any other terms add to the energy, or take from it.
        """
        items, size = linear.shape
        flows, distances = np.zeros((2, max(len(terms), 1), size, size))
        for t, (flow, distance, _) in enumerate(terms):
            flows[t, :items, :items], distances[t] = flow, distance
        flows[:, range(size), range(size)] = distances[:, range(size), range(size)] = 0
        used = np.flatnonzero(flows.any(axis=(1, 2)) & distances.any(axis=(1, 2))).tolist() or [0]
        signs = np.array([term[2] for term in terms] or [1])[used]
        if len(used) < len(flows):
            flows, distances = flows[used], distances[used]
        padded, ceiling = np.zeros((size, size)), math.inf
        padded[:items] = linear
        if (forbidden := np.isinf(padded)).any():
            pairs = np.abs(flows).sum(axis=(1, 2)) @ np.abs(distances).max(axis=(1, 2)) / 2
            ceiling = math.ceil(more + pairs + np.abs(np.where(forbidden, 0, padded)).max(axis=1).sum()) or 1
            padded[forbidden], ceiling = 4 * ceiling, 2 * ceiling
        return cls(flows, distances, signs, padded, items, ceiling)

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def is_linear(self) -> bool:
        return not (self.flows.any() and self.distances.any())

    @property
    def move_seconds(self) -> float:
        """A rough time for a move of tabu search."""
        return 1e-7 + len(self.signs) * self.size * (2e-9 + 6e-11 * self.items)

    def energies(self, rows: NDArray[Any]) -> Vector:
        """Given the real items' places in each row."""
        items = self.items
        energies: Vector = self.linear[np.arange(items), rows].sum(axis=1)
        block, flows = 1 + _BLOCK_CELLS // (1 + items**2), self.flows[:, :items, :items]
        for first in range(0, len(rows), block):
            part = rows[first : first + block]
            between = self.distances[:, part[:, :, None], part[:, None, :]]
            energies[first : first + block] += np.einsum("tij,tsij->s", flows, between) / 2
        return energies

    def swap_costs(self, places: NDArray[Any]) -> Vector:
        """What exchanging the places of each two items would add to the energy."""
        moved, mutual = self.linear[:, places], np.zeros_like(self.linear)
        for flow, distance, sign in zip(self.flows, self.distances, self.signs, strict=True):
            between = distance[np.ix_(places, places)]
            moved += flow @ between.T
            mutual += (1 + sign) * flow * between
        moved -= moved.diagonal()[:, None].copy()
        return moved + moved.T + mutual

    def widest_swap(self) -> float:
        """No swap changes the energy by more."""
        spans = np.ptp(self.distances, axis=(1, 2))
        return float(2 * (spans @ np.abs(self.flows).sum(axis=2) + np.ptp(self.linear, axis=1)).max(initial=0))

    def completed(self, places: NDArray[Any]) -> Indices:
        """The whole permutation, given the real items' places."""
        return np.append(places, np.setdiff1d(np.arange(self.size), places)).astype(np.int64)

    def neighbours(self, places: NDArray[Any], count: int) -> Indices:
        """So many of the best assignments that are one swap away, as the real items' places."""
        whole, (first, second) = self.completed(places), np.triu_indices(self.items, 1, self.size)
        cheapest = np.argsort(self.swap_costs(whole)[first, second], kind="stable")[:count]
        rows, first, second = np.tile(whole, (len(cheapest), 1)), first[cheapest], second[cheapest]
        rows[range(len(rows)), first], rows[range(len(rows)), second] = whole[second], whole[first]
        return rows[:, : self.items]
