"""AB-cycles (Nagata and Kobayashi, 2013): the edges on which two tours differ, taken from each tour in turn."""

import math
from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline
from lehr.jit.scalars import widened
from lehr.numerics.random import RngState, next_u64, pick
from lehr.tours.circuit import NO_NODE
from lehr.tours.distances import Cities
from lehr.tours.subtours import node_at, stub_at


class AbCycles(NamedTuple):
    """Cycles, each told by the stubs at which it enters the first tour's edges, and scratch for tracing them.

    Attributes:
        starts: Where each cycle begins in `stubs`.
        traced: For each tour, the last `stamp` under which each edge was traced.
        visits: Where the trail last entered and left an edge of the first tour at each node, if it has.
        stride: A step that reaches every place, and spreads the first few evenly.
    """

    stubs: Cities
    starts: Cities
    traced: Cities
    stamp: Cities
    trail: Cities
    visits: Cities
    stride: int


def new_cycles(size: int) -> AbCycles:
    stubs, starts, trail = np.zeros((3, size + 1), np.int32)
    traced, visits = np.zeros((2, 2, size), np.int32)
    stride = next(step for step in range(round(0.382 * size), size + 1) if math.gcd(step, size) == 1)
    return AbCycles(stubs, starts, traced, np.zeros(1, np.int32), trail, visits, stride)


@inline
def _lacks(places: Cities, a: int, b: int) -> Any:
    apart = abs(places[np.uint32(a)] - places[np.uint32(b)])
    return (apart != 1) & (apart != len(places) - 1)


@inline
def _take_edge(order: Cities, places: Cities, others: Cities, traced: Cities, stamp: int, node: int, side: int) -> int:
    """Trace an edge at a node that the other tour lacks, trying one side first."""
    for _ in range(2):
        stub = stub_at(places[node], side, len(order))
        if traced[stub >> 1] != stamp and _lacks(others, node, node_at(order, stub ^ 1)):
            traced[stub >> 1] = stamp
            return stub
        side ^= 1
    return NO_NODE


@inline
def find_ab_cycles(
    cycles: AbCycles, orders: Cities, places: Cities, mother: int, father: int, rng_state: RngState, most: int
) -> Any:
    """Find up to `most`, from random places. Returns their number."""
    hers, his, trail, size = orders[mother], orders[father], cycles.trail, orders.shape[1]
    cycles.stamp[0] += 1
    stamp, probe, mothers_turn = cycles.stamp[0], pick(rng_state, size), True
    found = probes = length = node = 0
    while found < most:
        if mothers_turn and not length:
            while probes < size:
                probe = probe + cycles.stride - size * (probe + cycles.stride >= size)
                probes += 1
                node = hers[probe]
                if _lacks(places[father], node, node_at(hers, 2 * probe + 1)) and cycles.traced[0, probe] != stamp:
                    break
            else:
                break
        side = widened(next_u64(rng_state) >> 63)
        if mothers_turn:
            stub = _take_edge(hers, places[mother], places[father], cycles.traced[0], stamp, node, side)
            trail[length], cycles.visits[0, node] = stub, length
            node, length = node_at(hers, stub ^ 1), length + 1
            first = cycles.visits[1, node] + 1
            closed = first < length and node_at(hers, trail[first - 1] ^ 1) == node
            if not closed:
                cycles.visits[1, node] = length - 1
        else:
            stub = _take_edge(his, places[father], places[mother], cycles.traced[1], stamp, node, side)
            node = node_at(his, stub ^ 1)
            first = cycles.visits[0, node]
            closed = first < length and node_at(hers, trail[first]) == node
        mothers_turn = not mothers_turn
        if closed:
            start = cycles.starts[found]
            for k in range(length - first):
                cycles.stubs[start + k] = trail[first + k]
            cycles.starts[found + 1] = start + length - first
            found, length = found + 1, first
    return found
