"""Calling HiGHS so that Ctrl-C and the time limit are answered, and nothing is printed.

HiGHS cannot be interrupted, but SciPy releases the GIL. So each call has a thread of its own, which is left to run
out if the search stops. HiGHS keeps its scheduler in that thread, so calls share nothing, and leave nothing to a fork.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from lehr.run.interrupt import abandon_if_stopping

Returned = TypeVar("Returned")

_POLL_SECONDS, _EXIT_SECONDS = 0.01, 0.5
_lock = threading.Lock()
_running: set[threading.Thread] = set()


def apart(call: Callable[[], Returned]) -> Returned:
    """The result of a call, unless the run stops first, which abandons the step."""
    abandon_if_stopping()
    future: Future[Returned] = Future()

    def run() -> None:
        try:
            with _quiet():
                future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name="lehr-highs", daemon=True)
    thread.start()
    thread.join(_POLL_SECONDS)
    while thread.is_alive():
        abandon_if_stopping()
        thread.join(_POLL_SECONDS)
    return future.result()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with _lock:
        if not _running:
            # SciPy warns of the options that it passes on to HiGHS, and of those that an older HiGHS lacks.
            warnings.filterwarnings("ignore", "Unrecognized options", module=r"lehr\.|scipy\.optimize\._milp")
            _mute(True)
        _running.add(threading.current_thread())
    try:
        yield
    finally:
        with _lock:
            _running.remove(threading.current_thread())
            if not _running:
                _mute(False)


def _mute(muted: bool) -> None:
    """HiGHS 1.12 has a stray `printf`. Python writes to the descriptor itself, so only C's stream is turned aside."""
    if streams := _c_streams():
        stream, usual, nowhere = streams
        stream.value = nowhere if muted else usual


@functools.cache
def _c_streams() -> tuple[ctypes.c_void_p, int | None, int | None] | None:
    """C's `stdout`, its value, and a stream to nowhere, in the C libraries that let it be assigned."""
    library = ctypes.CDLL(None) if os.name == "posix" else None
    if library is None or not (sys.platform == "darwin" or hasattr(library, "gnu_get_libc_version")):
        return None
    stream = ctypes.c_void_p.in_dll(library, "__stdoutp" if sys.platform == "darwin" else "stdout")
    library.fopen.restype = ctypes.c_void_p
    return stream, stream.value, library.fopen(os.devnull.encode(), b"w") or stream.value


@atexit.register
def _await_abandoned() -> None:
    """A call that returned while the interpreter shuts down would abort the process."""
    for thread in tuple(_running):
        thread.join(_EXIT_SECONDS)


def _forget_threads() -> None:
    global _lock
    _lock = threading.Lock()
    if _running:
        _running.clear()
        _mute(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
