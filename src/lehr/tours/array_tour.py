"""A tour as an array, changed by reversals that can be taken back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.tours.distances import Cities, Floats

JOURNAL = 4096
HEAD, WAITING, WRITTEN = range(3)


class ArrayTour(NamedTuple):
    """A tour, and the nodes that are due to be searched from.

    Attributes:
        order, places: The node at each place, and the place of each node.
        weights: The length of the edge after each place, or minus infinity if it is fixed.
        queue, queued: The waiting nodes, in a circle, and whether each node is among them.
        journal, journal_weights: Each reversal's first place and length, and the weights that were at its two ends.
        counters: Where the queue's `HEAD` is, how many are `WAITING`, and how many reversals are `WRITTEN`.
    """

    order: Cities
    places: Cities
    weights: Floats
    queue: Cities
    queued: NDArray[np.bool_]
    journal: NDArray[np.int64]
    journal_weights: Floats
    counters: NDArray[np.int64]


def new_array_tour(order: Cities, weights: Floats, waiting: NDArray[Any]) -> ArrayTour:
    size = len(order)
    places, queue, queued = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.bool_)
    places[order], queue[: len(waiting)], queued[waiting] = np.arange(size), waiting, True
    journal = np.zeros((JOURNAL, 2), np.int64), np.zeros((JOURNAL, 2))
    return ArrayTour(order.copy(), places, weights, queue, queued, *journal, np.array([0, len(waiting), 0], np.int64))


@inline
def wrapped(place: int, size: int) -> int:
    """A place that is less than one lap out of range, within it."""
    return place + size if place < 0 else place - size if place >= size else place


@inline
def enqueue(tour: ArrayTour, node: int) -> None:
    if not tour.queued[node]:
        tour.queued[node] = True
        tour.queue[wrapped(tour.counters[HEAD] + tour.counters[WAITING], len(tour.queue))] = node
        tour.counters[WAITING] += 1


@inline
def dequeue(tour: ArrayTour) -> Any:
    node = tour.queue[tour.counters[HEAD]]
    tour.queued[node] = False
    tour.counters[HEAD] = wrapped(tour.counters[HEAD] + 1, len(tour.queue))
    tour.counters[WAITING] -= 1
    return node


@subroutine
def reverse(order: Cities, places: Cities, weights: Floats, first: int, length: int) -> None:
    """Reverse the nodes from a place on, and the weights between them."""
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
            weights[i], weights[j] = weights[j], weights[i]
        run = run if run else 1
        left, right, swaps = wrapped(left + run, size), wrapped(right - run, size), swaps - run


@inline
def undo(tour: ArrayTour) -> None:
    size = len(tour.order)
    for entry in range(tour.counters[WRITTEN] - 1, -1, -1):
        first, length = tour.journal[entry, 0], tour.journal[entry, 1]
        reverse(tour.order, tour.places, tour.weights, first, length)
        tour.weights[wrapped(first - 1, size)] = tour.journal_weights[entry, 0]
        tour.weights[wrapped(first + length - 1, size)] = tour.journal_weights[entry, 1]
