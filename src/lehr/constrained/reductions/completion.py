"""Computing the variables whose best values follow from those of the others."""

from typing import NamedTuple

import numpy as np

from lehr.constrained.reductions.terms import Mask, Sums, Terms
from lehr.constrained.rows import Indices, Vector

_RANKS = 7


class Completion(NamedTuple):
    """Gives each variable the value nearest to its wish that its rows allow, and its bounds before all.

    Attributes:
        wishes: May be infinite.
        entries: The variables' terms: rows of `sums`, and places in `variables`.
        low, high, tolerance: For each entry.
    """

    variables: Indices
    wishes: Vector
    lower: Vector
    upper: Vector
    integer: Mask
    sums: Sums
    entries: Terms
    low: Vector
    high: Vector
    tolerance: Vector

    def __call__(self, values: Vector) -> None:
        """Two variables in one row each take the other to have its wish."""
        values[self.variables] = np.where(np.isfinite(self.wishes), self.wishes, 0)[:, None]
        values[self.variables] = self.best(values)

    def best(self, values: Vector) -> Vector:
        least, most = self.limits(values)
        wishes, lower, upper = self.wishes[:, None], self.lower[:, None], self.upper[:, None]
        return np.clip(np.maximum(np.minimum(wishes, most), least), lower, upper)

    def limits(self, values: Vector) -> tuple[Vector, Vector]:
        """The least and the most that the rows allow each variable, given the values of all others."""
        rows, places, weights = self.entries.rows, self.entries.columns, self.entries.values[:, None]
        others = self.sums.at(values)[rows] - weights * values[self.variables[places]]
        one, other = (self.low[:, None] - others) / weights, (self.high[:, None] - others) / weights
        allowance = (self.integer[places] * self.tolerance)[:, None] / np.abs(weights)
        least, most = (np.full((len(self.variables), values.shape[1]), end) for end in (-np.inf, np.inf))
        np.maximum.at(least, places, np.minimum(one, other) - allowance)
        np.minimum.at(most, places, np.maximum(one, other) + allowance)
        whole = self.integer[:, None]
        return np.where(whole, np.ceil(least), least), np.where(whole, np.floor(most), most)


def ranks(integer: Mask, binary: Mask) -> Indices:
    """Of the variables in a row, one of a higher rank is likelier to stand for the others: a real, then an integer."""
    return 3 - integer.astype(np.int64) - binary


def unrivalled(rows: Indices, rank: Indices, competing: Mask) -> Mask:
    """The entries that do not compete, or outrank all others of their row that do."""
    counts = np.bincount((_RANKS * rows + rank)[competing], minlength=_RANKS * (rows.max(initial=0) + 1))
    as_high = np.cumsum(counts.reshape(-1, _RANKS)[:, ::-1], axis=1)[rows, _RANKS - 1 - rank]
    return ~competing | (as_high == 1)  # type: ignore[no-any-return]
