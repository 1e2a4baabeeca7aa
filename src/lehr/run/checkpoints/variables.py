"""What users' functions depend on: their code, their data, and the variables that they read."""

import contextlib
import dis
import functools
import inspect
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

# Bytecode differs between versions of Python, so it is compared only within one.
_CODE = f"code for Python {sys.version_info.major}.{sys.version_info.minor}"
_DATA = "problem.data"


def variables_of(parts: Mapping[str, Any]) -> dict[str, Any]:
    """For the functions among a call's named parts, and whatever they reach outside installed libraries.

    An attribute of an object, class or module counts if any of that code mentions it. Variables that begin with an
    underscore are left out, though the functions among them are followed.
    """
    roots = [(name, part) for name, part in parts.items() if callable(part) or name == _DATA]
    packages = {_package_of(getattr(part, "py_func", part)) for _, part in roots if callable(part)} - {"lehr"}
    found = {_DATA: parts[_DATA]} if _DATA in parts else {}
    pending, mentioned = deque(roots), set[str]()
    seen: dict[int, tuple[str, Any]] = {}

    def note(path: str, name: str, value: Any) -> None:
        pending.append((path, value))
        if not name.startswith("_") and not isinstance(value, ModuleType):
            found[path] = value

    asked: set[str] = set()
    while pending:
        while pending:
            path, thing = pending.popleft()
            thing = thing.py_func if _package_of(type(thing)) == "numba" and hasattr(thing, "py_func") else thing
            if id(thing) in seen:
                continue
            own = _is_users(thing, packages)
            seen[id(thing)] = path, thing
            if isinstance(thing, FunctionType) and own:
                found[f"{path}'s {_CODE}"] = thing.__code__
                mentioned |= {name for code in _codes_in(thing.__code__) for name in code.co_names}
            for name, value in _read_by(thing, own):
                note(f"{path}'s {name}", name, value)
        for path, thing in seen.values():
            holds = not isinstance(thing, FunctionType) and _has_own_attributes(thing, packages)
            for name in sorted(mentioned) if holds else ():
                if f"{path}.{name}" not in asked and not name.startswith("__"):
                    asked.add(f"{path}.{name}")
                    with contextlib.suppress(AttributeError):
                        note(f"{path}.{name}", name, inspect.getattr_static(thing, name))
    return found


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def _is_users(thing: Any, packages: set[str]) -> bool:
    """Whether a function, class or module, or an object's class, is in the user's own files or packages."""
    package = _package_of(thing if isinstance(thing, FunctionType | ModuleType | type) else type(thing))
    if package == "lehr" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in packages or not file.startswith(_library_folders())


def _has_own_attributes(thing: Any, packages: set[str]) -> bool:
    return _is_users(thing, packages) or type(thing).__name__.endswith("Namespace")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages()


def _read_by(thing: Any, own: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, functools.partial):
        yield from {"function": thing.func, "arguments": thing.args, **thing.keywords}.items()
    elif isinstance(thing, MethodType):
        if _package_of(type(thing.__self__)) != "lehr":
            yield from {"function": thing.__func__, "self": thing.__self__}.items()
    elif isinstance(thing, property):
        yield "function", thing.fget
    elif isinstance(thing, FunctionType) and own:
        code = thing.__code__
        yield from ((name, thing.__globals__[name]) for name in _globals_in(code) if name in thing.__globals__)
        yield from zip(code.co_varnames[: code.co_argcount][::-1], (thing.__defaults__ or ())[::-1], strict=False)
        yield from (thing.__kwdefaults__ or {}).items()
        for name, cell in zip(code.co_freevars, thing.__closure__ or (), strict=True):
            # A variable that has no value yet is an empty cell.
            with contextlib.suppress(ValueError):
                yield name, cell.cell_contents
    elif callable(thing) and not isinstance(thing, type):
        if own:
            yield "function", type(thing).__call__
        elif hasattr(thing, "__wrapped__"):
            yield "function", thing.__wrapped__


def _codes_in(code: CodeType) -> list[CodeType]:
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in _codes_in(inner))]


@functools.lru_cache(1024)
def _globals_in(code: CodeType) -> list[str]:
    steps = (step for each in _codes_in(code) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
