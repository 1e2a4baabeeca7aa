"""A tour, drawn through its cities."""

import itertools
import math
import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.plots.figures import AS_TEXT, any_script, finished, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_NAMES, _LONGEST_NAME, _MAX_DOTS = 60, 30, 3000
# Agg slows down on one long path, and gives up on a very tangled one.
_EDGES_PER_LINE = 5000
_SIDE = 7.0


def plot_route(
    points: NDArray[np.float64],
    order: NDArray[Any],
    *,
    closed: bool,
    geographic: bool,
    labels: Sequence[Hashable],
    title: str,
    path: str | os.PathLike[str] | None = None,
) -> "Figure":
    """Draw the route to scale, and save it if `path` is given.

    Args:
        points: The cities' coordinates, of which the first two are drawn.
        order: The cities in the order visited.
        closed: Whether the route returns to its first city.
        geographic: Whether points are (latitude, longitude) in degrees.
        labels: The cities' names, which are shown when they are few and have room.
        title: The heading.
        path: The file to write.
    """
    plane = _on_map(points) if geographic else np.column_stack([points[:, :2], np.zeros(len(points))])[:, :2]
    route = plane[np.append(order, order[:1]) if closed else order]
    # A degree of longitude shrinks away from the equator.
    aspect = 1 / max(math.cos(math.radians(_middle(plane[:, 1]))), 0.2) if geographic else 1.0
    width, height = np.ptp(plane, axis=0) * (1, aspect) if len(plane) else (0, 0)
    shape = float(np.clip(height / width, 0.4, 1.3)) if width else 1.0
    figure = new_figure(_SIDE + 0.6, _SIDE * shape + 0.8)
    axes = figure.subplots()
    _draw_edges(axes, _cut_at_edges(route) if geographic else route)
    _draw_cities(axes, plane[order], closed)
    if geographic:
        # Steps that divide 360 give round numbers on both sides of the date line.
        axes.locator_params("x", steps=[1, 2, 3, 6, 10])
        axes.xaxis.set_major_formatter(lambda degrees, _: f"{180 - (180 - degrees) % 360:.7g}".replace("-", "−"))
        axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(aspect, adjustable="datalim")
    axes.set_title(plain(title), **AS_TEXT)
    axes.spines[["top", "right"]].set_visible(False)
    if len(order) <= _MAX_NAMES:
        with any_script():
            _draw_names(figure, axes, plane[order], [str(labels[city]) for city in order.tolist()])
    return finished(figure, path)


def _middle(values: NDArray[np.float64]) -> float:
    return float(values.min() + values.max()) / 2 if len(values) else 0.0


def _on_map(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """(longitude, latitude), on a map whose edge lies in the widest gap between cities, so that Fiji stays whole."""
    longitudes = (points[:, 1] + 180) % 360 - 180
    if len(points):
        ordered = np.sort(longitudes)
        east = ordered[np.diff(ordered, append=ordered[0] + 360).argmax()]
        longitudes = np.where(longitudes > east, longitudes - 360, longitudes)
    return np.column_stack([longitudes, points[:, 0]])


def _cut_at_edges(route: NDArray[np.float64]) -> NDArray[np.float64]:
    """Let an edge that goes round the back of the globe leave by one side of the map and enter by the other."""
    edges = np.flatnonzero(np.abs(np.diff(route[:, 0])) > 180)
    start, end = route[edges], route[edges + 1]
    turn = np.sign(end[:, 0] - start[:, 0])[:, None] * (360, 0)
    halfway = (start + end - turn) / 2
    detours = np.stack([halfway, np.full_like(halfway, np.nan), halfway + turn], axis=1)
    return np.insert(route, np.repeat(edges + 1, 3), detours.reshape(-1, 2), axis=0)


def _draw_edges(axes: "Axes", route: NDArray[np.float64]) -> None:
    width = float(np.clip(50 / math.sqrt(len(route) + 1), 0.15, 1.5))
    for first in range(0, len(route), _EDGES_PER_LINE):
        axes.plot(*route[first : first + _EDGES_PER_LINE + 1].T, color="tab:blue", linewidth=width)


def _draw_cities(axes: "Axes", stops: NDArray[np.float64], closed: bool) -> None:
    if len(stops) <= _MAX_DOTS:
        axes.plot(*stops.T, "o", color="black", markersize=min(3.5, 50 / math.sqrt(len(stops) + 1)), markeredgewidth=0)
    axes.plot(*stops[:1].T, "o", color="tab:green", markersize=8)
    if not closed:
        axes.plot(*stops[-1:].T, "s", color="tab:red", markersize=7)


def _draw_names(figure: "Figure", axes: "Axes", stops: NDArray[np.float64], names: list[str]) -> None:
    """Put each name at the first corner of its city where it fits. One with no room is left out."""
    axes.margins(0.08)
    figure.draw_without_rendering()
    style: dict[str, Any] = {"fontsize": 8, "in_layout": False, **AS_TEXT}
    taken: list[Any] = []
    for (x, y), name in zip(stops.tolist(), names, strict=True):
        shown = plain(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…")
        for (va, up), (ha, right) in itertools.product([("bottom", 3), ("top", -3)], [("left", 3), ("right", -3)]):
            text = axes.annotate(shown, (x, y), (right, up), textcoords="offset points", ha=ha, va=va, **style)
            box = text.get_window_extent()
            if axes.bbox.x0 <= box.x0 and box.x1 <= axes.bbox.x1 and not box.count_overlaps(taken):
                taken.append(box)
                break
            text.remove()
