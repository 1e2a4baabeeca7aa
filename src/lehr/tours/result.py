"""What `solve` returns for a tour."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Result
from lehr.base.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TourResult(Result):
    """A `Result` whose solution is an order of cities.

    Attributes:
        points: The cities' coordinates, or `None`.
        closed: Whether the tour returns to its first city.
        geographic: Whether `points` are latitudes and longitudes.
    """

    points: NDArray[np.float64] | None = field(repr=False)
    closed: bool = field(repr=False)
    geographic: bool = field(repr=False)

    @property
    def route(self) -> list[Hashable]:
        """The cities' labels in the order of visiting."""
        return [self.labels[city] for city in self.solution.tolist()]

    def as_dict(self) -> dict[Hashable, Any]:
        """The solution as `{label: place}`, in the order of visiting."""
        places = {label: place for place, label in enumerate(self.route)}
        if len(places) < len(self.labels):
            raise InputError("some cities share a label, so they cannot be the keys of a dict; use result.route")
        return places

    def plot(self, path: str | os.PathLike[str] | None = None, *, trace: bool = False) -> "Figure":
        """Draw the route, or with `trace` or no coordinates the best value over time. Save it to `path`, if given."""
        if trace or self.points is None:
            return super().plot(path)
        from lehr.plots.route import plot_route

        length = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:,.7g}"
        title = f"{len(self.solution):,} cities, length {length}{' km' * self.geographic}"
        drawn = {"closed": self.closed, "geographic": self.geographic}
        return plot_route(self.points, self.solution, labels=self.labels, title=title, path=path, **drawn)
