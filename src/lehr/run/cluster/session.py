"""Calling functions on an executor's workers as if they ran here: what they change there is changed here."""

import math
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from lehr.base.errors import InputError, RunWarning
from lehr.run.budget import now, set_clock
from lehr.run.cluster.broadcast import BroadcastCache
from lehr.run.cluster.executors import backend_of
from lehr.run.cluster.messages import GIVEN, Reply, Request, forget, pickled, serve, unpickled, with_broadcasts
from lehr.run.interrupt import is_stopping
from lehr.run.rounds import apply_to_each
from lehr.run.snapshots.memory import Packed, PatchSet, packed
from lehr.run.snapshots.reading import Reader
from lehr.run.snapshots.writing import Writer
from lehr.run.workers import split_evenly

_POLL_SECONDS = 0.02
_MOST_ATTEMPTS = 3
# A worker that is starting, or compiling, is waited for this long past a time limit.
_STARTING_SECONDS = 30.0
# Work is sent out if it takes this many times as long as sending it does.
_WORTH_SENDING = 2
# A slow spell must not keep work at home for good, so that time counts for half after so many of its length.
_HALF_LIFE = 50
# Short chunks even out items that differ in length, and lose little when the run stops.
_CHUNK_SECONDS, _CHUNK_OVERHEADS = 0.1, 10
_COUNTING_SECONDS = 1.0


@dataclass
class PendingJob:
    """A function that was sent to a worker. It has no `reply` if it was given up."""

    writer: Writer
    request: bytes = b""
    keys: set[str] = field(default_factory=set)
    attempts: int = 0
    reply: Reply | None = None


class ExecutorSession:
    """An executor, for the length of one call.

    Attributes:
        overhead: How much longer the latest sendings took than the work in them, or 0 before the first.
    """

    def __init__(self, executor: Any, parts: Mapping[str, Any], threads: int) -> None:
        self._backend, self._given = backend_of(executor, serve, threads), parts
        self._problem, self._call, self.broadcasts = pickled(self._given, {}), uuid.uuid4().hex, BroadcastCache()
        self._sent: frozenset[str] = frozenset()
        self._size, self._counted_at = 0, -math.inf
        self._broken = self._used = False
        self._lock = threading.Lock()
        self.overhead = self._item_seconds = self._measured_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The workers may be threads of this process.
        forget(self._call)

    def size(self) -> int:
        """How many functions can run at once. Workers may come and go."""
        if not self._broken and time.perf_counter() > self._counted_at + _COUNTING_SECONDS:
            try:
                size = self._backend.size()
            except Exception as error:
                self._give_up(error)
                return 0
            if not size and (self._size or self._counted_at < 0):
                warnings.warn("the executor has no workers; until it has, the run goes on here", RunWarning, 2)
            self._size, self._counted_at = size, time.perf_counter()
        return 0 if self._broken else self._size

    def is_worth(self, seconds: float) -> bool:
        """Whether to send out work that would take so long here."""
        age = (time.perf_counter() - self._measured_at) / (_HALF_LIFE * self.overhead) if self.overhead else 0
        return seconds > _WORTH_SENDING * self.overhead * 0.5**age and self.size() > 0

    def map(self, function: Callable[[Any], Any], items: Sequence[Any], seconds: float) -> list[Any]:
        """The results for the first items, which would together take `seconds` here.

        There are fewer than the items if the run is stopping, and none if they are better worked out here.
        """
        if len(items) < 2 or not self._lock.acquire(blocking=False):
            return []
        try:
            if not self.is_worth(seconds):
                return []
            seconds = max(seconds, len(items) * self._item_seconds)
            turns = math.ceil(seconds / max(_CHUNK_SECONDS, _CHUNK_OVERHEADS * self.overhead) / self._size)
            count = min(len(items), self._size * max(turns, 1))
            self.broadcasts.invalidate()
            jobs = self.send(
                [partial(apply_to_each, function, chunk) for chunk in split_evenly(items, count)], is_stopping
            )
        finally:
            self._lock.release()
        results: list[Any] = []
        for job in jobs:
            if job.reply is None:
                break
            results += job.reply.returned
            self._item_seconds = job.reply.busy / len(job.reply.returned)
        return results

    def send(
        self,
        functions: Sequence[Callable[[], Any]],
        stopping: Callable[[], bool],
        *,
        deadline: float = math.inf,
        effects: bool = False,
        compiles: bool = False,
    ) -> list[PendingJob]:
        """Call each function on some worker, and wait for all unless the run is `stopping` or the deadline passes.

        With `effects`, pass the jobs to `merge`. `compiles` says that the workers may not have run this code yet.
        """
        began = now()
        jobs = self._requests(functions, effects)
        fresh = {key for job in jobs for key in job.keys} - self._sent
        self._sent = self.broadcasts.live_keys | {GIVEN}
        pending: dict[futures.Future[bytes], PendingJob] = {}
        starting = compiles or GIVEN in fresh
        try:
            # An executor cannot address a worker, but one with nothing to do takes the next request.
            for k, job in enumerate(jobs):
                self._submit(job, job.keys & fresh if k < self._size else set(), pending)
            while pending and self.size() and not stopping() and now() <= deadline + _STARTING_SECONDS * starting:
                for future in futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    job = pending.pop(future)
                    if not self._receive(job, future) and not stopping():
                        starting = True
                        self._submit(job, job.keys, pending)
        finally:
            # Dask cannot cancel anything once its scheduler is gone.
            for future in () if self._broken else pending:
                future.cancel()
            self.broadcasts.wanted = {}
        self._account([job.reply for job in jobs if job.reply], now() - began, starting, not pending)
        return jobs

    def merge(self, jobs: Sequence[PendingJob]) -> Callable[[], None]:
        """Make here the changes that were made there, and return the means to take them back."""
        done = [(job.writer, job.reply) for job in jobs if job.reply]
        patches = [(writer.blocks[k], patch) for writer, reply in done for k, patch in reply.patches.items()]
        for block, _ in patches:
            self.broadcasts.invalidate(block)
        (patch_set := PatchSet(patches)).apply()
        undoings: list[Callable[[], None]] = [patch_set.undo]
        for writer, reply in done:
            blocks = [*writer.blocks, *(block.unpacked() for block in reply.blocks)]
            former = {k: writer.nodes[k] for k in reply.nodes if k < len(writer.nodes)}
            Reader(self._given, blocks, writer.objects, partial(unpickled, given=self._given)).read(reply.nodes, former)
            undoings.append(partial(Reader(self._given, blocks, writer.objects).read, former, reply.nodes))

        def undo() -> None:
            for undoing in undoings:
                undoing()

        return undo

    def _requests(self, functions: Sequence[Callable[[], Any]], effects: bool) -> list[PendingJob]:
        jobs = [PendingJob(Writer(self._given, partial(pickled, given=self._given))) for _ in functions]
        roots = [job.writer.write(function) for job, function in zip(jobs, functions, strict=True)]
        divided = self.broadcasts.divide([job.writer.blocks for job in jobs])
        live_keys = self.broadcasts.live_keys | {GIVEN}
        for job, root, blocks in zip(jobs, roots, divided, strict=True):
            job.keys = {GIVEN, *(block for block in blocks if isinstance(block, str))}
            job.request = pickle.dumps(Request(self._call, root, job.writer.nodes, blocks, live_keys, effects, now()))
        return jobs

    def _submit(self, job: PendingJob, keys: set[str], pending: "dict[futures.Future[bytes], PendingJob]") -> None:
        broadcasts: dict[str, bytes | Packed] = {
            key: self._problem if key == GIVEN else packed(self.broadcasts.wanted[key]) for key in keys
        }
        try:
            if not self._broken:
                pending[self._backend.submit(with_broadcasts(job.request, broadcasts))] = job
                self._used = True
        except Exception as error:
            if not self._used and not isinstance(error, futures.BrokenExecutor):
                raise InputError(f"the executor takes no work: {error}") from error
            self._give_up(error)

    def _receive(self, job: PendingJob, future: "futures.Future[bytes]") -> bool:
        """Whether the job is done. If not, its worker died or lacked broadcasts."""
        if (failure := futures.CancelledError() if future.cancelled() else future.exception()) is not None:
            if isinstance(failure, ImportError):
                raise InputError(f"the executor's workers cannot load Lehr; install it there ({failure})") from failure
            job.attempts += 1
            if job.attempts == _MOST_ATTEMPTS:
                self._give_up(failure)
            return False
        answer = pickle.loads(future.result())
        if isinstance(answer, BaseException):
            raise answer
        job.reply = answer
        return answer is not None

    def _account(self, replies: list[Reply], seconds: float, starting: bool, whole: bool) -> None:
        """A worker's starting and compiling count against a time limit no more than this process's do."""
        if replies:
            times = [reply.busy for reply in replies]
            spare = max(seconds - max(max(times), sum(times) / max(self._size, 1)), 0)
            idle = spare * whole if starting else min(max(reply.idle for reply in replies), spare)
            set_clock(now() - idle)
            self._measured_at = time.perf_counter()
            if whole and not starting:
                self.overhead += (spare - idle - self.overhead) / (3 if self.overhead else 1)

    def _give_up(self, error: BaseException) -> None:
        if not self._broken:
            self._broken = True
            warnings.warn(f"the executor failed, so the run goes on here: {error!r:.300}", RunWarning, 2)
