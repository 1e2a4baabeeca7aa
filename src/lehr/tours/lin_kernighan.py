"""The variable-depth search of Lin and Kernighan (1973), and double-bridge kicks that are undone if they lose.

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

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened
from lehr.numerics.random import RngState, new_rng_state, next_u64, pick
from lehr.run.budget import now
from lehr.tours.array_tour import (
    JOURNAL,
    WAITING,
    WRITTEN,
    ArrayTour,
    dequeue,
    enqueue,
    new_array_tour,
    reverse,
    undo,
    wrapped,
)
from lehr.tours.circuit import NEIGHBOURS, ROUNDING, Circuit, weight
from lehr.tours.distances import Cities, Floats

_MAX_DEPTH = 30
# A step: the loose end after it; where its two pieces end, and whether it turns them or swaps them; its two edges.
_END, _INNER, _OUTER, _TURN, _FIRST_EDGE, _SECOND_EDGE = range(6)
_FIELDS = 6

KICK_SECONDS = 1.2e-4
_SEARCHES_PER_STEP = 64
# A kick's edges lie along a random walk over neighbours, this many hops apart.
_HOPS = 30
_ATTEMPTS, _TOURNAMENT_SIZE = 12, 20


class LkWorkspace(NamedTuple):
    """Scratch for the search.

    Attributes:
        steps, lengths: The steps that are taken, and the lengths of the edges that they removed.
        closing: The last step of the best chain.
    """

    steps: NDArray[np.int64]
    lengths: Floats
    closing: NDArray[np.int64]


@inline
def _along(chain: LkWorkspace, depth: int, place: int, origin: int, orientation: int, size: int) -> Any:
    """How far from the loose end a node now is, and which direction in the array leads on from it."""
    along = (place - origin) * orientation
    along += size * (along < 0)
    for level in range(depth):
        inner, outer, turn = chain.steps[level, _INNER], chain.steps[level, _OUTER], chain.steps[level, _TURN]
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
        gain -= weight(circuit, step[_END], fixed_end)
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
        cyclic = joined + weights[np.uint64(edge)]
        for second in range(NEIGHBOURS):
            rejoined = cyclic - circuit.near_lengths[beyond, second]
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
def _find_chain(circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, anchor: int, orientation: int) -> Any:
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
        first, second = chain.steps[depth, _FIRST_EDGE], chain.steps[depth, _SECOND_EDGE]
        chain.lengths[depth, 0], chain.lengths[depth, 1] = weights[first], weights[second]
        weights[first] = weights[second] = -np.inf
        end, depth = chain.steps[depth, _END], depth + 1
    weights[opened] = opened_length
    for level in range(depth):
        weights[chain.steps[level, _FIRST_EDGE]] = chain.lengths[level, 0]
        weights[chain.steps[level, _SECOND_EDGE]] = chain.lengths[level, 1]
    if best_depth:
        _set(chain.steps[best_depth - 1], chain.closing)
        removed = abs(opened_length)
        for level in range(best_depth):
            removed += abs(weights[chain.steps[level, _FIRST_EDGE]]) + abs(weights[chain.steps[level, _SECOND_EDGE]])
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
def _apply_chain(
    circuit: Circuit, tour: ArrayTour, chain: LkWorkspace, depth: int, origin: int, orientation: int
) -> None:
    size = len(tour.order)
    enqueue(tour, tour.order[origin])
    enqueue(tour, tour.order[wrapped(origin - orientation, size)])
    for level in range(depth):
        for edge in chain.steps[level, _FIRST_EDGE], chain.steps[level, _SECOND_EDGE]:
            enqueue(tour, tour.order[edge])
            enqueue(tour, tour.order[wrapped(edge + 1, size)])
    for level in range(depth):
        inner, outer = chain.steps[level, _INNER], chain.steps[level, _OUTER]
        for piece in range(3 - chain.steps[level, _TURN]):
            low, high = inner if piece == 1 else 0, outer if piece else inner
            origin, orientation = _reverse_segment(circuit, tour, origin, orientation, low, high)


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
        depth: int = _MAX_DEPTH,
    ) -> None:
        self._circuit, self._kicks = circuit, kicks
        self._tour = new_array_tour(order, circuit.weights(order), generator.permutation(waiting))
        self._chain = LkWorkspace(
            np.zeros((depth, _FIELDS), np.int64), np.zeros((depth, 2)), np.zeros(_FIELDS, np.int64)
        )
        self._rng_state = new_rng_state(generator)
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
        step[_INNER], step[_OUTER], step[_TURN] = b - a if level else a, c - a if level else c, 0
        step[_FIRST_EDGE], step[_SECOND_EDGE] = wrapped(origin + cuts[level] - 1, size), wrapped(origin + c - 1, size)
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
                _apply_chain(circuit, tour, chain, depth, origin, orientation)
                effort += size >> 11
            if kicked:
                # A search that wins back just what the kick cost has all but surely undone it.
                spent = counters[WRITTEN] > JOURNAL - 3 * _MAX_DEPTH or (depth > 0 and abs(change) < negligible)
            else:
                spent = effort >= _SEARCHES_PER_STEP
            if spent or not counters[WAITING]:
                break
            searches, effort = searches + 1, effort + 1
            anchor = widened(tour.places[dequeue(tour)])
            for orientation in 1, -1:
                gain, depth = _find_chain(circuit, tour, chain, anchor, orientation)
                if depth:
                    change, origin = change - gain, wrapped(anchor + orientation, size)
                    break
        if kicked:
            while counters[WAITING]:
                dequeue(tour)
            if not change <= negligible:
                undo(tour)
    return searches
