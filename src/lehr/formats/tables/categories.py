"""What a column of cells holds: which are missing, and whether the rest are categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.formats.tables.cells import is_missing, is_number, without_guard

MAX_CATEGORIES, MAX_NUMBERS = 256, 32

Key = str | Decimal
# Up to this many values are a scale or a short list, even if most are seen once.
_FEW = 10
# As often a category as a gap.
_DOUBTFUL = frozenset({"none", "-", "."})
_ANSWERS = frozenset({"y", "n", "yes", "no", "t", "f", "true", "false"})
_TICKS = frozenset("x✓✔*")


class Column(NamedTuple):
    """A column's cells as categories.

    Attributes:
        codes: Each cell's category, or −1 where it is missing.
        values: Each category in its commonest spelling.
        origins: For each category, a row that spells it so.
        gaps: The spellings that were taken as missing.
        obstacle: Why the cells are no categories, if they are not. Then `codes` only tell which are missing.
    """

    codes: NDArray[np.int16]
    values: list[str]
    origins: list[int]
    gaps: set[str]
    obstacle: str


def key_of(cell: str) -> Key:
    """What spellings of one value share, but for letter case. 1, +1 and 1.0 are one number, and 007 is text."""
    text = unicodedata.normalize("NFC", " ".join(without_guard(cell.strip()).split()))
    if is_number(text) and not re.match(r"0\d", text):
        try:
            return Decimal(text.replace(",", ".").replace("−", "-"))
        except InvalidOperation:
            pass
    return text


def folded(key: Key) -> Key:
    return key.casefold() if isinstance(key, str) else key


def read_column(cells: list[str], missing: Sequence[str]) -> Column:
    """`missing` replaces the usual spellings of a missing value, if it is given. An empty cell always is one."""
    counts = Counter(cells)
    # So many spellings cannot be categories, and need not be parsed.
    crowded = len(counts) > 8 * MAX_CATEGORIES and not missing
    keys: dict[str, Key] = {cell: cell.strip() if crowded else key_of(cell) for cell in counts}
    absent = {"", *(folded(key_of(each)) for each in missing)} if missing else _absent(set(keys.values()))
    gaps = {cell for cell, key in keys.items() if folded(key) in absent}
    keys = {cell: key for cell, key in keys.items() if cell not in gaps}
    # Where case is all that differs, as in AA, Aa and aa, it must matter.
    if len(set(map(folded, keys.values()))) > 1:
        keys = {cell: folded(key) for cell, key in keys.items()}
    totals: Counter[Key] = Counter()
    for cell, key in keys.items():
        totals[key] += counts[cell]
    obstacle = _obstacle(totals, len(cells))
    commonest = {} if obstacle else {keys[cell]: cell for cell, _ in counts.most_common()[::-1] if cell in keys}
    order = sorted(commonest, key=lambda key: (isinstance(key, str), key))
    numbers = {key: number for number, key in enumerate(order)}
    codes = {cell: numbers.get(key, 0) for cell, key in keys.items()} | dict.fromkeys(gaps, -1)
    return Column(
        np.fromiter(map(codes.__getitem__, cells), np.int16, len(cells)),
        [without_guard(commonest[key].strip()) for key in order],
        [cells.index(commonest[key]) for key in order],
        {cell.strip() for cell in gaps},
        obstacle,
    )


def _absent(keys: Collection[Key]) -> set[Key]:
    """The spellings that mean a missing value here. In doubt a cell is a value, because a gap gets overwritten."""
    absent: set[Key] = {key.casefold() for key in keys if isinstance(key, str) and is_missing(key)}
    rest = [key for key in keys if folded(key) not in absent]
    values = set(map(folded, rest))
    numeric = all(isinstance(key, Decimal) for key in values)
    # Where there is already a word for "no" or for zero, "none" is not another.
    has_no = values <= _ANSWERS or (numeric and not values.isdisjoint({0, -1}))
    if len(values) < 2 or not has_no:
        absent -= _DOUBTFUL - ({"."} if numeric else set())
    if "NA" in keys and len(values) > 1 and not has_no and all(re.fullmatch("[A-Z]{2}", str(key)) for key in rest):
        absent.discard("na")
    return absent


def _obstacle(totals: Counter[Key], rows: int) -> str:
    kinds, given = len(totals), totals.total()
    if not kinds:
        return "no values"
    if kinds == 1 and (2 * given < rows or (given < rows and str(*totals).casefold() in _TICKS)):
        return "one value, where an empty cell may mean no"
    if kinds <= 2:
        return ""
    numbers = [key for key in totals if isinstance(key, Decimal)]
    if any(number != number.to_integral_value() for number in numbers) and 2 * len(numbers) > kinds:
        return "measurements or grey values"
    if kinds == given or (kinds > _FEW and 2 * kinds > given):
        return "identifiers, measurements or free text"
    scattered = len(numbers) == kinds and float(max(numbers)) - float(min(numbers)) > MAX_NUMBERS
    if len(numbers) > MAX_NUMBERS or (scattered and 2 * list(totals.values()).count(1) > kinds):
        return "measurements or grey values"
    return f"more than {MAX_CATEGORIES} different values" if kinds > MAX_CATEGORIES else ""
