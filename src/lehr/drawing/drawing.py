"""What `art` returns, and its SVG, CSV and preview."""

import io
import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Stop
from lehr.base.errors import InputError, require
from lehr.base.files import write_file
from lehr.base.options import whole_number
from lehr.drawing.page import DECIMALS
from lehr.formats.source import suffix_of
from lehr.jit.decorators import inline, kernel

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PREVIEW_PIXELS = 16_000
_FORMATS = ("svg", "png", "csv")
_NUMBER = f"%.{DECIMALS}f"
# Plotter software drops a stroke of no length, and traces a circle's outline. The shortest stroke makes a true dot.
_DOT = f'<path d="M{_NUMBER} {_NUMBER}h{10**-DECIMALS}"/>\n'
# libxml2, which Inkscape and plotter software read with, refuses an attribute of over 10 MB.
_POLYLINE_SEGMENTS = 200_000

# In pixels. A long segment is inked in pieces, so as not to visit the whole rectangle around it.
_PIECE = 24
_SEGMENTS_PER_CALL = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Drawing:
    """One line that never meets itself, or dots in the order of such a line. Lengths are in millimetres.

    Attributes:
        points: Rows of x and y in drawing order, from the top left corner of the page, exactly as files give them.
        page: The width and height of the page.
        pen: The width of the pen.
        dots: Whether only the points are drawn.
        split: The most that one of `parts` may be long, or None for a single part.
        seconds: The duration of the call, less compilation.
        seed: The seed given or drawn; pass it again to repeat a drawing that had no time limit.
        stop: Why the search for a short line ended: "done", "time" or "interrupted".
    """

    points: NDArray[np.float64]
    page: tuple[float, float]
    pen: float
    dots: bool
    split: float | None
    seconds: float
    seed: int
    stop: Stop

    @property
    def length(self) -> float:
        """The drawn length, or for dots how far the pen travels."""
        return float(self._distances()[-1])

    @property
    def parts(self) -> list[NDArray[np.float64]]:
        """The points of each layer. A line's part starts where the last ended, and a segment is never cut."""
        if self.split is None:
            return [self.points]
        distances, shared = self._distances(), int(not self.dots)
        parts: list[NDArray[np.float64]] = []
        first = 0
        while first + shared < len(distances) or not parts:
            end = max(int(distances.searchsorted(distances[first] + self.split, "right")), first + shared + 1)
            parts.append(self.points[first:end])
            first = end - shared
        return parts

    def svg(self) -> str:
        """The text of the SVG file, in true millimetres. Each part is a layer, which plotters pick by its number."""
        width, height = (f"{side:.10g}" for side in self.page)
        layers = "".join(
            f'<g id="layer{number}" inkscape:groupmode="layer" inkscape:label="{number}" fill="none" stroke="black" '
            f'stroke-width="{self.pen:.10g}" stroke-linecap="round" stroke-linejoin="round">\n'
            f"{_strokes(part, self.dots)}</g>\n"
            for number, part in enumerate(self.parts, 1)
        )
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape" '
            f'width="{width}mm" height="{height}mm" viewBox="0 0 {width} {height}">\n{layers}</svg>\n'
        )

    def preview(self, pixels: int = 2400) -> "Image":
        """A Pillow image of the page as the pen will leave it, with `pixels` along its longer side."""
        pixels = whole_number("pixels", pixels, 1, MAX_PREVIEW_PIXELS)
        greys = _render(self.points, self.page, self.pen, self.dots, pixels)
        image: Image = require("PIL.Image", "art").fromarray(greys)
        return image

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to `path`, atomically: the drawing as `.svg`, its preview as `.png` or its points as `.csv`."""
        format = drawing_format(path)
        write_file(path, self._png() if format == "png" else (self.svg() if format == "svg" else self._csv()).encode())

    def _distances(self) -> NDArray[np.float64]:
        """How far along the line each point is."""
        return np.concatenate([[0], np.hypot(*np.diff(self.points, axis=0).T).cumsum()])

    def _csv(self) -> str:
        return "x,y\n" + f"{_NUMBER},{_NUMBER}\n" * len(self.points) % tuple(self.points.ravel().tolist())

    def _png(self, *pixels: int) -> bytes:
        image, file = self.preview(*pixels), io.BytesIO()
        dots_per_inch = 25.4 * max(image.size) / max(self.page)
        image.save(file, "PNG", dpi=(dots_per_inch, dots_per_inch), compress_level=3)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self._png(1200)

    def __repr__(self) -> str:
        return (
            f"Drawing(points={len(self.points)}, length={self.length:.0f}, page={self.page}, stop={self.stop!r}, "
            f"seconds={self.seconds:.3g}, seed={self.seed})"
        )


def drawing_format(path: str | os.PathLike[str]) -> str:
    """Return the format that a file name asks for, or say why a drawing cannot be saved under it."""
    format = suffix_of(os.fspath(path))[1:]
    if format not in _FORMATS:
        raise InputError(f"cannot write {path}: the name must end in one of .{', .'.join(_FORMATS)}")
    return format


def _strokes(points: NDArray[np.float64], dots: bool) -> str:
    if dots or len(points) == 1:
        return _DOT * len(points) % tuple(points.ravel().tolist())
    pieces = (points[first : first + _POLYLINE_SEGMENTS + 1] for first in range(0, len(points) - 1, _POLYLINE_SEGMENTS))
    return "".join(map(_polyline, pieces))


def _polyline(points: NDArray[np.float64]) -> str:
    pairs = " ".join([f"{_NUMBER},{_NUMBER}"] * len(points)) % tuple(points.ravel().tolist())
    return f'<polyline points="{pairs}"/>\n'


def _render(
    points: NDArray[np.float64], page: tuple[float, float], pen: float, dots: bool, pixels: int
) -> NDArray[np.uint8]:
    """Greys of the page, whose longer side has `pixels` pixels.

    Pillow's lines have whole widths and hard edges, which would falsify the tone.
    """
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
