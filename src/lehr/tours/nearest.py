"""Nearest-neighbour search among the nodes that are still open and not hidden behind others.

A matrix is scanned along a row. Points have a k-d tree (Bentley, 1975), as SciPy's cannot skip nodes. The tree is
implicit: cities are numbered in the order of its leaves, node k has the children 2k and 2k + 1, and every leaf but the
last few is full.
"""

from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import maximum, minimum, widened
from lehr.tours.circuit import NO_NODE, Circuit, weight
from lehr.tours.distances import Cities, Floats

_LEAF = 8

_MAX_DEPTH = 64
_TREE_SECONDS, _ENTRY_SECONDS = 1e-6, 3e-9


class KdTree(NamedTuple):
    """The corners of each node's box. A box with no cities has its corners at infinity, the wrong way round."""

    low: Floats = np.zeros((0, 0))
    high: Floats = np.zeros((0, 0))


def build_tree(points: Floats) -> tuple[Cities, KdTree]:
    """The order of the leaves, and the tree for the points once they are in that order."""
    leaves = 1 << (max(-(-len(points) // _LEAF), 1) - 1).bit_length()
    shape = 2 * leaves, points.shape[1]
    order, tree = np.arange(len(points), dtype=np.int32), KdTree(np.full(shape, np.inf), np.full(shape, -np.inf))
    keys = np.zeros(len(points))
    # A call for each level lets Ctrl-C in.
    for level in range(leaves.bit_length()):
        _split_level(points, order, keys, tree, 1 << level, _LEAF * leaves >> level)
    return order, tree


@kernel
def _split_level(points: Floats, order: Cities, keys: Floats, tree: KdTree, nodes: int, span: int) -> None:
    for node in range(nodes, 2 * nodes):
        first = (node - nodes) * span
        last = minimum(first + span, len(order))
        widest, width = 0, -1.0
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for place in range(first, last):
                low, high = minimum(low, points[order[place], axis]), maximum(high, points[order[place], axis])
            tree.low[node, axis], tree.high[node, axis] = low, high
            if high - low > width:
                widest, width = axis, high - low
        if span > _LEAF and first + span // 2 < last:
            for place in range(first, last):
                keys[place] = points[order[place], widest]
            _select(keys, order, first, last - 1, first + span // 2)


@inline
def _select(keys: Floats, order: Cities, left: int, right: int, middle: int) -> None:
    """Hoare's selection, with pivots from scattered places so that no usual order of the input is a bad one."""
    scatter = 0
    while left < right:
        scatter = (scatter * 40503 + 2654435761) & 0xFFFFFFFF
        pivot, i, j = keys[left + (scatter * (right - left + 1) >> 32)], left, right
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        left, right = i if j < middle else left, j if middle < i else right


@inline
def _squared_gap(tree: KdTree, node: int, points: Floats, city: int) -> Any:
    """From a city to the nearest point of a box."""
    total = 0.0
    for axis in range(points.shape[1]):
        x = points[city, axis]
        step = maximum(maximum(tree.low[node, axis] - x, x - tree.high[node, axis]), 0.0)
        total += step * step
    return total


@inline
def _lies_behind(tree: KdTree, node: int, points: Floats, city: int, screen: int) -> bool:
    """Whether all of a box is nearer to `screen` than to `city`."""
    total = 0.0
    for axis in range(points.shape[1]):
        away = points[screen, axis] - points[city, axis]
        corner = tree.low[node, axis] if away > 0 else tree.high[node, axis]
        total += away * (corner - points[city, axis] - away / 2)
    return total > 0


class NearestWorkspace(NamedTuple):
    """One thread's state for nearest-neighbour searches.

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
    open, counts = np.zeros(max(circuit.size, len(tree.low) // 2 * _LEAF), np.int32), np.zeros(len(tree.low), np.int32)
    open[: circuit.dummy] = 1
    if width := len(counts) // 2:
        counts[width:] = open[: width * _LEAF].reshape(-1, _LEAF).sum(axis=1)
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
    branch = len(finder.counts) // 2 + node // _LEAF if change and len(finder.counts) else 0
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
    ancestor = leaves + node // _LEAF
    finder.pending[0], waiting = ancestor, 1
    while waiting or ancestor > 1:
        if waiting:
            waiting -= 1
            branch = widened(finder.pending[waiting])
        else:
            branch, ancestor = ancestor ^ 1, ancestor >> 1
        wanted = finder.counts[branch] > 0 and _squared_gap(tree, branch, points, node) < bound
        for screen in range(screens):
            wanted = wanted and not _lies_behind(tree, branch, points, node, finder.screens[screen])
        if wanted and branch < leaves:
            nearer = _squared_gap(tree, 2 * branch + 1, points, node) < _squared_gap(tree, 2 * branch, points, node)
            finder.pending[waiting], finder.pending[waiting + 1] = 2 * branch + 1 - nearer, 2 * branch + nearer
            waiting += 2
        elif wanted:
            for other in range((branch - leaves) * _LEAF, (branch - leaves + 1) * _LEAF):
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
