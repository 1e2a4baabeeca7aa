"""A run's summary as JSON and `.npy` members of an archive. docs/checkpoint-format.md gives the encoding and fields."""

import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.run.snapshots.names import ATOMS, dtype_name, named_dtype
from lehr.run.snapshots.writing import UnstorableError
from lehr.run.stages import RunSummary

MEMBER = "summary.json"
_SEQUENCES: dict[str, Any] = {"$tuple": tuple, "$frozenset": frozenset}
_SPANS: dict[str, Any] = {"$range": range, "$slice": slice}


def write_summary(archive: zipfile.ZipFile, summary: RunSummary, parts: Mapping[str, Any]) -> None:
    """`parts` are what the caller gave, by name. A state of the user's own may refer to them."""
    archive.writestr(MEMBER, json.dumps(_Encoder(archive, parts).encoded(summary)))


def read_summary(archive: zipfile.ZipFile, parts: Mapping[str, Any]) -> RunSummary:
    return dict(_Decoder(archive, parts).decoded(json.loads(archive.read(MEMBER))))


class _Encoder:
    """Lists, sets, dicts and arrays are numbered as they are met, so that states keep what they share."""

    def __init__(self, archive: zipfile.ZipFile, parts: Mapping[str, Any]) -> None:
        self._archive, self._numbers = archive, dict[int, int]()
        # Only the paths within `data` and the names of types are the user's, and so the same in every version.
        self._names = {
            id(part): name for name, part in parts.items() if name.startswith("problem.data") or name.endswith(".type")
        }

    def encoded(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in ATOMS:
            return thing
        if id(thing) in self._names:
            return {"$given": self._names[id(thing)]}
        if id(thing) in self._numbers:
            return {"$same": self._numbers[id(thing)]}
        if kind in (list, set, dict) or (isinstance(thing, np.ndarray) and not thing.dtype.hasobject):
            self._numbers[id(thing)] = len(self._numbers)
            return self._mutable(thing)
        if kind in _SEQUENCES.values():
            return {f"${kind.__name__}": self._each(thing)}
        if isinstance(thing, tuple) and id(kind) in self._names:
            return {"$namedtuple": self._each((kind, *thing))}
        if kind in _SPANS.values():
            return {f"${kind.__name__}": self._each((thing.start, thing.stop, thing.step))}
        if kind is bytes:
            return {"$bytes": thing.hex()}
        if isinstance(thing, np.generic):
            return {"$scalar": [dtype_name(thing.dtype), thing.tobytes().hex()]}
        raise UnstorableError(thing)

    def _each(self, things: Any) -> list[Any]:
        return [thing if type(thing) in ATOMS else self.encoded(thing) for thing in things]

    def _mutable(self, thing: Any) -> Any:
        if isinstance(thing, np.ndarray):
            with self._archive.open(name := f"arrays/{self._numbers[id(thing)]}.npy", "w", force_zip64=True) as file:
                np.save(file, thing, allow_pickle=False)
            return {"$array": name}
        if isinstance(thing, list):
            return self._each(thing)
        if isinstance(thing, set):
            return {"$set": self._each(thing)}
        if all(type(key) is str and not key.startswith("$") for key in thing):
            return dict(zip(thing, self._each(thing.values()), strict=True))
        return {"$dict": [self._each(pair) for pair in thing.items()]}


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, parts: Mapping[str, Any]) -> None:
        self._archive, self._parts, self._numbered = archive, parts, list[Any]()

    def decoded(self, value: Any) -> Any:
        if type(value) in ATOMS:
            return value
        if isinstance(value, list):
            (members := self._number([])).extend(self._each(value))
            return members
        tag = next(iter(value), "")
        content = value.get(tag)
        match tag:
            case "$given":
                return self._parts[content]
            case "$same":
                return self._numbered[content]
            case "$array":
                with self._archive.open(content) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                    # The checksum is compared on reaching the end.
                    file.read()
                return self._number(array)
            case "$set":
                (members := self._number(set())).update(self._each(content))
                return members
            case "$namedtuple":
                kind, *fields = self._each(content)
                return kind._make(fields)
            case "$bytes":
                return bytes.fromhex(content)
            case "$scalar":
                return np.frombuffer(bytes.fromhex(content[1]), named_dtype(content[0]))[0]
            case _ if tag in _SEQUENCES:
                return _SEQUENCES[tag](self._each(content))
            case _ if tag in _SPANS:
                return _SPANS[tag](*self._each(content))
        (mapping := self._number({})).update(map(self._each, content if tag == "$dict" else value.items()))
        return mapping

    def _each(self, values: Any) -> list[Any]:
        return [value if type(value) in ATOMS else self.decoded(value) for value in values]

    def _number(self, thing: Any) -> Any:
        self._numbered.append(thing)
        return thing
