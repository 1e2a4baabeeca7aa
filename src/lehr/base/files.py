"""Writing files so that a reader finds the old contents or the new, never a part."""

import bz2
import contextlib
import gzip
import hashlib
import lzma
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from lehr.base.errors import InputError

_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=3),
}


def check_outputs(paths: list[str], input_path: str) -> None:
    """Fail now, before there is work to lose, if a file cannot be written or would replace the input or another."""
    for path in paths:
        if not check_writable(path):
            continue
        if _same_file(path, 0 if input_path == "-" else input_path):
            raise InputError(f"cannot write {path}: it is the input file")
        if _same_file(path, 1) or _same_file(path, 2):
            raise InputError(f"cannot write {path}: standard output or standard error already goes there")
        if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
            raise InputError(f"cannot write {path}: it is named for two outputs")


def check_writable(path: str | os.PathLike[str]) -> bool:
    """Raise an error unless `path` can be written. The result is false for a pipe or a device."""
    with _draft_of(path) as draft:
        if draft:
            draft.touch(exist_ok=False)
        return draft is not None


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Like `replacing`, but what is written is compressed if the name ends in `.gz`, `.bz2` or `.xz`."""
    compressing = _COMPRESSORS.get(Path(path).suffix.lower(), contextlib.nullcontext)
    with replacing(path) as file, compressing(file) as stream:
        yield stream


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, keeping its permissions and any link to it."""
    with _draft_of(path) as draft:
        if not draft:
            with Path(path).open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            if Path(path).exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(os.path.realpath(path))


def existing(path: object) -> str | None:
    """The real path of a file, if it is there."""
    return os.path.realpath(path) if isinstance(path, str | os.PathLike) and Path(path).exists() else None


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Clear up after a process that was killed while it replaced this file."""
    with contextlib.suppress(OSError):
        for draft in Path(os.path.realpath(path)).parent.glob(f"{_draft_prefix(path)}*"):
            draft.unlink()


@contextlib.contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[Path | None]:
    """Lend an unused name beside `path`, or None for a pipe or device, which must be written in place."""
    target = Path(path)
    try:
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise InputError(f"cannot write {path}: it names a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        if target.exists() and not target.is_file():
            yield None
            return
        draft = Path(os.path.realpath(path)).with_name(_draft_prefix(path) + secrets.token_hex(8))
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _draft_prefix(path: str | os.PathLike[str]) -> str:
    return f".lehr-{hashlib.sha256(os.fsencode(Path(os.path.realpath(path)).name)).hexdigest()[:16]}-"


def _same_file(path: str, other: str | int) -> bool:
    try:
        status = os.fstat(other) if isinstance(other, int) else Path(other).stat()
        return os.path.samestat(Path(path).stat(), status)
    except OSError:
        return False
