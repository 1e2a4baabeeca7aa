"""A tree of bounding boxes over runs of successive points, for sequences in which successive points lie close.

Stipples come in the order of a space-filling curve and a line in its own order, so neither needs sorting, and unlike a
grid the tree does not mind how unevenly the points are spread. Node 1 is the root, the children of node k are 2k and
2k + 1, and the second half of the nodes are the leaves.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel

Boxes = NDArray[np.float64]

RUN = 8


def boxes_around(points: NDArray[Any], *, joined: bool) -> Boxes:
    """Rows of left, top, right and bottom. A `joined` leaf also holds the segment from its last point to the next."""
    leaves = 1 << (max(len(points) - 1, 0) // RUN).bit_length()
    boxes = np.empty((2 * leaves, 4))
    _fit(points.astype(np.float64, copy=False), RUN + joined, boxes)
    return boxes


@kernel
def _fit(points: NDArray[np.float64], held: int, boxes: Boxes) -> None:
    for node in range(len(boxes) - 1, 0, -1):
        for axis in range(2):
            low, high = np.inf, -np.inf
            if 2 * node < len(boxes):
                low = min(boxes[2 * node, axis], boxes[2 * node + 1, axis])
                high = max(boxes[2 * node, axis + 2], boxes[2 * node + 1, axis + 2])
            else:
                first = first_point(boxes, node)
                for point in range(first, min(first + held, len(points))):
                    low, high = min(low, points[point, axis]), max(high, points[point, axis])
            boxes[node, axis], boxes[node, axis + 2] = low, high


@inline
def first_point(boxes: Boxes, leaf: int) -> int:
    return (leaf - len(boxes) // 2) * RUN


@inline
def next_leaf(boxes: Boxes, node: int, left: float, top: float, right: float, bottom: float) -> int:
    """The first leaf after `node` that meets a rectangle. Zero stands for both the start and the end of the search."""
    while True:
        # Climbing from the last leaf ends at zero, and the step from zero leads to the root.
        if node:
            while node & 1:
                node >>= 1
            if not node:
                return 0
        node += 1
        while (
            (boxes[node, 0] <= right) & (boxes[node, 1] <= bottom) & (boxes[node, 2] >= left) & (boxes[node, 3] >= top)
        ):
            if 2 * node >= len(boxes):
                return node
            node *= 2
