"""EAX, the edge assembly crossover (Nagata and Kobayashi, 2013).

An AB-cycle is made of edges on which two tours differ, taken from each tour in turn. A child is its mother with the
edges of one AB-cycle exchanged for the father's, and its subtours joined. The child that gains the most length for the
edge entropy that the population would lose takes its mother's place. When single cycles stagnate, a child takes a
block (an E-set): cycles are added that bridge the subtours left so far.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened
from lehr.numerics.random import RngState, next_u64, pick
from lehr.tours.circuit import NO_NODE, ROUNDING, Circuit, weight
from lehr.tours.distances import Cities, Floats
from lehr.tours.subtours import (
    CutWorkspace,
    find_subtours,
    join_subtours,
    new_cut_workspace,
    node_at,
    rewrite,
    stub_at,
    subtour_at,
    uncut,
)

# An edge is counted in a slot of its lower node. Two edges seldom share one, and it only blurs the entropy.
SLOTS = 32
_CHILDREN, _LARGEST_BLOCK = 30, 6
# Subtours are joined within this many places of a cut.
_REACH = 64
_NO_LOSS = 1e-9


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
def _find_ab_cycles(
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


class TourPopulation(NamedTuple):
    """A population.

    Attributes:
        orders, places: A row for each tour.
        counts: How many tours have each edge.
        entropies: An edge's part in the population's entropy, by its count.
    """

    orders: Cities
    places: Cities
    lengths: Floats
    counts: NDArray[np.int16]
    entropies: Floats


class EaxWorkspace(NamedTuple):
    """One thread's scratch for crossing. `best` holds the best child's cuts, each with the mates of its stubs."""

    cycles: AbCycles
    work: CutWorkspace
    best: Cities


def new_eax_workspace(size: int) -> EaxWorkspace:
    stubs, starts, trail = np.zeros((3, size + 1), np.int32)
    traced, visits = np.zeros((2, 2, size), np.int32)
    stride = next(step for step in range(round(0.382 * size), size + 1) if math.gcd(step, size) == 1)
    cycles = AbCycles(stubs, starts, traced, np.zeros(1, np.int32), trail, visits, stride)
    return EaxWorkspace(cycles, new_cut_workspace(size), np.zeros((size, 3), np.int32))


@inline
def _slot(a: Any, b: Any) -> Any:
    return (a if a < b else b) * SLOTS + (abs(a - b) & (SLOTS - 1))


@kernel
def count_edges(order: Cities, counts: NDArray[np.int16], change: int) -> None:
    for place in range(len(order)):
        counts[_slot(order[place - 1], order[place])] += change


@inline
def _recount(population: TourPopulation, order: Cities, work: CutWorkspace, count: int, sign: int) -> float:
    """Count a child's edges in place of its mother's, or the other way round. Returns the change of entropy."""
    change = 0.0
    for rank in range(count):
        for edge in range(3):
            stub = 2 * work.cuts[rank] + (edge == 2)
            other, step = (widened(work.mates[stub]), sign) if edge else (stub + 1, -sign)
            if stub < other:
                slot = _slot(node_at(order, stub), node_at(order, other))
                before = population.counts[slot]
                change += population.entropies[before + step] - population.entropies[before]
                population.counts[slot] += step
    return change


@inline
def _bridging_cycle(workspace: EaxWorkspace, found: int, count: int, rng_state: RngState) -> int:
    """A cycle that the child has not taken, with edges in two of its subtours."""
    stubs, starts, work, cycle = workspace.cycles.stubs, workspace.cycles.starts, workspace.work, pick(rng_state, found)
    if find_subtours(work, count) > 1:
        for _ in range(found):
            cycle = cycle + 1 if cycle + 1 < found else 0
            stub = stubs[starts[cycle]]
            if work.mates[stub] == stub ^ 1:
                home = subtour_at(work, count, stub >> 1)
                for k in range(starts[cycle] + 1, starts[cycle + 1]):
                    if subtour_at(work, count, stubs[k] >> 1) != home:
                        return cycle
    return NO_NODE


@inline
def _assemble(
    circuit: Circuit, workspace: EaxWorkspace, order: Cities, found: int, cycle: int, block: int, rng_state: RngState
) -> Any:
    """Rewire a tour by up to `block` cycles. Returns the number of cuts, the gain, and the length removed."""
    stubs, work = workspace.cycles.stubs, workspace.work
    count, gain, removed = 0, 0.0, 0.0
    while cycle != NO_NODE:
        first, last = workspace.cycles.starts[cycle], workspace.cycles.starts[cycle + 1]
        for k in range(first, last):
            stub, onward = stubs[k] ^ 1, stubs[k + 1 if k + 1 < last else first]
            work.cuts[count], work.mates[stub], work.mates[onward] = stub >> 1, onward, stub
            length = weight(circuit, node_at(order, stub), node_at(order, stub ^ 1))
            gain += length - weight(circuit, node_at(order, stub), node_at(order, onward))
            count, removed = count + 1, removed + abs(length)
        block -= 1
        cycle = _bridging_cycle(workspace, found, count, rng_state) if block else NO_NODE
    return count, gain, removed


@kernel
def breed(
    circuit: Circuit,
    population: TourPopulation,
    workspace: EaxWorkspace,
    rng_state: RngState,
    pairs: Cities,
    blocks: bool,
) -> Any:
    """Let the first of each pair be replaced by a better child. Returns how many were tried, and how many were kept."""
    work, best, tried, kept = workspace.work, workspace.best, 0, 0
    for pair in range(len(pairs)):
        mother, father = pairs[pair, 0], pairs[pair, 1]
        most = len(work.cuts) if blocks else _CHILDREN
        order, places = population.orders[mother], population.places[mother]
        found = _find_ab_cycles(workspace.cycles, population.orders, population.places, mother, father, rng_state, most)
        best_merit, best_gain, best_count = 0.0, 0.0, 0
        for child in range(_CHILDREN if found > _CHILDREN else found):
            block = 1 + pick(rng_state, _LARGEST_BLOCK) if blocks else 1
            count, gain, removed = _assemble(circuit, workspace, order, found, child, block, rng_state)
            tried += 1
            # Joining subtours seldom wins back as much as an edge.
            if gain + removed / count > 0:
                cost, count = join_subtours(circuit, work, order, places, count, gain, _REACH)
                if gain - cost > ROUNDING * removed:
                    loss = -_recount(population, order, work, count, 1)
                    _recount(population, order, work, count, -1)
                    merit = (gain - cost) / (loss if loss > _NO_LOSS else _NO_LOSS)
                    if merit > best_merit:
                        best_merit, best_gain, best_count = merit, gain - cost, count
                        for rank in range(count):
                            cut = best[rank, 0] = work.cuts[rank]
                            best[rank, 1], best[rank, 2] = work.mates[2 * cut], work.mates[2 * cut + 1]
            uncut(work, count)
        if best_count:
            for rank in range(best_count):
                cut = work.cuts[rank] = best[rank, 0]
                work.mates[2 * cut], work.mates[2 * cut + 1] = best[rank, 1], best[rank, 2]
            _recount(population, order, work, best_count, 1)
            rewrite(work, order, places, best_count)
            uncut(work, best_count)
            population.lengths[mother] -= best_gain
            kept += 1
    return tried, kept
