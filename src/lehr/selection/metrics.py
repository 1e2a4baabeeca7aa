"""The usual scores, under scikit-learn's names, of many rows of predictions at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.selection.dataset import Floats

OF_CLASSES = ("accuracy", "balanced_accuracy")
# With the power of the outcome's unit in which each is measured.
OF_NUMBERS = {"r2": 0, "neg_mean_squared_error": 2, "neg_root_mean_squared_error": 1, "neg_mean_absolute_error": 1}


def scores_of(metric: str, predictions: NDArray[Any], truth: NDArray[Any]) -> Floats:
    """Classes are numbered from 0."""
    if metric == "accuracy":
        scores = np.count_nonzero(predictions == truth, axis=1) / len(truth)
    elif metric == "balanced_accuracy":
        sizes = np.bincount(truth)
        scores = ((predictions == truth) / sizes[truth]).sum(axis=1) / np.count_nonzero(sizes)
    elif metric == "neg_mean_absolute_error":
        scores = -abs(predictions - truth).mean(axis=1)
    else:
        errors = predictions - truth
        scores = -np.einsum("ij,ij->i", errors, errors) / len(truth)
        if metric == "neg_root_mean_squared_error":
            scores = -np.sqrt(-scores)
        elif metric == "r2":
            if len(truth) < 2:
                raise InputError("r2 is undefined on a fold of one row; score by 'neg_mean_squared_error'")
            scores = 1 + scores / truth.var() if truth.min() < truth.max() else 1.0 * (scores == 0)
    return np.asarray(scores)
