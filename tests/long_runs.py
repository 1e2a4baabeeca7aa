"""Means to interrupt a run, and to watch an executor."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor


class CountingPool(ThreadPoolExecutor):
    requests = 0

    def submit(self, *arguments):
        self.requests += 1
        return super().submit(*arguments)


def signal_at(monkeypatch, owner, method, calls, number=signal.SIGINT):
    """Returns a list with the arguments of every call that went through."""
    original, count, made = getattr(owner, method), itertools.count(), []

    def interrupted(*arguments):
        if next(count) in calls:
            signal.raise_signal(number)
        made.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupted)
    return made
