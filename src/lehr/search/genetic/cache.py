"""The fitness cache: a table from 64-bit fingerprints of chromosomes to their costs, in bounded memory.

Were two fingerprints ever to collide, a chromosome would get a cost that has been seen before. That cannot make it the
best, so the result stays true.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.numerics.random import scrambled
from lehr.search.scoring import Sheet

_SLOTS = 2**18
_PROBES = 8


class Cache(NamedTuple):
    """The table, and what the present generation wants from it.

    Attributes:
        words: The sheet's genes, eight bytes at a time.
        sources: For each slot, 1 more than the row whose score it awaits, or else 0.
        slots: For each row, its slot, and `twins` the row with the same genes that is scored for it, or −1.
    """

    words: NDArray[np.uint64]
    keys: NDArray[np.uint64]
    costs: NDArray[np.float64]
    sources: NDArray[np.int32]
    slots: NDArray[np.int64]
    twins: NDArray[np.int64]


def new_cache(sheet: Sheet, tables: int) -> Cache:
    """A cache for one of so many islands."""
    size, rows = max(_SLOTS >> max(tables.bit_length() - 4, 0), 1 << 10), len(sheet.rows)
    table = np.zeros(size, np.uint64), np.zeros(size), np.zeros(size, np.int32)
    return Cache(sheet.genes.view(np.uint64), *table, np.zeros(rows, np.int64), np.full(rows, -1))


@inline
def sift(cache: Cache, sheet: Sheet, count: int) -> int:
    """Leave only the new among the first `count` rows to be scored, and return how many they are."""
    kept = 0
    for row in sheet.rows[:count]:
        sheet.rows[kept] = row
        kept += _is_new(cache, sheet, row)
    return kept


@inline
def _is_new(cache: Cache, sheet: Sheet, row: int) -> Any:
    """Whether a row must be scored. If not, it has its cost, or will once `remember` has run."""
    key = scrambled(np.uint64(sheet.lengths[row]))
    for word in cache.words[row]:
        key = scrambled(key ^ word)
    key, mask = key | np.uint64(1), len(cache.keys) - 1
    slot = np.int64(key >> 32) & mask
    for _ in range(_PROBES):
        if cache.keys[slot] == key or not cache.keys[slot]:
            break
        slot = (slot + 1) & mask
    known = cache.keys[slot] == key
    if not known:
        cache.keys[slot], cache.sources[slot] = key, row + 1
    sheet.costs[row], cache.slots[row], cache.twins[row] = cache.costs[slot], slot, cache.sources[slot] - 1
    return not known


@inline
def remember(cache: Cache, sheet: Sheet, first: int, last: int) -> None:
    """Store the new costs of these rows, and give them to their twins."""
    for row in range(first, last):
        slot, twin = cache.slots[row], cache.twins[row]
        if twin >= 0:
            sheet.costs[row], cache.twins[row] = sheet.costs[twin], -1
            if cache.sources[slot] == row + 1:
                cache.costs[slot], cache.sources[slot] = sheet.costs[row], 0
