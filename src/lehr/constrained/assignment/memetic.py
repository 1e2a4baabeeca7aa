"""Tabu search over swaps, in episodes that begin from a crossover or a mutation of the best permutations so far.

With a population this is the memetic search of Merz and Freisleben (2000) and Benlic and Hao (2015), and with one
member the iterated tabu search of Misevičius (2005). An episode reaches its start by swaps, which costs no more than
making its table afresh.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.assignment.table import SwapLayout, SwapTable, entry, least_of, swap, swap_costing
from lehr.constrained.draws import draw
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, maximum, minimum, widened
from lehr.jit.vectors import lanes_of

# Costs are in the layout's units. `placed` counts the items that have reached the episode's start, `left` the moves
# that it may then make, and `stale` the episodes since one of them changed the population.
COUNTERS = np.dtype(
    [(name, np.float64) for name in ("cost", "episode_best", "best")]
    + [("word", np.uint64)]
    + [(name, np.int64) for name in ("moves", "placed", "left", "length", "population", "filled", "stale")]
)
# A population has converged once it has had this many episodes for each member in vain.
_PATIENCE = 3


class Breeding(NamedTuple):
    """How a walk searches.

    Attributes:
        tenure: A swap may not be undone for a random number of moves, up to this.
        mutation: The most swaps that a mutation makes.
        crowding: Permutations that differ in fewer places than this compete for one seat in the population.
    """

    tenure: int
    mutation: int
    crowding: int


class MemeticState(NamedTuple):
    """One walk's state.

    Attributes:
        releases: A ring with a place for each coming move: the entry of the table that it frees, or 0.
        start, episode_best: Where this episode begins, and the best that it has met.
    """

    table: SwapTable
    releases: Indices
    start: NDArray[np.uint32]
    episode_best: NDArray[np.uint32]
    best: NDArray[np.uint32]
    members: NDArray[np.uint32]
    member_costs: Vector
    taken: NDArray[np.bool_]
    counters: Any


@inline
def _release(table: SwapTable, releases: Indices, slot: int) -> None:
    lanes, at = lanes_of(table.costs), releases[slot]
    if at:
        table.allowed[at // lanes] |= 1 << at % lanes
        releases[slot] = 0


@inline
def _forbid(state: MemeticState, u: int, v: int, tenure: int) -> None:
    table, ring = state.table, len(state.releases) - 1
    lanes, at = lanes_of(table.costs), widened(entry(table, u, v))
    if table.allowed[at // lanes] >> at % lanes & 1:
        table.allowed[at // lanes] ^= 1 << at % lanes
        slot = state.counters["moves"] + 2 + draw(state.counters, tenure)
        while state.releases[slot & ring]:
            slot += 1
        state.releases[slot & ring] = at


@inline
def _admit(state: MemeticState, breeding: Breeding, items: int) -> None:
    """Let the episode's best permutation take a free seat, or that of a worse member: a near one, or the worst.

    A lone member is always replaced, as on rugged landscapes moving on pays better than going back.
    """
    counters, size, costs = state.counters, len(state.start), state.member_costs
    seat, nearest, fewest = 0, -1, breeding.crowding
    for member in range(counters["filled"]):
        seat, differences = member if costs[member] > costs[seat] else seat, 0
        for item in range(items):
            differences += state.members[member, item] != state.episode_best[item]
        if differences < fewest:
            nearest, fewest = member, differences
    seat = nearest if nearest >= 0 else seat
    if counters["filled"] < counters["population"]:
        seat, costs[counters["filled"]] = counters["filled"], math.inf
        counters["filled"] += 1
    counters["stale"] += 1
    if counters["episode_best"] < costs[seat] or counters["population"] == 1:
        costs[seat], counters["stale"] = counters["episode_best"], 0
        for item in range(size):
            state.members[seat, item] = state.episode_best[item]


@inline
def _cross(state: MemeticState, mother: int, father: int, items: int) -> int:
    """Give each item the place that either parent does, if it is free. Return how many places they disagree on."""
    child, taken, size, disputed = state.start, state.taken, len(state.start), 0
    for item in range(size):
        child[item], taken[item] = size, False
    for item in range(items):
        one, other = state.members[mother, item], state.members[father, item]
        one, other = (one, other) if draw(state.counters, 2) else (other, one)
        disputed += one != other
        child[item] = one if not taken[one] else other if not taken[other] else size
        taken[child[item]] = True
    free = draw(state.counters, size)
    for item in range(size):
        if child[item] == size:
            while taken[free]:
                free = free + 1 if free + 1 < size else 0
            child[item], taken[free] = free, True
    return disputed


@subroutine
def _next_episode(layout: SwapLayout, state: MemeticState, breeding: Breeding) -> None:
    counters, table, size = state.counters, state.table, len(state.start)
    _admit(state, breeding, layout.items)
    if counters["stale"] > _PATIENCE * counters["population"]:
        # The population has converged. The next is larger, and searches for longer.
        counters["population"] = minimum(counters["population"] * 3 // 2, len(state.members))
        counters["filled"], counters["stale"], counters["length"] = 0, 0, counters["length"] * 3 // 2
    swaps = 4 * size
    if counters["filled"] == counters["population"]:
        mother = draw(counters, counters["filled"])
        father = (mother + 1 + draw(counters, counters["filled"] - 1)) % counters["filled"]
        disputed = _cross(state, mother, father, layout.items)
        swaps = maximum(breeding.mutation // 2 + draw(counters, breeding.mutation // 2 + 1) - disputed // 2, 0)
    for _ in range(swaps):
        u, v = draw(counters, layout.items), draw(counters, size)
        state.start[u], state.start[v] = state.start[v], state.start[u]
    for slot in range(len(state.releases)):
        _release(table, state.releases, slot)
    if layout.never == math.inf:
        # Going back to the first table keeps rounding errors from adding up.
        copy_range(layout.first_table, table.costs, 0, len(table.costs))
        copy_range(layout.first_fields, table.fields, 0, len(table.fields))
        counters["cost"] = layout.first_cost
        for item in range(size):
            table.places[item] = item
    counters["placed"], counters["left"], counters["episode_best"] = 0, counters["length"], math.inf


@inline
def _toward_start(state: MemeticState, items: int) -> tuple[int, int]:
    """The next swap on the way to the episode's start, or none."""
    counters, places = state.counters, state.table.places
    while counters["placed"] < items:
        u = v = counters["placed"]
        while places[v] != state.start[u]:
            v += 1
        counters["placed"] += 1
        if u < v:
            return u, v
    return 0, 0


@inline
def _choose(layout: SwapLayout, state: MemeticState) -> tuple[int, int]:
    """The cheapest swap that is not tabu, or that gives the episode a new record. Failing that, a random one."""
    counters, table, size = state.counters, state.table, len(state.start)
    cost, minima, masks, u, v = least_of(table.least), table.least, layout.swaps, 0, 0
    if cost >= 0 or counters["cost"] + cost >= counters["episode_best"]:
        cost, minima, masks = least_of(table.least_allowed), table.least_allowed, table.allowed
    if cost < layout.never:
        u, v = swap_costing(table, minima, masks, cost, draw(counters, size))
    if u == v:
        v = 1 + draw(counters, size - 1)
        u = draw(counters, minimum(v, layout.items))
    return u, v


@kernel
def memetic_moves(layout: SwapLayout, state: MemeticState, breeding: Breeding, goal: float, moves: int) -> None:
    """Make so many swaps, unless the cost reaches the goal."""
    counters, table, size = state.counters, state.table, len(state.start)
    for _ in range(moves):
        if counters["best"] <= goal:
            return
        if counters["left"] <= 0:
            _next_episode(layout, state, breeding)
        u, v = _toward_start(state, layout.items)
        if u == v:
            if counters["cost"] < counters["episode_best"]:
                counters["episode_best"] = counters["cost"]
                copy_range(table.places, state.episode_best, 0, size)
            u, v = _choose(layout, state)
            _forbid(state, u, v, breeding.tenure)
            counters["left"] -= 1
        counters["moves"] += 1
        _release(table, state.releases, counters["moves"] & len(state.releases) - 1)
        # Swaps of twins cost nothing, and would hold the search on its plateau if they were always allowed.
        counters["cost"] += swap(layout, table, u, v, 0 if counters["moves"] & 3 else layout.never)
        if counters["cost"] < counters["best"]:
            counters["best"] = counters["cost"]
            copy_range(table.places, state.best, 0, size)
