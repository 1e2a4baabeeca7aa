"""The variable-depth search of Lin and Kernighan (1973) for a chain of exchanges that shortens a tour.

One edge is removed, which leaves a path with a loose end. A step joins that end to a neighbour and removes an edge
there, either so that a prefix of the path is reversed (2-opt), or so that a cycle forms, which one more exchange opens.
The second kind moves a segment without turning it, and is the only kind that asymmetric problems have.
Of all the steps on offer the chain takes the one that leaves the most gain, and it never backtracks.

Nothing moves during the search. A step changes places along the path by a formula in two pieces, so a node's present
place is its first one put through a few formulas. Only a chain that gains is carried out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.scalars import widened
from lehr.tours.array_tour import WRITTEN, ArrayTour, enqueue, reverse, wrapped
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, weight
from lehr.tours.distances import Floats

MAX_DEPTH = 30
# A step: the loose end after it; where its two pieces end, and whether it turns them or swaps them; its two edges.
END, INNER, OUTER, TURN, FIRST_EDGE, SECOND_EDGE = range(6)
_FIELDS = 6


class LkWorkspace(NamedTuple):
    """Scratch for the search.

    Attributes:
        steps, lengths: The steps that are taken, and the lengths of the edges that they removed.
        closing: The last step of the best chain.
    """

    steps: NDArray[np.int64]
    lengths: Floats
    closing: NDArray[np.int64]


def new_chain(depth: int) -> LkWorkspace:
    return LkWorkspace(np.zeros((depth, _FIELDS), np.int64), np.zeros((depth, 2)), np.zeros(_FIELDS, np.int64))


@inline
def _along(chain: LkWorkspace, depth: int, place: int, origin: int, orientation: int, size: int) -> Any:
    """How far from the loose end a node now is, and which direction in the array leads on from it."""
    along = (place - origin) * orientation
    along += size * (along < 0)
    for level in range(depth):
        inner, outer, turn = chain.steps[level, INNER], chain.steps[level, OUTER], chain.steps[level, TURN]
        shift = outer if along < inner else 0
        moved = inner - 1 - along + outer - shift if turn else along - inner + shift
        orientation = -orientation if turn & (along < outer) else orientation
        along = moved if along < outer else along
    return along, orientation


@inline
def _beside(tour: ArrayTour, place: int, direction: int) -> Any:
    """The node next to a place, and the edge between them."""
    other = wrapped(place + direction, len(tour.order))
    return widened(tour.order[np.uint64(other)]), widened(place) if direction > 0 else other


@inline
def _set(row: NDArray[np.int64], step: Any) -> None:
    for field in range(_FIELDS):
        row[field] = step[field]


@inline
def _consider(
    circuit: Circuit, chain: LkWorkspace, depth: int, fixed_end: int, step: Any, gain: float, bests: Any
) -> Any:
    """Note a step if it leaves the most gain to go on with, or if closing the tour after it gains the most."""
    onward, closed = bests
    if gain > closed:
        if gain > onward:
            onward = gain
            _set(chain.steps[depth], step)
        gain -= weight(circuit, step[END], fixed_end)
        if gain > closed:
            closed = gain
            _set(chain.closing, step)
    return onward, closed


@inline
def _look_ahead(
    circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, depth: int, frame: Any, end: int, gain: float, best: float
) -> Any:
    """Choose the next step. Returns the gain that it leaves, and the best gain of any closed chain so far."""
    (origin, orientation), size, weights = frame, len(tour.order), tour.weights
    fixed_end, bests = widened(tour.order[wrapped(origin - orientation, size)]), (0.0, best)
    for rank in range(NEIGHBOURS):
        joined = gain - circuit.near_lengths[end, rank]
        if not joined > bests[1]:
            break
        place = widened(tour.places[np.uint32(circuit.near[end, rank])])
        along, direction = _along(chain, depth, place, origin, orientation, size)
        if along < 2 or along == size - 1:
            continue
        node, edge = _beside(tour, place, -direction)
        step = node, along, along, widened(1), edge, edge
        bests = _consider(circuit, chain, depth, fixed_end, step, joined + weights[np.uint64(edge)], bests)
        beyond, edge = _beside(tour, place, direction)
        ringed = joined + weights[np.uint64(edge)]
        for second in range(NEIGHBOURS):
            rejoined = ringed - circuit.near_lengths[beyond, second]
            if not rejoined > bests[1]:
                break
            inside = widened(tour.places[np.uint32(circuit.near[beyond, second])])
            within, onward = _along(chain, depth, inside, origin, orientation, size)
            if within < along:
                for turn in range(1 + (within > 0)):
                    node, other = _beside(tour, inside, -onward if turn else onward)
                    step = node, within + 1 - turn, along + 1, turn, edge, other
                    left = rejoined + weights[np.uint64(other)]
                    bests = _consider(circuit, chain, depth, fixed_end, step, left, bests)
    return bests


@inline
def find_chain(circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, anchor: int, orientation: int) -> Any:
    """Search from the edge on one side of a place. Returns the best gain and its number of `steps`, or zeros."""
    weights, origin = tour.weights, wrapped(anchor + orientation, len(tour.order))
    end, opened = _beside(tour, anchor, orientation)
    gain = opened_length = weights[opened]
    # An edge that is gone looks like a fixed one. So does any that the chain has added, as it lies where one was.
    weights[opened] = -np.inf
    best, best_depth, depth = 0.0, 0, 0
    while depth < len(chain.steps):
        gain, closed = _look_ahead(circuit, tour, chain, depth, (origin, orientation), end, gain, best)
        if closed > best:
            best, best_depth = closed, depth + 1
        if not gain > best:
            break
        first, second = chain.steps[depth, FIRST_EDGE], chain.steps[depth, SECOND_EDGE]
        chain.lengths[depth, 0], chain.lengths[depth, 1] = weights[first], weights[second]
        weights[first] = weights[second] = -np.inf
        end, depth = chain.steps[depth, END], depth + 1
    weights[opened] = opened_length
    for level in range(depth):
        weights[chain.steps[level, FIRST_EDGE]] = chain.lengths[level, 0]
        weights[chain.steps[level, SECOND_EDGE]] = chain.lengths[level, 1]
    if best_depth:
        _set(chain.steps[best_depth - 1], chain.closing)
        removed = abs(opened_length)
        for level in range(best_depth):
            removed += abs(weights[chain.steps[level, FIRST_EDGE]]) + abs(weights[chain.steps[level, SECOND_EDGE]])
        if best > ROUNDING * removed:
            return best, best_depth
    return 0.0, 0


@inline
def _reverse_segment(circuit: Circuit, tour: ArrayTour, origin: int, orientation: int, low: int, high: int) -> Any:
    """Reverse a stretch of the path that starts at `origin`, or the rest if that is shorter. Returns the new frame."""
    size, order, length = len(tour.order), tour.order, high - low
    if length < 2:
        return origin, orientation
    first = wrapped(origin + low if orientation > 0 else origin - high + 1, size)
    if 2 * length > size:
        first, length = wrapped(first + length, size), size - length
        origin, orientation = (origin + orientation * (low + high - 1)) % size, -orientation
    if length > 1:
        entry = tour.counters[WRITTEN]
        tour.counters[WRITTEN] += 1
        tour.journal[entry, 0], tour.journal[entry, 1] = first, length
        reverse(order, tour.places, tour.weights, first, length)
        for side in range(2):
            edge = wrapped(first - 1 + side * length, size)
            tour.journal_weights[entry, side] = tour.weights[edge]
            tour.weights[edge] = weight(circuit, order[edge], order[wrapped(edge + 1, size)])
    return origin, orientation


@inline
def apply_chain(
    circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, depth: int, origin: int, orientation: int
) -> None:
    size = len(tour.order)
    enqueue(tour, tour.order[origin])
    enqueue(tour, tour.order[wrapped(origin - orientation, size)])
    for level in range(depth):
        for edge in chain.steps[level, FIRST_EDGE], chain.steps[level, SECOND_EDGE]:
            enqueue(tour, tour.order[edge])
            enqueue(tour, tour.order[wrapped(edge + 1, size)])
    for level in range(depth):
        inner, outer = chain.steps[level, INNER], chain.steps[level, OUTER]
        for piece in range(3 - chain.steps[level, TURN]):
            low, high = inner if piece == 1 else 0, outer if piece else inner
            origin, orientation = _reverse_segment(circuit, tour, origin, orientation, low, high)
