"""Rewiring a tour, and joining the subtours that this may leave, at a cost that follows the change and not the tour.

The edge after place p has two stubs, 2p at that place and 2p + 1 at the next. `mates` says which stub each is joined
to, which is its own edge's other one until that edge is cut. The cuts divide the tour into segments that stay whole.
"""

from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum, widened
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, Circuit, removal_gain, weight
from lehr.tours.distances import Cities


class CutWorkspace(NamedTuple):
    """The cuts in a tour, and scratch for joining its subtours.

    Attributes:
        cuts: The edges that are cut, in order. Segment k runs from after cut k to cut k + 1, the last round the end.
        ranks: Each cut edge's index in `cuts`.
        owners, sizes: Each segment's subtour, and each subtour's number of nodes.
    """

    mates: Cities
    cuts: Cities
    ranks: Cities
    owners: Cities
    sizes: Cities
    spare: Cities


def new_cut_workspace(size: int) -> CutWorkspace:
    return CutWorkspace(np.arange(2 * size, dtype=np.int32) ^ 1, *np.zeros((5, size), np.int32))


def trace_links(links: Cities, doubled: int) -> tuple[Cities, Cities]:
    """The nodes of each path and cycle that the links form, one after another, and the place at which each ends."""
    order, ends = np.zeros((2, len(links)), np.int32)
    count = _trace_links(links, doubled, np.zeros(len(links), np.bool_), order, ends)
    return order, ends[:count]


@kernel
def _trace_links(links: Cities, doubled: int, seen: Any, order: Cities, ends: Cities) -> int:
    place = count = 0
    for cycles in False, True:
        for first in range(0, len(links), 1 + doubled):
            if not seen[first] and (cycles or links[first, 1] == NO_NODE):
                node, before = first, widened(links[first, 1])
                while node != NO_NODE and not seen[node]:
                    order[place], seen[node] = node, True
                    node, before = widened(links[node, 0]) + links[node, 1] - before, node
                    place += 1
                ends[count] = place - 1
                count += 1
    return count


def joined(circuit: Circuit, links: Cities) -> Cities | None:
    """One tour from the subtours that the links form, or `None` if one of them has no neighbour outside it."""
    order, ends = trace_links(links, 0)
    if len(ends) == 1:
        return order
    work, places = new_cut_workspace(len(order)), np.zeros_like(order)
    places[order] = np.arange(len(order))
    tails, heads = 2 * ends, 2 * np.roll(ends, 1) + 1
    work.mates[tails], work.mates[heads], work.cuts[: len(ends)] = heads, tails, ends
    return order if _join_all(circuit, work, order, places, len(ends)) else None


@kernel
def _join_all(circuit: Circuit, work: CutWorkspace, order: Cities, places: Cities, count: int) -> bool:
    cost, count = join_subtours(circuit, work, order, places, count, np.inf, len(order))
    if cost < np.inf:
        rewrite(work, order, places, count)
    return bool(cost < np.inf)


@inline
def node_at(order: Cities, stub: int) -> Any:
    place = (stub + 1) >> 1
    return order[0 if place == len(order) else place]


@inline
def stub_at(place: int, side: int, size: int) -> int:
    """The stub after a place for side 0, and the one before it for side 1."""
    stub = 2 * place - side
    return stub + 2 * size if stub < 0 else stub


@inline
def _sort_cuts(work: CutWorkspace, count: int) -> None:
    cuts = work.cuts
    for rank in range(1, count):
        cut, place = cuts[rank], rank
        while place and cuts[place - 1] > cut:
            cuts[place] = cuts[place - 1]
            place -= 1
        cuts[place] = cut
    for rank in range(count):
        work.ranks[cuts[rank]] = rank


@inline
def _entered(work: CutWorkspace, count: int, stub: int) -> Any:
    """The segment that a cut stub belongs to, and the stub at its other end."""
    rank = widened(work.ranks[stub >> 1])
    if stub & 1:
        return rank, 2 * work.cuts[rank + 1 if rank + 1 < count else 0]
    rank = rank - 1 if rank else count - 1
    return rank, 2 * work.cuts[rank] + 1


@inline
def _span(work: CutWorkspace, count: int, segment: int) -> Any:
    """A segment's first place, which may be one past the end, and its length."""
    end = work.cuts[segment + 1] if segment + 1 < count else work.cuts[0] + len(work.cuts)
    return work.cuts[segment] + 1, end - work.cuts[segment]


@inline
def subtour_at(work: CutWorkspace, count: int, place: int) -> Any:
    low, span = 0, count
    while span > 1:
        half = span >> 1
        low += half * (work.cuts[low + half] < place)
        span -= half
    return work.owners[low if work.cuts[low] < place else count - 1]


@inline
def find_subtours(work: CutWorkspace, count: int) -> int:
    """Sort the cuts, give each segment its subtour, and return how many there are."""
    _sort_cuts(work, count)
    for segment in range(count):
        work.owners[segment] = NO_NODE
    subtours = 0
    for first in range(count):
        if work.owners[first] == NO_NODE:
            work.sizes[subtours] = 0
            segment, far = _entered(work, count, 2 * work.cuts[first] + 1)
            while work.owners[segment] == NO_NODE:
                work.owners[segment] = subtours
                work.sizes[subtours] += _span(work, count, segment)[1]
                segment, far = _entered(work, count, work.mates[far])
            subtours += 1
    return subtours


@inline
def join_subtours(
    circuit: Circuit, work: CutWorkspace, order: Cities, places: Cities, count: int, allowance: float, reach: int
) -> Any:
    """Join the smallest subtour to another by the cheapest exchange of two edges, until one is left.

    Only the `reach` nodes at either end of a segment are tried. Returns the cost, which is infinite if it would pass
    the allowance, and the new number of cuts.
    """
    subtours, segments, total = find_subtours(work, count), count, 0.0
    for _ in range(subtours - 1):
        smallest = 0
        for subtour in range(subtours):
            smallest = subtour if work.sizes[subtour] < work.sizes[smallest] else smallest
        cost, inner, outer = _cheapest_join(circuit, work, order, places, segments, smallest, allowance - total, reach)
        if inner == NO_NODE:
            return np.inf, count
        total += cost
        for stub in inner, outer:
            if work.ranks[stub >> 1] >= count or work.cuts[work.ranks[stub >> 1]] != stub >> 1:
                work.cuts[count], work.ranks[stub >> 1] = stub >> 1, count
                count += 1
        left, right = work.mates[inner], work.mates[outer]
        work.mates[inner], work.mates[outer], work.mates[left], work.mates[right] = outer, inner, right, left
        host = subtour_at(work, segments, places[node_at(order, outer)])
        for segment in range(segments):
            work.owners[segment] = host if work.owners[segment] == smallest else work.owners[segment]
        work.sizes[host] += work.sizes[smallest]
        work.sizes[smallest] = len(order) + 1
    return total, count


@inline
def _cheapest_join(
    circuit: Circuit,
    work: CutWorkspace,
    order: Cities,
    places: Cities,
    count: int,
    subtour: int,
    best: float,
    reach: int,
) -> Any:
    """The cost of the best exchange, and the stubs inside and outside the subtour that it joins first."""
    size, inner, outer = len(order), NO_NODE, NO_NODE
    for segment in range(count):
        if work.owners[segment] != subtour:
            continue
        first, length = _span(work, count, segment)
        offset = 0
        while offset < length:
            place = first + offset - size * (first + offset >= size)
            offset = maximum(offset + 1, length - reach) if offset + 1 == reach else offset + 1
            a, measured = order[place], False
            ahead = behind = 0
            gain_ahead = gain_behind = np.inf
            for rank in range(NEIGHBOURS):
                c, added = circuit.near[a, rank], circuit.near_lengths[a, rank]
                # The other two edges of an exchange seldom gain more than half as much as the one removed here.
                if added == np.inf or added - 1.5 * maximum(gain_ahead, gain_behind) >= best:
                    break
                there = places[c]
                if first <= there < first + length or subtour_at(work, count, there) == subtour:
                    continue
                if not measured:
                    measured = True
                    ahead = node_at(order, work.mates[stub_at(place, 0, size)])
                    behind = node_at(order, work.mates[stub_at(place, 1, size)])
                    gain_ahead, gain_behind = removal_gain(circuit, a, ahead), removal_gain(circuit, a, behind)
                for side in range(2):
                    stub = stub_at(there, side, size)
                    d = node_at(order, work.mates[stub])
                    partial = added - removal_gain(circuit, c, d)
                    for own in range(2):
                        gain = gain_behind if own else gain_ahead
                        cost = partial - gain + weight(circuit, behind if own else ahead, d)
                        if cost < best:
                            best, inner, outer = cost, stub_at(place, own, size), stub
    return best, inner, outer


@inline
def uncut(work: CutWorkspace, count: int) -> None:
    for rank in range(count):
        stub = 2 * work.cuts[rank]
        work.mates[stub], work.mates[stub + 1] = stub + 1, stub


@inline
def rewrite(work: CutWorkspace, order: Cities, places: Cities, count: int) -> None:
    """Make the order that of the rewired tour. The longest segment stays where it is."""
    _sort_cuts(work, count)
    size, longest, written = len(order), 0, 0
    for segment in range(count):
        longest = segment if _span(work, count, segment)[1] > _span(work, count, longest)[1] else longest
    far = _entered(work, count, 2 * work.cuts[longest] + 1)[1]
    place = (far >> 1) + 1
    for _ in range(count - 1):
        stub = work.mates[far]
        segment, far = _entered(work, count, stub)
        first, length = _span(work, count, segment)
        step = 1 if stub & 1 else -1
        source = first if stub & 1 else first + length - 1
        for k in range(length):
            at = source + step * k
            work.spare[np.uint64(written + k)] = order[np.uint64(at - size if at >= size else at)]
        written += length
    for k in range(written):
        at = place + k - size if place + k >= size else place + k
        node = work.spare[np.uint64(k)]
        order[np.uint64(at)], places[np.uint32(node)] = node, at
