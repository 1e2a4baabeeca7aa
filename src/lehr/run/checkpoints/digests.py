"""Digests of whatever users pass, which are the same in every process."""

import dataclasses
import hashlib
import numbers
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, timedelta
from enum import Enum
from pathlib import PurePath
from types import CodeType
from typing import Any

import numpy as np

from lehr.run.snapshots.names import ATOMS, is_ours, own_attributes

PREFIX = "sha256:"
_DEEPEST = 100
_LONGEST_SHOWN = 80
_SPELT_OUT = str | bytes | bytearray | range | numbers.Number | PurePath | Enum | date | timedelta | None


def summary(thing: Any) -> Any:
    """The thing itself if it is a number or a short text, and otherwise its digest."""
    thing = thing.item() if isinstance(thing, np.number | np.bool_) else thing
    return thing if type(thing) in ATOMS and len(repr(thing)) < _LONGEST_SHOWN else PREFIX + _Digests().of(thing, 0)


def _is_in_memory(array: object) -> bool:
    """Other libraries' arrays may lie on a disk or a GPU."""
    return type(array).__module__.startswith(("pandas.", "polars.", "jax")) or type(array).__module__ == "pandas"


class _Digests:
    """Each object is read once, so shared and cyclic structures take no longer than their size."""

    def __init__(self) -> None:
        # The object is kept so that its id is not used again.
        self._known: dict[int, tuple[str, object]] = {}

    def of(self, thing: Any, depth: int) -> str:
        if isinstance(thing, _SPELT_OUT):
            return repr(thing.item() if isinstance(thing, np.generic) else thing)
        if id(thing) not in self._known and depth < _DEEPEST:
            self._known[id(thing)], digest = ("cycle", thing), hashlib.sha256()
            for piece in self._pieces(thing, depth + 1):
                digest.update(piece.encode(errors="backslashreplace") + b"\0" if isinstance(piece, str) else piece)
            self._known[id(thing)] = digest.hexdigest(), thing
        return self._known.get(id(thing), ("deep",))[0]

    def _pieces(self, thing: Any, depth: int) -> Iterator[Any]:
        """Text and bytes that follow from a thing's contents. An object of an unknown kind has only its name."""
        parts: Any = ()
        if isinstance(thing, type):
            yield thing.__name__
        elif hasattr(thing, "tocsr"):
            matrix = thing.tocsr()
            parts = matrix.shape, matrix.indptr, matrix.indices, matrix.data
        elif isinstance(thing, np.ndarray | np.generic) or (hasattr(thing, "__array__") and _is_in_memory(thing)):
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
        elif isinstance(thing, CodeType):
            parts = thing.co_code, thing.co_names, thing.co_consts
        else:
            yield getattr(thing, "__name__", type(thing).__name__)
            if is_ours(type(thing)) or dataclasses.is_dataclass(thing):
                parts = sorted(own_attributes(thing))
            elif hasattr(thing, "dist") and hasattr(thing, "kwds"):
                # One of SciPy's frozen distributions.
                parts = thing.dist.name, thing.args, thing.kwds
        yield from (self.of(part, depth) for part in parts)
