"""Sniffing a file's first lines, to choose its format without the cost of reading it as a table."""

import itertools
import re

from lehr.formats.source import Source
from lehr.formats.tables.delimited import DELIMITERS
from lehr.formats.tables.table import MAX_TITLE_ROWS, name_key

_MAX_CELLS = 1000
_COMMENT = re.compile(r"\s*+(#(?![,;\t])|%|//|c )")
_DELIMITER = re.compile(f"[{DELIMITERS}]")
# Numbers have an e, and may have a remark after them.
_WORD = re.compile(r"[^#]*?[^\W\deE]")


def first_rows(source: Source) -> list[list[str]]:
    """The rough cells of the first lines that are not blank or comments. Spaces separate where nothing else does."""
    return [
        (_DELIMITER.split(line) if _DELIMITER.search(line) else line.split())[:_MAX_CELLS]
        for line in _first_lines(source)
    ]


def headers(source: Source) -> list[list[str]]:
    """The rows that may be a header, as `name_key` spells them: those with words, and a row below that is as long."""
    rows = first_rows(source)
    return [
        list(map(name_key, row))
        for row, below in itertools.zip_longest(rows, rows[1:])
        if any(map(_WORD.match, row)) and (below is None or len(below) >= min(sum(map(bool, row)), 4))
    ]


def has_words_throughout(source: Source) -> bool:
    """Whether this is delimited text in which no line is only numbers, unlike every format of binary problems."""
    lines = _first_lines(source)
    return len(lines) > 1 and bool(_DELIMITER.search(lines[-1])) and all(map(_WORD.match, lines))


def has_delimited_words(source: Source, count: int) -> bool:
    """Whether a line has this many cells of words, with something other than spaces between them."""
    rows = map(_DELIMITER.split, _first_lines(source))
    return count > 1 and any(
        sum(bool(_WORD.match(cell)) or cell in ("e", "E") for cell in row) == count for row in rows
    )


def has_named_rows(source: Source) -> bool:
    """Whether names begin the rows, or numbers do under an empty corner, as a data frame's index does."""
    rows = [row for row in first_rows(source) if len(row) > 1]
    if len(rows) < 2 or not rows[-1][0].strip():
        return False
    return all(_WORD.match(row[0]) for row in rows[-2:]) or any(
        not row[0].strip() and all(row[1:]) for row in rows[:-1]
    )


def _first_lines(source: Source) -> list[str]:
    lines = (line.replace('"', "") for line in source.head.split("\n") if not _COMMENT.match(line))
    return list(itertools.islice((line for line in lines if line.strip(f" {DELIMITERS}")), MAX_TITLE_ROWS))
