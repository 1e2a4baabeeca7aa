"""Shrink a model by fixing some variables and tying others together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lehr.binary.model import SpinModel
from lehr.run.jit import kernel

FIXED = -1


@dataclass(frozen=True)
class Contraction:
    """A smaller model whose energy, plus `constant`, is that of the original.

    Variable i of the original belongs to `groups[i]`, or is `FIXED`. When its group is up, or if it is fixed, it has
    its value in `reference`; when its group is down it has the opposite.
    """

    model: SpinModel
    constant: int
    groups: NDArray[np.int32]
    reference: NDArray[np.bool_]

    def expand(self, states: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """States of the original from states of the smaller model, along the last axis."""
        with_fixed = np.concatenate([states, np.ones((*states.shape[:-1], 1), np.bool_)], axis=-1)
        return np.asarray(with_fixed.take(self.groups, axis=-1) == self.reference)

    def shrink(self, states: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The reverse of `expand`. Where a group's members disagree, one of them speaks for it."""
        members = np.empty(self.model.size + 1, np.intp)
        members[self.groups] = np.arange(len(self.groups))
        return np.asarray((states == self.reference).take(members[:-1], axis=-1))


def contract(model: SpinModel, groups: NDArray[np.int32], reference: NDArray[np.bool_]) -> Contraction:
    """Groups must be numbered from 0 without gaps."""
    size = int(groups.max(initial=FIXED)) + 1
    starts, fields = np.zeros(size + 2, np.int64), np.zeros(size, np.int64)
    columns, weights = np.empty_like(model.columns), np.empty_like(model.weights)
    signs = 2 * reference.view(np.int8) - np.int8(1)
    constant = _contract(
        (model.starts, model.columns, model.weights, model.fields), groups, signs, (starts, columns, weights, fields)
    )
    count = _merge_repeats(starts, columns, weights, np.full(size, -1, np.int64))
    smaller = SpinModel(starts[:-1], columns[:count].copy(), weights[:count].copy(), fields)
    return Contraction(smaller, constant, groups, reference)


def clamp(model: SpinModel, fixed: NDArray[np.bool_], reference: NDArray[np.bool_]) -> Contraction:
    """The model of the variables that are not fixed at their values in `reference`, in their old order."""
    return contract(model, np.where(fixed, FIXED, np.cumsum(~fixed) - 1).astype(np.int32), reference | ~fixed)


_Arrays = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]


@kernel
def _contract(old: _Arrays, groups: NDArray[np.int32], signs: NDArray[np.int8], new: _Arrays) -> int:
    """Counting-sort the couplings by their lower group. Counts start two places late, so that they end in place."""
    starts, columns, weights, fields = old
    new_starts, new_columns, new_weights, new_fields = new
    constant = 0
    for i in range(len(groups)):
        if groups[i] == FIXED:
            constant += signs[i] * fields[i]
        else:
            new_fields[groups[i]] += signs[i] * fields[i]
        for k in range(starts[i], starts[i + 1]):
            low, high = min(groups[i], groups[columns[k]]), max(groups[i], groups[columns[k]])
            if low == high:
                constant += signs[i] * signs[columns[k]] * weights[k]
            elif low == FIXED:
                new_fields[high] += signs[i] * signs[columns[k]] * weights[k]
            else:
                new_starts[low + 2] += 1
    for group in range(2, len(new_starts)):
        new_starts[group] += new_starts[group - 1]
    for i in range(len(groups)):
        for k in range(starts[i], starts[i + 1]):
            low, high = min(groups[i], groups[columns[k]]), max(groups[i], groups[columns[k]])
            if low != high and low != FIXED:
                place = new_starts[low + 1]
                new_starts[low + 1] += 1
                new_columns[place] = high
                new_weights[place] = signs[i] * signs[columns[k]] * weights[k]
    return constant


@kernel
def _merge_repeats(
    starts: NDArray[np.int64], columns: NDArray[np.int32], weights: NDArray[np.int64], places: NDArray[np.int64]
) -> int:
    """Add up the couplings that join the same two groups, and drop those that cancel."""
    count, end = 0, 0
    for i in range(len(places)):
        begin, end, starts[i] = end, starts[i + 1], count
        merged = count
        for k in range(begin, end):
            if places[columns[k]] < 0:
                places[columns[k]] = merged
                columns[merged], weights[merged] = columns[k], weights[k]
                merged += 1
            else:
                weights[places[columns[k]]] += weights[k]
        for k in range(starts[i], merged):
            places[columns[k]] = -1
            if weights[k]:
                columns[count], weights[count] = columns[k], weights[k]
                count += 1
    starts[len(places)] = count
    return count
