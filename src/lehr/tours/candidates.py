"""Each node's candidates for an edge.

The nearest few are not enough: in a cluster or on a line they all lie one way. So a list also holds the nearest nodes
that no nearer one hides, where a node hides whatever is closer to it than to the list's owner. These surround the
owner wherever anything does. The rule needs distances alone, so it serves matrices as well as points.
"""

import numpy as np

from lehr.jit.decorators import inline, kernel
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, Circuit, weight
from lehr.tours.kd_tree import KdTree
from lehr.tours.nearest import NearestWorkspace, find_nearest, insert_sorted, new_finder, search_seconds

# With this many unhidden neighbours, a node is taken to be surrounded.
_SURROUNDING = 3


class CandidateTask:
    """A task that fills in the lists of some nodes, a step for each."""

    def __init__(self, circuit: Circuit, tree: KdTree, nodes: range) -> None:
        self._circuit, self._nodes = circuit, nodes
        self.step_seconds = search_seconds(circuit, tree)
        self._finder = new_finder(circuit, tree, NEIGHBOURS)

    def advance(self, first: int, last: int, total: int) -> None:
        nodes = self._nodes[first:last]
        _list_candidates(self._circuit, self._finder, nodes.start, nodes.stop)


@kernel
def _list_candidates(circuit: Circuit, finder: NearestWorkspace, first: int, last: int) -> None:
    for node in range(first, last):
        near, lengths = circuit.near[node], circuit.near_lengths[node]
        for rank in range(NEIGHBOURS):
            lengths[rank] = np.inf
        find_nearest(circuit, finder, node, NEIGHBOURS, 0, circuit.fixed[node, 0])
        for other in finder.found:
            if other != NO_NODE:
                insert_sorted(near, lengths, NEIGHBOURS, other, weight(circuit, node, other))
        if not circuit.doubled and lengths[-1] < np.inf:
            _surround(circuit, finder, node)


@inline
def _surround(circuit: Circuit, finder: NearestWorkspace, node: int) -> None:
    screens = 0
    for rank in range(NEIGHBOURS):
        other, length = circuit.near[node, rank], circuit.near_lengths[node, rank]
        hidden = False
        for screen in range(screens):
            hidden = hidden or weight(circuit, finder.screens[screen], other) < length
        if not hidden:
            finder.screens[screens] = other
            screens += 1
    while screens < _SURROUNDING:
        find_nearest(circuit, finder, node, 1, screens, circuit.fixed[node, 0])
        if finder.found[0] == NO_NODE:
            break
        finder.screens[screens] = finder.found[0]
        screens += 1
        _admit(circuit, finder, node, finder.found[0], screens)


@inline
def _admit(circuit: Circuit, finder: NearestWorkspace, node: int, other: int, screens: int) -> None:
    """Put a node on a list, in place of the farthest that is not a screen."""
    near, lengths = circuit.near[node], circuit.near_lengths[node]
    leaving = 0
    for rank in range(NEIGHBOURS):
        if near[rank] == other and lengths[rank] < np.inf:
            return
        kept = False
        for screen in range(screens):
            kept = kept or near[rank] == finder.screens[screen]
        leaving = leaving if kept else rank
    for rank in range(leaving, NEIGHBOURS - 1):
        near[rank], lengths[rank] = near[rank + 1], lengths[rank + 1]
    insert_sorted(near, lengths, NEIGHBOURS, other, weight(circuit, node, other))
