"""The page as it will be plotted. Pillow's lines have whole widths and hard edges, which would falsify the tone."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel

# In pixels. A long segment is inked in pieces, so as not to visit the whole rectangle around it.
_PIECE = 24
_SEGMENTS_PER_CALL = 20_000


def render(
    points: NDArray[np.float64], page: tuple[float, float], pen: float, dots: bool, pixels: int
) -> NDArray[np.uint8]:
    """Greys of the page, whose longer side has `pixels` pixels."""
    scale = pixels / max(page)
    greys = np.full([max(round(side * scale), 1) for side in reversed(page)], 255, np.uint8)
    places = points * scale
    starts, ends = (places, places) if dots or len(places) == 1 else (places[:-1], places[1:])
    # A pen is seldom more than a few pixels wide, but a very broad one must not hold up Ctrl-C.
    step = max(int(_SEGMENTS_PER_CALL / max(pen * scale / 16, 1) ** 2), 1)
    for first in range(0, len(starts), step):
        _draw(starts[first : first + step], ends[first : first + step], pen * scale / 2, greys)
    return greys


@kernel
def _draw(starts: NDArray[np.float64], ends: NDArray[np.float64], radius: float, greys: NDArray[np.uint8]) -> None:
    for segment in range(len(starts)):
        x, y = starts[segment, 0], starts[segment, 1]
        dx, dy = ends[segment, 0] - x, ends[segment, 1] - y
        pieces = int(max(abs(dx), abs(dy)) / (_PIECE + radius)) + 1
        for piece in range(pieces):
            _stroke(x + dx * piece / pieces, y + dy * piece / pieces, dx / pieces, dy / pieces, radius, greys)


@inline
def _stroke(x: float, y: float, dx: float, dy: float, radius: float, greys: NDArray[np.uint8]) -> None:
    per_square = 1 / max(dx * dx + dy * dy, 1e-12)
    top, bottom = max(int(y + min(dy, 0) - radius), 0), min(int(y + max(dy, 0) + radius) + 1, greys.shape[0])
    left, right = max(int(x + min(dx, 0) - radius), 0), min(int(x + max(dx, 0) + radius) + 1, greys.shape[1])
    for row in range(top, bottom):
        for column in range(left, right):
            across, down = column + 0.5 - x, row + 0.5 - y
            along = min(max((across * dx + down * dy) * per_square, 0.0), 1.0)
            across, down = across - along * dx, down - along * dy
            # The share of the pixel's width that the pen passes over.
            covered = min(radius + 0.5 - math.sqrt(across * across + down * down), 2 * radius, 1.0)
            greys[row, column] = min(greys[row, column], int(255.5 - 255 * covered))
