"""The nodes of a format 1 snapshot as plain data. Nothing that they name is imported or called."""

import zipfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from lehr.run.snapshots.names import named_dtype
from lehr.run.snapshots.storing import read_members


class Node(SimpleNamespace):
    """An object or a named tuple, with its attributes. `kind_` is "module:Class", and `class_` the class alone."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]


def read_state(archive: zipfile.ZipFile, parts: Mapping[str, Any]) -> Any:
    """The state that was saved.

    What the file only names is taken from `parts` if that path still exists, and is otherwise a `Node` of class
    "given" with the `name`. A generator is a `Node` with its `state`; a partial function one with its `function`,
    `arguments` and `keywords`; and a bound method one with its `owner` and `name`.
    """
    stored, blocks = read_members(archive)
    objects = [_shell(node, blocks) for node in stored["nodes"]]

    def each(values: Any) -> list[Any]:
        return [value(member) if type(member) is list else member for member in values]

    def named(fields: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(fields, each(fields.values()), strict=True))

    def value(spelt: list[Any]) -> Any:
        match spelt:
            case ["@", index]:
                return objects[index]
            case ["given", name]:
                return parts[name] if name in parts else _node("given", name=name)
            case ["tuple", *members]:
                return tuple(each(members))
            case ["frozenset", *members]:
                return frozenset(each(members))
            case ["fields", ["global", kind], fields]:
                return _node(kind, **named(fields))
            case ["fields", kind, fields]:
                return value(kind)(**named(fields))
            case ["range", *bounds]:
                return range(*each(bounds))
            case ["slice", *bounds]:
                return slice(*each(bounds))
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["scalar", dtype, digits]:
                return np.frombuffer(bytes.fromhex(digits), named_dtype(dtype))[0]
            case ["dtype" | "scalar type", dtype]:
                return named_dtype(dtype)
            case ["sparse", "csr" | "csc" as form, shape, *arrays]:
                from scipy import sparse

                return getattr(sparse, f"{form}_array")(tuple(each(arrays)), value(shape))
            case ["partial", function, arguments, keywords]:
                return _node("partial", function=value(function), arguments=each(arguments), keywords=named(keywords))
            case ["method", owner, name]:
                return _node("method", owner=value(owner), name=name)
        return _node(spelt[0], name=spelt[1])

    # Keys must be whole before they are hashed.
    for thing, node in sorted(
        zip(objects, stored["nodes"], strict=True), key=lambda pair: pair[1][0] in ("set", "dict")
    ):
        match node:
            case ["list", *members]:
                thing += each(members)
            case ["set", *members]:
                thing.update(each(members))
            case ["dict", keys, values]:
                thing.update(zip(each(keys), each(values), strict=True))
            case ["object", _, attributes]:
                vars(thing).update(named(attributes))
    return value(stored["root"])


def _node(kind: str, /, **attributes: Any) -> Node:
    return Node(kind_=kind, class_=kind.rpartition(":")[2], **attributes)


def _shell(node: list[Any], blocks: list[Any]) -> Any:
    match node:
        case ["array" | "record" as tag, dtype, shape, strides, _, *place]:
            array: Any = np.zeros(shape, named_dtype(dtype)) if not place else None
            if place:
                array = np.ndarray(shape, named_dtype(dtype), blocks[place[0]], place[1], strides)
            return array if tag == "array" else array[()]
        case ["object", kind, _]:
            return _node(kind)
        case ["generator" | "random" as tag, *state]:
            return _node(tag, state=state)
    return {"list": list, "set": set, "dict": dict}[node[0]]()
