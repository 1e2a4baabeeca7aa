"""What `--checkpoint` and `--cluster` set up for the length of a command."""

import contextlib
import logging
import signal
import warnings
from collections.abc import Iterator
from typing import Any

import click

from lehr.base.errors import InputError, RunWarning, require
from lehr.cli.report import warn

_CONNECTING_SECONDS = 10


def checkpoint_path(ctx: click.Context, _: object, path: str | None) -> str | None:
    if path == "-":
        raise click.BadParameter("a checkpoint is read back, so it must be a file")
    if path is not None:
        ctx.with_resource(_plain_warnings())
        ctx.with_resource(_sigterm_as_ctrl_c())
    return path


def dask_client(ctx: click.Context, _: object, address: str | None) -> Any:
    if address is None:
        return None
    distributed = require("distributed", "dask")
    if not address.strip():
        raise InputError("--cluster needs the address of a Dask scheduler, such as tcp://scheduler:8786")
    # Dask would log a traceback for a lost scheduler, which has one line of ours.
    for name in "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    ctx.with_resource(_plain_warnings())
    ctx.call_on_close(client.close)
    return client


@contextlib.contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Then the best so far is written too."""
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, former)


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings(action="always", category=RunWarning):
        warnings.showwarning = lambda message, *_: warn(str(message))
        yield
