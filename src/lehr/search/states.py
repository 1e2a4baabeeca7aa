"""Copying and showing states, which may be any Python object."""

import copy
import hashlib
import pickle
import reprlib
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from lehr.base.errors import InputError

_ATOMS = frozenset({int, float, bool, str, bytes, type(None), np.int64, np.float64})
_MOST_SHOWN = 200
_UNKNOWN_SIZE = 32
_LARGEST_PRIVATE_BYTES = 2**20

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = _brief.maxdict = _brief.maxset = _MOST_SHOWN
_brief.maxstring = _brief.maxother = 10 * _MOST_SHOWN


def copied(state: Any, data: Any) -> Any:
    """A deep copy that shares the problem's data. Flat containers take a path some fifty times faster."""
    kind = type(state)
    if kind is np.ndarray and state.dtype != object:
        return state.copy()
    if kind in (list, set, dict) and _ATOMS.issuperset(map(type, state.values() if kind is dict else state)):
        return state.copy()
    try:
        return copy.deepcopy(state, {} if data is state else {id(data): data})
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"the best state must be copied, and copy.deepcopy fails on this one: {error}") from None


def key_of(state: np.ndarray[Any, Any]) -> str:
    """What a checkpoint lists a state's cost under, in every version."""
    return hashlib.sha256(state.tobytes()).hexdigest()[:32]


def size_of(state: Any) -> int:
    """Roughly how many numbers a state holds."""
    if isinstance(state, np.ndarray):
        return state.size
    if isinstance(state, tuple) and any(isinstance(part, Sized) for part in state):
        return sum(size_of(part) for part in state if isinstance(part, Sized))
    return len(state) if isinstance(state, Sized) else _UNKNOWN_SIZE


def shown(state: Any) -> str:
    """A state for a message, with all the digits needed to try it again."""
    return f"x = {_brief.repr(state.tolist() if isinstance(state, np.ndarray) else state)}"


def is_alterable_when_compiled(state: Any) -> bool:
    """Numba works on its own copy of a list or a set, so Python would never see the changes."""
    return is_flat(state) and any(isinstance(leaf, np.ndarray) for leaf in _leaves(state))


def is_flat(data: Any) -> bool:
    """Whether data is only arrays, constants and tuples of them, which `private` can keep threads from sharing."""
    return all(isinstance(leaf, np.ndarray | np.generic) or type(leaf) in _ATOMS for leaf in _leaves(data))


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, tuple):
        for member in data:
            yield from _leaves(member)
    else:
        yield data


def private(data: Any) -> Any:
    """Data for one thread. Small arrays are copied, as compiled functions often use them for scratch work."""
    if isinstance(data, np.ndarray) and data.flags.writeable:
        return data.copy("K") if data.nbytes <= _LARGEST_PRIVATE_BYTES else data
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)(map(private, data))
    return data
