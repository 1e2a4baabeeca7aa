"""Lines of numbers, parsed in bulk. Only a failure is traced back to its line.

Unlike a `Table`, this makes no Python object for a cell, as a problem may have hundreds of millions of them.
"""

import contextlib
import io
import itertools
import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import FileError
from lehr.formats.source import Source
from lehr.formats.tables.cells import SURELY_DECIMAL_COMMA, is_missing

_NUMBER = re.compile(rb"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_YEAR = re.compile(rb"(19|20)\d\d")
_MAX_TITLES = 20
_STREAM_BYTES = 1 << 20
_MAX_LINES = 100_000_000

_SPACES = bytes.maketrans(b';"' + bytes(range(10)) + bytes(range(11, 32)), b" " * 33)
_COMMENTS = {
    # 1.#INF, #N/A and the like are values gone wrong, and must not pass for comments.
    b"#": rb"#(?<![\d.]#)(?!N/A|(?:DIV/0|VALUE|REF|NUM|NULL)!|NAME\?).*",
    b"%": rb"\n *%.*",
    b"//": rb"\n *//.*",
    b"c": rb"\n *c(?:[ \t].*)?(?=\n)",
}
_EMPTY_CELL = re.compile(rb"\d[,;]{2,}+[-+.\d]")
_LINE_WITH_COMMA = re.compile(rb'\n[ \t;"]*+[-+]?\d[^\n,]*+(?<=\d),\d.*')
_LINE_WITH_POINT = re.compile(rb'\n[ \t;"]*+[-+]?\d[^\n.]*+\.')
_OTHER_SEPARATOR = re.compile(rb'\d"?[ \t;]++"?[-+]?\d')
_SURELY_DECIMAL = re.compile(SURELY_DECIMAL_COMMA.encode())


class NumberRows:
    """The lines of a text file that hold data, counted from 0 without comments, blank lines and titles."""

    def __init__(self, source: Source, *, titles: bool = True) -> None:
        self.source = source
        self._data = _normalize(source)
        codes = np.frombuffer(self._data, np.uint8)
        starts = np.flatnonzero(codes == ord("\n"))
        filled = np.maximum.reduceat(codes, starts) > ord(" ")
        self._starts = np.append(starts[filled], len(codes))
        self.headings: list[bytes] = []
        """The words of the last title above the data."""
        for _ in range(_MAX_TITLES if titles else 0):
            if not len(self) or not _is_title(self.fields(0)):
                break
            self.headings, self._starts = self.fields(0), self._starts[1:]
        if not len(self):
            raise source.error("the file holds no numbers")

    def __len__(self) -> int:
        return len(self._starts) - 1

    def fields(self, row: int) -> list[bytes]:
        return self._span(row, row + 1).split()

    def width(self, row: int) -> int:
        return len(self.fields(row)) if row < len(self) else 0

    def line(self, row: int) -> int:
        return self._data.count(b"\n", 0, self._starts[row] + 1)

    def error(self, row: int, cause: str) -> FileError:
        return self.source.error(cause, self.line(row))

    def counts(self, row: int, layout: str) -> list[int]:
        """Read a header of whole numbers. `layout` names its fields, with _ for one that is ignored."""
        fields, names = self.fields(row), layout.split()
        wanted = [field for field, name in zip(fields, names, strict=False) if name != "_"]
        if len(fields) != len(names) or not all(re.fullmatch(rb"\+?\d{1,99}(\.\d*)?(e\+?\d\d?)?", f) for f in wanted):
            raise self.error(row, f"expected the counts '{layout.strip('_ ')}', found {_quote(b' '.join(fields))}")
        counts = [Decimal(field.decode()) for field in wanted]
        if any(count != int(count) for count in counts):
            raise self.error(row, f"counts must be whole numbers, found {_quote(b' '.join(fields))}")
        return [int(count) for count in counts]

    def table(self, first: int, stop: int, width: int) -> NDArray[Any]:
        """Parse rows of `width` finite numbers, as int64 wherever float64 would round a whole number."""
        if first == stop:
            return np.empty((0, width), np.int64)
        digits_only = not self._span(first, stop).translate(None, b"0123456789+- \n")
        dtype = np.int64 if digits_only else np.float64
        table = self._parse(first, stop, width, dtype)
        if table is None:
            raise self._first_error(first, stop, width, dtype)
        if not digits_only and 2**53 <= np.abs(table).max() < 2**63 and np.all(table == np.rint(table)):
            return np.loadtxt(io.BytesIO(self._span(first, stop)), np.int64, converters=_nearest_integer, ndmin=2)
        return table

    def stream(self) -> NDArray[np.float64]:
        """Parse every number in turn, however they are spread over the lines. They need not be finite."""
        cuts = np.unique(np.searchsorted(self._starts, np.arange(0, self._starts[-1], _STREAM_BYTES))).tolist()
        return np.concatenate([self._stream(*rows) for rows in itertools.pairwise([*cuts, len(self)])])

    def _stream(self, first: int, stop: int) -> NDArray[np.float64]:
        span = self._span(first, stop)
        with contextlib.suppress(ValueError):
            # Python would read 1_000 as a thousand.
            if b"_" not in span:
                return np.array(span.split(), np.float64)
        fields = ((row, field) for row in range(first, stop) for field in self.fields(row))
        row, field = next((row, field) for row, field in fields if not _NUMBER.fullmatch(field))
        raise self.error(row, f"{_quote(field)} is not a number")

    def _span(self, first: int, stop: int) -> bytes:
        return self._data[self._starts[first] : self._starts[stop]]

    def _parse(self, first: int, stop: int, width: int, dtype: type) -> NDArray[Any] | None:
        try:
            table: NDArray[Any] = np.loadtxt(
                io.BytesIO(self._span(first, stop)), dtype, None, encoding="utf-8", ndmin=2
            )
        except ValueError:
            return None
        # NumPy before 2.3 casts an overflowing integer to either end of the range.
        bound = 2**63 - 1 if dtype is np.int64 else np.inf
        return table if table.shape[1] == width and -bound < table.min() <= table.max() < bound else None

    def _first_error(self, first: int, stop: int, width: int, dtype: type) -> FileError:
        while stop - first > 1:
            middle = (first + stop) // 2
            first, stop = (first, middle) if self._parse(first, middle, width, dtype) is None else (middle, stop)
        fields = self.fields(first)
        for field in fields:
            if not _NUMBER.fullmatch(field):
                hint = "; a comment must start with #" if field is fields[0] and field[:1] != b"#" else ""
                return self.error(first, f"{_quote(field)} is not a number{hint}")
            if not np.isfinite(float(field)):
                return self.error(first, f"{_quote(field)} is not a finite number")
        if len(fields) == width:
            return self.error(first, "a whole number does not fit 64 bits; write it with a decimal point to round it")
        cut = "; the file looks cut short" if stop == len(self) and len(fields) < width else ""
        return self.error(first, f"expected {width} numbers, found {len(fields)}{cut}")


def _is_title(fields: list[bytes]) -> bool:
    """A title starts with a word and is mostly words and years, unlike an edge between names, such as `a b 1`."""
    numeric = [bool(_NUMBER.fullmatch(field)) for field in fields]
    first = fields[0].decode(errors="replace")
    # A shorter word is more likely a vertex's name or a mistyped number.
    if not numeric[0] and sum(map(str.isalpha, first)) >= 3 and not is_missing(first) and sum(numeric) == 1:
        numeric = [number and not _YEAR.fullmatch(field) for number, field in zip(numeric, fields, strict=True)]
    return not numeric[0] and 2 * sum(numeric) < len(fields) and numeric != [False, False, True]


def _nearest_integer(field: str) -> int:
    return round(Decimal(field))


def _quote(field: bytes) -> str:
    return repr(field[:40].decode(errors="replace"))


def _normalize(source: Source) -> bytes:
    """Return the data with decimal points, spaces between numbers and line feeds around lines."""
    text = source.text()
    if not text.isascii():
        text = re.sub(r"[^\S\r\n\t ]", " ", text).replace("−", "-")
    data = b"\n%b\n" % text.encode()
    for marker, pattern in _COMMENTS.items():
        if marker in data:
            data = re.sub(pattern, b"" if marker == b"#" else b"\n", data)
    if data.count(b"\n") > _MAX_LINES:
        raise source.error(f"the file has more than the limit of {_MAX_LINES:,} lines")
    if (b",," in data or b";;" in data) and (gap := _EMPTY_CELL.search(data)):
        raise source.error("a cell is empty; write 0 if that is meant", data.count(b"\n", 0, gap.start()))
    return _without_commas(data, source).translate(_SPACES)


def comments_of(source: Source) -> list[str]:
    """The text of every comment, without its marker."""
    data = b"\n%b\n" % source.text().encode()
    found = ((marker, re.findall(pattern, data)) for marker, pattern in _COMMENTS.items() if marker in data)
    return [comment.strip().lstrip(marker).decode().strip() for marker, comments in found for comment in comments]


def _without_commas(data: bytes, source: Source) -> bytes:
    """Commas are decimal marks when their line is separated by something else, and otherwise separators."""
    sample = _LINE_WITH_COMMA.search(data) if b"," in data else None
    if not sample or not _OTHER_SEPARATOR.search(sample[0]):
        return data.replace(b",", b" ")
    if _LINE_WITH_POINT.search(data) or not _SURELY_DECIMAL.search(data, sample.start()):
        raise source.error(
            "a comma here may mark decimals or thousands; write numbers with a decimal point and no grouping",
            data.count(b"\n", 0, sample.start() + 1),
        )
    return data.replace(b",", b".")
