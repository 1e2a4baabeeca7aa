"""The one decorator that compiles Lehr's kernels.

A kernel compiles on its first call, releases the GIL, checks no bounds and uses no fast-math flags, so NaN and
infinity keep their meaning. Parallelism comes from Python threads, because Numba's own pool does not survive a fork.
"""

import contextlib
import functools
import gc
import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import config
from numba.core import caching, event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from lehr.jit.compiler import HelperCompiler, KernelCompiler, SubroutineCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody can release.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk for later processes."""
    return cast(Function, _dispatcher(function, _Kernel))


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. It is merged into its callers, and cached with them."""
    return cast(Function, _dispatcher(function, _Helper, forceinline=True, no_cpython_wrapper=True))


def subroutine(function: Function) -> Function:
    """Like `inline`, for a loop that many places call. One copy of it is quicker to compile."""
    return cast(Function, _dispatcher(function, _Subroutine, forceinline=False, no_cpython_wrapper=True))


@functools.cache
def holding_gil(compiled: Function) -> Function:
    """The twin of a kernel that keeps the GIL, for when it calls Python at every step.

    Letting go between such calls would cost 5 ms each time that another thread is busy.
    """
    if config.DISABLE_JIT:
        return compiled
    source = cast(Any, compiled).py_func
    twin = FunctionType(source.__code__, source.__globals__)
    # The name keeps the two apart on disk.
    twin.__qualname__ = f"{source.__qualname__}_holding_gil"
    return cast(Function, _dispatcher(twin, _Kernel, nogil=False))


def by_class(versions: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A function for kernels that is one of several, as the named tuple in its first argument decides when compiled."""

    if config.DISABLE_JIT:
        return lambda first, *arguments: versions[type(first)](first, *arguments)
    choice = _dispatcher(cast(Any, next(iter(versions.values()))).py_func, _Choice)
    choice.versions = versions
    return cast(Callable[..., Any], choice)


def compile_seconds() -> float:
    """How long this process has spent compiling, or loading kernels, which budgets leave out."""
    return _stopwatch.seconds


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Times the outermost compilation, of our functions or the user's. Numba's lock lets only one thread in."""

    seconds = _began = 0.0
    _depth = 0

    def on_start(self, _: object = None) -> None:
        self._depth += 1
        if self._depth == 1:
            self._began = time.perf_counter()

    def on_end(self, _: object = None) -> None:
        if self._depth == 1:
            self.seconds += time.perf_counter() - self._began
        self._depth = max(self._depth - 1, 0)


_stopwatch = _Stopwatch()
event.register("numba:compile", _stopwatch)


def _dispatcher(function: Callable[..., Any], kind: Any, **options: bool) -> Any:
    if config.DISABLE_JIT:
        return function
    # Without Numba's runtime a kernel cannot allocate, and pays for no reference counts.
    usual = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True, "_nrt": False, "error_model": "numpy"}
    return kind(function, targetoptions=usual | options, pipeline_class=kind.pipeline)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    pipeline = KernelCompiler
    _wants_cache = True

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock:
            _stopwatch.on_start()
            # The compiler makes millions of objects, and searching them for garbage takes a sixth of its time.
            collecting = gc.isenabled()
            gc.disable()
            try:
                if self._wants_cache:
                    self._wants_cache = False
                    # Numba tries the package's folder, then the user's cache, and raises if neither is writable.
                    with contextlib.suppress(RuntimeError):
                        self._cache = _SourceKeyedCache(self.py_func)
                return super().compile(sig)
            finally:
                if collecting:
                    gc.enable()
                _stopwatch.on_end()


class _Helper(CPUDispatcher):  # type: ignore[misc]
    pipeline = HelperCompiler

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise a helper is compiled again for each constant that it is given.
        return super().get_call_template([types.unliteral(argument) for argument in arguments], keywords)

    def add_overload(self, compiled: Any) -> None:
        # With no machine code there is no entry point, but callers look the function up by one.
        compiled = compiled._replace(entry_point=object())
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled


class _Subroutine(_Helper):
    pipeline = SubroutineCompiler


class _Choice(_Helper):
    versions: dict[type, Any]

    def compile(self, sig: Any) -> None:
        chosen = self.versions[sig[0].instance_class]
        chosen.compile(sig)
        self.overloads[sig] = chosen.overloads[sig]


class _LabelledFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Files of machine code that each say what they hold.

    Numba reuses their numbers and writes the index first. So after a kill, on a full disk, or while another process
    saves, the index can point to the code of an earlier source, another signature or another processor.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, ((self._version, self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[1] if found and found[0] == (self._version, self._source_stamp, key) else None


class _SourceKeyedCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, made stale by an edit to any module the kernel can reach, and never fatal."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _source_digest(function.__module__)
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, digest)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first loads the whole compiler, which doubles the start-up of a cached run.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        # The index of an earlier version may name a class that has since moved.
        except (OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError):
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # `by_class` can lead into the module of an argument's class, which the kernel's own need not import.
        return super()._index_key(sig, codegen), *map(_source_digest, sorted(_modules_of(sig)))

    def save_overload(self, sig: Any, data: Any) -> None:
        # A function argument's type holds its address, so its entry could never be found again.
        if not any(isinstance(argument, types.Dispatcher) for argument in sig):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                super().save_overload(sig, data)


def _modules_of(arguments: Any) -> set[str]:
    """The modules of Lehr that define the named tuples among some Numba types."""
    tuples = [each for each in arguments if isinstance(each, types.BaseTuple)]
    own = {each.instance_class.__module__ for each in tuples if isinstance(each, types.BaseNamedTuple)}
    return {name for name in own if name.startswith("lehr.")}.union(*map(_modules_of, tuples))


@functools.cache
def _source_digest(module_name: str) -> bytes:
    """Hash a module together with everything it imports from its own package, directly or not."""
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imported = _read_module(name)
            pending.extend(imported)
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).digest()


@functools.cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """A module's source, and the modules of its package named in its top-level `from ... import` lines."""
    source = Path(sys.modules[name].__file__ or "").read_bytes()
    statement = rf"^from ({re.escape(name.partition('.')[0])}[\w.]*) import (\([^)]*\)|.*)"
    imported = []
    for parent, members in re.findall(statement, source.decode(), re.MULTILINE):
        imported += [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return source, [module for module in imported if module in sys.modules]
