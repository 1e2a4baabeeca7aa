"""Lin and Kernighan's search for a chain of exchanges that shortens a tour.

One edge is removed, which leaves a path with a loose end. A step joins that end to a neighbour and removes an edge
there, either so that a prefix of the path is reversed, or so that a ring forms, which one more exchange opens again.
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
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, leg
from lehr.tours.distances import Floats
from lehr.tours.ring import Ring, wrapped

DEEPEST = 30
# A step: the loose end after it; where its two pieces end, and whether it turns them or swaps them; its two edges.
END, INNER, OUTER, TURN, FIRST_EDGE, SECOND_EDGE = range(6)
_FIELDS = 6


class Chain(NamedTuple):
    """Room for the search.

    Attributes:
        steps, lengths: The steps that are taken, and the lengths of the edges that they removed.
        closing: The last step of the best chain.
    """

    steps: NDArray[np.int64]
    lengths: Floats
    closing: NDArray[np.int64]


def new_chain(depth: int) -> Chain:
    return Chain(np.zeros((depth, _FIELDS), np.int64), np.zeros((depth, 2)), np.zeros(_FIELDS, np.int64))


@inline
def _along(chain: Chain, depth: int, place: int, origin: int, heading: int, size: int) -> Any:
    """How far from the loose end a node now is, and which way in the ring leads on from it."""
    along = (place - origin) * heading
    along += size * (along < 0)
    for level in range(depth):
        inner, outer, turn = chain.steps[level, INNER], chain.steps[level, OUTER], chain.steps[level, TURN]
        shift = outer if along < inner else 0
        moved = inner - 1 - along + outer - shift if turn else along - inner + shift
        heading = -heading if turn & (along < outer) else heading
        along = moved if along < outer else along
    return along, heading


@inline
def _beside(ring: Ring, place: int, way: int) -> Any:
    """The node next to a place, and the edge between them."""
    other = wrapped(place + way, len(ring.order))
    return widened(ring.order[np.uint64(other)]), widened(place) if way > 0 else other


@inline
def _set(row: NDArray[np.int64], step: Any) -> None:
    for field in range(_FIELDS):
        row[field] = step[field]


@inline
def _weigh(circuit: Circuit, chain: Chain, depth: int, fixed_end: int, step: Any, gain: float, bests: Any) -> Any:
    """Note a step if it leaves the most gain to go on with, or if closing the tour after it gains the most."""
    onward, closed = bests
    if gain > closed:
        if gain > onward:
            onward = gain
            _set(chain.steps[depth], step)
        gain -= leg(circuit, step[END], fixed_end)
        if gain > closed:
            closed = gain
            _set(chain.closing, step)
    return onward, closed


@inline
def _look_ahead(
    circuit: Circuit, ring: Ring, chain: Chain, depth: int, frame: Any, end: int, gain: float, best: float
) -> Any:
    """Choose the next step. Returns the gain that it leaves, and the best gain of any closed chain so far."""
    (origin, heading), size, legs = frame, len(ring.order), ring.legs
    fixed_end, bests = widened(ring.order[wrapped(origin - heading, size)]), (0.0, best)
    for rank in range(NEIGHBOURS):
        joined = gain - circuit.near_lengths[end, rank]
        if not joined > bests[1]:
            break
        place = widened(ring.places[np.uint32(circuit.near[end, rank])])
        along, way = _along(chain, depth, place, origin, heading, size)
        if along < 2 or along == size - 1:
            continue
        node, edge = _beside(ring, place, -way)
        step = node, along, along, widened(1), edge, edge
        bests = _weigh(circuit, chain, depth, fixed_end, step, joined + legs[np.uint64(edge)], bests)
        beyond, edge = _beside(ring, place, way)
        ringed = joined + legs[np.uint64(edge)]
        for second in range(NEIGHBOURS):
            rejoined = ringed - circuit.near_lengths[beyond, second]
            if not rejoined > bests[1]:
                break
            inside = widened(ring.places[np.uint32(circuit.near[beyond, second])])
            within, onward = _along(chain, depth, inside, origin, heading, size)
            if within < along:
                for turn in range(1 + (within > 0)):
                    node, other = _beside(ring, inside, -onward if turn else onward)
                    step = node, within + 1 - turn, along + 1, turn, edge, other
                    bests = _weigh(circuit, chain, depth, fixed_end, step, rejoined + legs[np.uint64(other)], bests)
    return bests


@inline
def find_chain(circuit: Circuit, ring: Ring, chain: Chain, anchor: int, heading: int) -> Any:
    """Search from the edge on one side of a place. Returns the best gain and its number of `steps`, or zeros."""
    legs, origin = ring.legs, wrapped(anchor + heading, len(ring.order))
    end, opened = _beside(ring, anchor, heading)
    gain = opened_length = legs[opened]
    # An edge that is gone looks like a fixed one. So does any that the chain has added, as it lies where one was.
    legs[opened] = -np.inf
    best, best_depth, depth = 0.0, 0, 0
    while depth < len(chain.steps):
        gain, closed = _look_ahead(circuit, ring, chain, depth, (origin, heading), end, gain, best)
        if closed > best:
            best, best_depth = closed, depth + 1
        if not gain > best:
            break
        first, second = chain.steps[depth, FIRST_EDGE], chain.steps[depth, SECOND_EDGE]
        chain.lengths[depth, 0], chain.lengths[depth, 1] = legs[first], legs[second]
        legs[first] = legs[second] = -np.inf
        end, depth = chain.steps[depth, END], depth + 1
    legs[opened] = opened_length
    for level in range(depth):
        legs[chain.steps[level, FIRST_EDGE]] = chain.lengths[level, 0]
        legs[chain.steps[level, SECOND_EDGE]] = chain.lengths[level, 1]
    if best_depth:
        _set(chain.steps[best_depth - 1], chain.closing)
        removed = abs(opened_length)
        for level in range(best_depth):
            removed += abs(legs[chain.steps[level, FIRST_EDGE]]) + abs(legs[chain.steps[level, SECOND_EDGE]])
        if best > ROUNDING * removed:
            return best, best_depth
    return 0.0, 0
