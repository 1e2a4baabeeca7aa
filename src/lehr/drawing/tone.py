"""From an image's greys to how densely points must lie, so that the ink on the page has the same greys."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError, require

Plane = NDArray[np.float32]

# The share of the paper that is inked where the image is black. With more, neighbouring strokes would merge.
BLACK_COVERAGE = 0.75
# A short tour's mean step between relaxed points, in units of 1 / sqrt(density), less what the pen covers twice.
_STEP_IN_SPACINGS = 0.96
# Keeps the fourth power of the faintest ink far from underflow.
_FAINTEST = 1e-4
# A hairline is nearly white on average, but needs enough points for the line to follow its course.
_MIN_AFTER_BLURRING = 0.5
# Points thin out as the square of the darkness, so detail in pale parts is lost unless those are darkened. The gamma
# is chosen to bring the palest quarter of the image's edges up to this darkness.
_PALE_EDGES, _PALE_EDGE_DARKNESS = 0.25, 0.48
_MIN_GAMMA, _MAX_GAMMA = 0.4, 1.5
# Ink that is darker than this share of it counts as black, unless it is so faint that stretching would draw noise.
_BLACK_QUANTILE, _FAINTEST_BLACK = 0.995, 0.25
# The unsharp mask: its strength, and how many cells across the blurred copy is.
_SHARPENING, _SHARPENING_CELLS = 0.9, 48
_SAMPLED_SIDE = 256


@dataclass(frozen=True, eq=False)
class Tone:
    """How dark each pixel is, from 0 to 1, and whether it is to be drawn in dots or with a line.

    Dots darken the paper in proportion to their density. A line through them does so only as its square root, because
    its steps shorten as they multiply.
    """

    darkness: Plane
    dots: bool

    @classmethod
    def of(cls, greys: NDArray[np.uint8], *, white: float, gamma: float | None, dots: bool) -> Self:
        """With no `gamma`, the levels are fitted to the image and its local contrast is raised."""
        levels = (1 - np.arange(256) / (255 * white)).clip(0)
        levels = _fitted_levels(levels, greys) if gamma is None else levels**gamma
        darkness = np.where(levels < _FAINTEST, 0, levels).astype(np.float32)[greys]
        if not darkness.any():
            advice = "; raise white or lower gamma to draw its palest greys" if greys.min() < 255 else ""
            raise InputError(f"the image is blank: all of it is white or transparent, so nothing can be drawn{advice}")
        return cls(_sharpened(darkness) if gamma is None else darkness, dots)

    def points_for(self, pen: float) -> float:
        """How many points give the image its own greys, with a pen of this width in pixels."""
        at_black = BLACK_COVERAGE / (math.pi / 4) if self.dots else (BLACK_COVERAGE / _STEP_IN_SPACINGS) ** 2
        density = self._density(self._blurred(pen / math.sqrt(at_black)))
        return at_black / pen**2 * float(density.sum(dtype=np.float64))

    def density_and_weight(self, count: int) -> tuple[Plane, Plane]:
        """The density that `count` points should have, and the weight under which relaxation keeps it, to any scale.

        Lloyd's relaxation drifts towards a density that is the square root of its weight, so the weight is a square.
        """
        sharp = self._density(self.darkness)
        around = self._blurred(math.sqrt(sharp.sum(dtype=np.float64) / count / sharp.max()))
        density = self._density(around)
        return density, density * (around if self.dots else around * around)

    def _density(self, around: Plane) -> Plane:
        """Squaring with the grey `around` each pixel makes hatching too fine for the points a grey, not half black."""
        return self.darkness if self.dots else self.darkness * around

    def _blurred(self, pixels: float) -> Plane:
        if pixels < 1.5:
            return self.darkness
        pillow = require("PIL.Image", "art")
        image = pillow.fromarray(self.darkness)
        averages = image.reduce(round(min(pixels, max(image.size))))
        around = np.asarray(averages.resize(image.size, pillow.Resampling.BILINEAR))
        blurred: Plane = np.maximum(around, _MIN_AFTER_BLURRING * self.darkness)
        return blurred


def _fitted_levels(levels: NDArray[np.float64], greys: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The darkness of each grey, after a stretch to black and a gamma that suits the parts which hold detail."""
    stride = max(round(math.sqrt(greys.size) / _SAMPLED_SIDE), 1)
    sample = levels[greys[::stride, ::stride]]
    if not sample.any():
        return levels
    black = max(np.quantile(sample[sample > 0], _BLACK_QUANTILE), _FAINTEST_BLACK)
    edges = abs(np.diff(sample, axis=0, prepend=sample[:1])) + abs(np.diff(sample, axis=1, prepend=sample[:, :1]))
    # A plain background has no edges, and so no say.
    counted = (edges > 0) & (sample > 0)
    gamma = 1.0
    if counted.any():
        pale = np.quantile(sample[counted], _PALE_EDGES, weights=edges[counted], method="inverted_cdf") / black
        gamma = math.log(_PALE_EDGE_DARKNESS) / math.log(pale) if pale < 1 else 1.0
    fitted: NDArray[np.float64] = np.minimum(levels / black, 1) ** np.clip(gamma, _MIN_GAMMA, _MAX_GAMMA)
    return fitted


def _sharpened(darkness: Plane) -> Plane:
    """An unsharp mask, which sets eyes and lips off from the skin around them. Paper stays paper, and ink stays ink."""
    pillow = require("PIL.Image", "art")
    image, bilinear = pillow.fromarray(darkness), pillow.Resampling.BILINEAR
    cell = max(math.sqrt(darkness.size) / _SHARPENING_CELLS, 1)
    coarse = image.resize([math.ceil(side / cell) for side in image.size], bilinear, reducing_gap=2)
    sharp: Plane = darkness - np.asarray(coarse.resize(image.size, bilinear))
    sharp *= _SHARPENING
    sharp += darkness
    return np.clip(sharp, darkness / 2, np.minimum(2 * darkness, 1), out=sharp)
