"""What users' functions depend on: their code, their data, and the variables that they read."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

# Bytecode differs between versions of Python, so it is compared only within one.
_CODE = f"code for Python {sys.version_info.major}.{sys.version_info.minor}"
_DATA = "problem.data"


def variables_of(parts: Mapping[str, Any]) -> dict[str, Any]:
    """For the functions among a call's named parts, and the helpers that they call in their own package.

    An object's attributes count if the code mentions them. Names that begin with an underscore are left out.
    """
    found = {_DATA: parts[_DATA]} if _DATA in parts else {}
    mentioned: set[str] = set()
    seen: set[int] = set()
    pending = [(name, part, "") for name, part in parts.items() if callable(part)][::-1]
    while pending:
        path, thing, package = pending.pop()
        thing = getattr(thing, "py_func", thing)
        if id(thing) in seen or isinstance(thing, type):
            continue
        seen.add(id(thing))
        if isinstance(thing, FunctionType):
            home = (thing.__module__ or "").partition(".")[0]
            if home == "lehr" or home != (package or home):
                continue
            package, found[f"{path}'s {_CODE}"] = home, thing.__code__
            mentioned |= _names_in(thing.__code__)
        for name, value in _read_by(thing):
            if not isinstance(value, ModuleType):
                found[f"{path}'s {name}"] = value
                pending += [(f"{path}'s {name}", value, package)] * callable(value)
    for path, thing in list(found.items()):
        attributes = {} if isinstance(thing, type) else getattr(thing, "__dict__", {})
        found |= {f"{path}.{name}": attributes[name] for name in sorted(mentioned) if name in attributes}
    return {path: thing for path, thing in found.items() if "'s _" not in path and "._" not in path}


def _read_by(thing: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, functools.partial):
        yield from {"function": thing.func, "arguments": thing.args, **thing.keywords}.items()
    elif isinstance(thing, MethodType):
        if not type(thing.__self__).__module__.startswith("lehr."):
            yield from {"function": thing.__func__, "self": thing.__self__}.items()
    elif isinstance(thing, FunctionType):
        code = thing.__code__
        yield from ((name, thing.__globals__[name]) for name in sorted(_names_in(code)) if name in thing.__globals__)
        yield from zip(code.co_varnames[: code.co_argcount][::-1], (thing.__defaults__ or ())[::-1], strict=False)
        yield from (thing.__kwdefaults__ or {}).items()
        for name, cell in zip(code.co_freevars, thing.__closure__ or (), strict=True):
            # A variable that has no value yet is an empty cell.
            with contextlib.suppress(ValueError):
                yield name, cell.cell_contents
    elif hasattr(thing, "__wrapped__"):
        yield "function", thing.__wrapped__
    elif not type(thing).__module__.startswith("lehr."):
        yield from {"function": type(thing).__call__, "self": thing}.items()


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
