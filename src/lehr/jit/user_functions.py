"""Calling users' functions from Python, with a short message where Numba cannot compile them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from numba.core import errors

from lehr.base.errors import InputError
from lehr.jit.hooks import is_compiled

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_PREAMBLE = ("Failed in ", "During: ")
_LONGEST_CAUSE = 200


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def check_arguments(role: str, function: Callable[..., Any], names: list[str]) -> None:
    """Refuse a function that cannot take these positional arguments."""
    if not callable(function):
        raise InputError(f"{role} must be a function, not {function!r}")
    try:
        signature = inspect.signature(getattr(function, "py_func", function), follow_wrapped=False)
    except ValueError:
        # Many built-in functions do not say what they take.
        return
    try:
        signature.bind(*names)
    except TypeError:
        raise InputError(
            f"{role} is called as {role}({', '.join(names)}), which does not fit {name_of(function)}{signature}; "
            "data is passed last, if the problem has any"
        ) from None


def call_explaining(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. Its own exceptions pass unchanged."""
    try:
        return function(*arguments)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        if not is_compiled(function):
            raise
        raise InputError(_explanation(name_of(function), _COLOURS.sub("", str(error)))) from None
    except TypeError as error:
        if not is_compiled(function) or not str(error).startswith("No matching definition"):
            raise
        raise InputError(
            f"the signature of {name_of(function)} does not fit: {error}. Use @numba.njit with no signature"
        ) from None


def _explanation(name: str, report: str) -> str:
    if untyped := re.search(r"argument \d+: (Cannot determine Numba type of .*|Cannot type .*|.*)", report):
        return (
            f"Numba cannot compile {name} for its arguments: {untyped[1][:_LONGEST_CAUSE]}. Pass arrays, numbers or a "
            "tuple of them, or remove @njit to run it as plain Python"
        )
    cause = next(line for line in report.splitlines() if line.strip() and not line.startswith(_PREAMBLE))
    place = re.search(r'File "(.*)", line (\d+):', report)
    where = f" at {place[1]}, line {place[2]}" if place else ""
    return (
        f"Numba cannot compile {name}{where}: {cause.strip().rstrip(':.')[:_LONGEST_CAUSE]}. Rewrite that with loops, "
        "arrays and other @njit functions, or remove @njit to run it as plain Python"
    )
