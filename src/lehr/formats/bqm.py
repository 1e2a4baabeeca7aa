"""dimod's BinaryQuadraticModel, as `to_file` writes it or as the JSON of `to_serializable`."""

import io
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from lehr.base.errors import require
from lehr.binary.coefficients import as_numbers
from lehr.binary.problems import Ising, Qubo
from lehr.formats import coo
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source

_MAGIC = b"DIMODBQM"


def matches(source: Source) -> bool:
    return source.data.startswith(_MAGIC) or bool(re.match(rb"[\s\0\xef\xbb\xbf\xff\xfe]*\{", source.data))


def read(request: ReadRequest) -> Ising | Qubo:
    source = request.source
    with source.blamed("dimod model", Exception):
        model = _read_binary(source) if source.data.startswith(_MAGIC) else _read_json(source)
        labels = [_label(label) for label in model["variable_labels"]]
        linear, heads, tails = model["linear_biases"], model["quadratic_head"], model["quadratic_tail"]
        if len(linear) != len(labels) or np.equal(heads, tails).any():
            raise ValueError("the biases do not match the variables")
        matrix = _matrix(linear, heads, tails, model["quadratic_biases"])
        return coo.build(request, model["variable_type"], matrix, model["offset"], labels)


def as_problem(model: Any, labels: Sequence[Hashable]) -> Ising | Qubo:
    """The problem of a BinaryQuadraticModel in memory, with its variables in the given order."""
    linear, quadratic, offset = model.to_numpy_vectors(labels)
    return coo.as_problem(model.vartype.name, _matrix(linear, *quadratic), float(offset), labels)


def _matrix(linear: Any, heads: Any, tails: Any, quadratic: Any) -> coo_array:
    diagonal = np.arange(len(linear))
    # Joining an empty list, which NumPy takes for floats, would round whole numbers.
    biases, i, j = (
        np.append(first, second) if len(second) else np.asarray(first)
        for first, second in [(linear, quadratic), (diagonal, heads), (diagonal, tails)]
    )
    return coo_array((as_numbers("the biases", biases), (i, j)), shape=(len(linear),) * 2)


def _label(label: Any) -> Any:
    return tuple(map(_label, label)) if isinstance(label, list) else label


def _read_json(source: Source) -> Any:
    model = source.json()
    if not isinstance(model, dict) or model.get("type") != "BinaryQuadraticModel":
        raise source.error("this JSON is not a dimod BinaryQuadraticModel; save one with to_serializable()")
    return model


def _read_binary(source: Source) -> Any:
    dimod = require("dimod", "dimod")
    file = io.BytesIO(source.data)
    header = require("dimod.serialization.fileview", "dimod").read_header(file, _MAGIC).data
    size, count = header["shape"]
    source.check_size(size, count)
    # dimod's compiled code trusts the indices, and a damaged one would crash it.
    bias, index, start = (np.dtype(header[key]) for key in ("dtype", "itype", "ntype"))
    position = file.tell() + bias.itemsize + size * (start.itemsize + bias.itemsize)
    neighbours = np.frombuffer(source.data, [("index", index), ("bias", bias)], 2 * count, position)["index"]
    if np.any((neighbours < 0) | (neighbours >= size)):
        raise ValueError("an index is out of range")
    model = dimod.BinaryQuadraticModel.from_file(source.data)
    labels = list(model.variables)
    linear, (heads, tails, quadratic), offset = model.to_numpy_vectors(labels)
    if len(quadratic) != count:
        raise ValueError("the interactions do not match the header")
    return {
        "variable_labels": labels,
        "variable_type": model.vartype.name,
        "offset": float(offset),
        "linear_biases": linear,
        "quadratic_biases": quadratic,
        "quadratic_head": heads,
        "quadratic_tail": tails,
    }
