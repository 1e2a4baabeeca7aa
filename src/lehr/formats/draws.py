"""Samples as files: a table, JSON or NumPy arrays."""

import dataclasses
import io
import itertools
import json
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.formats.tables import workbook
from lehr.formats.tables.table import write_table

if TYPE_CHECKING:
    from lehr.api.samples import Samples

_OWN_COLUMNS = ("chain", "draw", "value")


def check_fits(name: str | None, draws: int, variables: int) -> None:
    """Refuse, before they are drawn, more draws than the file of this name can hold."""
    workbook.check_fits(name, 1 + draws, len(_OWN_COLUMNS) + variables)


def as_table(samples: "Samples", suffix: str = ".csv") -> bytes:
    """Return a table with a row for each draw: its chain, its number, its value and then its variables."""
    heading = [*_OWN_COLUMNS, *map(_heading, samples.labels)]
    draws = (
        (chain, draw, value, samples.draws[chain, draw])
        for chain, values in enumerate(samples.values.tolist())
        for draw, value in enumerate(values)
    )
    if suffix == ".xlsx":
        return write_table(itertools.chain([heading], ([*own, *state.tolist()] for *own, state in draws)), suffix)
    rows = b"".join(f"{chain},{draw},{value}".encode() + _cells(state) + b"\n" for chain, draw, value, state in draws)
    return write_table([heading], suffix) + (rows.replace(b",", b"\t") if suffix == ".tsv" else rows)


def as_json(samples: "Samples", **context: Any) -> str:
    """Return one JSON object with `context` and the fields of the samples."""
    fields = {
        field.name: getattr(samples, field.name) for field in dataclasses.fields(samples) if field.default is not None
    }
    fields["labels"] = list(samples.labels)
    if samples.log_evidence is not None and not math.isfinite(samples.log_evidence):
        fields["log_evidence"] = None
    # Lists of Python numbers would take forty times the memory of the draws.
    chains = (b",".join(b"[%b]" % _cells(state)[1:] for state in chain) for chain in fields.pop("draws"))
    draws = b",".join(b"[%b]" % chain for chain in chains).decode()
    return f'{json.dumps(context | fields, default=lambda value: value.tolist())[:-1]}, "draws": [{draws}]}}'


def as_arrays(samples: "Samples") -> bytes:
    """Return an `.npz` archive of `draws`, `values` and `labels`. Labels that are not all integers become text."""
    plain = all(isinstance(label, int) and abs(label) < 2**63 for label in samples.labels)
    labels = np.array([label if plain else str(label) for label in samples.labels])
    archive = io.BytesIO()
    np.savez(archive, draws=samples.draws, values=samples.values, labels=labels)
    return archive.getvalue()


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
