"""A network of ±1 units, in which a state s has the weight exp(½ sᵀWs + bᵀs). The visible units come first."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.base.options import one_of, whole_number
from lehr.binary.problems import Ising
from lehr.boltzmann.bits import Signs

MAX_UNITS = 4096
# In `to_ising`, all the states that break a group are together about e to this power less likely than the rest.
_PENALTY_MARGIN = 25.0
_CONNECTIONS = ("auto", "full", "semi-restricted", "restricted")
# Linked hidden units must be enumerated for every pattern, so "auto" links only so many.
_MOST_LINKED = 3
_FEWEST_HIDDEN, _MOST_HIDDEN = 4, 32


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


def new_wiring(
    n_visible: int,
    n_hidden: object,
    connections: Any = "auto",
    groups: Sequence[Sequence[int]] = (),
    shared: Any = None,
) -> Wiring:
    """From what users say of connections, groups and shared weights."""
    if n_hidden is None:
        usual = min(max(n_visible, _FEWEST_HIDDEN), _MOST_HIDDEN, max(MAX_UNITS - n_visible, 0))
        n_hidden = usual if isinstance(connections, str) else max((np.shape(connections) or [0])[0] - n_visible, 0)
    size = n_visible + whole_number("n_hidden", n_hidden, 0)
    if size > MAX_UNITS:
        raise InputError(f"the network would have {size:,} units, and the limit is {MAX_UNITS:,}; an RBM may be larger")
    links, members = _links(connections, n_visible, size), [_units("groups", each, size, ()) for each in groups]
    if len(every := np.concatenate([[], *members])) != len(set(every)):
        raise InputError("a unit may be in only one of the groups, and only once")
    np.fill_diagonal(links, False)
    for group in members:
        if group.min() < n_visible <= group.max():
            raise InputError(f"the group {group.tolist()!r:.80} mixes visible and hidden units")
        links[np.ix_(group, group)] = False
    return Wiring(n_visible, links, UnitGroups.of([each.tolist() for each in members]), _ties(shared, links))


def listed(name: str, given: Any) -> list[Any]:
    if given is not None and not np.iterable(given):
        raise InputError(f"{name} must be a list of lists, not {given!r:.80}")
    return [] if given is None else list(given)


def checked_groups(rows: Signs, groups: UnitGroups) -> Signs:
    """Visible rows in which a unit that is on has turned off the rest of its group."""
    for group in groups.listed():
        if group[0] < rows.shape[1]:
            own = rows[:, group]
            on = (own > 0).sum(axis=1)
            if (broken := (on > 1) | (own < 0).all(axis=1)).any():
                raise InputError(
                    f"row {broken.argmax()} has {on[broken.argmax()]} units on in the group {group!r:.80}, "
                    "which must have one"
                )
            rows[:, group] = np.where((own == 0) & (on[:, None] > 0), -1, own)
    return rows


def _links(connections: Any, n_visible: int, size: int) -> NDArray[np.bool_]:
    if isinstance(connections, str):
        one_of("connections", connections, _CONNECTIONS)
        links = np.ones((size, size), bool)
        links[:n_visible, :n_visible] = connections != "restricted"
        links[n_visible:, n_visible:] = connections == "full" or (
            connections == "auto" and size - n_visible <= _MOST_LINKED
        )
        return links
    matrix = np.asarray(connections.toarray() if sparse.issparse(connections) else connections)
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"connections must be one of {', '.join(map(repr, _CONNECTIONS))}, or a {size} × {size} matrix that marks "
            f"the links among {n_visible} visible and then {size - n_visible} hidden units; it has shape {matrix.shape}"
        )
    return (matrix != 0) | (matrix.T != 0)  # type: ignore[no-any-return]


def _units(name: str, given: Any, size: int, shape: tuple[int, ...]) -> NDArray[np.int64]:
    units = np.array(list(given) if np.iterable(given) else given, object)
    whole = all(isinstance(unit, int | np.integer) and 0 <= unit < size for unit in units.flat)
    if not (units.ndim and len(units) and units.shape[1:] == shape and whole):
        kind = "(i, j) pairs of units" if shape else "units"
        raise InputError(f"each entry of {name} must be a list of {kind} from 0 to {size - 1}, not {given!r:.80}")
    return units.astype(np.int64)


def _ties(shared: Any, links: NDArray[np.bool_]) -> list[NDArray[np.int64]]:
    ties = [np.unique(np.sort(_units("shared", each, len(links), (2,))), axis=0) for each in listed("shared", shared)]
    seen: set[tuple[int, int]] = set()
    for tie in ties:
        if len(set((tie[:, 0] == tie[:, 1]).tolist())) > 1:
            raise InputError(f"a bias cannot be shared with a link, as it is in {tie.tolist()!r:.80}")
        for i, j in tie.tolist():
            if i != j and not links[i, j]:
                raise InputError(f"shared names the link ({i}, {j}), which the network does not have")
            if (i, j) in seen:
                raise InputError(f"shared names ({i}, {j}) in two of its sets; join them into one")
            seen.add((i, j))
    return ties


class VariableUnits:
    """Variables as units: one for a variable of two values, and otherwise a group with one for each value.

    `sizes` lists how many values each variable has. Values are numbered from 0, and −1 is a missing one.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = list(sizes)
        self.starts = np.cumsum([0, *(1 if size == 2 else size for size in sizes)])
        self.n_units = int(self.starts[-1])
        self.groups = [
            list(range(start, start + size)) for start, size in zip(self.starts, sizes, strict=False) if size != 2
        ]
        if self.n_units > MAX_UNITS:
            raise InputError(
                f"the columns need {self.n_units:,} units, one for each bit and each category, and the limit is "
                f"{MAX_UNITS:,}; the widest has {max(sizes):,} values"
            )

    def signs(self, codes: NDArray[Any]) -> Signs:
        values = [value for size in self.sizes for value in ([1] if size == 2 else range(size))]
        spread = np.repeat(codes.astype(np.int16), np.diff(self.starts), axis=1)
        return (2 * (spread == values).view(np.int8) - 1) * (spread >= 0)  # type: ignore[no-any-return]

    def probs(self, means: NDArray[Any], variable: int) -> NDArray[np.float64]:
        """A column for each of the variable's values, from the units' means or signs."""
        on = (1.0 + means[:, self.starts[variable] : self.starts[variable + 1]]) / 2
        return np.c_[1 - on, on] if self.sizes[variable] == 2 else on / on.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
