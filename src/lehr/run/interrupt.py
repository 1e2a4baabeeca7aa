"""Ctrl-C as a request to stop, so that it cannot strike while a state is half updated."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

_stopping: ContextVar[Callable[[], bool]] = ContextVar("stopping", default=bool)


class _Abandoned(Exception):
    pass


def is_stopping() -> bool:
    """Whether Ctrl-C or the time limit has ended the run that this thread is working for."""
    return _stopping.get()()


def abandon_if_stopping() -> None:
    """Give up the present step if the run is ending. For steps too long to wait for, while no state has changed yet."""
    if is_stopping():
        raise _Abandoned


@contextmanager
def stoppable(stopping: Callable[[], bool]) -> Iterator[None]:
    """Within this context `is_stopping` consults `stopping`, and an abandoned step ends quietly."""
    token = _stopping.set(stopping)
    try:
        yield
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
