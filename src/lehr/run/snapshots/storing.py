"""A snapshot as two members of an archive, which only the code that wrote them may read."""

import functools
import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lehr.run.snapshots.memory import Block, filled_ranges, lead_of, new_block
from lehr.run.snapshots.reading import Reader
from lehr.run.snapshots.writing import Writer

NODES, MEMORY = "state.json", "memory"
_PIECE = 2**22


@functools.cache
def code_digest() -> str:
    """Of all of Lehr's source, since a change anywhere may give an attribute or an array another meaning."""
    package = Path(__file__).parents[2]
    files = sorted(package.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


class Snapshot:
    """A view of live state, which must not change until it is written."""

    def __init__(self, state: Any, parts: Mapping[str, Any]) -> None:
        self._writer = Writer(parts)
        self._root = self._writer.write(state)
        self._layout = [(lead_of(block), len(block), filled_ranges(block)) for block in self._writer.blocks]

    @property
    def size(self) -> int:
        return sum(stop - start for *_, filled in self._layout for start, stop in filled)

    def write(self, archive: zipfile.ZipFile) -> None:
        archive.writestr(NODES, json.dumps({"root": self._root, "nodes": self._writer.nodes, "blocks": self._layout}))
        with archive.open(MEMORY, "w", force_zip64=True) as memory:
            for piece in _filled_pieces(self._writer.blocks, self._layout):
                memory.write(piece)


def read_snapshot(archive: zipfile.ZipFile, parts: Mapping[str, Any], first: object = None) -> Any:
    """The state that was written. If `first` is given, it takes the place of the first object, and its attributes."""
    stored, blocks = read_members(archive)
    if first is not None:
        vars(first).clear()
    reader = Reader(parts, blocks, [] if first is None else [first])
    reader.read(dict(enumerate(stored["nodes"])))
    return reader.value(stored["root"])


def read_members(archive: zipfile.ZipFile) -> tuple[dict[str, Any], list[Block]]:
    stored = json.loads(archive.read(NODES))
    blocks = [new_block(lead, size) for lead, size, _ in stored["blocks"]]
    with archive.open(MEMORY) as memory:
        for piece in _filled_pieces(blocks, stored["blocks"]):
            piece[:] = memory.read(len(piece))
        # The checksum is compared on reaching the end.
        if memory.read(1):
            raise ValueError("there is more memory than the state accounts for")
    return stored, blocks


def _filled_pieces(blocks: list[Block], layout: Any) -> Iterator[memoryview]:
    for block, (_, _, filled) in zip(blocks, layout, strict=True):
        for start, stop in filled:
            yield from (block.data[at : min(at + _PIECE, stop)] for at in range(start, stop, _PIECE))
