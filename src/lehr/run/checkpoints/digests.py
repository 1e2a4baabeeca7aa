"""Digests of whatever users pass, which are the same in every process.

Stored checkpoints hold them, so the digest of a number, text, array or container must never change.
"""

import contextlib
import dataclasses
import hashlib
import numbers
import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np

from lehr.run.snapshots.names import ATOMS, is_ours, own_attributes

PREFIX = "sha256:"
_DEEPEST = 100
_LONGEST_SHOWN = 80
_SPELT_OUT = str | bytes | bytearray | range | numbers.Number | PurePath | Enum | date | timedelta | None
# An unseeded generator differs in every process, and SciPy's distributions and scikit-learn's models hold such.
_GENERATORS = random.Random | np.random.Generator | np.random.RandomState


@dataclasses.dataclass(frozen=True)
class Instance:
    """Has the digest that an object of Lehr's with this class name and these attributes had in format 1."""

    name: str
    attributes: Mapping[str, Any]


def digest(thing: Any, *, deep: bool = False) -> Any:
    """The thing itself if it is a number or a short text, and otherwise a hash of its contents.

    Args:
        deep: Whether to read the state of objects of any class, as pickle would. If not, they count by name.
    """
    thing = thing.item() if isinstance(thing, np.number | np.bool_) else thing
    if type(thing) in ATOMS and len(repr(thing)) < _LONGEST_SHOWN:
        return thing
    return PREFIX + (_DeepHasher() if deep else _Hasher()).of(thing, 0)


def is_array(thing: object) -> bool:
    """Other libraries' arrays are left out, since they may lie on a disk or a GPU."""
    in_memory = type(thing).__module__.partition(".")[0] in ("pandas", "polars", "jax", "jaxlib")
    return isinstance(thing, np.ndarray | np.generic) or (in_memory and hasattr(thing, "__array__"))


class _Hasher:
    """Each object is read once, so shared and cyclic structures take no longer than their size."""

    def __init__(self) -> None:
        # The object is kept so that its id is not used again.
        self._known: dict[int, tuple[str, object]] = {}

    def of(self, thing: Any, depth: int) -> str:
        if type(thing) in ATOMS:
            return repr(thing)
        if isinstance(thing, _SPELT_OUT):
            return repr(thing.item() if isinstance(thing, np.generic) else thing)
        if id(thing) not in self._known and depth < _DEEPEST:
            self._known[id(thing)] = "cycle", thing
            sha = hashlib.sha256()
            for piece in self._pieces(thing, depth + 1):
                sha.update(piece.encode(errors="backslashreplace") + b"\0" if isinstance(piece, str) else piece)
            self._known[id(thing)] = sha.hexdigest(), thing
        return self._known.get(id(thing), ("deep",))[0]

    def _pieces(self, thing: Any, depth: int) -> Iterator[Any]:
        """Text and bytes that follow from a thing's contents."""
        parts: Any = ()
        if isinstance(thing, type):
            yield thing.__name__
        elif isinstance(thing, Instance):
            yield thing.name
            parts = sorted(thing.attributes.items())
        elif hasattr(thing, "tocsr"):
            matrix = thing.tocsr()
            parts = matrix.shape, matrix.indptr, matrix.indices, matrix.data
        elif is_array(thing):
            array = np.asarray(thing)
            yield f"{array.dtype} {array.shape}"
            if not array.dtype.hasobject:
                yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            parts = array.ravel().tolist() if array.dtype.hasobject else (), list(getattr(thing, "columns", ()))
        elif isinstance(thing, Mapping):
            parts = list(thing), list(thing.values())
        elif isinstance(thing, Set):
            yield from sorted(self.of(member, depth) for member in thing)
        elif isinstance(thing, list | tuple) and ATOMS.issuperset(map(type, thing)):
            yield repr(list(thing))
        elif isinstance(thing, list | tuple | deque):
            parts = thing
        else:
            yield getattr(thing, "__name__", type(thing).__name__)
            parts = self._state_of(thing)
        yield from (self.of(part, depth) for part in parts)

    def _state_of(self, thing: Any) -> Sequence[Any]:
        if is_ours(type(thing)) or dataclasses.is_dataclass(thing):
            return sorted(own_attributes(thing))
        if hasattr(thing, "dist") and hasattr(thing, "kwds"):
            # One of SciPy's frozen distributions.
            return thing.dist.name, thing.args, thing.kwds
        return ()


class _DeepHasher(_Hasher):
    def _pieces(self, thing: Any, depth: int) -> Iterator[Any]:
        if isinstance(thing, Mapping):
            members = dict(thing.items())
            yield from sorted(
                f"{self.of(key, depth)} {self.of(members[key], depth)}" for key in _in_order(members, depth)
            )
        elif isinstance(thing, Set):
            yield from sorted(self.of(member, depth) for member in _in_order(thing, depth))
        elif isinstance(thing, np.ndarray) and thing.dtype.names:
            # The padding between fields holds stray bytes.
            yield from (f"{name} {self.of(thing[name], depth)}" for name in thing.dtype.names)
        else:
            yield from super()._pieces(thing, depth)
            if is_array(thing):
                extras = (getattr(thing, name, None) for name in ("index", "mask"))
                yield from (self.of(extra, depth) for extra in extras if is_array(extra))

    def _state_of(self, thing: Any) -> Sequence[Any]:
        if known := super()._state_of(thing):
            return known
        # Functions and modules have names. Their pickles may hold what differs between processes, as a tensor's does.
        if hasattr(thing, "__name__") or isinstance(thing, _GENERATORS):
            return ()
        if hasattr(type(thing), "query_ball_tree"):
            # The pickle of SciPy's k-d tree differs from one process to the next.
            return thing.data, thing.boxsize
        if hasattr(thing, "best_estimator_"):
            # scikit-learn's searches record how long each fit took.
            return [thing.best_estimator_]
        # What pickle cannot hold, such as a lock or an open file, counts by the name of its class.
        with contextlib.suppress(Exception):
            if type(thing).__module__.startswith("torch") and hasattr(thing, "numpy"):
                return [thing.numpy(force=True)]
            if isinstance(thing, Sequence):
                return list(thing)
            _, arguments, *state = thing.__reduce_ex__(4)
            if state and state[0] is getattr(thing, "__dict__", ()):
                state[0] = dict(own_attributes(thing))
            return [arguments, *(list(each) if isinstance(each, Iterator) else each for each in state)]
        return ()


def _in_order(keys: Iterable[Any], depth: int) -> Iterable[Any]:
    """Sorted by their top two levels.

    A set, or a dict made from one, has another order in every process, and that decides where a cycle is broken.
    """

    def outline(key: Any) -> str:
        flat = type(key) in ATOMS or (type(key) is tuple and ATOMS.issuperset(map(type, key)))
        return repr(key) if flat else _DeepHasher().of(key, _DEEPEST - 2)

    return sorted(keys, key=outline) if depth < _DEEPEST - 2 else keys
