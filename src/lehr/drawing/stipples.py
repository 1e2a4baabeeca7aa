"""Weighted Voronoi stippling (Secord, 2002): evenly spaced points whose density follows an image.

Points begin at equal steps of ink along a Hilbert curve, which gives every region its fair number to within a few.
Lloyd's relaxation evens out neighbours in a few rounds, but would need thousands to carry points across the picture.

Each cell is cut out as an exact polygon and weighed along scan lines, so the cost follows the number of points, and a
cell may be far smaller or far larger than a pixel.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.drawing.boxes import RUN, Boxes, boxes_around, first_point, next_leaf
from lehr.drawing.tone import Tone
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.run.workers import Workers

# Later rounds would only grow patches of honeycomb, whose straight rows show in the line.
ROUNDS = 10
# Going past the centroid does the work of about two plain rounds. From 2 on it would not settle.
_OVERSHOOT = 1.6
# In local spacings. A cell beside blank paper has no neighbour to bound it.
_REACH = 1.2
_POINTS_PER_JOB = 4096

# Whole numbers make the ink of blank paper exactly zero, where differences of float sums would leave residues.
_ALL_INK = 2.0**60
_SMALLEST_SQUARE = 2.0**-12
# In steps. With much less, flat tones beat against the curve's squares in a plaid that relaxation would keep.
_JITTER = 0.7
_POINTS_PER_CALL = 50_000

Floats = NDArray[np.float64]

MAX_CORNERS = 32
_MIN_SCAN_LINES, _MAX_SCAN_LINES = 6, 48


class Stipples:
    """Points that start in the right numbers everywhere, and grow more even with each call of `relax`.

    Attributes:
        points: Rows of x and y, in pixels from the top left corner. None lies on blank paper.
    """

    def __init__(self, tone: Tone, count: int, generator: np.random.Generator) -> None:
        self._density, weight = tone.density_and_weight(count)
        self._ink_per_point = self._density.sum(dtype=np.float64) / count
        self._sums = np.empty((weight.shape[0], weight.shape[1] + 1, 2))
        sum_rows(weight, self._sums)
        self.points = _scatter(self._density, count, generator)

    def relax(self, workers: Workers) -> None:
        """Move every point towards the centroid of its cell. All move at once, so threads cannot change the outcome."""
        points, moved = self.points, self.points.copy()
        boxes = boxes_around(points, joined=False)
        reaches = _REACH * np.sqrt(self._ink_per_point / self._density_at(points))

        def move(first: int) -> None:
            part = slice(first, first + _POINTS_PER_JOB)
            centroids = np.empty_like(points[part])
            find_centroids(points, reaches, boxes, self._sums, first, centroids, np.empty((2, MAX_CORNERS, 2)))
            # Ink may be curved or broken, so that even its centroid is on paper. Such a point stays where it is.
            for goal in centroids, points[part] + _OVERSHOOT * (centroids - points[part]):
                np.copyto(moved[part], goal, where=self._density_at(goal)[:, None] > 0)

        workers.run(move, range(0, len(points), _POINTS_PER_JOB))
        self.points = moved

    def _density_at(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Zero outside the image."""
        height, width = self._density.shape
        x, y = points.T
        column, row = x.clip(0, width - 1), y.clip(0, height - 1)
        inside = (x > 0) & (x < width) & (y > 0) & (y < height)
        return np.where(inside, self._density[row.astype(np.intp), column.astype(np.intp)], np.float64(0))


def _scatter(density: NDArray[np.float32], count: int, generator: np.random.Generator) -> NDArray[np.float64]:
    """`count` rows of x and y in pixels, in the order of the curve, and none where the density is zero."""
    sums = np.zeros((density.shape[0] + 1, density.shape[1] + 1), np.int64)
    _sum_areas(density, _ALL_INK / density.sum(dtype=np.float64), sums)
    jittered = generator.normal(np.arange(count) + 0.5, _JITTER) / count
    # What falls off an end of the curve is reflected back.
    shares = np.sort(abs((jittered + 1) % 2 - 1))
    side = float(1 << (max(density.shape) - 1).bit_length())
    points = np.empty((count, 2))
    for first in range(0, count, _POINTS_PER_CALL):
        part = slice(first, first + _POINTS_PER_CALL)
        _place(sums, side, shares[part], points[part])
    return points


@kernel
def _sum_areas(density: NDArray[np.float32], scale: float, sums: NDArray[np.int64]) -> None:
    for row in range(density.shape[0]):
        along = 0
        for column in range(density.shape[1]):
            along += int(density[row, column] * scale)
            sums[row + 1, column + 1] = sums[row, column + 1] + along


@kernel
def _place(sums: NDArray[np.int64], side: float, shares: NDArray[np.float64], points: NDArray[np.float64]) -> None:
    for point in range(len(points)):
        # The curve enters a square at `corner`, sets off along `out`, and leaves at `corner + across`.
        corner, out, across = 0j, side + 0j, side * 1j
        share, size, ink = shares[point], side, sums[-1, -1]
        while size > _SMALLEST_SQUARE:
            out, across, size = out * 0.5, across * 0.5, size * 0.5
            ink = ink if size >= 1 else 4
            rest = min(int(share * ink), ink - 1)
            fraction = min(share * ink - rest, 1.0)
            for start, first, second in (
                (corner, across, out),
                (corner + out, out, across),
                (corner + out + across, out, across),
                (corner + out + across + across, -across, -out),
            ):
                ink = _ink_between(sums, start, start + first + second) if size >= 1 else 1
                if rest < ink:
                    corner, out, across = start, first, second
                    break
                rest -= ink
            share = (rest + fraction) / ink
        centre = corner + (out + across) * 0.5
        points[point, 0], points[point, 1] = centre.real, centre.imag


@inline
def _ink_between(sums: NDArray[np.int64], corner: complex, opposite: complex) -> int:
    """The ink in a square of whole pixels, which may reach beyond the image."""
    height, width = sums.shape[0] - 1, sums.shape[1] - 1
    x, other_x = min(int(corner.real), width), min(int(opposite.real), width)
    y, other_y = min(int(corner.imag), height), min(int(opposite.imag), height)
    return int(abs(sums[y, x] - sums[y, other_x] - sums[other_y, x] + sums[other_y, other_x]))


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

    `cell` is scratch space of the shape (2, MAX_CORNERS, 2).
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
