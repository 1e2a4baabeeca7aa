"""Patterns as users write them, and as signs: +1 for on, −1 for off and 0 for missing."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError

Signs = NDArray[np.int8]
Coding = Literal["0/1", "±1", "bool"]
CODINGS = ("0/1", "±1", "bool")


def is_missing(label: Any) -> bool:
    # Comparing pandas' NA with itself gives NA.
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def unmasked(cells: Any) -> Any:
    """The same cells, but with NaN in place of a masked number, and `None` for any other that is masked."""
    if not np.ma.is_masked(cells):
        return cells
    return np.where(cells.mask, np.array(np.nan if cells.dtype.kind in "biuf" else None), cells.data)


def read_bits(name: str, patterns: NDArray[Any], remedy: str = "compare them with a threshold") -> tuple[Signs, Coding]:
    """The signs of an array of booleans or numbers, in which NaN is missing, and how it wrote them."""
    on = patterns == 1
    if patterns.dtype == bool:
        return 2 * on.view(np.int8) - 1, "bool"
    zeros, minus = patterns == 0, patterns == -1
    grey = ~(on | zeros | minus) & (patterns == patterns)
    if grey.any():
        place = tuple(np.argwhere(grey)[0].tolist())
        raise InputError(
            f"{name} must hold bits (0 and 1, −1 and 1, or booleans), but has {patterns[place]:g} at {list(place)}. "
            f"For grey values or measurements, {remedy}"
        )
    if (signed := minus.any()) and zeros.any():
        raise InputError(f"{name} has −1, 0 and 1. Use either −1 or 0 for off, and NaN for a missing value")
    return on.view(np.int8) - (zeros | minus).view(np.int8), "±1" if signed else "0/1"


def written_as(on: NDArray[np.bool_], coding: Coding) -> NDArray[Any]:
    return on if coding == "bool" else on.astype(np.int64) if coding == "0/1" else np.where(on, 1, -1)
