"""Tabu search over independent sets, in vector code on a matrix of bits.

A move pushes a vertex into the set and its neighbours out (Zhou, Hao and Goëffon, 2017). Without weights that is the
swap-based search of Jin and Hao (2015). A vertex that is pushed out stays out for a while, and longer
where many swaps cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.draws import draw
from lehr.constrained.rows import Vector
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, count_bits, maximum, minimum, widened
from lehr.jit.vectors import from_bits, load, lowest_bit, smallest, splat, store, to_bits, where

COUNTERS = np.dtype(
    [("best", np.float64), ("word", np.uint64)] + [(name, np.int64) for name in ("weight", "heaviest", "moves")]
)
LANES, STEP_MOVES = 64, 256
# Every tenure is shorter than this, which is a power of two.
CALENDAR = 256
_LEAST_TENURE, _TENURES = 2, 10
# Now and then any vertex is pushed in, which breaks cycles.
_MOVES_PER_KICK = 1500

Words = NDArray[np.uint64]


class BitGraph(NamedTuple):
    """A graph as the kernel reads it.

    Attributes:
        adjacency: A row of bits for each vertex.
        weights: Whole numbers in proportion to `worths`, if need be rounded. They add up to under half of `barred`.
        worths: What each vertex takes off the energy.
        empty: The energy of the empty set.
        barred: What is added to the loss of a vertex that may not be pushed in.
    """

    adjacency: Words
    weights: NDArray[Any]
    worths: Vector
    empty: float
    barred: int


class SetState(NamedTuple):
    """One walk's state.

    Attributes:
        losses: For each vertex, the weight of its neighbours in the set less its own. Members, tabu vertices and the
            padding are barred.
        members, best: Sets, as bits.
        ties: The vertices of least loss, as bits.
        calendar, links: For each move modulo `CALENDAR`, a linked list of the vertices whose tenure ends then.
    """

    losses: NDArray[Any]
    members: Words
    best: Words
    ties: Words
    calendar: NDArray[np.int32]
    links: NDArray[np.int32]
    counters: Any


@inline
def _flip(graph: BitGraph, state: SetState, vertex: int, sign: int) -> None:
    losses, change = state.losses, sign * graph.weights[vertex]
    for word in range(len(state.members)):
        part = load(losses, word * LANES, LANES)
        store(losses, word * LANES, where(from_bits(graph.adjacency[vertex, word], LANES), part + change, part))
    state.members[vertex >> 6] ^= np.uint64(1) << np.uint64(vertex & 63)
    state.counters["weight"] += change


@inline
def _mark_ties(graph: BitGraph, state: SetState, anything: bool) -> int:
    """Mark the vertices of least loss, or all that are allowed, and count them."""
    losses, count = state.losses, 0
    least = splat(graph.barred // 2, losses, LANES)
    for word in range(len(state.members)):
        part = load(losses, word * LANES, LANES)
        least = where(part < least, part, least)
    limit = graph.barred // 2 if anything else widened(smallest(least))
    for word in range(len(state.members)):
        state.ties[word] = to_bits(load(losses, word * LANES, LANES) <= limit)
        count += count_bits(state.ties[word])
    return count


@inline
def _nth_bit(words: Words, rank: int) -> int:
    word = 0
    while rank >= count_bits(words[word]):
        rank -= count_bits(words[word])
        word += 1
    bits = words[word]
    for _ in range(rank):
        bits &= bits - np.uint64(1)
    return word * LANES + lowest_bit(bits)  # type: ignore[no-any-return]


@inline
def _push(graph: BitGraph, state: SetState, vertex: int, ties: int) -> None:
    counters = state.counters
    tenures = maximum(_TENURES, ties) if state.losses[vertex] <= 0 else _TENURES
    for word in range(len(state.members)):
        bits = graph.adjacency[vertex, word] & state.members[word]
        while bits:
            leaving = word * LANES + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            _flip(graph, state, leaving, -1)
            tenure = minimum(_LEAST_TENURE + draw(state.counters, tenures), CALENDAR - 1)
            day = (counters["moves"] + tenure) & (CALENDAR - 1)
            state.links[leaving], state.calendar[day] = state.calendar[day], leaving
    _flip(graph, state, vertex, 1)
    state.losses[vertex] += graph.barred


@inline
def _release(graph: BitGraph, state: SetState) -> None:
    day = state.counters["moves"] & (CALENDAR - 1)
    vertex, state.calendar[day] = state.calendar[day], -1
    while vertex >= 0:
        state.losses[vertex] -= graph.barred
        vertex = state.links[vertex]


@inline
def _keep(graph: BitGraph, state: SetState) -> None:
    """Rounded weights only say that a set may be the best. Its energy decides."""
    energy = graph.empty
    for word in range(len(state.members)):
        bits = state.members[word]
        while bits:
            energy -= graph.worths[word * LANES + lowest_bit(bits)]
            bits &= bits - np.uint64(1)
    state.counters["heaviest"] = state.counters["weight"]
    if energy < state.counters["best"]:
        state.counters["best"] = energy
        copy_range(state.members, state.best, 0, len(state.best))


@kernel
def tabu_steps(graph: BitGraph, state: SetState, goal: float, steps: int) -> None:
    counters = state.counters
    for _ in range(steps * STEP_MOVES):
        if counters["best"] <= goal:
            break
        counters["moves"] += 1
        _release(graph, state)
        ties = _mark_ties(graph, state, draw(state.counters, _MOVES_PER_KICK) == 0)
        if ties:
            _push(graph, state, _nth_bit(state.ties, draw(state.counters, ties)), ties)
        if counters["weight"] > counters["heaviest"]:
            _keep(graph, state)
