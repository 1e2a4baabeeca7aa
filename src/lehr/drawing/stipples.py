"""Weighted Voronoi stippling (Secord, 2002): evenly spaced points whose density follows an image."""

import numpy as np
from numpy.typing import NDArray

from lehr.drawing.boxes import boxes_around
from lehr.drawing.scatter import scatter
from lehr.drawing.tone import Tone
from lehr.drawing.voronoi import MAX_CORNERS, find_centroids, sum_rows
from lehr.run.workers import Workers

# Later rounds would only grow patches of honeycomb, whose straight rows show in the line.
ROUNDS = 10
# Going past the centroid does the work of about two plain rounds. From 2 on it would not settle.
_OVERSHOOT = 1.6
# In local spacings. A cell beside blank paper has no neighbour to bound it.
_REACH = 1.2
_POINTS_PER_JOB = 4096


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
        self.points = scatter(self._density, count, generator)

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
