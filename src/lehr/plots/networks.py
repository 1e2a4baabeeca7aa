"""The weights, samples and learning curves of Boltzmann models."""

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.base.errors import InputError
from lehr.base.options import whole_number
from lehr.plots.figures import AS_TEXT, finished, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_ACROSS, _MAX_NAMES, _LONGEST_NAME = 3, 40, 24
_BLANK = "0.75"


def plot_matrices(
    matrices: Mapping[str, ArrayLike],
    path: str | os.PathLike[str] | None = None,
    names: Sequence[Hashable] | None = None,
) -> "Figure":
    """Draw a heat map under each title, with infinite entries in grey. `names` label the square ones of that size."""
    across = min(len(matrices), _PANELS_ACROSS)
    down, side = -(-len(matrices) // across), 6 if across == 1 else 4.2
    figure = new_figure(1.15 * side * across, side * down)
    for place, (title, entries) in enumerate(matrices.items(), 1):
        matrix, panel = _as_rows(title, entries), figure.add_subplot(down, across, place)
        _show(panel, matrix, signed=True, aspect="auto")
        panel.set_title(plain(title), **AS_TEXT)
        for axis in panel.xaxis, panel.yaxis:
            axis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
        if names is not None and matrix.shape == (len(names), len(names)) and len(names) <= _MAX_NAMES:
            labels = [plain(name)[:_LONGEST_NAME] for name in names]
            panel.set_xticks(range(len(labels)), labels, rotation=90, fontsize="small", **AS_TEXT)
            panel.set_yticks(range(len(labels)), labels, fontsize="small", **AS_TEXT)
    return finished(figure, path)


def plot_tiles(
    rows: ArrayLike, shape: tuple[int, int] | None = None, path: str | os.PathLike[str] | None = None
) -> "Figure":
    """Draw each row as a little image: bits in black and white, and weights in colour.

    With no `shape` the images are square. If they cannot be, the rows are drawn one above another.
    """
    values = _as_rows("rows", rows)
    count, length = values.shape
    known = values[np.isfinite(values)]
    signed = not ((np.abs(known) == 1).all() or ((known >= 0) & (known <= 1)).all())
    if shape is None and math.isqrt(length) ** 2 != length:
        figure = new_figure(8, min(8, 1.5 + count / 6))
        panel = figure.add_subplot(xlabel="unit", ylabel="row")
        _show(panel, values, signed=signed, aspect="auto")
        panel.locator_params(integer=True, min_n_ticks=1)
        return finished(figure, path)
    mosaic = _mosaic(values.reshape(count, *_tile_shape(shape, length)))
    figure = new_figure(8 + signed, min(8, max(1.5, 8 * len(mosaic) / mosaic.shape[1])))
    panel = figure.add_subplot()
    _show(panel, mosaic, signed=signed, aspect="equal")
    panel.set_axis_off()
    return finished(figure, path)


def plot_learning(history: NDArray[Any], path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw the `training` and `validation` log-likelihoods by `epoch`, wherever they are known."""
    figure = new_figure(7, 4)
    panel = figure.add_subplot(xlabel="epoch", ylabel="mean log-likelihood")
    for name, colour in ("training", "tab:blue"), ("validation", "tab:orange"):
        if len(known := history[np.isfinite(history[name])]):
            panel.plot(known["epoch"], known[name], color=colour, marker="." if len(known) < 30 else "", label=name)
    if panel.lines:
        panel.legend()
    else:
        panel.text(0.5, 0.5, "no likelihood was measured", ha="center", transform=panel.transAxes)
    if len(history):
        panel.set_title(f"{history['epoch'][-1]:,.6g} epochs in {history['seconds'][-1]:.3g} s")
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.grid(alpha=0.3)
    panel.spines[["top", "right"]].set_visible(False)
    return finished(figure, path)


def _as_rows(name: str, entries: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(entries, np.float64)
    if array.ndim != 2 or not array.size:
        raise InputError(f"cannot draw {name}: it must have rows and columns, but has shape {array.shape}")
    return array


def _tile_shape(shape: tuple[int, int] | None, length: int) -> list[int]:
    if shape is None:
        return [math.isqrt(length)] * 2
    sides = [whole_number("each side of shape", side, 1) for side in shape] if np.ndim(shape) == 1 else []
    if len(sides) != 2 or math.prod(sides) != length:
        raise InputError(f"shape must be a height and a width whose product is {length:,}, not {shape!r}")
    return sides


def _mosaic(tiles: NDArray[np.float64]) -> NDArray[np.float64]:
    """One picture, a little wider than high, with NaN around the tiles."""
    count, height, width = tiles.shape
    across = min(count, math.ceil(math.sqrt(1.5 * count * height / width)))
    down = -(-count // across)
    framed = np.pad(tiles, [(0, down * across - count), (0, 1), (0, 1)], constant_values=np.nan)
    joined = framed.reshape(down, across, height + 1, width + 1).swapaxes(1, 2).reshape(down * (height + 1), -1)
    return np.pad(joined, (1, 0), constant_values=np.nan)


def _show(panel: "Axes", values: NDArray[np.float64], *, signed: bool, aspect: Any) -> None:
    from matplotlib import colormaps

    known = values[np.isfinite(values)]
    top = (np.abs(known).max(initial=0) or 1) if signed else 1
    bottom = -top if signed else known.min(initial=0)
    colours = colormaps["RdBu_r" if signed else "gray_r"].with_extremes(bad=_BLANK)
    image = panel.imshow(values, colours, vmin=bottom, vmax=top, aspect=aspect)
    if signed:
        panel.figure.colorbar(image, ax=panel)
