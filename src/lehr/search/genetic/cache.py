"""The fitness cache: a table from 64-bit fingerprints of chromosomes to their costs, in bounded memory.

Were two fingerprints ever to collide, a chromosome would get a cost that has been seen before. That cannot make it the
best, so the result stays true. Checkpoints hold the fingerprints, so their definition must not change.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.numerics.random import scrambled
from lehr.search.scoring import CandidateState

_SLOTS = 2**18
_PROBES = 8


class FitnessCacheState(NamedTuple):
    """The table, and what the present generation wants from it.

    Attributes:
        words: The buffer's genes, eight bytes at a time.
        sources: For each slot, 1 more than the row whose score it awaits, or else 0.
        slots: For each row, its slot, and `duplicates` the row with the same genes that is scored for it, or −1.
    """

    words: NDArray[np.uint64]
    keys: NDArray[np.uint64]
    costs: NDArray[np.float64]
    sources: NDArray[np.int32]
    slots: NDArray[np.int64]
    duplicates: NDArray[np.int64]


def new_cache(buffer: CandidateState, tables: int) -> FitnessCacheState:
    """A cache for one of so many islands."""
    size, rows = max(_SLOTS >> max(tables.bit_length() - 4, 0), 1 << 10), len(buffer.rows)
    table = np.zeros(size, np.uint64), np.zeros(size), np.zeros(size, np.int32)
    return FitnessCacheState(buffer.genes.view(np.uint64), *table, np.zeros(rows, np.int64), np.full(rows, -1))


def fill(cache: FitnessCacheState, keys: NDArray[np.uint64], costs: NDArray[np.float64]) -> None:
    """Put distinct fingerprints where `_is_new` will look for them, as far as there are slots."""
    for offset in range(_PROBES):
        slots = ((keys >> 32).astype(np.int64) + offset) % len(cache.keys)
        free = cache.keys[slots] == 0
        cache.keys[slots[free]] = keys[free]
        placed = cache.keys[slots] == keys
        cache.costs[slots[placed]] = costs[placed]
        keys, costs = keys[~placed], costs[~placed]


@inline
def drop_cached(cache: FitnessCacheState, buffer: CandidateState, count: int) -> int:
    """Leave only the new among the first `count` rows to be scored, and return how many they are."""
    kept = 0
    for row in buffer.rows[:count]:
        buffer.rows[kept] = row
        kept += _is_new(cache, buffer, row)
    return kept


@inline
def _is_new(cache: FitnessCacheState, buffer: CandidateState, row: int) -> Any:
    """Whether a row must be scored. If not, it has its cost, or will once `remember` has run."""
    key = scrambled(np.uint64(buffer.lengths[row]))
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
    buffer.costs[row], cache.slots[row], cache.duplicates[row] = cache.costs[slot], slot, cache.sources[slot] - 1
    return not known


@inline
def remember(cache: FitnessCacheState, buffer: CandidateState, first: int, last: int) -> None:
    """Store the new costs of these rows, and give them to their duplicates."""
    for row in range(first, last):
        slot, duplicate = cache.slots[row], cache.duplicates[row]
        if duplicate >= 0:
            buffer.costs[row], cache.duplicates[row] = buffer.costs[duplicate], -1
            if cache.sources[slot] == row + 1:
                cache.costs[slot], cache.sources[slot] = buffer.costs[row], 0
