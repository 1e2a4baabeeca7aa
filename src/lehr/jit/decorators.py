"""The decorators that compile Lehr's kernels.

A kernel compiles on its first call, releases the GIL, checks no bounds and uses no fast-math flags, so NaN and
infinity keep their meaning. Parallelism comes from Python threads, because Numba's own pool does not survive a fork.

`overrides` compiles sooner but rests on private parts of Numba, so it serves only the releases that it has been tested
with. `plain` serves all others, and any release if LEHR_PLAIN_JIT=1. Their results are identical.
"""

import functools
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba

from lehr.jit.monitor import monitor

_TESTED_RELEASES = {(0, 68)}

if numba.version_info.short in _TESTED_RELEASES and os.environ.get("LEHR_PLAIN_JIT", "0") in ("", "0"):
    from lehr.jit import overrides as backend
else:
    from lehr.jit import plain as backend  # type: ignore[no-redef]

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays for no reference counts.
_KERNEL = {"nogil": True, "no_cfunc_wrapper": True, "_nrt": False, "error_model": "numpy"}
_SUBROUTINE = _KERNEL | {"no_cpython_wrapper": True, "forceinline": False}
_INLINE = _SUBROUTINE | {"forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk for later processes."""
    return cast(Function, backend.kernel(function, _KERNEL))


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. It is merged into its callers, and cached with them."""
    return cast(Function, backend.helper(function, _INLINE))


def subroutine(function: Function) -> Function:
    """Like `inline`, for a loop that many places call. One copy of it is quicker to compile."""
    return cast(Function, backend.helper(function, _SUBROUTINE))


@functools.cache
def holding_gil(compiled: Function) -> Function:
    """The twin of a kernel that keeps the GIL, for when it calls Python at every step.

    Letting go between such calls would cost 5 ms each time that another thread is busy.
    """
    source = cast(Any, compiled).py_func
    twin = FunctionType(source.__code__, source.__globals__)
    # The name keeps the two apart on disk.
    twin.__qualname__ = f"{source.__qualname__}_holding_gil"
    return cast(Function, backend.kernel(twin, _KERNEL | {"nogil": False}))


def by_class(versions: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A function for kernels that is one of several, as the named tuple in its first argument decides when compiled.

    A class may be added to `versions` later, by the module that defines it.
    """
    return cast(Callable[..., Any], backend.by_class(versions, _INLINE))


def compile_seconds() -> float:
    """How long this process has spent compiling, or loading kernels, which budgets leave out."""
    return monitor.seconds
