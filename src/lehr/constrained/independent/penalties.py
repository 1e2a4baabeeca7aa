"""An independent set as a QUBO, whose annealing in vector code beats tabu search on sparse graphs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.binary.problems import Qubo
from lehr.constrained.independent.search import Flags
from lehr.constrained.rows import Vector
from lehr.run.families import Family


class PenalisedSet:
    """A `Translation`. An edge costs what its lighter end is worth, so dropping that end never makes a set worse.

    Any more would put a barrier in the way of swaps.
    """

    def __init__(self, edges: sparse.csr_array, worths: Vector, flipped: Flags, offset: float) -> None:
        first, second = sparse.triu(edges).tocoo().coords
        swapped = worths[second] < worths[first]
        self._lighter, self._heavier = np.where(swapped, second, first), np.where(swapped, first, second)
        self._flipped, self.offset = flipped, offset
        penalties = sparse.coo_array((worths[self._lighter], (first, second)), edges.shape)
        self.problem = Qubo(penalties - sparse.diags_array(worths))

    @property
    def family(self) -> Family[Any]:
        from lehr.binary.methods import FAMILY

        return FAMILY

    def state(self, solution: NDArray[Any]) -> NDArray[Any]:
        members = solution.astype(bool)
        members[self._lighter[members[self._heavier]]] = False
        return np.array(members ^ self._flipped, np.int8)

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        return np.array(state != self._flipped, np.int8)
