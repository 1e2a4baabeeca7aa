"""Exact reduction (kernelisation): remove the variables whose best value follows from a few neighbours.

A field counts as a coupling to one more variable that is always up. Two rules are applied in rounds:

- A coupling at least as strong as all the others of one of its ends can be taken as satisfied, so that end joins the
  other. This covers every variable with one or two couplings.
- A variable with three couplings, none of which dominates, follows their majority, and the energy that it gains is
  exactly that of a triangle of couplings among its neighbours (the star-triangle transformation).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.contraction import FIXED, Contraction, Couplings, contract, couplings_of
from lehr.binary.model import SpinModel
from lehr.jit.decorators import kernel
from lehr.run.interrupt import abandon_if_stopping

# Triangles halve the weights, so each round of them may cost one more bit.
_MOST_DOUBLINGS = 3
_LARGEST_TOTAL = 2**59
# A round takes as long as a few sweeps, so it must remove this share of the variables to be followed by another.
_WORTHWHILE = 1 / 200


class Stars(NamedTuple):
    """Removed variables, each with three neighbours and couplings. A neighbour of −1 stands for the field."""

    centres: NDArray[np.intp]
    neighbours: NDArray[np.int32]
    weights: NDArray[np.int64]


class ReductionRound(NamedTuple):
    """One application of a rule. `heads` are the variables that stay, in their new order."""

    contraction: Contraction
    heads: NDArray[np.intp]
    stars: Stars | None


@dataclass(frozen=True)
class SpinReduction:
    """A smaller model and its inverse map. The original energy is (the smaller model's + constant) / scale."""

    model: SpinModel
    constant: int = 0
    scale: int = 1
    rounds: tuple[ReductionRound, ...] = ()

    def energy(self, reduced: int) -> int:
        return (int(reduced) + self.constant) // self.scale

    def expand(self, states: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """States of the original, a row each, with the removed variables at their best."""
        for contraction, _, stars in reversed(self.rounds):
            states = contraction.expand(states)
            if stars is not None:
                # No coupling dominates, so any two that pull the same way win.
                up = states[:, stars.neighbours] | (stars.neighbours < 0)
                pulls = (up != (stars.weights > 0)).view(np.int8)
                states[:, stars.centres] = pulls[..., 0] + pulls[..., 1] + pulls[..., 2] >= 2
        return states

    def shrink(self, states: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """States of the smaller model that are at least as good as the given ones."""
        for _, heads, _ in self.rounds:
            states = states.take(heads, axis=1)
        return states


def reduce(model: SpinModel) -> SpinReduction:
    """Apply both rules until they yield little."""
    constant, scale = 0, 1
    rounds: list[ReductionRound] = []
    while _might_shrink(model):
        abandon_if_stopping()
        strongest, degrees = np.zeros((2, model.size), np.int64)
        leaders, signs = np.full(model.size, FIXED, np.int32), np.ones(model.size, np.int8)
        _survey(couplings_of(model), strongest, degrees, leaders, signs)
        dominated = 2 * strongest >= model.strengths + np.abs(model.fields)
        enough, stars = model.size * _WORTHWHILE, None
        if np.count_nonzero(dominated) > enough:
            groups = np.zeros(model.size, np.int32)
            _follow_leaders(leaders, signs, dominated, groups, np.zeros(model.size, np.int32))
            step, heads = contract(model, groups, signs > 0), np.flatnonzero(~dominated)
            heads[groups[heads]] = heads.copy()
        elif np.count_nonzero(candidates := (degrees == 3) & ~dominated) > enough:
            may_double = (
                scale < 2**_MOST_DOUBLINGS and model.strengths.sum() + np.abs(model.fields).sum() < _LARGEST_TOTAL
            )
            odd = (model.strengths + model.fields) & 1 == 1
            factor = 2 if may_double and (odd & candidates).any() else 1
            stars = _independent_stars(model, candidates & (~odd | (factor == 2)))
            if len(stars.centres) <= enough:
                break
            step = _replace_stars(model, stars, factor)
            heads = np.flatnonzero(step.groups != FIXED)
            constant, scale = constant * factor, scale * factor
        else:
            break
        rounds.append(ReductionRound(step, heads, stars))
        model, constant = step.model, constant + step.constant
    return SpinReduction(model, constant, scale, tuple(rounds))


def _might_shrink(model: SpinModel) -> bool:
    """A quick bound that spares dense models the survey."""
    weak = model.strengths <= np.maximum(3 * min(model.largest_weight, 2**61), np.abs(model.fields))
    return bool(np.count_nonzero(weak) > model.size * _WORTHWHILE)


def _independent_stars(model: SpinModel, candidates: NDArray[np.bool_]) -> Stars:
    neighbours, weights = np.full((model.size, 3), FIXED, np.int32), np.repeat(model.fields[:, None], 3, axis=1)
    _gather_stars(couplings_of(model), candidates, np.zeros(model.size, np.int8), neighbours, weights)
    centres = np.flatnonzero(candidates)
    return Stars(centres, neighbours[centres], weights[centres])


def _replace_stars(model: SpinModel, stars: Stars, factor: int) -> Contraction:
    """With couplings a, b, c > 0 a star's best energy is −½ [(a + b + c) + (a + b − c) s₁s₂ + the other two pairs]."""
    removed = np.zeros(model.size, np.bool_)
    removed[stars.centres] = True
    kept = ~(removed[model.rows] | removed[model.columns])
    sizes, signs = factor * np.abs(stars.weights), np.sign(stars.weights)
    halves = sizes.sum(axis=1) // 2
    # A removed variable is fixed up in the contraction, so it can stand in for the field, and carry the constant.
    ends = np.where(stars.neighbours < 0, stars.centres[:, None], stars.neighbours).astype(np.int32)
    second, third = [1, 2, 0], [2, 0, 1]
    triangles = signs * signs[:, second] * (sizes[:, third] - halves[:, None])
    fields = factor * model.fields
    fields[stars.centres] = -halves
    couplings = Couplings(
        np.concatenate([model.rows[kept], ends.ravel()]),
        np.concatenate([model.columns[kept], ends[:, second].ravel()]),
        np.concatenate([factor * model.weights[kept], triangles.ravel()]),
        fields,
    )
    groups = np.where(removed, FIXED, np.cumsum(~removed) - 1).astype(np.int32)
    return contract(couplings, groups, np.ones(model.size, np.bool_))


@kernel
def _survey(
    model: Couplings,
    strongest: NDArray[np.int64],
    degrees: NDArray[np.int64],
    leaders: NDArray[np.int32],
    signs: NDArray[np.int8],
) -> None:
    """Count each variable's couplings, and find the strongest, its other end and the relative sign that it wants."""
    for i in range(len(degrees)):
        strongest[i] = abs(model.fields[i])
        degrees[i] = model.fields[i] != 0
        signs[i] = -1 if model.fields[i] > 0 else 1
    for k in range(len(model.rows)):
        i, j, weight = model.rows[k], model.columns[k], model.weights[k]
        for _ in range(2):
            degrees[i] += 1
            if abs(weight) > strongest[i]:
                strongest[i], leaders[i], signs[i] = abs(weight), j, -1 if weight > 0 else 1
            i, j = j, i


@kernel
def _follow_leaders(
    leaders: NDArray[np.int32],
    signs: NDArray[np.int8],
    dominated: NDArray[np.bool_],
    groups: NDArray[np.int32],
    path: NDArray[np.int32],
) -> None:
    """Put each dominated variable in its leader's group, and make `signs` relative to the group's head.

    Aligning followers from the head outward never raises the energy. In a cycle of leaders, one becomes the head.
    """
    unseen, on_path, count = -3, -2, 0
    for i in range(len(groups)):
        groups[i] = unseen
    for first in range(len(groups)):
        length, i = 0, first
        while i != FIXED and groups[i] == unseen and dominated[i]:
            groups[i], path[length] = on_path, i
            length, i = length + 1, leaders[i]
        if i != FIXED and groups[i] < FIXED:
            groups[i], signs[i], dominated[i] = count, 1, False
            count += 1
        for place in range(length - 1, -1, -1):
            i = path[place]
            if groups[i] == on_path and leaders[i] == FIXED:
                groups[i] = FIXED
            elif groups[i] == on_path:
                groups[i], signs[i] = groups[leaders[i]], signs[i] * signs[leaders[i]]


@kernel
def _gather_stars(
    model: Couplings,
    candidates: NDArray[np.bool_],
    counts: NDArray[np.int8],
    neighbours: NDArray[np.int32],
    weights: NDArray[np.int64],
) -> None:
    """Thin the candidates until no two are neighbours, and list their couplings over the field that fills the rows."""
    for k in range(len(model.rows)):
        if candidates[model.rows[k]]:
            candidates[model.columns[k]] = False
    for k in range(len(model.rows)):
        i, j = model.rows[k], model.columns[k]
        if candidates[j]:
            i, j = j, i
        if candidates[i]:
            neighbours[i, counts[i]], weights[i, counts[i]] = j, model.weights[k]
            counts[i] += 1
