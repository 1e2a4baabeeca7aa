"""Saved models: a NumPy archive of a model's arrays, and a JSON `heading` with its `version`, `kind` and the rest."""

import io
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from lehr.base.files import write_file
from lehr.formats import npy
from lehr.formats.source import Source

VERSION = 1
Model = TypeVar("Model")


def write_model(kind: str, entries: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {name: each for name, each in entries.items() if isinstance(each, np.ndarray)}
    rest = {name: each for name, each in entries.items() if name not in arrays}
    heading = json.dumps({"version": VERSION, "kind": kind, "entries": rest}, default=lambda each: each.tolist())
    np.savez(archive := io.BytesIO(), heading=np.frombuffer(heading.encode(), np.uint8), **arrays)
    write_file(path, archive.getvalue())


def read_model(kind: str, restore: Callable[[dict[str, Any]], Model], path: str | os.PathLike[str]) -> Model:
    source = Source.open(path)
    with source.blamed("model", Exception):
        arrays = npy.read_archive(source)
        if "heading" not in arrays:
            raise source.error("this is not a model that Lehr saved")
        heading = json.loads(arrays.pop("heading").tobytes())
        if heading["version"] != VERSION:
            raise source.error(f"the model has format version {heading['version']}, and needs a newer Lehr")
        if heading["kind"] != kind:
            raise source.error(f"the model is a {heading['kind']}, not a {kind}")
        return restore(heading["entries"] | arrays)
