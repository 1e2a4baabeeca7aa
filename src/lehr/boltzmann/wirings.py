"""A `Wiring` from what users say of connections, groups and shared weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.base.options import one_of, whole_number
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.network import MAX_UNITS, UnitGroups, Wiring

_CONNECTIONS = ("auto", "full", "semi-restricted", "restricted")
# Linked hidden units must be enumerated for every pattern, so "auto" links only so many.
_MOST_LINKED = 3
_FEWEST_HIDDEN, _MOST_HIDDEN = 4, 32


def new_wiring(
    n_visible: int,
    n_hidden: object,
    connections: Any = "auto",
    groups: Sequence[Sequence[int]] = (),
    shared: Any = None,
) -> Wiring:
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
