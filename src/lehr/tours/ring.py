"""A tour as an array, changed by reversals that can be taken back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.tours.distances import Cities, Floats

JOURNAL = 4096
HEAD, WAITING, WRITTEN = range(3)


class Ring(NamedTuple):
    """A tour, and the nodes that are due to be searched from.

    Attributes:
        order, places: The node at each place, and the place of each node.
        legs: The length of the edge after each place, or minus infinity if it is fixed.
        queue, queued: The waiting nodes, in a circle, and whether each node is among them.
        journal, journal_legs: Each reversal's first place and length, and the legs that were at its two ends.
        counters: Where the queue's `HEAD` is, how many are `WAITING`, and how many reversals are `WRITTEN`.
    """

    order: Cities
    places: Cities
    legs: Floats
    queue: Cities
    queued: NDArray[np.bool_]
    journal: NDArray[np.int64]
    journal_legs: Floats
    counters: NDArray[np.int64]


def new_ring(order: Cities, legs: Floats, waiting: NDArray[Any]) -> Ring:
    size = len(order)
    places, queue, queued = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.bool_)
    places[order], queue[: len(waiting)], queued[waiting] = np.arange(size), waiting, True
    journal = np.zeros((JOURNAL, 2), np.int64), np.zeros((JOURNAL, 2))
    return Ring(order.copy(), places, legs, queue, queued, *journal, np.array([0, len(waiting), 0], np.int64))


@inline
def wrapped(place: int, size: int) -> int:
    """A place that is less than one lap out of range, within it."""
    return place + size if place < 0 else place - size if place >= size else place


@inline
def enqueue(ring: Ring, node: int) -> None:
    if not ring.queued[node]:
        ring.queued[node] = True
        ring.queue[wrapped(ring.counters[HEAD] + ring.counters[WAITING], len(ring.queue))] = node
        ring.counters[WAITING] += 1


@inline
def dequeue(ring: Ring) -> Any:
    node = ring.queue[ring.counters[HEAD]]
    ring.queued[node] = False
    ring.counters[HEAD] = wrapped(ring.counters[HEAD] + 1, len(ring.queue))
    ring.counters[WAITING] -= 1
    return node


@subroutine
def reverse(order: Cities, places: Cities, legs: Floats, first: int, length: int) -> None:
    """Reverse the nodes from a place on, and the legs between them."""
    size = len(order)
    left, right, swaps = first, wrapped(first + length - 1, size), length >> 1
    while swaps:
        # A run ends where either side would go round the end.
        run = min(swaps, size - left, right)
        for k in range(run if run else 1):
            i, j = np.uint64(left + k), np.uint64(right - k)
            a, b = order[i], order[j]
            order[i], order[j], places[np.uint32(b)], places[np.uint32(a)] = b, a, i, j
            j = np.uint64(right - k - 1 if run else size - 1)
            legs[i], legs[j] = legs[j], legs[i]
        run = run if run else 1
        left, right, swaps = wrapped(left + run, size), wrapped(right - run, size), swaps - run


@inline
def undo(ring: Ring) -> None:
    size = len(ring.order)
    for entry in range(ring.counters[WRITTEN] - 1, -1, -1):
        first, length = ring.journal[entry, 0], ring.journal[entry, 1]
        reverse(ring.order, ring.places, ring.legs, first, length)
        ring.legs[wrapped(first - 1, size)] = ring.journal_legs[entry, 0]
        ring.legs[wrapped(first + length - 1, size)] = ring.journal_legs[entry, 1]
