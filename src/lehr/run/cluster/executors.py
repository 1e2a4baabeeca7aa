"""`concurrent.futures`, Dask and Ray, as one way to submit a function and to count the workers."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future
from types import ModuleType
from typing import Any, NamedTuple

from lehr.base.errors import InputError
from lehr.run.budget import usable_cores

Function = Callable[[bytes], bytes]


class Backend(NamedTuple):
    submit: Callable[[bytes], "Future[bytes]"]
    size: Callable[[], int]


def backend_of(executor: Any, function: Function, threads: int) -> Backend:
    """`threads` is taken for the size of an executor that does not tell its own, if it is more than the cores here."""
    if dask := sys.modules.get("distributed"):
        # Dask's own `Executor` is a thin cover over a client.
        client = getattr(executor, "_client", None) if isinstance(executor, Executor) else executor
        if isinstance(client, dask.Client):
            return _dask(client, None if executor is client else executor, function)
    if isinstance(executor, ModuleType) and executor.__name__ == "ray":
        return _ray(executor, function)
    if not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor, a Dask Client, or the module ray after ray.init(), "
            f"not {executor!r:.80}"
        )
    size = getattr(executor, "_max_workers", None) or max(threads, usable_cores())
    return Backend(lambda request: executor.submit(function, request), lambda: size)


def _dask(client: Any, cover: Any, function: Function) -> Backend:
    """A user's own `cover` may hold the work to some workers or resources."""
    import dask

    if client.asynchronous or client.status != "running":
        raise InputError(f"executor must be a running, synchronous Dask Client, not {client!r}")
    executor = cover or client.get_executor()

    def submit(request: bytes) -> Any:
        # Dask would advise scattering the problem, but a scattered one is lost with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return executor.submit(function, request, pure=False)

    def size() -> int:
        if client.status != "running":
            raise ConnectionError("the Dask scheduler is gone")
        return int(client.scheduler_info(n_workers=0)["total_threads"])

    return Backend(submit, size)


def _ray(ray: Any, function: Function) -> Backend:
    if not ray.is_initialized():
        raise InputError("call ray.init() before passing ray as the executor")
    remote = ray.remote(function)
    return Backend(
        lambda request: remote.remote(request).future(), lambda: math.floor(ray.cluster_resources().get("CPU", 0))
    )
