"""The memory behind arrays, as blocks of bytes. Only pages that hold something, or that changed, are stored or sent."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.vectors import CACHE_LINE, aligned_zeros

Block = NDArray[np.uint8]
# Pieces of a block, each with the place at which it starts.
Patch = list[tuple[int, bytes]]

PAGE = 4096


class Packed(NamedTuple):
    """A block that is zero but for its `patch`, and starts `lead` bytes into a cache line."""

    lead: int
    size: int
    patch: Patch

    def unpacked(self) -> Block:
        block = new_block(self.lead, self.size)
        for start, piece in self.patch:
            block[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
        return block


def packed(block: Block) -> Packed:
    return Packed(lead_of(block), len(block), patch_of(block))


def address_of(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


def lead_of(block: Block) -> int:
    return address_of(block) % CACHE_LINE


def new_block(lead: int, size: int) -> Block:
    return aligned_zeros((lead + size,), np.uint8)[lead:]


def copy_of(block: Block) -> Block:
    copy = new_block(lead_of(block), len(block))
    for start, stop in filled_ranges(block):
        copy[start:stop] = block[start:stop]
    return copy


def filled_ranges(block: Block, before: Block | None = None) -> list[tuple[int, int]]:
    """The starts and stops of the runs of pages that differ from `before`, or from zero."""
    whole = len(block) // PAGE * PAGE
    tail = block[whole:].tobytes() != (bytes(len(block) - whole) if before is None else before[whole:].tobytes())
    if not whole:
        return [(0, len(block))] * tail
    pages = block[:whole].view(np.uint64).reshape(-1, PAGE // 8)
    if before is None:
        differing = pages.max(axis=1) > 0
    else:
        differing = (pages != before[:whole].view(np.uint64).reshape(pages.shape)).any(axis=1)
    edges = np.flatnonzero(np.diff(np.concatenate([[False], differing, [tail, False]])))
    return [(start, stop) for start, stop in np.minimum(edges * PAGE, len(block)).reshape(-1, 2).tolist()]


def patch_of(block: Block, before: Block | None = None) -> Patch:
    return [(start, block[start:stop].tobytes()) for start, stop in filled_ranges(block, before)]


class PatchSet:
    """Patches for live memory, which can be taken back. Each was made from the memory as it is now.

    Two tasks may write to different entries of one page, so each patch sets only the bytes that it changed.
    """

    def __init__(self, patches: Iterable[tuple[Block, Patch]]) -> None:
        self._pieces = [
            (live := block[start : start + len(piece)], live.tobytes(), piece)
            for block, patch in patches
            for start, piece in patch
        ]

    def apply(self) -> None:
        for live, old, new in self._pieces:
            fresh = np.frombuffer(new, np.uint8)
            np.copyto(live, fresh, where=True if live.tobytes() == old else fresh != np.frombuffer(old, np.uint8))

    def undo(self) -> None:
        for live, old, _ in self._pieces:
            live[:] = np.frombuffer(old, np.uint8)


class _Span:
    """Live bytes, for NumPy to look into. It keeps the arrays that own them alive."""

    def __init__(self, low: int, high: int, owners: list[NDArray[Any]]) -> None:
        self.__array_interface__ = {"data": (low, False), "shape": (high - low,), "typestr": "|u1", "version": 3}
        self.owners = owners


def owner_of(block: Block) -> NDArray[Any]:
    """The array that lives for as long as the memory of a block that `locate` found."""
    array: Any = block.base.owners[0] if isinstance(block.base, _Span) else block
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array  # type: ignore[no-any-return]


def locate(arrays: Sequence[NDArray[Any]], blocks: list[Block]) -> list[tuple[int, int]]:
    """The block and the offset of each array, none of them empty. Blocks are added for those that lie in none."""
    known = sorted((address_of(block), index) for index, block in enumerate(blocks))
    places, strays = [(0, 0)] * len(arrays), []
    for k, array in enumerate(arrays):
        low, high = np.lib.array_utils.byte_bounds(array)
        start, index = known[bisect.bisect(known, (low, len(blocks))) - 1] if known else (high, 0)
        if start <= low and high <= start + len(blocks[index]):
            places[k] = index, address_of(array) - start
        else:
            strays.append((low, high, k))
    groups: list[tuple[list[int], list[int]]] = []
    for low, high, k in sorted(strays):
        if not groups or low >= groups[-1][0][1]:
            groups.append(([low, high], []))
        bounds, members = groups[-1]
        bounds[1] = max(bounds[1], high)
        members.append(k)
    for (low, high), members in groups:
        for k in members:
            places[k] = len(blocks), address_of(arrays[k]) - low
        blocks.append(np.asarray(_Span(low, high, [arrays[k] for k in members])))
    return places
