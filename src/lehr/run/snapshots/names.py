"""How a snapshot refers to what it does not hold: Lehr's own classes and functions, and what the caller gave."""

import functools
import importlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

ATOMS = frozenset({type(None), bool, int, float, str})
# Nothing that reads or writes files is among these, so no snapshot can name it.
_FAMILIES = "binary boltzmann constrained mcmc polynomial probit search selection symbolic tours"
_SHARED = (
    "api.methods api.samplers jit.hooks numerics run.budget run.families run.restarts run.rounds run.stages run.trace"
)
_HOMES = tuple(f"lehr.{name}." for name in f"{_FAMILIES} {_SHARED}".split())
_MOST_NAMED_MEMBERS = 64


def is_ours(thing: object) -> bool:
    """Whether a class or function is one that a run's state may be made of."""
    return f"{getattr(thing, '__module__', '')}.".startswith(_HOMES)


def full_name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


@functools.cache
def look_up(name: str) -> Any:
    """The class or function with this `full_name`, or `None`."""
    module, _, path = name.partition(":")
    if not f"{module}.".startswith(_HOMES):
        return None
    found: Any = importlib.import_module(module)
    for step in path.split("."):
        found = getattr(found, step, None)
    return found if is_ours(found) and hasattr(found, "__qualname__") and full_name(found) == name else None


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return json.dumps(np.lib.format.dtype_to_descr(dtype))


@functools.cache
def named_dtype(name: str) -> np.dtype[Any]:
    """Always the same object, since Numba keeps every structured dtype that it meets."""
    dtype = np.lib.format.descr_to_dtype(json.loads(name))
    if dtype.hasobject:
        raise ValueError("bytes cannot stand for objects")
    return dtype


def own_attributes(thing: object) -> Iterator[tuple[str, Any]]:
    """The attributes of one of our objects, less those that are only worked out on demand."""
    for name, value in getattr(thing, "__dict__", {}).items():
        if not isinstance(getattr(type(thing), name, None), functools.cached_property):
            yield name, value


def named_parts(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the caller gave and the objects within it, each by a path that is the same in every process."""
    parts: dict[str, Any] = {}
    pending, seen = list(given.items())[::-1], set()
    while pending:
        name, thing = pending.pop()
        if type(thing) in ATOMS:
            continue
        parts[name] = thing
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, tuple | list) and len(thing) <= _MOST_NAMED_MEMBERS:
            pending += [(f"{name}.{index}", member) for index, member in enumerate(thing)]
            if hasattr(thing, "_fields") and not is_ours(type(thing)):
                parts[f"{name}.type"] = type(thing)
        elif isinstance(thing, dict) and len(thing) <= _MOST_NAMED_MEMBERS:
            pending += [(f"{name}.{key}", member) for key, member in thing.items() if isinstance(key, str)]
        elif is_ours(type(thing)):
            pending += [(f"{name}.{attribute}", value) for attribute, value in own_attributes(thing)]
    return parts
