"""From a QUBO with penalties to an objective with constraints, and from the latter's solutions back.

A wrong guess at a row costs only time. Whatever multiple of a row's square is subtracted, the energy stays the same
wherever that row holds.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lehr.constrained.penalties.counts import counting_rows, exclusions, less_counts, local_minima, without_pairs
from lehr.constrained.penalties.energy import NOISE, BitEnergy, Bits, Floats
from lehr.constrained.penalties.squares import SquaredRow, squared_rows, stacked_rows

# Rows that bind fewer of the variables than this share are taken for accidents.
_LEAST_SHARE = 0.25


class Recovered(NamedTuple):
    """An objective over the variables that are `kept`, which are all but the slack bits, with low ≤ rows @ x ≤ high.

    Attributes:
        squares: The rows that have slack bits, over all variables.
        mirrored: Whether all this speaks of the opposites of the QUBO's bits.
    """

    objective: BitEnergy
    rows: sparse.csr_array
    low: Floats
    high: Floats
    kept: Bits
    squares: list[SquaredRow]
    mirrored: bool

    @property
    def exact(self) -> bool:
        """Whether a feasible solution's objective is the QUBO's energy of it, once it is `completed`."""
        return all(row.whole for row in self.squares)

    def completed(self, solutions: Bits) -> Bits:
        """For a solution in each row, the state whose slack bits make the penalties least."""
        states = np.zeros((len(solutions), len(self.kept)), np.bool_)
        states[:, self.kept] = solutions
        for row in self.squares:
            places, values = row.places[row.slack], row.values[row.slack]
            # A bit with a negative value adds its size by being off.
            missing = np.rint(row.total - states[:, row.places] @ row.values - np.minimum(values, 0).sum())
            for k in np.argsort(-np.abs(values)):
                adds = missing >= abs(values[k])
                states[:, places[k]], missing = adds == (values[k] > 0), missing - adds * abs(values[k])
        return states ^ self.mirrored


def recover(energy: BitEnergy, free: Bits, *, mirrored: bool = False) -> Recovered | None:
    """The constraints that an energy has as penalties, if any. A variable that is not free is never slack."""
    squares, kept = squared_rows(energy, free), np.ones(len(free), np.bool_)
    matrix, totals = stacked_rows(squares, len(free)), np.array([row.total for row in squares], np.float64)
    for row in squares:
        kept[row.places[row.slack]] = False
    given, noise = energy, NOISE * abs(energy.couplings).sum(axis=1)[kept]
    energy = energy.less_squares(matrix, totals, np.array([row.weight for row in squares])).part(kept)
    # The opposite of a cover is an independent set, and many write a spin as 1 − 2x, so that one of a group is off.
    if not mirrored and energy.leans_on:
        return recover(given.mirrored(), free, mirrored=True)
    slack = matrix[:, ~kept]
    least, most = slack.minimum(0).sum(axis=1), slack.maximum(0).sum(axis=1)

    minima = local_minima(energy)
    counted, counts = counting_rows(energy, minima)
    objective = less_counts(energy, counted, counts)
    apart = exclusions(energy, objective.couplings)
    # Clashes that no local minimum avoids may be unavoidable, and so remain the objective.
    if not ((counted @ minima.T == counts[:, None]).all(axis=0) & (apart @ minima.T <= 1).all(axis=0)).any():
        apart = apart[:0]
    linear = np.where(np.abs(objective.linear) > noise, objective.linear, 0)
    objective = BitEnergy(linear, without_pairs(objective.couplings, apart), objective.offset)

    rows = sparse.vstack([matrix[:, kept], counted, apart], "csr")
    if np.count_nonzero(np.bincount(rows.indices)) + np.count_nonzero(~kept) < _LEAST_SHARE * len(kept):
        return None
    low = np.r_[totals - most, counts, np.full(apart.shape[0], -np.inf)]
    high = np.r_[totals - least, counts, np.ones(apart.shape[0])]
    return Recovered(objective, rows, low, high, kept, [row for row in squares if row.slack.any()], mirrored)
