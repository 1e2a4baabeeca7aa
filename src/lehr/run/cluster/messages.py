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
from lehr.run.snapshots.storing import code_digest
from lehr.run.snapshots.writing import Node, Writer

# The key of the broadcast that holds the problem and whatever else the caller gave.
GIVEN = "given"
_MOST_CALLS = 4
# Requests are snapshots, which only the same code can read.
_VERSION = f"{lehr.__version__} ({code_digest()[:8]})"


class Request(NamedTuple):
    """A function to call, as a snapshot.

    Attributes:
        blocks: Each one itself, or the key of a broadcast.
        live_keys: The keys of the broadcasts that are still worth keeping for this `call`.
        effects: Whether to report what the function changed.
        clock: What `now` read at the sender.
    """

    call: str
    function: Any
    nodes: list[Node]
    blocks: list[Packed | str]
    live_keys: frozenset[str]
    effects: bool
    clock: float


class Reply(NamedTuple):
    """What a function returned, and what it changed.

    Attributes:
        nodes: Those that differ or are new, by index.
        patches: For the request's blocks, by index. `blocks` are the new ones.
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


def with_broadcasts(request: bytes, broadcasts: Mapping[str, bytes | Packed]) -> bytes:
    return pickle.dumps((_VERSION, request, broadcasts))


_caches: OrderedDict[str, dict[str, Any]] = OrderedDict()
_caches_lock = threading.Lock()


def serve(message: bytes) -> bytes:
    """Answer with a `Reply`, with the function's exception, or with `None` if broadcasts are lacking.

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
    with _caches_lock:
        _caches.pop(call, None)


def _reply(version: str, content: bytes, broadcasts: Mapping[str, bytes | Packed]) -> Reply | None:
    if version != _VERSION:
        raise InputError(f"a worker has Lehr {_VERSION}, and this program has {version}; they must be the same")
    request, began = pickle.loads(content), time.perf_counter()
    cache = _updated_cache(request, broadcasts)
    if GIVEN not in cache or any(isinstance(block, str) and block not in cache for block in request.blocks):
        return None
    given, opened, began_working = cache[GIVEN], time.perf_counter(), now()
    before = [cache[block] if isinstance(block, str) else block.unpacked() for block in request.blocks]
    reader = Reader(given, blocks := [copy_of(block) for block in before], (), partial(unpickled, given=given))
    reader.read(dict(enumerate(request.nodes)))
    with own_clock(request.clock):
        returned, busy = reader.value(request.function)(), now() - request.clock
    idle = opened - began + (time.perf_counter() - opened) - (now() - began_working)
    if not request.effects:
        return Reply(returned, busy, idle, {}, {}, [])
    writer = Writer(given, partial(pickled, given=given))
    nodes = writer.changes(reader.objects, request.nodes, blocks)
    patches = {k: patch for k, block in enumerate(blocks) if (patch := patch_of(block, before[k]))}
    return Reply(returned, busy, idle, nodes, patches, [packed(block) for block in writer.blocks[len(blocks) :]])


def _updated_cache(request: Request, broadcasts: Mapping[str, bytes | Packed]) -> dict[str, Any]:
    """What this process holds for the request's call. No executor says when a call is over, so the latest few stay."""
    with _caches_lock:
        cache = {key: each for key, each in _caches.pop(request.call, {}).items() if key in request.live_keys}
        _caches[request.call] = cache
        for key in broadcasts.keys() - cache.keys():
            broadcast = broadcasts[key]
            cache[key] = broadcast.unpacked() if isinstance(broadcast, Packed) else pickle.loads(broadcast)
        while len(_caches) > _MOST_CALLS:
            _caches.popitem(last=False)
        return cache
