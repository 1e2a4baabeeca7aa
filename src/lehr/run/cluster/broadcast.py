"""The large blocks that several tasks read, such as a model's couplings. A worker gets each once, and keeps it."""

import hashlib
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lehr.run.snapshots.memory import PAGE, Block, Packed, address_of, owner_of, packed

Place = tuple[int, int]


class BroadcastCache:
    """Knows a block by a digest of its contents, so one that has changed is simply another.

    Attributes:
        wanted: The live blocks behind the keys of the latest `divide`.
    """

    def __init__(self) -> None:
        self._keys: dict[Place, tuple[str, weakref.ref[Any]]] = {}
        self._valid: set[Place] = set()
        self.wanted: dict[str, Block] = {}

    @property
    def live_keys(self) -> frozenset[str]:
        """The keys of the blocks that still exist."""
        return frozenset(key for key, _ in self._keys.values())

    def invalidate(self, block: Block | None = None) -> None:
        """Note that this block, or any, may have changed."""
        if block is None:
            self._valid.clear()
        else:
            low, high = _place(block)
            self._valid = {place for place in self._valid if place[1] <= low or high <= place[0]}

    def divide(self, requests: Sequence[Sequence[Block]]) -> list[list[Packed | str]]:
        """For each block of each request, the block itself or its key."""
        self._keys = {place: entry for place, entry in self._keys.items() if entry[1]() is not None}
        self._valid &= self._keys.keys()
        readers = Counter(_place(block) for blocks in requests for block in blocks if len(block) >= PAGE)
        common = {place for place, count in readers.items() if count >= min(2, len(requests))}
        self.wanted = {}
        return [
            [self._key(block) if len(block) >= PAGE and _place(block) in common else packed(block) for block in blocks]
            for blocks in requests
        ]

    def _key(self, block: Block) -> str:
        if (place := _place(block)) not in self._valid:
            # Equal contents at another alignment are another broadcast.
            key = f"{hashlib.sha256(block.data).hexdigest()} {place[0] % PAGE}"
            self._keys[place] = key, weakref.ref(owner_of(block))
            self._valid.add(place)
        self.wanted[self._keys[place][0]] = block
        return self._keys[place][0]


def _place(block: Block) -> Place:
    return (low := address_of(block)), low + len(block)
