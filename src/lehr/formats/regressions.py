"""A fitted probit regression for people and programs: its coefficients, and its predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.samples import Samples
from lehr.formats.tables.examples import as_written

_FIELDS = ("mean", "sd", "low", "high", "error", "ess", "r_hat")


def coefficients(samples: Samples, level: float) -> list[dict[str, Any]]:
    summary = samples.summary(level)
    rows = zip(summary.names, *(getattr(summary, field).tolist() for field in _FIELDS), strict=True)
    return [
        {"name": name} | {field: each if each == each else None for field, each in zip(_FIELDS, numbers, strict=True)}
        for name, *numbers in list(rows)[1:]
    ]


def coefficient_lines(rows: list[dict[str, Any]], level: float) -> list[str]:
    width = max(len(row["name"]) for row in rows)
    lines = [f"{'':{width}} {'mean':>11} {'sd':>10} {f'{100 * level:.10g}% interval':>25} {'ess':>7} {'r_hat':>6}"]
    for row in rows:
        mixing = "" if row["ess"] is None else f" {row['ess']:7.0f} {row['r_hat']:6.3f}"
        interval = f"{row['low']:12.4g} {row['high']:12.4g}"
        lines.append(f"{row['name']:{width}} {row['mean']:11.4g} {row['sd']:10.3g} {interval}{mixing}")
    return lines


def predictions(chances: NDArray[np.float64], classes: Sequence[Any]) -> dict[str, list[Any]]:
    """`chances` has the two classes' and then the ends of the second's interval."""
    named = {name: chances[:, k].tolist() for k, name in enumerate(("probability", "low", "high"), 1)}
    return {"prediction": [as_written(classes[k]) for k in chances[:, :2].argmax(axis=1)]} | named
