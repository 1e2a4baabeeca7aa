"""Writing files so that a reader finds the old contents or the new, never a part."""

import gzip
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lehr.run.errors import InputError


def check_outputs(paths: list[str], input_path: str) -> None:
    """Fail now, before there is work to lose, if a file cannot be written or would replace the input or another."""
    for path in paths:
        with _draft_of(path) as draft:
            if not draft:
                continue
            draft.touch(exist_ok=False)
        if _same_file(path, 0 if input_path == "-" else input_path):
            raise InputError(f"cannot write {path}: it is the input file")
        if _same_file(path, 1) or _same_file(path, 2):
            raise InputError(f"cannot write {path}: standard output or standard error already goes there")
        if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
            raise InputError(f"cannot write {path}: it is named for two outputs")


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a file atomically, keeping its permissions and any link to it. A name in `.gz` is gzipped."""
    if Path(path).suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    with _draft_of(path) as draft:
        if not draft:
            Path(path).write_bytes(data)
            return
        with draft.open("xb") as file:
            if Path(path).exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(os.path.realpath(path))


@contextmanager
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
        draft = Path(os.path.realpath(path)).with_name(f".lehr-{secrets.token_hex(8)}")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _same_file(path: str, other: str | int) -> bool:
    try:
        status = os.fstat(other) if isinstance(other, int) else Path(other).stat()
        return os.path.samestat(Path(path).stat(), status)
    except OSError:
        return False
