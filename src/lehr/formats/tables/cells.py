"""What the text of a cell means: a number, a name, a missing value, or something that a spreadsheet would run."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

MISSING = frozenset({"", "-", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "none", "null"})
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# A comma cannot mark thousands after a lone zero, or unless three digits follow.
SURELY_DECIMAL_COMMA = r"\D0,\d|\d{4},\d|,(?!\d{3}[^\deE])\d"

_NUMBER = re.compile(r"\s*+[-+−]?[.,]?\d(?:[.,' \xa0\u202f]?\d)*+[.,]?(?:[eE][-+]?\d++)?\s*+")
_SPACE_IN_THOUSANDS = re.compile(r"(?<=\d)[' \xa0\u202f](?=\d{3}(?!\d))")
# Dates, such as 1.5.2024, show nothing.
_SURELY_DECIMAL_POINT = r"\0[-+−]?(?:0\.\d++|\d++\.(?:\d\d?|\d{4,}+))\0"
_GROUPING_COMMA = re.compile(r",\d++,|,\d{3}\.")
_NOT_GROUPED = r"\D0\.|\d{4}|\.(?!\d{3}\s*+\0)"


class CellError(Exception):
    """The cell at `place` cannot be used. Whoever knows its line and column turns this into an input error."""

    def __init__(self, place: int, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, whichever its decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def float_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return math.nan


def as_written(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def is_text(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def kept_as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and is_text(cell) else cell


def without_guard(cell: str) -> str:
    """Undo `kept_as_text`."""
    return cell[1:] if cell.startswith("'") and cell.startswith(FORMULA_STARTS, 1) else cell


def in_plain_spelling(cells: list[str], *, small: bool = False, commas: bool = False) -> list[str]:
    """Respell numbers with a decimal point and no grouping. The cells share one decimal mark, which they must show.

    Args:
        cells: The numbers as they were written.
        small: Whether they are known to be under a thousand, so that a comma can only mark decimals.
        commas: Whether other numbers of the same file have decimal commas.
    """
    # No cell holds a NUL, so each step can be one pass over one string.
    written = "\0".join(["", *cells, ""])
    text = written.replace("−", "-")
    if any(space in text for space in "' \xa0\u202f"):
        text = _SPACE_IN_THOUSANDS.sub("", text)
    if commas and not small and "." in text and "," not in text and not re.search(_NOT_GROUPED, text):
        raise _cell_error(
            text, text.index("."), "has a point that may mark thousands, as other columns have decimal commas"
        )
    text = _with_decimal_points(text, small or commas)
    return cells if text == written else text.split("\0")[1:-1]


def show_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether some of these cells can only have a decimal comma, and none can only have a decimal point."""
    text = "\0".join(["", *(cell for cell in cells if is_number(cell) and not _GROUPING_COMMA.search(cell)), ""])
    return bool(re.search(SURELY_DECIMAL_COMMA, text)) and not re.search(_SURELY_DECIMAL_POINT, text)


def refuse_thousands_points(cells: Sequence[str]) -> None:
    """Where decimal commas are the custom, 1.400 beside 28 may be the larger, unless another number rules that out."""
    text = "\0".join(["", *cells, ""])
    if (
        "." in text
        and "," not in text
        and re.search(r"\0[-+]?[1-9]\d{0,2}\0", text)
        and not re.search(_NOT_GROUPED, text)
    ):
        cause = "has a point that may mark decimals or thousands; use decimal commas, or no grouping"
        raise CellError(text.count("\0", 0, text.index(".")) - 1, cause)


def _with_decimal_points(text: str, small: bool) -> str:
    if "," not in text:
        return text
    if re.search(r",\d{3}(?:,\d{3}|\.\d)", text):
        return _ungrouped(text, ",")
    if "." in text and re.search(r"\.\d{3}(?:\.\d{3}|,\d)", text):
        text, small = _ungrouped(text, "."), True
    comma = re.search(r",(?<=\d,)\d", text)
    if comma and (point := re.search(r"\.\d", text)):
        raise _cell_error(
            text, max(comma.start(), point.start()), "mixes with numbers that have the other decimal mark"
        )
    if comma and not small and not re.search(SURELY_DECIMAL_COMMA, text):
        raise _cell_error(text, comma.start(), "has a comma that may mark decimals or thousands")
    return text.replace(",", ".")


def _ungrouped(text: str, mark: str) -> str:
    grouped = rf"\0\s*+[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})++(?!\d)"
    return re.sub(grouped, lambda number: number[0].replace(mark, ""), text)


def _cell_error(text: str, position: int, cause: str) -> CellError:
    return CellError(text.count("\0", 0, position) - 1, f"{cause}; write numbers with a decimal point and no grouping")


def as_id(text: str) -> int | None:
    """The whole number that this spells, perhaps as 007, 7.0 or 7.00e+00."""
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{1,15}\.[0-9]*(e\+?[0-9]{1,2})?", text) and float(text).is_integer():
        return int(float(text))
    return None


def as_labels(names: list[str]) -> Sequence[Hashable]:
    """Names that are all different whole numbers, plainly written, are ids."""
    if all(re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", name) for name in names):
        ids = [int(name.removesuffix(".0")) for name in names]
        if len({*ids}) == len(ids):
            return ids
    return names


def normalized_name(name: object) -> str:
    """A name without what typists vary: letter case, spacing, and forms of accents and quotes."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold().replace("\u2019", "'")
