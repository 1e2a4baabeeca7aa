"""The sheet of paper, and where an image lies on it. Lengths are in millimetres."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import finite_number

# Points lie on a grid of micrometres, which files give exactly.
DECIMALS = 3
PER_MILLIMETRE = 10**DECIMALS
# Products of two coordinates on that grid must fit in 64 bits.
MAX_SIDE = 100_000
_SIZES = {
    "A0": (841, 1189),
    "A1": (594, 841),
    "A2": (420, 594),
    "A3": (297, 420),
    "A4": (210, 297),
    "A5": (148, 210),
    "A6": (105, 148),
    "LETTER": (215.9, 279.4),
    "LEGAL": (215.9, 355.6),
    "TABLOID": (279.4, 431.8),
}


@dataclass(frozen=True)
class Paper:
    """A sheet, the margin that ink must stay out of, and the pen. A named size `turns` to suit the image."""

    width: float
    height: float
    turns: bool
    margin: float
    pen: float

    @classmethod
    def checked(cls, page: object, margin: object, pen: object) -> Self:
        turns = isinstance(page, str) and page.upper() in _SIZES
        width, height = _SIZES[str(page).upper()] if turns else _sides(page)
        margin, pen = finite_number("margin", margin), finite_number("pen", pen)
        if margin < 0:
            raise InputError(f"margin must be zero or more, not {margin!r}")
        if pen < 1 / PER_MILLIMETRE:
            raise InputError(f"pen must be at least {1 / PER_MILLIMETRE} mm wide, not {pen!r}")
        if min(width, height) - 2 * margin < 2 * pen:
            raise InputError(
                f"a margin of {margin:g} mm and a pen of {pen:g} mm leave no room on a {width:g} × {height:g} mm page"
            )
        return cls(float(width), float(height), turns, float(margin), float(pen))

    def fit(self, rows: int, columns: int) -> "ImagePlacement":
        """Make an image as large as the margins allow, in the middle of the sheet."""
        size = (self.height, self.width) if self.turns and columns > rows else (self.width, self.height)
        # The pen's edge, and not just its middle, keeps out of the margin.
        available = np.array(size) - 2 * self.margin - self.pen
        scale = float((available / (columns, rows)).min())
        return ImagePlacement(size, scale, (np.array(size) - scale * np.array((columns, rows))) / 2)


@dataclass(frozen=True, eq=False)
class ImagePlacement:
    """A sheet's width and height, the size of a pixel on it, and where the image's top left corner is."""

    size: tuple[float, float]
    scale: float
    corner: NDArray[np.float64]

    def on_grid(self, pixels: NDArray[np.float64]) -> NDArray[np.int64]:
        """The nearest places on the sheet's grid, in the same order, each only once."""
        places = np.rint((self.corner + self.scale * pixels) * PER_MILLIMETRE).astype(np.int64)
        firsts = np.unique(places[:, 0] << 32 | places[:, 1], return_index=True)[1]
        return np.take(places, np.sort(firsts), axis=0)


def _sides(page: Any) -> tuple[float, float]:
    try:
        width, height = map(float, page.lower().replace("×", "x").split("x") if isinstance(page, str) else page)
    except (TypeError, ValueError):
        raise InputError(
            f"page must be A0 to A6, letter, legal, tabloid, or millimetres such as 300x200, not {page!r}"
        ) from None
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise InputError(f"each side of the page must be from 1 to {MAX_SIDE:,} mm, not {page!r}")
    return width, height
