"""What passes between a call and a worker, and the worker's side of it."""

import contextvars
import io
import pickle
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import cloudpickle

import lehr
from lehr.base.errors import InputError
from lehr.run.budget import now, own_clock
from lehr.run.snapshots.memory import Packed, Patch, copy_of, packed, patch_of
from lehr.run.snapshots.reading import Reader
from lehr.run.snapshots.writing import Node, Writer

# The key of the supply that holds the problem and whatever else the caller gave.
GIVEN = "given"
_MOST_CALLS = 4
_VERSION = lehr.__version__


class Request(NamedTuple):
    """A function to call, as a snapshot.

    Attributes:
        blocks: Each one itself, or the key of a supply.
        stock: The keys of the supplies that are still worth keeping for this `call`.
        effects: Whether to report what the function changed.
        clock: What `now` read at the sender.
    """

    call: str
    function: Any
    nodes: list[Node]
    blocks: list[Packed | str]
    stock: frozenset[str]
    effects: bool
    clock: float


class Reply(NamedTuple):
    """What a function returned, and what it changed.

    Attributes:
        nodes: Those that differ or are new, by index.
        patches: For the parcel's blocks, by index. `blocks` are the new ones.
        busy: How long the function ran, and `idle` how long the worker spent compiling and unpickling the problem.
    """

    returned: Any
    busy: float
    idle: float
    nodes: dict[int, Node]
    patches: dict[int, Patch]
    blocks: list[Packed]


def pickled(thing: Any, given: Mapping[str, Any]) -> bytes:
    """A user's own state, which only names the problem's data."""
    names = {id(part): name for name, part in given.items()}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: object) -> str | None:
            return names.get(id(part))

    try:
        Pickler(file := io.BytesIO()).dump(thing)
    except Exception as error:
        raise InputError(f"an executor needs a problem and states that can be pickled: {error}") from error
    return file.getvalue()


def unpickled(content: bytes, given: Mapping[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return given[name]

    return Unpickler(io.BytesIO(content)).load()


def sealed(parcel: bytes, supplies: Mapping[str, bytes | Packed]) -> bytes:
    return pickle.dumps((_VERSION, parcel, supplies))


_shelves: OrderedDict[str, dict[str, Any]] = OrderedDict()
_shelves_lock = threading.Lock()


def serve(message: bytes) -> bytes:
    """Answer with a `Reply`, with the function's exception, or with `None` if supplies are lacking.

    So any exception that reaches the sender by way of the executor is the executor's own.
    """
    try:
        # A forked worker inherits the context of the call that started it.
        return pickle.dumps(contextvars.Context().run(_reply, *pickle.loads(message)))
    except Exception as error:
        error.add_note(f"On a worker:\n{traceback.format_exc()}")
        try:
            pickle.loads(sent := cloudpickle.dumps(error))
        except Exception:
            return pickle.dumps(RuntimeError(error.__notes__[-1]))
        return sent  # type: ignore[no-any-return]


def forget(call: str) -> None:
    with _shelves_lock:
        _shelves.pop(call, None)


def _reply(version: str, content: bytes, supplies: Mapping[str, bytes | Packed]) -> Reply | None:
    if version != _VERSION:
        raise InputError(f"a worker has Lehr {_VERSION}, and this program has {version}; they must be the same")
    parcel, began = pickle.loads(content), time.perf_counter()
    shelf = _stocked(parcel, supplies)
    if GIVEN not in shelf or any(isinstance(block, str) and block not in shelf for block in parcel.blocks):
        return None
    given, opened, began_working = shelf[GIVEN], time.perf_counter(), now()
    before = [shelf[block] if isinstance(block, str) else block.unpacked() for block in parcel.blocks]
    reader = Reader(given, blocks := [copy_of(block) for block in before], (), partial(unpickled, given=given))
    reader.read(dict(enumerate(parcel.nodes)))
    with own_clock(parcel.clock):
        returned, busy = reader.value(parcel.function)(), now() - parcel.clock
    idle = opened - began + (time.perf_counter() - opened) - (now() - began_working)
    if not parcel.effects:
        return Reply(returned, busy, idle, {}, {}, [])
    writer = Writer(given, partial(pickled, given=given))
    nodes = writer.changes(reader.objects, parcel.nodes, blocks)
    patches = {k: patch for k, block in enumerate(blocks) if (patch := patch_of(block, before[k]))}
    return Reply(returned, busy, idle, nodes, patches, [packed(block) for block in writer.blocks[len(blocks) :]])


def _stocked(parcel: Request, supplies: Mapping[str, bytes | Packed]) -> dict[str, Any]:
    """What this process holds for the parcel's call. No executor says when a call is over, so the latest few stay."""
    with _shelves_lock:
        shelf = {key: each for key, each in _shelves.pop(parcel.call, {}).items() if key in parcel.stock}
        _shelves[parcel.call] = shelf
        for key in supplies.keys() - shelf.keys():
            supply = supplies[key]
            shelf[key] = supply.unpacked() if isinstance(supply, Packed) else pickle.loads(supply)
        while len(_shelves) > _MOST_CALLS:
            _shelves.popitem(last=False)
        return shelf
