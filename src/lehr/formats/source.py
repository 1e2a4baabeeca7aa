"""The contents of an input file, whether it is plain, compressed or standard input."""

import importlib
import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import webencodings  # type: ignore[import-untyped]

from lehr.base.errors import FileError, InputError, MissingExtraError

MAX_BYTES = 1 << 30
MAX_UNUSED = 2_000_000
NPY, ZIP = b"\x93NUMPY", b"PK\x03\x04"
# Each compression's module, and how its files begin.
_COMPRESSIONS = {
    "gzip": ("gzip", rb"\x1f\x8b"),
    "xz": ("lzma", rb"\xfd7zXZ\0"),
    "bzip2": ("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
}
_UNMEASURED_BYTES = 1 << 26
_HEAD_BYTES = 1 << 16
# Among all encodings, a short table's few accents would decide nothing.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class Source:
    """A file's name, for messages, and its uncompressed bytes."""

    name: str
    data: bytes

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Source":
        name = "standard input" if path == "-" else os.fsdecode(path)
        try:
            if path == "-":
                data = sys.stdin.buffer.read(MAX_BYTES + 1)
            else:
                with Path(name).open("rb") as file:
                    # A pipe has no size. Asking for the limit reserves that much address space.
                    size = os.fstat(file.fileno()).st_size
                    data = None if size > MAX_BYTES else file.read(-1 if size else MAX_BYTES + 1)
        except OSError as error:
            raise FileError(f"{name}: cannot be read: {error.strerror}") from error
        if data and len(data) <= MAX_BYTES:
            data = _decompressed(name, data)
        if data is None or len(data) > MAX_BYTES:
            raise FileError(f"{name}: the file holds more than the limit of {MAX_BYTES:,} bytes, uncompressed")
        return cls(name, data)

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    @cached_property
    def head(self) -> str:
        """The start of the file, decoded well enough to recognise a format by."""
        head: str = webencodings.decode(self.data[:_HEAD_BYTES], "utf-8")[0]
        return _with_line_feeds(head.replace("\0", ""))

    def archive(self) -> zipfile.ZipFile:
        """Open the file as a zip archive, unless its contents are over the limit."""
        archive = zipfile.ZipFile(io.BytesIO(self.data))
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise self.error(f"the archive holds more than the limit of {MAX_BYTES:,} bytes, uncompressed")
        return archive

    def decode(self) -> tuple[str, str]:
        """Return the text as it stands, and its encoding."""
        import chardet

        found = chardet.detect(self.data, max_bytes=len(self.data) + 1, include_encodings=_ENCODINGS)["encoding"]
        with self.blamed("text", UnicodeError):
            if found is None or "\0" in (text := self.data.decode(found)):
                raise self.error("this is neither UTF-8, UTF-16 or Windows-1252 text nor a workbook")
        return text, found

    def text(self, *, names: bool = False) -> str:
        """Return the text with line feeds for its line endings.

        Args:
            names: Whether letters matter, so that finding the encoding is worth its time. Otherwise it is UTF-8, or
                what the byte-order mark says, and other bytes, harmless in a comment, become U+FFFD.
        """
        text: str = self.decode()[0] if names else webencodings.decode(self.data, "utf-8")[0]
        if "\0" in text:
            raise self.error("this is neither UTF-8 or UTF-16 text nor a binary format that Lehr reads")
        return _with_line_feeds(text)

    def json(self) -> Any:
        text = self.text(names=True)
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise self.error(f"the JSON is damaged or cut short ({error.msg})", error.lineno) from error
        except (RecursionError, ValueError) as error:
            raise self.error("the JSON is nested too deeply or holds too long a number") from error

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(f"{self.name}, line {line}: {cause}" if line else f"{self.name}: {cause}")

    def check_size(self, variables: int, terms: int, line: int | None = None) -> None:
        """Refuse the size that a header claims, before anything is allocated for it."""
        from lehr.binary.problems import MAX_TERMS, MAX_VARIABLES

        for count, limit, unit in (variables, MAX_VARIABLES, "variables"), (terms, MAX_TERMS, "entries"):
            if not 0 <= count <= limit:
                raise self.error(f"the header claims {count:,} {unit}; the limit is {limit:,}", line)
        if variables > MAX_UNUSED + max(len(self.data), 2 * terms):
            cause = f"the header claims {variables:,} variables, but the file is far too short to use them"
            raise self.error(f"{cause}; at most {MAX_UNUSED:,} may be unused, so correct the header", line)

    @contextmanager
    def blamed(self, kind: str = "", damage: type[Exception] = InputError) -> Iterator[None]:
        """Name this file in the input errors of a block, and report `damage` as a broken file of this `kind`."""
        try:
            yield
        except (FileError, MissingExtraError):
            raise
        except InputError as error:
            raise self.error(str(error)) from error
        except damage as error:
            raise self.error(f"this is not a whole, valid {kind} file ({type(error).__name__}: {error})") from error


def suffix_of(name: str) -> str:
    """The extension that says what a file holds, in lower case."""
    return PurePath(re.sub(r"\.(gz|xz|bz2)$", "", name.lower())).suffix


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decompressed(name: str, data: bytes) -> bytes | None:
    """Return the contents of data that may be compressed, or None if they are over the limit."""
    kind = next((kind for kind, (_, magic) in _COMPRESSIONS.items() if re.match(magic, data)), None)
    if kind is None:
        return data
    try:
        # Python may be built without lzma or bz2, so neither is imported until a file needs it.
        with importlib.import_module(_COMPRESSIONS[kind][0]).open(io.BytesIO(data)) as file:
            contents: bytes = file.read(_UNMEASURED_BYTES)
            if len(contents) < _UNMEASURED_BYTES:
                return contents
            # Seeking discards what it decompresses, so a refusal costs no memory.
            if file.seek(MAX_BYTES + 1) > MAX_BYTES:
                return None
            file.seek(0)
            return bytes(file.read())
    except ImportError as error:
        raise FileError(f"{name}: this Python was built without {kind}; decompress the file first") from error
    except MemoryError:
        raise
    except Exception as error:
        raise FileError(f"{name}: the {kind} data is damaged or cut short ({error})") from error
