"""A choice of features: the search beside the scores on unseen rows, and how often each feature was chosen."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.plots.figures import AS_TEXT, finished, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_SHOWN = 30


def plot_selection(found: Any, path: str | os.PathLike[str] | None = None) -> "Figure":
    """`found` has the attributes of a selector's `selection_`."""
    figure, scores = new_figure(12, 5), found.scores
    search, unseen, features = figure.subplots(1, 3, width_ratios=[3, 2, 3])
    search.plot(*zip(*found.trace, strict=True), drawstyle="steps-post", marker=".")
    search.set(xscale="log", xlabel="subsets scored", ylabel="best score less penalties")
    search.set_title(plain(found.model), **AS_TEXT)
    means = scores["score"], scores["all_features_score"]
    unseen.plot(0, found.search_score, "o", color="tab:grey")
    unseen.errorbar([1, 2], means, (scores["score_error"], scores["all_features_score_error"]), fmt="o", capsize=4)
    unseen.set_xticks(range(3), ["chosen,\nin the\nsearch", "chosen,\nunseen\nrows", "all,\nunseen\nrows"])
    unseen.set_xlim(-0.5, 2.5)
    unseen.set_title(plain(found.scoring).replace("_", " "), **AS_TEXT)
    shares = found.stability
    shown = [k for k in np.lexsort((-shares, ~found.support))[:_MAX_SHOWN] if shares[k]]
    features.barh(range(len(shown)), shares[shown], color=np.where(found.support[shown], "tab:blue", "lightgrey"))
    features.set_yticks(range(len(shown)), [plain(found.names[k])[:30] for k in shown], fontsize=8, **AS_TEXT)
    features.set(xlabel="share of searches that chose it", title=f"{found.support.sum()} of {len(shares)} chosen")
    features.invert_yaxis()
    for panel in search, unseen, features:
        panel.spines[["top", "right"]].set_visible(False)
    return finished(figure, path)
