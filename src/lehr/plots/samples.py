"""The chains of a sampler."""

import os
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lehr.plots.figures import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lehr.run.samples import Samples

_MOST_CHAINS, _MOST_POINTS, _MOST_BINS = 10, 2000, 50


def plot_samples(samples: "Samples", path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw the values of the first few chains, beside a histogram of each. Save it if `path` is given."""
    values = samples.values[:_MOST_CHAINS].astype(np.float64)
    figure = new_figure(8, 3.5)
    trace, histogram = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    shown, edges = np.arange(0, values.shape[1], 1 + values.shape[1] // _MOST_POINTS), _edges(np.unique(values))
    for chain in values:
        trace.plot(shown, chain[shown], linewidth=0.6, alpha=0.7)
        histogram.stairs(np.histogram(chain, edges)[0], edges, orientation="horizontal")
    trace.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    trace.set(xlabel="draw", ylabel="value", title=f"{samples.method} at temperature {samples.temperature:.6g}")
    histogram.set(xlabel="draws in each chain")
    for panel in trace, histogram:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    if path is not None:
        save_figure(figure, path)
    return figure


def _edges(levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Bins that hold equally many of evenly spaced levels, so that the histogram shows no false ripple."""
    if len(levels) < 2:
        return np.array([levels.sum() - 0.5, levels.sum() + 0.5])
    span, gap = levels[-1] - levels[0], np.diff(levels).min()
    width = gap * np.ceil(span / gap / _MOST_BINS)
    edges: NDArray[np.float64] = levels[0] - gap / 2 + width * np.arange(int((span + gap / 2) / width) + 2)
    return edges
