"""The first places of the stipples: equal steps of ink along a Hilbert curve.

Every region gets its fair number of points to within a few. That matters, because Lloyd's relaxation evens out
neighbours in a few rounds, but would need thousands to carry points across the picture.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel

# Whole numbers make the ink of blank paper exactly zero, where differences of floating sums would leave crumbs.
_ALL_INK = 2.0**60
_SMALLEST_SQUARE = 2.0**-12
# In steps. With much less, flat tones beat against the curve's squares in a plaid that relaxation would keep.
_JITTER = 0.7
_POINTS_PER_CALL = 50_000


def scatter(density: NDArray[np.float32], count: int, generator: np.random.Generator) -> NDArray[np.float64]:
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
