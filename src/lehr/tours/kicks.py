"""Iterated Lin-Kernighan: descend, then kick the tour locally, descend again, and take the kick back if that lost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened
from lehr.numerics.random import RngState, new_rng_state, next_u64, pick
from lehr.run.budget import now
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, leg
from lehr.tours.distances import Cities
from lehr.tours.lin_kernighan import (
    DEEPEST,
    FIRST_EDGE,
    INNER,
    OUTER,
    SECOND_EDGE,
    TURN,
    Chain,
    find_chain,
    new_chain,
)
from lehr.tours.ring import JOURNAL, WAITING, WRITTEN, Ring, dequeue, enqueue, new_ring, reverse, undo, wrapped

KICK_SECONDS = 1.2e-4
_SEARCHES_PER_STEP = 64
# A kick's edges lie along a random walk over neighbours, this many hops apart.
_HOPS = 30
_ATTEMPTS, _RIVALS = 12, 20


class Improver:
    """A task that searches from the waiting nodes, and then stops or goes on to kick.

    Attributes:
        searches: How many nodes have been searched from.
        seconds: How long that has taken.
    """

    step_seconds = KICK_SECONDS

    def __init__(
        self,
        circuit: Circuit,
        order: Cities,
        waiting: NDArray[Any],
        generator: np.random.Generator,
        *,
        kicks: bool = False,
        depth: int = DEEPEST,
    ) -> None:
        self._circuit, self._kicks = circuit, kicks
        self._ring = new_ring(order, circuit.legs(order), generator.permutation(waiting))
        self._chain, self._dice = new_chain(depth), new_rng_state(generator)
        self.searches, self.seconds = 0, 0.0

    @property
    def order(self) -> Cities:
        return self._ring.order

    def advance(self, first: int, last: int, total: int) -> bool:
        began = now()
        self.searches += _iterate(self._circuit, self._ring, self._chain, self._dice, last - first, self._kicks)
        self.seconds += now() - began
        return not (self._kicks or self._ring.counters[WAITING])


@inline
def _turn(circuit: Circuit, ring: Ring, origin: int, heading: int, low: int, high: int) -> Any:
    """Reverse a stretch of the path that starts at `origin`, or the rest if that is shorter. Returns the new frame."""
    size, order, length = len(ring.order), ring.order, high - low
    if length < 2:
        return origin, heading
    first = wrapped(origin + low if heading > 0 else origin - high + 1, size)
    if 2 * length > size:
        first, length = wrapped(first + length, size), size - length
        origin, heading = (origin + heading * (low + high - 1)) % size, -heading
    if length > 1:
        entry = ring.counters[WRITTEN]
        ring.counters[WRITTEN] += 1
        ring.journal[entry, 0], ring.journal[entry, 1] = first, length
        reverse(order, ring.places, ring.legs, first, length)
        for side in range(2):
            edge = wrapped(first - 1 + side * length, size)
            ring.journal_legs[entry, side] = ring.legs[edge]
            ring.legs[edge] = leg(circuit, order[edge], order[wrapped(edge + 1, size)])
    return origin, heading


@inline
def _carry_out(circuit: Circuit, ring: Ring, chain: Chain, depth: int, origin: int, heading: int) -> None:
    size = len(ring.order)
    enqueue(ring, ring.order[origin])
    enqueue(ring, ring.order[wrapped(origin - heading, size)])
    for level in range(depth):
        for edge in chain.steps[level, FIRST_EDGE], chain.steps[level, SECOND_EDGE]:
            enqueue(ring, ring.order[edge])
            enqueue(ring, ring.order[wrapped(edge + 1, size)])
    for level in range(depth):
        inner, outer = chain.steps[level, INNER], chain.steps[level, OUTER]
        for piece in range(3 - chain.steps[level, TURN]):
            low, high = inner if piece == 1 else 0, outer if piece else inner
            origin, heading = _turn(circuit, ring, origin, heading, low, high)


@inline
def _wander(circuit: Circuit, rng_state: RngState, node: int) -> int:
    word = np.uint64(0)
    for _ in range(_HOPS):
        word = word >> np.uint64(3) if word >> np.uint64(8) else next_u64(rng_state)
        rank = widened(word % np.uint64(NEIGHBOURS))
        if circuit.near_lengths[node, rank] < np.inf:
            node = circuit.near[node, rank] ^ circuit.doubled
    return node


@inline
def _plan_kick(circuit: Circuit, ring: Ring, chain: Chain, rng_state: RngState) -> Any:
    """Set the steps of a double bridge. Returns their origin, or -1 if four edges were not found, and their cost."""
    size, cuts = len(ring.order), chain.closing
    node, origin, count = pick(rng_state, size), 0, 0
    # Long edges have the most to gain, so half of the kicks begin at the longest of a few.
    for _ in range(_RIVALS * pick(rng_state, 2)):
        rival = pick(rng_state, size)
        node = ring.order[rival] if ring.legs[rival] > ring.legs[ring.places[node]] else node
    for attempt in range(_ATTEMPTS):
        place = widened(ring.places[node])
        edge = wrapped(place - pick(rng_state, 2), size)
        if ring.legs[edge] == -np.inf:
            edge = wrapped(place - 1, size) if edge == place else place
        origin = origin if count else wrapped(edge + 1, size)
        cut, fresh = wrapped(edge - origin, size) + 1, ring.legs[edge] > -np.inf
        for k in range(count):
            fresh = fresh and cuts[k] != cut
        if fresh:
            k = count
            while k and cuts[k - 1] > cut:
                cuts[k], k = cuts[k - 1], k - 1
            cuts[k], count = cut, count + 1
            if count == 4:
                break
        node = _wander(circuit, rng_state, node) if 2 * attempt < _ATTEMPTS else pick(rng_state, size)
    if count < 4:
        return -1, 0.0
    # The path A B C D becomes B C A D, and then C B A D.
    a, b, c, cost = cuts[0], cuts[1], cuts[2], 0.0
    for k in range(4):
        tail, head = wrapped(origin + cuts[k] - 1, size), wrapped(origin + cuts[k ^ 2], size)
        cost += leg(circuit, ring.order[tail], ring.order[head]) - ring.legs[tail]
    for level in range(2):
        step = chain.steps[level]
        step[INNER], step[OUTER], step[TURN] = b - a if level else a, c - a if level else c, 0
        step[FIRST_EDGE], step[SECOND_EDGE] = wrapped(origin + cuts[level] - 1, size), wrapped(origin + c - 1, size)
    return origin, cost


@kernel
def _iterate(circuit: Circuit, ring: Ring, chain: Chain, rng_state: RngState, steps: int, kicks: bool) -> int:
    """Take steps, each a few searches from waiting nodes, or else a kick. Returns the number of searches."""
    searches, counters, size = 0, ring.counters, len(ring.order)
    for _ in range(steps):
        kicked = counters[WAITING] == 0
        if kicked and not kicks:
            break
        counters[WRITTEN], effort, heading = 0, 0, 1
        origin, change = _plan_kick(circuit, ring, chain, rng_state) if kicked else (0, 0.0)
        depth, negligible = 2 * (kicked and origin >= 0), ROUNDING * abs(change)
        while True:
            if depth:
                counters[WRITTEN] *= kicked
                _carry_out(circuit, ring, chain, depth, origin, heading)
                effort += size >> 11
            if kicked:
                # A search that wins back just what the kick cost has all but surely undone it.
                spent = counters[WRITTEN] > JOURNAL - 3 * DEEPEST or (depth > 0 and abs(change) < negligible)
            else:
                spent = effort >= _SEARCHES_PER_STEP
            if spent or not counters[WAITING]:
                break
            searches, effort = searches + 1, effort + 1
            anchor = widened(ring.places[dequeue(ring)])
            for heading in 1, -1:
                gain, depth = find_chain(circuit, ring, chain, anchor, heading)
                if depth:
                    change, origin = change - gain, wrapped(anchor + heading, size)
                    break
        if kicked:
            while counters[WAITING]:
                dequeue(ring)
            if not change <= negligible:
                undo(ring)
    return searches
