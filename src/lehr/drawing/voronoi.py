"""One step of Lloyd's relaxation: the weighted centroid of each point's Voronoi cell.

Each cell is cut out as an exact polygon and weighed along scan lines, so the cost follows the number of points, and a
cell may be far smaller or far larger than a pixel.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.drawing.boxes import RUN, Boxes, first_point, next_leaf
from lehr.jit.decorators import inline, kernel, subroutine

Floats = NDArray[np.float64]

MAX_CORNERS = 32
_MIN_SCAN_LINES, _MAX_SCAN_LINES = 6, 48


@kernel
def sum_rows(weight: NDArray[np.float32], sums: Floats) -> None:
    """Fill `sums[row, column]` with the weight to the left of that column, and its moment about x = 0."""
    for row in range(weight.shape[0]):
        mass = moment = 0.0
        for column in range(weight.shape[1] + 1):
            sums[row, column, 0], sums[row, column, 1] = mass, moment
            if column < weight.shape[1]:
                mass += weight[row, column]
                moment += weight[row, column] * (column + 0.5)


@kernel
def find_centroids(
    points: Floats, reaches: Floats, boxes: Boxes, sums: Floats, first: int, centroids: Floats, cell: Floats
) -> None:
    """Fill `centroids` for the points from `first` on. A cell ends at its point's reach, and at the image's edge.

    `cell` is scratch space of the shape (2, MOST_CORNERS, 2).
    """
    height, width = sums.shape[0], sums.shape[1] - 1
    for point in range(first, first + len(centroids)):
        x, y, reach = points[point, 0], points[point, 1], reaches[point]
        # Corners are measured from the point itself.
        cell[0, 0, 0] = cell[0, 3, 0] = -min(reach, x)
        cell[0, 1, 0] = cell[0, 2, 0] = min(reach, width - x)
        cell[0, 0, 1] = cell[0, 1, 1] = -min(reach, y)
        cell[0, 2, 1] = cell[0, 3, 1] = min(reach, height - y)
        # Neighbours along the curve go first: they shrink the cell, and with it the search for the others.
        near, far = max(point - RUN // 2, 0), min(point + RUN // 2 + 1, len(points))
        corners, radius = _cut(cell, 4, 1.5 * reach, points, point, near, far)
        leaf = 0
        while True:
            leaf = next_leaf(boxes, leaf, x - 2 * radius, y - 2 * radius, x + 2 * radius, y + 2 * radius)
            if not leaf:
                break
            start = first_point(boxes, leaf)
            corners, radius = _cut(cell, corners, radius, points, point, start, min(start + RUN, len(points)))
        centroids[point - first, 0], centroids[point - first, 1] = _centroid(cell, corners, x, y, sums)


@subroutine
def _cut(
    cell: Floats, corners: int, radius: float, points: Floats, point: int, start: int, end: int
) -> tuple[int, float]:
    """Take from a cell what is nearer to the points from `start` to `end`. Return its new corner count and radius."""
    for other in range(start, end):
        dx, dy = points[other, 0] - points[point, 0], points[other, 1] - points[point, 1]
        bisector = 0.5 * (dx * dx + dy * dy)
        if bisector >= 2 * radius * radius:
            continue
        farthest = 0.0
        for corner in range(corners):
            farthest = max(farthest, cell[0, corner, 0] * dx + cell[0, corner, 1] * dy)
        # The slack keeps rounding from cutting twice along one line.
        if farthest <= bisector * (1 + 1e-9):
            continue
        kept = 0
        last_x, last_y = cell[0, corners - 1, 0], cell[0, corners - 1, 1]
        last_beyond = last_x * dx + last_y * dy - bisector
        for corner in range(corners):
            x, y = cell[0, corner, 0], cell[0, corner, 1]
            beyond = x * dx + y * dy - bisector
            if (beyond > 0) != (last_beyond > 0) and kept < MAX_CORNERS:
                along = last_beyond / (last_beyond - beyond)
                cell[1, kept, 0], cell[1, kept, 1] = last_x + along * (x - last_x), last_y + along * (y - last_y)
                kept += 1
            if beyond <= 0 and kept < MAX_CORNERS:
                cell[1, kept, 0], cell[1, kept, 1] = x, y
                kept += 1
            last_x, last_y, last_beyond = x, y, beyond
        corners, squared = kept, 0.0
        for corner in range(corners):
            x, y = cell[1, corner, 0], cell[1, corner, 1]
            cell[0, corner, 0], cell[0, corner, 1] = x, y
            squared = max(squared, x * x + y * y)
        radius = np.sqrt(squared)
    return corners, radius


@inline
def _centroid(cell: Floats, corners: int, x: float, y: float, sums: Floats) -> tuple[float, float]:
    """The centroid of a cell around (x, y), or that point itself if the cell weighs nothing."""
    summit, bottom = 0, -np.inf
    for corner in range(corners):
        summit = corner if cell[0, corner, 1] < cell[0, summit, 1] else summit
        bottom = max(bottom, cell[0, corner, 1])
    top = cell[0, summit, 1]
    lines = min(max(int(bottom - top) + 1, _MIN_SCAN_LINES), _MAX_SCAN_LINES)
    mass = moment_x = moment_y = 0.0
    left = right = summit
    for line in range(lines if bottom - top > 1e-9 else 0):
        level = top + (line + 0.5) * (bottom - top) / lines
        row = min(int(y + level), len(sums) - 1)
        left, left_x = _descend(cell, corners, left, -1, level)
        right, right_x = _descend(cell, corners, right, 1, level)
        mass_before, moment_before = _left_of(sums, row, x + left_x)
        mass_through, moment_through = _left_of(sums, row, x + right_x)
        mass += mass_through - mass_before
        moment_x += moment_through - moment_before
        moment_y += (mass_through - mass_before) * level
    return (moment_x / mass, y + moment_y / mass) if mass > 0 else (x, y)


@inline
def _descend(cell: Floats, corners: int, corner: int, turn: int, level: float) -> tuple[int, float]:
    """Follow one side of a cell down to a level. Return the last corner above it, and the side's x there."""
    while True:
        below = corner + turn
        below = corners - 1 if below < 0 else 0 if below == corners else below
        if cell[0, below, 1] > level:
            along = (level - cell[0, corner, 1]) / (cell[0, below, 1] - cell[0, corner, 1])
            return corner, cell[0, corner, 0] + along * (cell[0, below, 0] - cell[0, corner, 0])
        corner = below


@inline
def _left_of(sums: Floats, row: int, x: float) -> tuple[float, float]:
    column = min(int(x), sums.shape[1] - 2)
    part = (sums[row, column + 1, 0] - sums[row, column, 0]) * (x - column)
    return sums[row, column, 0] + part, sums[row, column, 1] + part * 0.5 * (column + x)
