"""Formulas for a table's columns, for the estimators and for the command."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.symbolic.evolution import FormulaResult
from lehr.symbolic.formula import Formula
from lehr.symbolic.genes import scaled, simplified
from lehr.symbolic.search import FormulaOptions, find_each

MAX_CLASSES = 100


def find_dichotomizers(
    names: Sequence[str], columns: NDArray[np.float64], codes: NDArray[np.intp], settings: FormulaOptions
) -> list[FormulaResult]:
    """A formula for each class's log odds against the rest. They share the time, and two classes need one."""
    count = int(codes.max()) + 1
    if not 2 <= count <= MAX_CLASSES:
        raise InputError(
            f"there must be 2 to {MAX_CLASSES} classes, but there {f'are {count:,}' if count > 1 else 'is 1 class'}"
        )
    found = find_each(names, columns, codes, range(count == 2, count), settings)
    if count == 2:
        (second,) = found
        front = [replace(each, genes=simplified(scaled(each.genes, -1, 0))) for each in second.front]
        best = front[second.front.index(second.best)]
        found.insert(0, second._replace(best=best, front=front, evaluations=0, seconds=0))
    return found


def predicted(formula: Formula, columns: NDArray[np.float64]) -> NDArray[np.float64]:
    values = formula.values(columns)
    if (undefined := ~np.isfinite(values)).any():
        warnings.warn(
            f"the formula has no finite value in {undefined.sum():,} rows, first in row {undefined.argmax()}, "
            "which lie outside what it was fitted to",
            RuntimeWarning,
            stacklevel=3,
        )
    return values


def class_probabilities(odds: Any) -> NDArray[np.float64]:
    """From a row of log odds for each class. A class whose formula is undefined has none of the chance."""
    logs = -np.logaddexp(0, -np.nan_to_num(np.array(odds).T, nan=-1e300, posinf=1e300, neginf=-1e300))
    probabilities = np.exp(logs - logs.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
