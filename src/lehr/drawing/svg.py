"""SVG for plotters: true millimetres, straight segments, no transforms, and nothing on the page that is not drawn."""

import numpy as np
from numpy.typing import NDArray

from lehr.drawing.page import DECIMALS

_NUMBER = f"%.{DECIMALS}f"
# Plotter software drops a stroke of no length, and traces a circle's outline. The shortest stroke makes a true dot.
_DOT = f'<path d="M{_NUMBER} {_NUMBER}h{10**-DECIMALS}"/>\n'


def as_svg(parts: list[NDArray[np.float64]], page: tuple[float, float], pen: float, dots: bool) -> str:
    """Each part is a layer whose name starts with its number, which is how plotter software picks layers."""
    width, height = (f"{side:.10g}" for side in page)
    layers = "".join(
        f'<g id="layer{number}" inkscape:groupmode="layer" inkscape:label="{number}" fill="none" stroke="black" '
        f'stroke-width="{pen:.10g}" stroke-linecap="round" stroke-linejoin="round">\n{_strokes(part, dots)}</g>\n'
        for number, part in enumerate(parts, 1)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape" '
        f'width="{width}mm" height="{height}mm" viewBox="0 0 {width} {height}">\n{layers}</svg>\n'
    )


def _strokes(points: NDArray[np.float64], dots: bool) -> str:
    numbers = tuple(points.ravel().tolist())
    if dots or len(points) == 1:
        return _DOT * len(points) % numbers
    return f'<polyline points="{" ".join([f"{_NUMBER},{_NUMBER}"] * len(points)) % numbers}"/>\n'
