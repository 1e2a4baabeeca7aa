"""The nodes nearest to a node, among those still open and not hidden behind others: by the tree, or along a row."""

from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import widened
from lehr.tours.circuit import NO_NODE, Circuit, weight
from lehr.tours.distances import Cities, Floats
from lehr.tours.kd_tree import LEAF, KdTree, lies_behind, squared_gap

_MAX_DEPTH = 64
_TREE_SECONDS, _ENTRY_SECONDS = 1e-6, 3e-9


class NearestWorkspace(NamedTuple):
    """One thread's means of searching.

    Attributes:
        open: Whether each node may be found.
        counts: How many open nodes lie under each node of the tree.
        screens: Nodes that hide whatever is nearer to them than to the node searched from.
        found, keys: The result, and what it is sorted by.
    """

    tree: KdTree
    open: Cities
    counts: Cities
    screens: Cities
    found: Cities
    keys: Floats
    pending: Cities


def new_finder(circuit: Circuit, tree: KdTree, most: int) -> NearestWorkspace:
    open, counts = np.zeros(max(circuit.size, len(tree.low) // 2 * LEAF), np.int32), np.zeros(len(tree.low), np.int32)
    open[: circuit.dummy] = 1
    if width := len(counts) // 2:
        counts[width:] = open[: width * LEAF].reshape(-1, LEAF).sum(axis=1)
    while width := width // 2:
        counts[width : 2 * width] = counts[2 * width : 4 * width : 2] + counts[2 * width + 1 : 4 * width : 2]
    screens, found = np.zeros((2, most), np.int32)
    return NearestWorkspace(tree, open, counts, screens, found, np.zeros(most), np.zeros(_MAX_DEPTH, np.int32))


def search_seconds(circuit: Circuit, tree: KdTree) -> float:
    """A rough time for one search. In many dimensions a tree does no better than a scan."""
    dimensions: int = tree.low.shape[1]
    scan = _ENTRY_SECONDS * circuit.size * max(dimensions, 1)
    return min(scan, _TREE_SECONDS * 1.7 ** min(dimensions, 30)) if dimensions else scan


@inline
def set_open(finder: NearestWorkspace, node: int, open: int) -> None:
    change = open - finder.open[node]
    finder.open[node] = open
    branch = len(finder.counts) // 2 + node // LEAF if change and len(finder.counts) else 0
    while branch:
        finder.counts[branch] += change
        branch >>= 1


@subroutine
def find_nearest(circuit: Circuit, finder: NearestWorkspace, node: int, count: int, screens: int, barred: int) -> None:
    """Put the `count` nearest in `found`, and `NO_NODE` where there are too few."""
    for place in range(count):
        finder.found[place], finder.keys[place] = NO_NODE, np.inf
    if len(finder.counts):
        _search_tree(circuit.geometry.points, finder, node, count, screens, barred)
        return
    bound = np.inf
    # Beginning at the node's own number shares ties out evenly.
    for other in range(node + 1, node + circuit.dummy, 1 + circuit.doubled):
        other -= circuit.dummy * (other >= circuit.dummy)
        length = weight(circuit, node, other)
        if length < bound and finder.open[other] and other != barred:
            screen = 0
            while screen < screens and finder.screens[screen] != other:
                if weight(circuit, finder.screens[screen], other) < length:
                    break
                screen += 1
            if screen == screens:
                bound = insert_sorted(finder.found, finder.keys, count, other, length)


@inline
def _search_tree(points: Floats, finder: NearestWorkspace, node: int, count: int, screens: int, barred: int) -> None:
    tree, leaves, bound = finder.tree, len(finder.counts) // 2, np.inf
    # The node's own leaf comes first, then the sibling of each of its ancestors.
    ancestor = leaves + node // LEAF
    finder.pending[0], waiting = ancestor, 1
    while waiting or ancestor > 1:
        if waiting:
            waiting -= 1
            branch = widened(finder.pending[waiting])
        else:
            branch, ancestor = ancestor ^ 1, ancestor >> 1
        wanted = finder.counts[branch] > 0 and squared_gap(tree, branch, points, node) < bound
        for screen in range(screens):
            wanted = wanted and not lies_behind(tree, branch, points, node, finder.screens[screen])
        if wanted and branch < leaves:
            nearer = squared_gap(tree, 2 * branch + 1, points, node) < squared_gap(tree, 2 * branch, points, node)
            finder.pending[waiting], finder.pending[waiting + 1] = 2 * branch + 1 - nearer, 2 * branch + nearer
            waiting += 2
        elif wanted:
            for other in range((branch - leaves) * LEAF, (branch - leaves + 1) * LEAF):
                if finder.open[other] and other != node and other != barred:
                    key = _squared(points, node, other)
                    wanted = key < bound
                    for screen in range(screens):
                        wanted = wanted and other != finder.screens[screen]
                        wanted = wanted and _squared(points, finder.screens[screen], other) >= key
                    if wanted:
                        bound = insert_sorted(finder.found, finder.keys, count, other, key)


@inline
def _squared(points: Floats, a: int, b: int) -> Any:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[a, axis] - points[b, axis]) ** 2
    return total


@inline
def insert_sorted(nodes: Cities, keys: Floats, count: int, node: int, key: float) -> Any:
    """Push the last of `count` out of a sorted list, and return the key that is last now."""
    place = count - 1
    while place and keys[place - 1] > key:
        nodes[place], keys[place] = nodes[place - 1], keys[place - 1]
        place -= 1
    nodes[place], keys[place] = node, key
    return keys[count - 1]
