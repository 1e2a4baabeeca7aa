"""The checkpoint file: a ZIP archive of a heading, a snapshot's nodes and its memory, each under a checksum.

A step of slow costs, such as a generation, may be too long to wait for. So the heading also lists the costs that have
been found since the snapshot, and a resumed run repeats that step without paying for them again.
"""

import errno
import json
import os
import threading
import time
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lehr.base.errors import FileError, InputError, RunWarning
from lehr.base.files import check_writable, remove_drafts, replacing
from lehr.base.options import whole_number
from lehr.numerics.random import checked_seed
from lehr.run.budget import now, set_clock
from lehr.run.checkpoints.identity import Recognition
from lehr.run.snapshots.memory import lead_of, new_block, stretches
from lehr.run.snapshots.reading import Reader
from lehr.run.snapshots.writing import UnheldError, Writer

# The nodes name classes and their attributes, so a change to those needs a new version and a migration.
VERSION = 1
_KIND, _HEADING, _STATE, _MEMORY = "lehr checkpoint", "heading.json", "state.json", "memory"
_INTERVAL = 3.0
# The work between two saves takes at least this many times as long as a save.
_THRIFT = 100
# A round that is longer than this may be abandoned at Ctrl-C, so the state before it is worth saving.
_LONG_ROUND = 0.6
# A state that is still at its start is not worth writing if it is larger than this.
_LARGEST_BLANK = 2**22
_PIECE = 2**22
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBLEM = ("problem", "X", "y", "data")


class Checkpoint:
    """One call's file. If it exists, it must be this call's own.

    Args:
        given: The problem and the settings, by name. They identify the call.
        parts: What the file only names.

    Attributes:
        seed: The one given, or else the file's, or else a fresh one.
        resumes: Whether there is a state still to `load`.
    """

    def __init__(self, path: object, given: Mapping[str, Any], parts: Mapping[str, Any], seed: object) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"checkpoint must be the path of a file, not {path!r}")
        # The user's functions may change the working folder.
        self._name, self._path = os.fspath(path), Path(path).absolute()
        self.seed, self._parts = checked_seed(seed), parts
        self._recognition = Recognition(given, parts)
        self.resumes = self._path.exists()
        self._saved_at, self._asked_at, self._cost = now(), now(), 0.0
        self._proven, self._warned = self.resumes, False
        # The clock and the costs since the snapshot, and those of an earlier sitting that are still to be met again.
        self._clock = 0.0
        self._costs: dict[str, float] = {}
        self._recalled: dict[str, float] = {}
        self._noting = threading.Lock()
        if self.resumes:
            self._check_heading(None if seed is None else self.seed)
        remove_drafts(self._path)

    @property
    def due(self) -> bool:
        """Whether to save now. Ask after every round."""
        slow, self._asked_at = now() - self._asked_at > _LONG_ROUND, now()
        return now() - self._saved_at >= max(0 if slow else _INTERVAL, _THRIFT * self._cost)

    def save(self, state: tuple[Any, ...], *, blank: bool = False) -> None:
        """Only the first save can fail the run, and not for want of room. `blank` is for a run that has not begun."""
        first, self._proven = not self._proven, True
        with self._saving(first):
            writer = Writer(self._parts)
            root = writer.write(state)
            blocks = [(lead_of(block), len(block), stretches(block)) for block in writer.blocks]
            size = sum(stop - start for *_, filled in blocks for start, stop in filled)
            # The costs of a user's function are added to a file that exists.
            if first and blank and size > _LARGEST_BLANK and "problem.cost" not in self._parts:
                check_writable(self._path)
                return
            with self._replaced({}) as archive:
                archive.writestr(_STATE, json.dumps({"root": root, "nodes": writer.nodes, "blocks": blocks}))
                with archive.open(_MEMORY, "w", force_zip64=True) as memory:
                    for block, (_, _, filled) in zip(writer.blocks, blocks, strict=True):
                        for start, stop in _in_pieces(filled):
                            memory.write(block.data[start:stop])
            self._costs = {}

    def cost_of(self, key: str) -> float | None:
        """What an earlier sitting found after its last snapshot, for the state with this key."""
        return self._recalled.get(key)

    def note_cost(self, key: str, cost: float) -> None:
        with self._noting:
            self._costs[key] = cost
            self._recalled.pop(key, None)
            if now() - self._saved_at >= max(_INTERVAL, _THRIFT * self._cost):
                self.save_costs()

    def save_costs(self) -> None:
        """Add them to the last snapshot, as the present state is in the middle of a step."""
        if self._costs and self._path.exists():
            with self._saving(False), self._opened() as former:
                snapshot = {member: former.read(member) for member in (_STATE, _MEMORY)}
                former.close()
                with self._replaced(self._costs) as archive:
                    for member, contents in snapshot.items():
                        archive.writestr(member, contents)

    def load(self, first: object = None) -> tuple[Any, ...]:
        """The saved state, and the clock moves on by the time spent on it. `first` becomes its first member."""
        with self._opened() as archive:
            state = json.loads(archive.read(_STATE))
            blocks = [new_block(lead, size) for lead, size, _ in state["blocks"]]
            with archive.open(_MEMORY) as memory:
                for block, (_, _, filled) in zip(blocks, state["blocks"], strict=True):
                    for start, stop in _in_pieces(filled):
                        block.data[start:stop] = memory.read(stop - start)
                # The checksum is compared on reaching the end.
                if memory.read(1):
                    raise ValueError("there is more memory than the state accounts for")
            if first is not None:
                vars(first).clear()
            reader = Reader(self._parts, blocks, [] if first is None else [first])
            reader.read(dict(enumerate(state["nodes"])))
            set_clock(now() + self._clock)
            self._saved_at, self._asked_at, self.resumes = now(), now(), False
            return tuple(reader.value(state["root"]))

    def _check_heading(self, seed: int | None) -> None:
        with self._opened() as archive:
            heading = json.loads(archive.read(_HEADING)) if _HEADING in archive.namelist() else {}
            if heading.get("kind") != _KIND:
                raise self._refusal("is not a checkpoint, or is damaged")
            if heading["version"] != VERSION:
                raise self._refusal(f"has format version {heading['version']}, and needs a newer Lehr")
            self.seed = whole_number("seed", heading["seed"], 0)
            self._clock, self._recalled = float(heading["clock"]), dict(heading["costs"])
            if found := self._recognition.difference(heading["identity"]):
                other = "another problem" if found[0].partition(".")[0] in _PROBLEM else "other settings"
                raise self._refusal(f"is a checkpoint of {other}: {found[1]}")
            if seed not in (None, self.seed):
                raise self._refusal(f"is a checkpoint of other settings: seed was {self.seed} and is now {seed}")

    @contextmanager
    def _saving(self, first: bool) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except UnheldError as error:
            self._failed(
                f"a checkpoint holds no pickle, so it cannot hold a {error}. Make the state of arrays, numbers, "
                "strings, lists, tuples, sets and dicts, and pass other objects as data",
                first,
            )
        except InputError as error:
            self._failed(str(error), first and getattr(error.__cause__, "errno", None) not in _NO_ROOM)
        else:
            self._warned = False
        self._cost, self._saved_at, self._asked_at = time.perf_counter() - began, now(), now()

    @contextmanager
    def _replaced(self, costs: Mapping[str, float]) -> Iterator[zipfile.ZipFile]:
        self._recognition.review()
        heading = {"kind": _KIND, "version": VERSION, "seed": self.seed, "identity": self._recognition.identity}
        with replacing(self._path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_HEADING, json.dumps(heading | {"clock": now(), "costs": {**self._recalled, **costs}}))
            yield archive

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        if not self._path.is_file():
            raise self._refusal("is not a file")
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (InputError, MemoryError):
            raise
        except PermissionError as error:
            raise self._refusal(f"cannot be read: {error.strerror}") from error
        except Exception as error:
            raise self._refusal(f"is not a checkpoint, or is damaged ({error!s:.100})") from error

    def _refusal(self, reason: str) -> FileError:
        return FileError(f"{self._name} {reason}. It is untouched; to start afresh, delete it or give another path")

    def _failed(self, reason: str, fatal: bool) -> None:
        if fatal:
            raise FileError(reason)
        if not self._warned:
            self._warned = True
            message = f"the checkpoint was not saved: {reason}. The run goes on, and any earlier one is kept"
            warnings.warn(message, RunWarning, stacklevel=2)


def _in_pieces(filled: Any) -> Iterator[tuple[int, int]]:
    return ((at, min(at + _PIECE, stop)) for start, stop in filled for at in range(start, stop, _PIECE))
