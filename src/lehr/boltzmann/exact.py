"""Sums over every state of the units that a row leaves unknown.

Units with no link among them are summed in closed form, so only the states of the rest are counted through, like an
odometer. Each turn of it adds a row of weights to the fields of the unknown units, and of those alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.bits import Signs
from lehr.boltzmann.network import Groups, Wiring
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vector_math import add_lanes, decay, magnitude, quotient
from lehr.jit.vectors import lane, load, splat, store, where

KNOWN, COUNTED, SUMMED = range(3)
_LANES = 8
# A product of so many factors between 1 and 2 cannot overflow.
_FACTORS = 960
# Sums are rescaled only when a state outweighs the scale by e to this power.
_HEADROOM = 200.0
_NO_COVARIANCES = np.zeros((0, 0))


class _Room(NamedTuple):
    """A row's unknown units: the summed ones, padded to whole vectors, and then the counted ones.

    Attributes:
        edges: Where each wheel of the odometer begins among the units. A wheel of one unit has an extra notch, off.
        notches: The unit that each wheel has on, or −1.
        couplings: A row of weights for each counted unit.
        pairs: For each counted unit, the part of `totals` from the states in which it is on.
    """

    units: NDArray[np.int64]
    edges: NDArray[np.int64]
    notches: NDArray[np.int64]
    couplings: NDArray[np.float64]
    fields: NDArray[np.float64]
    state: NDArray[np.float64]
    totals: NDArray[np.float64]
    pairs: NDArray[np.float64]


def roles_in(wiring: Wiring, rows: Signs) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
    """What becomes of each unit, and the base-2 logarithm of the number of states that each row then has."""
    free, groups = rows == 0, wiring.groups
    counts = np.array([(free & wiring.singles & ~loose).sum(axis=1) for loose in wiring.loose])
    bits = counts.min(axis=0).astype(float)
    if len(groups.members):
        bits += np.log2(np.maximum(groups.reduce(np.add, free[:, groups.members].astype(np.int32)), 1)).sum(axis=1)
    return free.view(np.int8) + (free & wiring.loose[counts.argmin(axis=0)]), bits


def state_seconds(unknown: Any) -> Any:
    """The rough time that one state takes, with so many units unknown."""
    return 3e-8 + 2e-9 * unknown


def counting_seconds(rows: Signs, bits: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rough time that each row takes. It stays finite however many states there are."""
    return np.exp2(np.minimum(bits, 200)) * state_seconds((rows == 0).sum(axis=1))  # type: ignore[no-any-return]


def weigh(
    weights: NDArray[Any],
    biases: NDArray[Any],
    groups: Groups,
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
    width, counted = rows.shape[1] + 2 * _LANES, int((roles == COUNTED).sum(axis=1).max(initial=0))
    units, edges, notches = np.zeros((3, width), np.int64)
    (felt, state, totals), (couplings, pairs) = np.zeros((3, width)), np.zeros((2, counted * width))
    room = _Room(units, edges, notches, couplings, felt, state, totals, pairs)
    covariances = _NO_COVARIANCES if shares is None else np.zeros(weights.shape)
    shares = np.zeros(0) if shares is None else shares
    _weigh(weights, groups, np.ascontiguousarray(roles), fields, room, with_means, shares, sums, means, covariances)
    return sums, means, covariances


@inline
def _padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@inline
def _list_units(groups: Groups, roles: NDArray[np.int8], room: _Room) -> tuple[int, int, int]:
    """Returns how many units are summed, how many wheels there are, and how many of those are groups."""
    summed = wheels = 0
    for unit in range(len(roles)):
        room.units[summed], room.notches[unit] = unit, roles[unit] == COUNTED
        summed += roles[unit] == SUMMED
    end = room.edges[0] = _padded(summed)
    for place in range(summed, end):
        room.units[place] = -1
    for group in range(len(groups.starts) - 1):
        for k in range(groups.starts[group], groups.starts[group + 1]):
            unit = room.units[end] = groups.members[k]
            end += room.notches[unit]
            room.notches[unit] = 0
        wheels += end > room.edges[wheels]
        room.edges[wheels] = end
    grouped = wheels
    for unit in range(len(roles)):
        if room.notches[unit]:
            room.units[end], end, wheels = unit, end + 1, wheels + 1
            room.edges[wheels] = end
    for place in range(end, _padded(end)):
        room.units[place] = -1
    return summed, wheels, grouped


@subroutine
def _shift(room: _Room, place: int, change: float, width: int) -> float:
    """Change a counted unit's value, and return the gain in the log weight."""
    if place < 0:
        return 0.0
    row = (place - room.edges[0]) * width
    for k in range(0, width, _LANES):
        store(room.fields, k, load(room.fields, k, _LANES) + load(room.couplings, row + k, _LANES) * change)
    room.state[place] += change
    return change * room.fields[place]  # type: ignore[no-any-return]


@inline
def _sum_loose(room: _Room, with_means: bool) -> float:
    """Σ log 2 cosh(field), with one logarithm for many units."""
    total = 0.0
    for block in range(0, room.edges[0], _FACTORS):
        sizes, factors = splat(0, room.fields, _LANES), splat(1, room.fields, _LANES)
        for k in range(block, min(block + _FACTORS, room.edges[0]), _LANES):
            fields = load(room.fields, k, _LANES)
            size = magnitude(fields)
            rest = decay(size * -2)
            sizes, factors = sizes + size, factors * (rest + 1)
            if with_means:
                store(room.state, k, quotient(where(fields < 0, rest - 1, rest * -1 + 1), rest + 1))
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
def _count_through(room: _Room, wheels: int, grouped: int, with_means: bool, with_pairs: bool) -> tuple[float, float]:
    """Returns the log of a scale, and the total weight on that scale."""
    first, width = room.edges[0], _padded(room.edges[wheels])
    exponent, scale, total = 0.0, -1e300, 0.0
    for place in range(first, room.edges[wheels]):
        exponent += _shift(room, place, -1.0, width)
    for wheel in range(wheels):
        room.notches[wheel] = room.edges[wheel] if wheel < grouped else -1
        exponent += _shift(room, room.notches[wheel], 2.0, width)
    while True:
        log_weight = exponent + _sum_loose(room, with_means)
        if log_weight > scale + _HEADROOM:
            shrink, scale = math.exp(scale - log_weight), log_weight
            total *= shrink
            for k in range(width):
                room.totals[k] *= shrink
            for k in range((room.edges[wheels] - first) * width * with_pairs):
                room.pairs[k] *= shrink
        weight = math.exp(log_weight - scale)
        total += weight
        _add_state(room.state, weight, room.totals, 0, width * with_means)
        for wheel in range(wheels * with_pairs):
            if room.notches[wheel] >= 0:
                _add_state(room.state, weight, room.pairs, (room.notches[wheel] - first) * width, width)
        wheel, carry = 0, True
        while carry:
            if wheel == wheels:
                return scale, total
            old = room.notches[wheel]
            new = max(old + 1, room.edges[wheel])
            carry = new == room.edges[wheel + 1]
            if carry:
                new = room.edges[wheel] if wheel < grouped else -1
            exponent += _shift(room, old, -2.0, width)
            exponent += _shift(room, new, 2.0, width)
            room.notches[wheel], wheel = new, wheel + 1


@kernel
def _weigh(
    weights: NDArray[Any],
    groups: Groups,
    roles: NDArray[np.int8],
    fields: NDArray[np.float64],
    room: _Room,
    with_means: bool,
    shares: NDArray[np.float64],
    sums: NDArray[np.float64],
    means: NDArray[np.float64],
    covariances: NDArray[np.float64],
) -> None:
    units = room.units
    for row in range(len(roles)):
        summed, wheels, grouped = _list_units(groups, roles[row], room)
        first, last = room.edges[0], room.edges[wheels]
        width = _padded(last)
        for k in range(width):
            room.fields[k], room.state[k], room.totals[k] = fields[row, units[k]] * (units[k] >= 0), 0, 0
        for place in range(first, last):
            for k in range(width):
                room.couplings[(place - first) * width + k] = weights[units[place], units[k]] * (units[k] >= 0)
                room.pairs[(place - first) * width + k] = 0
        scale, total = _count_through(room, wheels, grouped, with_means, len(shares) > 0)
        # The padding counted as units with no field.
        sums[row] += scale + math.log(total) - (first - summed) * math.log(2)
        for k in range(last):
            if units[k] >= 0:
                means[row, units[k]] = room.totals[k] / total
        for place in range(first, last if len(shares) else first):
            i = units[place]
            for k in range(place):
                j = units[k]
                if j >= 0:
                    together = 2 * room.pairs[(place - first) * width + k] / total - means[row, j]
                    covariances[i, j] += shares[row] * (together - means[row, i] * means[row, j])
                    covariances[j, i] = covariances[i, j]
