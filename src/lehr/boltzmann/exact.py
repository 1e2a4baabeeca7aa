"""Exact marginalisation, by enumerating the states of the units that a row leaves unknown.

Units with no link among them are summed in closed form, so only the states of the rest are enumerated, as a mixed-radix
counter. Each increment adds a row of weights to the fields of the unknown units, and of those alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.bits import Signs
from lehr.boltzmann.network import UnitGroups, Wiring
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vector_math import add_lanes, decay, magnitude, quotient
from lehr.jit.vectors import lane, load, splat, store, where

KNOWN, ENUMERATED, SUMMED = range(3)
_LANES = 8
# A product of so many factors between 1 and 2 cannot overflow.
_FACTORS = 960
# Sums are rescaled only when a state outweighs the scale by e to this power.
_HEADROOM = 200.0
_NO_COVARIANCES = np.zeros((0, 0))


class _MarginalWorkspace(NamedTuple):
    """A row's unknown units: the summed ones, padded to whole vectors, and then the enumerated ones.

    Attributes:
        edges: Where each digit of the counter begins among the units. A digit of one unit has an extra value, off.
        active: The unit that each digit has on, or −1.
        couplings: A row of weights for each enumerated unit.
        pairs: For each enumerated unit, the part of `totals` from the states in which it is on.
    """

    units: NDArray[np.int64]
    edges: NDArray[np.int64]
    active: NDArray[np.int64]
    couplings: NDArray[np.float64]
    fields: NDArray[np.float64]
    state: NDArray[np.float64]
    totals: NDArray[np.float64]
    pairs: NDArray[np.float64]


def roles_in(wiring: Wiring, rows: Signs) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
    """What becomes of each unit, and the base-2 logarithm of the number of states that each row then has."""
    free, groups = rows == 0, wiring.groups
    counts = np.array([(free & wiring.singles & ~unlinked).sum(axis=1) for unlinked in wiring.unlinked])
    bits = counts.min(axis=0).astype(float)
    if len(groups.members):
        bits += np.log2(np.maximum(groups.reduce(np.add, free[:, groups.members].astype(np.int32)), 1)).sum(axis=1)
    return free.view(np.int8) + (free & wiring.unlinked[counts.argmin(axis=0)]), bits


def state_seconds(unknown: Any) -> Any:
    """The rough time that one state takes, with so many units unknown."""
    return 3e-8 + 2e-9 * unknown


def enumeration_seconds(rows: Signs, bits: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rough time that each row takes. It stays finite however many states there are."""
    return np.exp2(np.minimum(bits, 200)) * state_seconds((rows == 0).sum(axis=1))  # type: ignore[no-any-return]


def marginalise(
    weights: NDArray[Any],
    biases: NDArray[Any],
    groups: UnitGroups,
    rows: Signs,
    roles: NDArray[np.int8],
    *,
    with_means: bool = True,
    shares: NDArray[np.float64] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """For each row, the log of its states' total weight and the units' means; and the covariances summed by `shares`.

    `weights` may lack the last rows, if those units are summed in every row.
    """
    means = rows.astype(np.float64)
    fields = np.asarray(rows[:, : len(weights)].astype(weights.dtype) @ weights + biases, np.float64)
    sums = np.einsum("ij,ij->i", means, fields + biases) / 2
    width = rows.shape[1] + 2 * _LANES
    enumerated = int((roles == ENUMERATED).sum(axis=1).max(initial=0))
    work = _MarginalWorkspace(
        units=np.zeros(width, np.int64),
        edges=np.zeros(width, np.int64),
        active=np.zeros(width, np.int64),
        couplings=np.zeros(enumerated * width),
        fields=np.zeros(width),
        state=np.zeros(width),
        totals=np.zeros(width),
        pairs=np.zeros(enumerated * width),
    )
    covariances = _NO_COVARIANCES if shares is None else np.zeros(weights.shape)
    shares = np.zeros(0) if shares is None else shares
    roles = np.ascontiguousarray(roles)
    _marginalise(weights, groups, roles, fields, work, with_means, shares, sums, means, covariances)
    return sums, means, covariances


@inline
def _padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@inline
def _list_units(groups: UnitGroups, roles: NDArray[np.int8], work: _MarginalWorkspace) -> tuple[int, int, int]:
    """Returns how many units are summed, how many digits there are, and how many of those are groups."""
    summed = digits = 0
    for unit in range(len(roles)):
        work.units[summed], work.active[unit] = unit, roles[unit] == ENUMERATED
        summed += roles[unit] == SUMMED
    end = work.edges[0] = _padded(summed)
    for place in range(summed, end):
        work.units[place] = -1
    for group in range(len(groups.starts) - 1):
        for k in range(groups.starts[group], groups.starts[group + 1]):
            unit = work.units[end] = groups.members[k]
            end += work.active[unit]
            work.active[unit] = 0
        digits += end > work.edges[digits]
        work.edges[digits] = end
    grouped = digits
    for unit in range(len(roles)):
        if work.active[unit]:
            work.units[end], end, digits = unit, end + 1, digits + 1
            work.edges[digits] = end
    for place in range(end, _padded(end)):
        work.units[place] = -1
    return summed, digits, grouped


@subroutine
def _shift(work: _MarginalWorkspace, place: int, change: float, width: int) -> float:
    """Change an enumerated unit's value, and return the gain in the log weight."""
    if place < 0:
        return 0.0
    row = (place - work.edges[0]) * width
    for k in range(0, width, _LANES):
        store(work.fields, k, load(work.fields, k, _LANES) + load(work.couplings, row + k, _LANES) * change)
    work.state[place] += change
    return change * work.fields[place]  # type: ignore[no-any-return]


@inline
def _sum_unlinked(work: _MarginalWorkspace, with_means: bool) -> float:
    """Σ log 2 cosh(field), with one logarithm for many units."""
    total = 0.0
    for block in range(0, work.edges[0], _FACTORS):
        sizes, factors = splat(0, work.fields, _LANES), splat(1, work.fields, _LANES)
        for k in range(block, min(block + _FACTORS, work.edges[0]), _LANES):
            fields = load(work.fields, k, _LANES)
            size = magnitude(fields)
            rest = decay(size * -2)
            sizes, factors = sizes + size, factors * (rest + 1)
            if with_means:
                store(work.state, k, quotient(where(fields < 0, rest - 1, rest * -1 + 1), rest + 1))
        product = 1.0
        for k in range(_LANES):
            product *= lane(factors, k)
        total += add_lanes(sizes) + math.log(product)
    return total


@inline
def _add_state(state: NDArray[np.float64], weight: float, sums: NDArray[np.float64], first: int, width: int) -> None:
    for k in range(0, width, _LANES):
        store(sums, first + k, load(sums, first + k, _LANES) + load(state, k, _LANES) * weight)


@inline
def _enumerate(
    work: _MarginalWorkspace, digits: int, grouped: int, with_means: bool, with_pairs: bool
) -> tuple[float, float]:
    """Returns the log of a scale, and the total weight on that scale."""
    first, width = work.edges[0], _padded(work.edges[digits])
    exponent, scale, total = 0.0, -1e300, 0.0
    for place in range(first, work.edges[digits]):
        exponent += _shift(work, place, -1.0, width)
    for digit in range(digits):
        work.active[digit] = work.edges[digit] if digit < grouped else -1
        exponent += _shift(work, work.active[digit], 2.0, width)
    while True:
        log_weight = exponent + _sum_unlinked(work, with_means)
        if log_weight > scale + _HEADROOM:
            shrink, scale = math.exp(scale - log_weight), log_weight
            total *= shrink
            for k in range(width):
                work.totals[k] *= shrink
            for k in range((work.edges[digits] - first) * width * with_pairs):
                work.pairs[k] *= shrink
        weight = math.exp(log_weight - scale)
        total += weight
        _add_state(work.state, weight, work.totals, 0, width * with_means)
        for digit in range(digits * with_pairs):
            if work.active[digit] >= 0:
                _add_state(work.state, weight, work.pairs, (work.active[digit] - first) * width, width)
        digit, carry = 0, True
        while carry:
            if digit == digits:
                return scale, total
            old = work.active[digit]
            new = max(old + 1, work.edges[digit])
            carry = new == work.edges[digit + 1]
            if carry:
                new = work.edges[digit] if digit < grouped else -1
            exponent += _shift(work, old, -2.0, width)
            exponent += _shift(work, new, 2.0, width)
            work.active[digit], digit = new, digit + 1


@kernel
def _marginalise(
    weights: NDArray[Any],
    groups: UnitGroups,
    roles: NDArray[np.int8],
    fields: NDArray[np.float64],
    work: _MarginalWorkspace,
    with_means: bool,
    shares: NDArray[np.float64],
    sums: NDArray[np.float64],
    means: NDArray[np.float64],
    covariances: NDArray[np.float64],
) -> None:
    units = work.units
    for row in range(len(roles)):
        summed, digits, grouped = _list_units(groups, roles[row], work)
        first, last = work.edges[0], work.edges[digits]
        width = _padded(last)
        for k in range(width):
            work.fields[k], work.state[k], work.totals[k] = fields[row, units[k]] * (units[k] >= 0), 0, 0
        for place in range(first, last):
            for k in range(width):
                work.couplings[(place - first) * width + k] = weights[units[place], units[k]] * (units[k] >= 0)
                work.pairs[(place - first) * width + k] = 0
        scale, total = _enumerate(work, digits, grouped, with_means, len(shares) > 0)
        # The padding counted as units with no field.
        sums[row] += scale + math.log(total) - (first - summed) * math.log(2)
        for k in range(last):
            if units[k] >= 0:
                means[row, units[k]] = work.totals[k] / total
        for place in range(first, last if len(shares) else first):
            i = units[place]
            for k in range(place):
                j = units[k]
                if j >= 0:
                    together = 2 * work.pairs[(place - first) * width + k] / total - means[row, j]
                    covariances[i, j] += shares[row] * (together - means[row, i] * means[row, j])
                    covariances[j, i] = covariances[i, j]
