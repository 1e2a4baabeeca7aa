"""What tells one call from another, so that a checkpoint is resumed only by the call that made it."""

import contextlib
import dataclasses
import hashlib
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from types import CodeType
from typing import Any

import numpy as np

from lehr.run.snapshots.names import ATOMS, is_ours, own_attributes

# Names, and what JSON can hold of the things so named. Whatever one of two identities lacks is not compared.
Identity = dict[str, Any]

_DIGEST = "sha256:"
_DEEPEST = 16
# Another processor or library may add up a user's function in another order.
_ROUNDING = 1e-6


def identity_of(given: Mapping[str, Any]) -> Identity:
    identity: Identity = {}
    for name, thing in given.items():
        if is_ours(type(thing)) and not isinstance(thing, tuple):
            parts = thing.identity(given) if hasattr(thing, "identity") else described(own_attributes(thing))
            identity |= {name: type(thing).__name__} | {f"{name}.{part}": each for part, each in parts.items()}
        else:
            identity |= described([(name, thing)])
    return identity


def described(parts: Any) -> Identity:
    """For each name and thing, the thing itself if it is a number or a short text, and otherwise a digest."""
    plain = ((name, thing.item() if isinstance(thing, np.number | np.bool_) else thing) for name, thing in parts)
    return {
        name.lstrip("_"): thing if type(thing) in ATOMS and len(repr(thing)) < 80 else _digest(thing)
        for name, thing in plain
    }


def probed(
    owner: object, functions: Sequence[Any], evaluate: Callable[[Any], float], points: Sequence[Any]
) -> Identity:
    """The identity of a problem with users' functions, which are known by their values and the arrays that they read.

    Their code is no guide: it changes with a comment or with Python, and stays the same when a global changes. Whatever
    the calls themselves alter, such as a counter or a cache, is left out, and so are values that are noisy.
    """

    def look() -> Identity:
        return described([*own_attributes(owner), *(pair for each in functions for pair in _arrays_read_by(each))])

    before = look()
    values = [float(evaluate(point)) for point in (*points, *points[:1])]
    steady = {name: each for name, each in look().items() if name in before and _same(each, before[name])}
    return steady | ({"values": values[:-1]} if values and _same(values[:1], values[-1:]) else {})


def difference(saved: Identity, present: Identity) -> tuple[str, str] | None:
    """The name of the first thing that differs, and a few words on how."""
    for name in (name for name in saved if name in present and not _same(saved[name], present[name])):
        shown = not any(
            isinstance(each[name], list) or str(each[name]).startswith(_DIGEST) for each in (saved, present)
        )
        return name, f"{name} was {saved[name]!r} and is now {present[name]!r}" if shown else f"{name} is not the same"
    return None


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return all(math.isclose(a, b, rel_tol=_ROUNDING) for a, b in zip(first, second, strict=True))
    return bool(first == second or (first != first and second != second))


def _digest(thing: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(thing, _DEEPEST):
        digest.update(piece.encode(errors="backslashreplace") + b"\0" if isinstance(piece, str) else piece)
    return _DIGEST + digest.hexdigest()


def _pieces(thing: Any, depth: int) -> Iterator[Any]:
    """Text and bytes that follow from a thing's contents. Of an object whose contents are unknown there is the name."""
    if isinstance(thing, str | bytes | range | numbers.Number | None):
        yield repr(thing.item() if isinstance(thing, np.generic) else thing)
    elif not depth or isinstance(thing, type):
        yield getattr(thing, "__name__", "")
    elif hasattr(thing, "tocsr"):
        matrix = thing.tocsr()
        yield from _pieces((matrix.shape, matrix.indptr, matrix.indices, matrix.data), depth)
    elif hasattr(thing, "__array__"):
        array = np.asarray(thing)
        yield f"{array.dtype} {array.shape}"
        if array.dtype.hasobject:
            yield from _pieces(array.ravel().tolist(), depth - 1)
        else:
            yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        yield from _pieces(list(getattr(thing, "columns", ())), depth - 1)
    elif isinstance(thing, Mapping):
        yield from _pieces((list(thing), list(thing.values())), depth - 1)
    elif isinstance(thing, Set):
        yield from sorted(repr(list(_pieces(member, depth - 1))) for member in thing)
    elif isinstance(thing, list | tuple):
        yield str(len(thing))
        if ATOMS.issuperset(map(type, thing)):
            yield repr(list(thing))
        else:
            yield from (piece for member in thing for piece in _pieces(member, depth - 1))
    else:
        yield getattr(thing, "__name__", type(thing).__name__)
        if is_ours(type(thing)) or dataclasses.is_dataclass(thing):
            yield from _pieces(sorted(own_attributes(thing)), depth - 1)
        elif hasattr(thing, "dist") and hasattr(thing, "kwds"):
            # One of SciPy's frozen distributions.
            yield from _pieces((thing.dist.name, thing.args, thing.kwds), depth - 1)


def _arrays_read_by(function: Any) -> Iterator[tuple[str, Any]]:
    """The tables among a function's globals and the variables that it closes over."""
    function = getattr(function, "py_func", function)
    if isinstance(code := getattr(function, "__code__", None), CodeType):
        reached = {name: function.__globals__.get(name) for name in _names_in(code)}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            # A variable that has no value yet is an empty cell.
            with contextlib.suppress(ValueError):
                reached[name] = cell.cell_contents
        for name, thing in sorted(reached.items()):
            if not isinstance(thing, type) and (hasattr(thing, "tocsr") or bool(getattr(thing, "ndim", 0))):
                yield f"{function.__name__}'s {name}", thing


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
