"""Lin and Kernighan's search for a chain of exchanges that shortens a tour.

One edge is removed, which leaves a path with a loose end. A step joins that end to a neighbour and removes an edge
there, either so that a prefix of the path is reversed, or so that a ring forms, which one more exchange opens again.
The second kind moves a segment without turning it, and is the only kind that asymmetric problems have.

Nothing moves during the search. A step changes places along the path by a formula in two pieces, so a node's present
place is its first one put through a few formulas. Only a chain that gains is carried out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import inline
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, leg
from lehr.tours.distances import Floats
from lehr.tours.ring import Ring, wrapped

DEEPEST = 40
_WIDEST = 8
# A step: the loose end after it; where its two pieces end, and whether it turns them or swaps them; its two edges.
END, INNER, OUTER, TURN, FIRST_EDGE, SECOND_EDGE = range(6)
_FIELDS = 6


class Chain(NamedTuple):
    """Room for the search.

    Attributes:
        breadth: How many first steps to try. After that only the step that gains the most is taken.
        options, gains: The best steps from here, and what the chain will have gained by each. The first steps
            stay at the front, and later ones use the last row.
        steps, lengths: The steps that are taken, and the lengths of the edges that they removed.
        closing: The last step of the best chain.
    """

    breadth: int
    depth: int
    options: NDArray[np.int64]
    gains: Floats
    steps: NDArray[np.int64]
    lengths: Floats
    closing: NDArray[np.int64]


def new_chain(breadth: int, depth: int) -> Chain:
    options, steps = np.zeros((_WIDEST + 1, _FIELDS), np.int64), np.zeros((DEEPEST, _FIELDS), np.int64)
    return Chain(breadth, depth, options, np.zeros(_WIDEST + 1), steps, np.zeros((DEEPEST, 2)), steps[0].copy())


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
    return np.int64(ring.order[np.uint64(other)]), np.int64(place) if way > 0 else other


@inline
def _set(row: NDArray[np.int64], step: Any) -> None:
    for field in range(_FIELDS):
        row[field] = step[field]


@inline
def _offer(chain: Chain, first: int, last: int, gain: float, step: Any) -> None:
    if gain > chain.gains[last]:
        while last > first and chain.gains[last - 1] < gain:
            chain.gains[last] = chain.gains[last - 1]
            _set(chain.options[last], chain.options[last - 1])
            last -= 1
        chain.gains[last] = gain
        _set(chain.options[last], step)


@inline
def _look_ahead(
    circuit: Circuit, ring: Ring, chain: Chain, depth: int, origin: int, heading: int, end: int, gain: float, best: float
) -> float:
    """Find the options from the loose end. Returns the best gain of any closed chain so far."""
    size, legs = len(ring.order), ring.legs
    fixed_end = np.int64(ring.order[wrapped(origin - heading, size)])
    first, last = (_WIDEST, _WIDEST) if depth else (0, chain.breadth - 1)
    for option in range(first, last + 1):
        chain.gains[option] = -np.inf
    for rank in range(NEIGHBOURS):
        joined = gain - circuit.near_lengths[end, rank]
        if not joined > best:
            break
        place = np.int64(ring.places[np.uint32(circuit.near[end, rank])])
        along, way = _along(chain, depth, place, origin, heading, size)
        if along < 2 or along == size - 1:
            continue
        node, edge = _beside(ring, place, -way)
        total = joined + legs[np.uint64(edge)]
        if total > best:
            best = _weigh(circuit, chain, first, last, fixed_end, total, best, (node, along, along, 1, edge, edge))
        beyond, edge = _beside(ring, place, way)
        ringed = joined + legs[np.uint64(edge)]
        for second in range(NEIGHBOURS):
            rejoined = ringed - circuit.near_lengths[beyond, second]
            if not rejoined > best:
                break
            inside = np.int64(ring.places[np.uint32(circuit.near[beyond, second])])
            within, onward = _along(chain, depth, inside, origin, heading, size)
            if within < along:
                for turn in range(1 + (within > 0)):
                    node, other = _beside(ring, inside, -onward if turn else onward)
                    total = rejoined + legs[np.uint64(other)]
                    if total > best:
                        step = node, within + 1 - turn, along + 1, turn, edge, other
                        best = _weigh(circuit, chain, first, last, fixed_end, total, best, step)
    return best


@inline
def _weigh(
    circuit: Circuit, chain: Chain, first: int, last: int, fixed_end: int, gain: float, best: float, step: Any
) -> Any:
    _offer(chain, first, last, gain, step)
    closed = gain - leg(circuit, step[END], fixed_end)
    if closed > best:
        _set(chain.closing, step)
        return closed
    return best


@inline
def _take_back(legs: Floats, chain: Chain, depth: int) -> None:
    for level in range(depth):
        legs[chain.steps[level, FIRST_EDGE]] = chain.lengths[level, 0]
        legs[chain.steps[level, SECOND_EDGE]] = chain.lengths[level, 1]


@inline
def find_chain(circuit: Circuit, ring: Ring, chain: Chain, anchor: int, heading: int) -> Any:
    """Search from the edge on one side of a place. Returns the best gain and its number of `steps`, or zeros."""
    legs, origin = ring.legs, wrapped(anchor + heading, len(ring.order))
    end, opened = _beside(ring, anchor, heading)
    gain = opened_length = legs[opened]
    # An edge that is gone looks like a fixed one. So does any that the chain has added, as it lies where one was.
    legs[opened] = -np.inf
    best, best_depth, depth, tried = 0.0, 0, 0, 0
    while True:
        found = _look_ahead(circuit, ring, chain, depth, origin, heading, end, gain, best)
        if found > best:
            best, best_depth = found, depth + 1
        option = _WIDEST
        if not depth or depth + 1 == chain.depth or not chain.gains[option] > best:
            _take_back(legs, chain, depth)
            if (depth and best_depth) or tried == chain.breadth or not chain.gains[tried] > best:
                break
            option, tried, depth = tried, tried + 1, 0
        _set(chain.steps[depth], chain.options[option])
        first_edge, second_edge = chain.steps[depth, FIRST_EDGE], chain.steps[depth, SECOND_EDGE]
        chain.lengths[depth, 0], chain.lengths[depth, 1] = legs[first_edge], legs[second_edge]
        legs[first_edge] = legs[second_edge] = -np.inf
        end, gain, depth = chain.steps[depth, END], chain.gains[option], depth + 1
    legs[opened] = opened_length
    if best_depth:
        _set(chain.steps[best_depth - 1], chain.closing)
        removed = abs(opened_length)
        for level in range(best_depth):
            removed += abs(legs[chain.steps[level, FIRST_EDGE]]) + abs(legs[chain.steps[level, SECOND_EDGE]])
        if best > ROUNDING * removed:
            return best, best_depth
    return 0.0, 0
