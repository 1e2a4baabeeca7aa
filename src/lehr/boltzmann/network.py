"""A network of ±1 units, in which a state s has the weight exp(½ sᵀWs + bᵀs). The visible units come first."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.problems import Ising
from lehr.boltzmann.bits import Signs

MAX_UNITS = 4096
# In `to_ising`, all the states that break a group are together about e to this power less likely than the rest.
_PENALTY_MARGIN = 25.0


class UnitGroups(NamedTuple):
    """Sets of units of which exactly one is on. Group k is `members[starts[k] : starts[k + 1]]`."""

    starts: NDArray[np.int64]
    members: NDArray[np.int64]

    @classmethod
    def of(cls, groups: Sequence[Sequence[int]]) -> "UnitGroups":
        return cls(np.cumsum([0, *map(len, groups)]), np.array([unit for each in groups for unit in each], np.int64))

    def listed(self) -> list[list[int]]:
        return [part.tolist() for part in np.split(self.members, self.starts[1:])[:-1]]

    def reduce(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """A column for each group, from a column for each member."""
        return operation.reduceat(values, self.starts[:-1], axis=1)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """A column for each member, from a column for each group."""
        return np.repeat(values, np.diff(self.starts), axis=1)


@dataclass(frozen=True, eq=False)
class Wiring:
    """What learning leaves as it is.

    Attributes:
        links: Which pairs of units have a weight. No two of one group do.
        ties: Sets of links that share a weight, each a row of (i, j) pairs. The pair (i, i) stands for a bias.
    """

    n_visible: int
    links: NDArray[np.bool_]
    groups: UnitGroups
    ties: Sequence[NDArray[np.int64]] = ()

    @property
    def size(self) -> int:
        return len(self.links)

    @functools.cached_property
    def singles(self) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(self.size), self.groups.members)

    @functools.cached_property
    def unlinked(self) -> NDArray[np.bool_]:
        """Two sets of units with no link inside, which can be summed over one by one: hidden ones first, or visible."""
        sets = np.zeros((2, self.size), bool)
        for chosen, order in zip(sets, (reversed(range(self.size)), range(self.size)), strict=True):
            barred = ~self.singles
            for unit in order:
                if not barred[unit]:
                    chosen[unit], barred = True, barred | self.links[unit]
        return sets

    @property
    def shares_biases(self) -> bool:
        return any(tie[0, 0] == tie[0, 1] for tie in self.ties)

    @functools.cached_property
    def _tied(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.intp]]:
        i, j = np.concatenate(self.ties).T
        return i, j, np.repeat(np.arange(len(self.ties)), [len(tie) for tie in self.ties])

    def share(self, weights: NDArray[Any], biases: NDArray[Any], *, pooled: bool = True) -> None:
        """Give all entries of each tie their mean, or the value of its first."""
        if self.ties:
            i, j, tie = self._tied
            values = np.where(i == j, biases[i], weights[i, j])
            values = (np.bincount(tie, values) / np.bincount(tie))[tie] if pooled else values[np.searchsorted(tie, tie)]
            weights[i, j] = weights[j, i] = values * (i != j)
            biases[i[i == j]] = values[i == j]

    def with_hidden(self, visible: Signs) -> Signs:
        """Rows for the whole network, in which the hidden units are unknown."""
        return np.pad(visible, [(0, 0), (0, self.size - visible.shape[1])])

    def independent(self, fields: NDArray[Any], rows: Signs) -> tuple[NDArray[Any], NDArray[Any]]:
        """The means of the unknown units, and each row's log sum over them, under these fields and no others."""
        free, groups = rows == 0, self.groups
        means, sizes = np.where(free, np.tanh(fields), rows), np.abs(fields)
        sums = ((sizes + np.log1p(np.exp(-2 * sizes))) * (free & self.singles)).sum(axis=1)
        if len(groups.members):
            open_, own = free[:, groups.members], fields[:, groups.members]
            exponents = np.where(open_, 2 * own, -1e30)
            peaks = groups.reduce(np.maximum, exponents)
            probs = np.exp(exponents - groups.spread(peaks))
            totals = groups.reduce(np.add, probs)
            means[:, groups.members] = np.where(open_, 2 * probs / groups.spread(totals) - 1, means[:, groups.members])
            sums += np.where(peaks > -1e30, peaks + np.log(totals), 0).sum(axis=1) - (own * open_).sum(axis=1)
        return means, sums


@dataclass(eq=False)
class NetworkModel:
    """A wiring with its weights.

    Attributes:
        base_biases: Those of the base-rate model, which has no weights. AIS starts from it.
        fantasies: Fantasy particles: typical states, from which reverse AIS starts. There are none during learning.
        least_log_z: A lower bound, from the weight of the training patterns, whose modes annealing may miss.
    """

    wiring: Wiring
    weights: NDArray[Any]
    biases: NDArray[Any]
    base_biases: NDArray[np.float64]
    fantasies: Signs = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    least_log_z: float = -np.inf

    def copy(self, dtype: type = np.float64) -> "NetworkModel":
        return NetworkModel(self.wiring, self.weights.astype(dtype), self.biases.astype(dtype), self.base_biases)

    def fields(self, states: NDArray[Any]) -> NDArray[Any]:
        """Each unit's local field. A unit of 0 counts as absent."""
        return states.astype(self.weights.dtype, copy=False) @ self.weights + self.biases  # type: ignore[no-any-return]

    def to_ising(self) -> Ising:
        """A problem whose objective is minus the log weight. A penalty that is 0 on legal states holds the groups."""
        couplings, fields, offset = -self.weights / 2, -self.biases, 0.0
        strengths = np.abs(self.weights).sum(axis=1) + np.abs(self.biases)
        for group in self.wiring.groups.listed():
            # The penalty times (how many are on − 1)², which is (Σs + surplus)² / 4.
            penalty, surplus = 2 * strengths[group].max() + _PENALTY_MARGIN, len(group) - 2
            couplings[np.ix_(group, group)] = penalty / 4 * (1 - np.eye(len(group)))
            fields[group] += penalty * surplus / 2
            offset += penalty * (surplus**2 + len(group)) / 4
        return Ising(couplings, fields, offset)
