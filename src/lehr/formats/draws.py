"""Samples as files: a table, JSON or NumPy arrays, written a draw at a time."""

import dataclasses
import itertools
import json
import math
from collections.abc import Hashable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lehr.formats.tables import workbook
from lehr.formats.tables.table import write_table

if TYPE_CHECKING:
    from lehr.api.samples import Samples

_OWN_COLUMNS = ("chain", "draw", "value")
_VALUES_AT_ONCE = 4096


def check_fits(name: str | None, draws: int, variables: int) -> None:
    """Refuse, before they are drawn, more draws than the file of this name can hold."""
    workbook.check_fits(name, 1 + draws, len(_OWN_COLUMNS) + variables)


def write(file: BinaryIO, samples: "Samples", suffix: str, /, **context: Any) -> None:
    """Write in the format that a file name's suffix asks for. `context` goes into JSON alone."""
    if suffix == ".json":
        _write_json(file, samples, context)
    elif suffix == ".npz":
        _write_arrays(file, samples)
    else:
        _write_rows(file, samples, suffix)


def _write_rows(file: BinaryIO, samples: "Samples", suffix: str) -> None:
    """A table with a row for each draw: its chain, its number, its value and then its variables."""
    heading = [*_OWN_COLUMNS, *map(_heading, samples.labels)]
    draws = (
        (chain, draw, value.item(), samples.draws[chain, draw])
        for chain, values in enumerate(samples.values)
        for draw, value in enumerate(values)
    )
    if suffix == ".xlsx":
        rows = ([*own, *state.tolist()] for *own, state in draws)
        file.write(write_table(itertools.chain([heading], rows), suffix))
        return
    file.write(write_table([heading], suffix))
    for chain, draw, value, state in draws:
        row = f"{chain},{draw},{value}".encode() + _cells(state) + b"\n"
        file.write(row.replace(b",", b"\t") if suffix == ".tsv" else row)


def _write_json(file: BinaryIO, samples: "Samples", context: dict[str, Any]) -> None:
    """One object with `context` and the fields of the samples."""
    names = [field.name for field in dataclasses.fields(samples) if field.default is not None]
    fields = {name: getattr(samples, name) for name in names if name not in ("values", "draws")}
    fields["labels"] = list(samples.labels)
    if samples.log_evidence is not None and not math.isfinite(samples.log_evidence):
        fields["log_evidence"] = None
    file.write(json.dumps(context | fields, default=lambda value: value.tolist())[:-1].encode())
    file.write(b', "values": [')
    for chain, values in enumerate(samples.values):
        file.write(b",[" if chain else b"[")
        for first in range(0, len(values), _VALUES_AT_ONCE):
            piece = json.dumps(values[first : first + _VALUES_AT_ONCE].tolist())[1:-1]
            file.write((f", {piece}" if first else piece).encode())
        file.write(b"]")
    file.write(b'], "draws": [')
    for chain, states in enumerate(samples.draws):
        file.write(b",[" if chain else b"[")
        for draw, state in enumerate(states):
            file.write((b",[%b]" if draw else b"[%b]") % _cells(state)[1:])
        file.write(b"]")
    file.write(b"]}\n")


def _write_arrays(file: BinaryIO, samples: "Samples") -> None:
    """An `.npz` archive of `draws`, `values` and `labels`. Labels that are not all integers become text."""
    plain = all(isinstance(label, int) and abs(label) < 2**63 for label in samples.labels)
    labels = np.array([label if plain else str(label) for label in samples.labels])
    # A gzipped file claims that it can seek, and then fails when the archive goes back to a member's header.
    unseekable: Any = SimpleNamespace(read=None, write=file.write, flush=file.flush)
    np.savez(unseekable, draws=samples.draws, values=samples.values, labels=labels)


def _cells(state: NDArray[np.int8]) -> bytes:
    """Each of −1, 0 and 1 with a comma before it."""
    cells = np.empty((len(state), 2), np.uint8)
    cells[:, 0], cells[:, 1] = ord(","), state + ord("0")
    # The character before 0 is a slash.
    return cells.tobytes().replace(b"/", b"-1")


def _heading(label: Hashable) -> str:
    """An apostrophe keeps a label apart from our own columns, and from a label that was given one."""
    text = str(label)
    risky = isinstance(label, str) and (text.startswith("'") or text in _OWN_COLUMNS)
    return f"'{text}" if risky else text
