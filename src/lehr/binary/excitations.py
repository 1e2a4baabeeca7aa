"""Low-energy excitations of a state: flipping one variable, or a whole branch of the tree of strongest couplings.

On a chain or between tight clusters, the cheapest change breaks one weak coupling and flips everything behind it. The
tree is a maximum spanning tree, with fields as couplings to its root. Variables are renumbered depth first, so that
each branch is a range.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from lehr.binary.contraction import Couplings, contract, couplings_of
from lehr.binary.model import SpinModel
from lehr.jit.decorators import kernel

_NO_MOVE = -1


class Excitations:
    """Move i flips variable i, and move size + i flips its branch. States are those of `renumbered.model`."""

    def __init__(self, model: SpinModel) -> None:
        size = model.size
        ends = np.r_[model.rows, np.arange(size)], np.r_[model.columns, np.full(size, size)]
        weakness = 1 / np.r_[np.abs(model.weights) + 0.5, np.abs(model.fields) + 0.25]
        tree = csgraph.minimum_spanning_tree(sparse.csr_array((weakness, ends), shape=(size + 1,) * 2))
        order, parents = csgraph.breadth_first_order(tree, size, directed=False)
        places, self.parents, self.ends = np.zeros((3, size + 1), np.int32)
        _number_depth_first(order, parents, np.ones(size + 1, np.int32), places, self.parents, self.ends)
        self.renumbered = contract(model, places[:size], np.ones(size, np.bool_))
        self.couplings = couplings_of(self.renumbered.model)
        self.ancestors = np.zeros(len(self.couplings.rows), np.int32)
        _find_ancestors(self.renumbered.model.starts, self.couplings.columns, self.ends, self.ancestors, places.copy())
        self.costs = np.zeros(2 * size + 1, np.int64)

    def cheapest_first(self, energy: int, state: NDArray[np.bool_]) -> Iterator[tuple[int, slice]]:
        """The moves out of a state of this energy, each as the energy that it leads to and the variables it flips."""
        tree, size, move = (self.couplings, self.ancestors, self.parents, self.ends), len(state), _NO_MOVE
        while (move := _next_cheapest(*tree, state.view(np.int8), move, self.costs)) != _NO_MOVE:
            flipped = slice(move, move + 1) if move < size else slice(move - size, self.ends[move - size])
            yield energy + int(self.costs[move]), flipped


@kernel
def _number_depth_first(
    order: NDArray[np.int32],
    old_parents: NDArray[np.int32],
    counts: NDArray[np.int32],
    places: NDArray[np.int32],
    parents: NDArray[np.int32],
    ends: NDArray[np.int32],
) -> None:
    """From a breadth-first order. The root keeps the last number, and `ends` first serves as each branch's cursor."""
    root = len(order) - 1
    for k in range(root, 0, -1):
        counts[old_parents[order[k]]] += counts[order[k]]
    places[root], ends[root] = root, 0
    for node in order[1:]:
        parent = places[old_parents[node]]
        places[node] = ends[parent]
        ends[parent] += counts[node]
        parents[places[node]], ends[places[node]] = parent, places[node] + 1


@kernel
def _find_ancestors(
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    ends: NDArray[np.int32],
    ancestors: NDArray[np.int32],
    path: NDArray[np.int32],
) -> None:
    """For each coupling, the lowest common ancestor of its ends, by bisection on the path from the root."""
    root = len(ends) - 1
    path[0], depth = root, 0
    for i in range(root):
        while ends[path[depth]] <= i:
            depth -= 1
        depth += 1
        path[depth] = i
        for k in range(starts[i], starts[i + 1]):
            low, high = 0, depth
            while low < high:
                middle = (low + high + 1) // 2
                low, high = (middle, high) if ends[path[middle]] > columns[k] else (low, middle - 1)
            ancestors[k] = path[low]


@kernel
def _next_cheapest(
    model: Couplings,
    ancestors: NDArray[np.int32],
    parents: NDArray[np.int32],
    ends: NDArray[np.int32],
    up: NDArray[np.int8],
    after: int,
    costs: NDArray[np.int64],
) -> int:
    """A branch costs what its members do, less twice the couplings that lie within it."""
    size = len(up)
    for i in range(size):
        costs[i], costs[size + i] = (2 - 4 * up[i]) * model.fields[i], 0
    for k in range(len(ancestors)):
        i, j = model.rows[k], model.columns[k]
        cost = (4 * (up[i] ^ up[j]) - 2) * model.weights[k]
        costs[i] += cost
        costs[j] += cost
        costs[size + ancestors[k]] -= 2 * cost
    for i in range(size - 1, -1, -1):
        costs[size + i] += costs[i]
        costs[size + parents[i]] += costs[size + i]
    chosen = _NO_MOVE
    for move in range(2 * size):
        later = after == _NO_MOVE or (costs[move], move) > (costs[after], after)
        if (
            later
            and (chosen == _NO_MOVE or costs[move] < costs[chosen])
            and (move < size or ends[move - size] > move - size + 1)
        ):
            chosen = move
    return chosen
