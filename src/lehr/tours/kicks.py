"""Iterated Lin-Kernighan: descend, then kick the tour locally, descend again, and take the kick back if that lost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened
from lehr.numerics.random import RngState, new_rng_state, next_u64, pick
from lehr.run.budget import now
from lehr.tours.array_tour import JOURNAL, WAITING, WRITTEN, ArrayTour, dequeue, new_array_tour, undo, wrapped
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, weight
from lehr.tours.distances import Cities
from lehr.tours.lin_kernighan import (
    FIRST_EDGE,
    INNER,
    MAX_DEPTH,
    OUTER,
    SECOND_EDGE,
    TURN,
    LkWorkspace,
    apply_chain,
    find_chain,
    new_chain,
)

KICK_SECONDS = 1.2e-4
_SEARCHES_PER_STEP = 64
# A kick's edges lie along a random walk over neighbours, this many hops apart.
_HOPS = 30
_ATTEMPTS, _TOURNAMENT_SIZE = 12, 20


class LkTask:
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
        depth: int = MAX_DEPTH,
    ) -> None:
        self._circuit, self._kicks = circuit, kicks
        self._tour = new_array_tour(order, circuit.weights(order), generator.permutation(waiting))
        self._chain, self._rng_state = new_chain(depth), new_rng_state(generator)
        self.searches, self.seconds = 0, 0.0

    @property
    def order(self) -> Cities:
        return self._tour.order

    def advance(self, first: int, last: int, total: int) -> bool:
        began = now()
        self.searches += _iterate(self._circuit, self._tour, self._chain, self._rng_state, last - first, self._kicks)
        self.seconds += now() - began
        return not (self._kicks or self._tour.counters[WAITING])


@inline
def _random_walk(circuit: Circuit, rng_state: RngState, node: int) -> int:
    word = np.uint64(0)
    for _ in range(_HOPS):
        word = word >> np.uint64(3) if word >> np.uint64(8) else next_u64(rng_state)
        rank = widened(word % np.uint64(NEIGHBOURS))
        if circuit.near_lengths[node, rank] < np.inf:
            node = circuit.near[node, rank] ^ circuit.doubled
    return node


@inline
def _plan_double_bridge(circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, rng_state: RngState) -> Any:
    """Set the steps of a double bridge. Returns their origin, or -1 if four edges were not found, and their cost."""
    size, cuts = len(tour.order), chain.closing
    node, origin, count = pick(rng_state, size), 0, 0
    # Long edges have the most to gain, so half of the kicks begin at the longest of a few.
    for _ in range(_TOURNAMENT_SIZE * pick(rng_state, 2)):
        rival = pick(rng_state, size)
        node = tour.order[rival] if tour.weights[rival] > tour.weights[tour.places[node]] else node
    for attempt in range(_ATTEMPTS):
        place = widened(tour.places[node])
        edge = wrapped(place - pick(rng_state, 2), size)
        if tour.weights[edge] == -np.inf:
            edge = wrapped(place - 1, size) if edge == place else place
        origin = origin if count else wrapped(edge + 1, size)
        cut, fresh = wrapped(edge - origin, size) + 1, tour.weights[edge] > -np.inf
        for k in range(count):
            fresh = fresh and cuts[k] != cut
        if fresh:
            k = count
            while k and cuts[k - 1] > cut:
                cuts[k], k = cuts[k - 1], k - 1
            cuts[k], count = cut, count + 1
            if count == 4:
                break
        node = _random_walk(circuit, rng_state, node) if 2 * attempt < _ATTEMPTS else pick(rng_state, size)
    if count < 4:
        return -1, 0.0
    # The path A B C D becomes B C A D, and then C B A D.
    a, b, c, cost = cuts[0], cuts[1], cuts[2], 0.0
    for k in range(4):
        tail, head = wrapped(origin + cuts[k] - 1, size), wrapped(origin + cuts[k ^ 2], size)
        cost += weight(circuit, tour.order[tail], tour.order[head]) - tour.weights[tail]
    for level in range(2):
        step = chain.steps[level]
        step[INNER], step[OUTER], step[TURN] = b - a if level else a, c - a if level else c, 0
        step[FIRST_EDGE], step[SECOND_EDGE] = wrapped(origin + cuts[level] - 1, size), wrapped(origin + c - 1, size)
    return origin, cost


@kernel
def _iterate(
    circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, rng_state: RngState, steps: int, kicks: bool
) -> int:
    """Take steps, each a few searches from waiting nodes, or else a kick. Returns the number of searches."""
    searches, counters, size = 0, tour.counters, len(tour.order)
    for _ in range(steps):
        kicked = counters[WAITING] == 0
        if kicked and not kicks:
            break
        counters[WRITTEN], effort, orientation = 0, 0, 1
        origin, change = _plan_double_bridge(circuit, tour, chain, rng_state) if kicked else (0, 0.0)
        depth, negligible = 2 * (kicked and origin >= 0), ROUNDING * abs(change)
        while True:
            if depth:
                counters[WRITTEN] *= kicked
                apply_chain(circuit, tour, chain, depth, origin, orientation)
                effort += size >> 11
            if kicked:
                # A search that wins back just what the kick cost has all but surely undone it.
                spent = counters[WRITTEN] > JOURNAL - 3 * MAX_DEPTH or (depth > 0 and abs(change) < negligible)
            else:
                spent = effort >= _SEARCHES_PER_STEP
            if spent or not counters[WAITING]:
                break
            searches, effort = searches + 1, effort + 1
            anchor = widened(tour.places[dequeue(tour)])
            for orientation in 1, -1:
                gain, depth = find_chain(circuit, tour, chain, anchor, orientation)
                if depth:
                    change, origin = change - gain, wrapped(anchor + orientation, size)
                    break
        if kicked:
            while counters[WAITING]:
                dequeue(tour)
            if not change <= negligible:
                undo(tour)
    return searches
