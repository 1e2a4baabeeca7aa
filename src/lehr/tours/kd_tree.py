"""A k-d tree (Bentley, 1975) whose searches can skip cities that are used up or hidden, which SciPy's cannot.

The tree is implicit. Cities are numbered in the order of its leaves, node k has the children 2k and 2k + 1, and
every leaf but the last few is full.
"""

from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum, minimum
from lehr.tours.distances import Cities, Floats

LEAF = 8


class KdTree(NamedTuple):
    """The corners of each node's box. A box with no cities has its corners at infinity, the wrong way round."""

    low: Floats = np.zeros((0, 0))
    high: Floats = np.zeros((0, 0))


def build_tree(points: Floats) -> tuple[Cities, KdTree]:
    """The order of the leaves, and the tree for the points once they are in that order."""
    leaves = 1 << (max(-(-len(points) // LEAF), 1) - 1).bit_length()
    shape = 2 * leaves, points.shape[1]
    order, tree = np.arange(len(points), dtype=np.int32), KdTree(np.full(shape, np.inf), np.full(shape, -np.inf))
    keys = np.zeros(len(points))
    # A call for each level lets Ctrl-C in.
    for level in range(leaves.bit_length()):
        _split_level(points, order, keys, tree, 1 << level, LEAF * leaves >> level)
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
        if span > LEAF and first + span // 2 < last:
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
def squared_gap(tree: KdTree, node: int, points: Floats, city: int) -> Any:
    """From a city to the nearest point of a box."""
    total = 0.0
    for axis in range(points.shape[1]):
        x = points[city, axis]
        step = maximum(maximum(tree.low[node, axis] - x, x - tree.high[node, axis]), 0.0)
        total += step * step
    return total


@inline
def lies_behind(tree: KdTree, node: int, points: Floats, city: int, screen: int) -> bool:
    """Whether all of a box is nearer to `screen` than to `city`."""
    total = 0.0
    for axis in range(points.shape[1]):
        away = points[screen, axis] - points[city, axis]
        corner = tree.low[node, axis] if away > 0 else tree.high[node, axis]
        total += away * (corner - points[city, axis] - away / 2)
    return total > 0
