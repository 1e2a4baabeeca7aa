"""Ctrl-C as a request to stop, so that it cannot strike while a state is half updated."""

import signal
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Self

_stopping: ContextVar[Callable[[], bool]] = ContextVar("stopping", default=bool)


class _Abandoned(Exception):
    pass


def abandon_if_stopping() -> None:
    """Give up the present step if the run is ending. For steps too long to wait for, while no state has changed yet."""
    if _stopping.get()():
        raise _Abandoned


def unless_abandoned(work: Callable[[], None], stopping: Callable[[], bool]) -> None:
    """Do some work, within which `abandon_if_stopping` consults `stopping`."""
    token = _stopping.set(stopping)
    try:
        work()
    except _Abandoned:
        pass
    finally:
        _stopping.reset(token)


class Interrupt:
    """Within this context Ctrl-C sets `requested`. It also raises unless `deferred`, and always the second time.

    A program that handles SIGINT itself is left alone, as is a call from any thread but the main one.
    """

    def __init__(self) -> None:
        self.requested = False
        self.deferred = False
        self._installed = False

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._installed = True
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, *_: object) -> None:
        # The flag is set even when raising, because LLVM's callbacks swallow exceptions during compilation.
        repeated, self.requested = self.requested, True
        if repeated or not self.deferred:
            raise KeyboardInterrupt
