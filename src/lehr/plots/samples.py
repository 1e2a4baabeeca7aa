"""Trace plots and pair plots of a sampler's chains."""

import itertools
import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.plots.figures import AS_TEXT, finished, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lehr.api.samples import Samples

_MAX_CHAINS, _MAX_POINTS, _MAX_BINS = 10, 2000, 50
_MAX_ROWS, _MAX_PAIRED, _MAX_SCATTERED = 8, 5, 4000


def plot_samples(samples: "Samples", path: str | os.PathLike[str] | None, names: Sequence[Hashable] | None) -> "Figure":
    """Draw the first few chains beside a histogram of each, in a row for each quantity. Save it if `path` is given."""
    rows = [("value", samples.values), *_chosen(samples, names, _MAX_ROWS if samples.parameters else 0)]
    figure = new_figure(8, 2 + 1.5 * len(rows))
    panels = figure.subplots(len(rows), 2, sharey="row", width_ratios=[3, 1], squeeze=False)
    for (name, series), (trace, histogram) in zip(rows, panels, strict=True):
        values = series[:_MAX_CHAINS].astype(np.float64)
        shown, edges = np.arange(0, values.shape[1], 1 + values.shape[1] // _MAX_POINTS), _edges(np.unique(values))
        for chain in values:
            trace.plot(shown, chain[shown], linewidth=0.6, alpha=0.7)
            histogram.stairs(np.histogram(chain, edges)[0], edges, orientation="horizontal")
        trace.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
        trace.set_ylabel(name, **AS_TEXT)
    panels[0, 0].set_title(f"{samples.method} at temperature {samples.temperature:.6g}")
    panels[-1, 0].set_xlabel("draw")
    panels[-1, 1].set_xlabel("draws in each chain")
    return _with_grids(figure, path)


def plot_pairs(samples: "Samples", path: str | os.PathLike[str] | None, names: Sequence[Hashable] | None) -> "Figure":
    chosen = [(name, series.ravel()) for name, series in _chosen(samples, names, _MAX_PAIRED)]
    side = 2 + 1.6 * len(chosen)
    figure = new_figure(side, side)
    every = 1 + samples.values.size // _MAX_SCATTERED
    panels = figure.subplots(len(chosen), len(chosen), sharex="col", squeeze=False)
    for (row, (name, up)), (column, (other, across)) in itertools.product(enumerate(chosen), repeat=2):
        panel = panels[row, column]
        if column > row:
            panel.remove()
        elif column == row:
            panel.hist(up, _edges(np.unique(up).astype(np.float64)))
            panel.set_yticks([])
        else:
            panel.plot(across[::every], up[::every], ".", markersize=2, alpha=0.3, rasterized=True)
            if samples.divergent is not None:
                panel.plot(across[samples.divergent.ravel()], up[samples.divergent.ravel()], "r.", markersize=4)
        panel.set_ylabel(name if column == 0 else "", **AS_TEXT)
        panel.set_xlabel(other if row == len(chosen) - 1 else "", **AS_TEXT)
    return _with_grids(figure, path)


def _chosen(samples: "Samples", names: Sequence[Hashable] | None, most: int) -> list[tuple[str, NDArray[Any]]]:
    """Each variable's label and draws. A parameter's name stands for all of its entries."""
    labels: list[Hashable] = []
    for name in samples.labels[:most] if names is None else [names] if isinstance(names, str) else names:
        place = (samples.parameters or {}).get(str(name))
        labels += samples.labels[place] if isinstance(place, slice) else [name]
    return [(plain(label), samples[label]) for label in labels]


def _with_grids(figure: "Figure", path: str | os.PathLike[str] | None) -> "Figure":
    for panel in figure.axes:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    return finished(figure, path)


def _edges(levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Bins that hold equally many of evenly spaced levels, so that the histogram shows no false ripple."""
    if len(levels) < 2:
        return np.array([levels.sum() - 0.5, levels.sum() + 0.5])
    span, gap = levels[-1] - levels[0], np.diff(levels).min()
    width = gap * np.ceil(span / gap / _MAX_BINS)
    edges: NDArray[np.float64] = levels[0] - gap / 2 + width * np.arange(int((span + gap / 2) / width) + 2)
    return edges
