"""Reducing a list of numbers, as people and programs write it, to numbers between spaces on their own lines."""

import re

from lehr.formats.source import Source
from lehr.formats.tables.cells import SURELY_DECIMAL_COMMA

MAX_LINES = 100_000_000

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


def normalize(source: Source) -> tuple[bytes, bytes]:
    """Return the comments, and the data with decimal points and a line feed before and after every line."""
    text = source.text()
    if not text.isascii():
        text = re.sub(r"[^\S\r\n\t ]", " ", text).replace("−", "-")
    comments, data = _split_comments(b"\n%b\n" % text.encode())
    if data.count(b"\n") > MAX_LINES:
        raise source.error(f"the file has more than the limit of {MAX_LINES:,} lines")
    if (b",," in data or b";;" in data) and (gap := _EMPTY_CELL.search(data)):
        raise source.error("a cell is empty; write 0 if that is meant", data.count(b"\n", 0, gap.start()))
    return comments, _without_commas(data, source).translate(_SPACES)


def _split_comments(data: bytes) -> tuple[bytes, bytes]:
    """Return the text of the comments, one to a line, and the data with its line count unchanged."""
    comments = []
    for marker, pattern in _COMMENTS.items():
        if marker in data:
            comments += re.findall(pattern, data)[:1000]
            data = re.sub(pattern, b"" if marker == b"#" else b"\n", data)
    return b"\n".join(comments), data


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
