"""Kernels by plain `njit`, for any release of Numba.

Numba's cache notices an edit only to a function's own file, and trusts an index that processes overwrite for each
other. So each signature gets files of its own, named by a digest of all that their machine code depends on.
"""

import contextlib
import hashlib
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload

from lehr.jit.digests import argument_digests, source_digest
from lehr.jit.monitor import monitor

_naming = threading.RLock()


def helper(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    with monitor:
        return numba.njit(function, **options)


def kernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = helper(function, options)
    compile_signature = dispatcher.compile

    def compile_cached(signature: Any) -> Any:
        module = function.__module__
        sources = source_digest(module), source_digest(__name__), argument_digests(signature, module)
        processor = dispatcher.targetctx.codegen().magic_tuple()
        digest = hashlib.sha256(repr((sources, signature, processor, numba.__version__)).encode()).hexdigest()[:20]
        with monitor, _naming:
            function.__qualname__ += f"_{digest}"
            # Numba tries the package's folder, then the user's cache, and raises if neither is writable.
            with contextlib.suppress(RuntimeError):
                dispatcher.enable_caching()
            function.__qualname__ = dispatcher.__qualname__
            try:
                return compile_signature(signature)
            except (OSError, EOFError, pickle.UnpicklingError):
                # The files are damaged, or the disk is full and the code is compiled but not saved.
                for file in Path(dispatcher.stats.cache_path).glob(f"*_{digest}*"):
                    file.unlink(missing_ok=True)
                return compile_signature(signature)

    dispatcher.compile = compile_cached
    return dispatcher


def by_class(versions: dict[type, Any], options: dict[str, Any]) -> Any:
    def choice(*arguments: Any) -> Any:
        raise TypeError("only kernels can call this function")

    @overload(choice, jit_options=options, strict=False)
    def choose(*arguments: Any) -> Any:
        chosen = versions[arguments[0].instance_class]
        return lambda *arguments: chosen(*arguments)

    return choice
