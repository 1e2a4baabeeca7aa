"""A search's trace: its best value and its temperature over time."""

import os
from typing import TYPE_CHECKING

import numpy as np

from lehr.plots.figures import finished, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from lehr.api.result import Result


def plot_trace(result: "Result", path: str | os.PathLike[str] | None = None) -> "Figure":
    """Draw the best value over time, above the temperature if the method has one. Save it if `path` is given."""
    seconds, temperature = result.trace["seconds"], result.trace["temperature"]
    has_temperature = bool(np.isfinite(temperature).any())
    figure = new_figure(7, 5 if has_temperature else 3.5)
    heights = [3, 2] if has_temperature else [3]
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    _draw_value(panels[0, 0], result)
    if has_temperature:
        panels[1, 0].plot(seconds, temperature, color="tab:red", marker="." if len(seconds) < 30 else "")
        panels[1, 0].set(ylabel="temperature", ylim=(0, None))
    panels[-1, 0].set(xlabel="seconds", xlim=(0, None))
    for panel in panels.flat:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    return finished(figure, path)


def _draw_value(panel: "Axes", result: "Result") -> None:
    seconds = np.append(result.trace["seconds"], result.seconds)
    values = np.append(result.trace["value"], float(result.value))
    # The dot marks where the final value was first reached.
    reached = int(np.argmax(np.isclose(values, values[-1], rtol=1e-12, atol=0)))
    panel.plot(seconds, values, drawstyle="steps-post", marker="o", markevery=[reached])
    panel.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    shown = result.value if isinstance(result.value, int) else f"{result.value:.10g}"
    panel.set(ylabel="best value", title=f"{result.method}: {shown} after {seconds[reached]:.3g} s")
