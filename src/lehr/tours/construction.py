"""Tour construction by joining the ends of fragments: the greedy edge and nearest-neighbour heuristics."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened
from lehr.numerics.random import mix64
from lehr.run.interrupt import abandon_if_stopping
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, Circuit, weight
from lehr.tours.distances import NARROW_TABLE, WIDE_TABLE, Cities, Floats
from lehr.tours.nearest import KdTree, NearestWorkspace, find_nearest, new_finder, search_seconds, set_open
from lehr.tours.subtours import trace_links

# When no listed neighbour is left, this many of the nearest open ends are weighed.
_DISTANT_CHOICES = 3
_BATCH_SECONDS = 0.03


class _FragmentState(NamedTuple):
    """Each node's neighbours so far, the other end of the path that each end is on, and a trail of edges."""

    links: Cities
    far_end: Cities
    trail: Cities
    trail_lengths: Floats


def greedy_tour(
    circuit: Circuit, tree: KdTree, noise: float = 0.0, generator: np.random.Generator | None = None
) -> Cities:
    """`noise` is the share by which an edge may seem longer, as the generator decides."""
    paths, finder = _fixed_paths(circuit, tree)
    salt = np.uint64(generator.bit_generator.random_raw() if generator else 0)
    for batch in _batches(circuit, tree):
        _join_shortest(circuit, finder, paths, noise, salt, batch.start, batch.stop)
    return trace_links(paths.links, circuit.doubled)[0]


def nearest_neighbour_tour(circuit: Circuit, tree: KdTree, first: int) -> Cities:
    """Set out from the node `first`, or from an end that the problem fixes."""
    paths, finder = _fixed_paths(circuit, tree)
    for dummy in range(circuit.dummy, circuit.size):
        if paths.links[dummy, circuit.doubled] != NO_NODE:
            first = int(paths.links[dummy, circuit.doubled])
    for batch in _batches(circuit, tree):
        first = _join_onwards(circuit, finder, paths, first, len(batch))
    return trace_links(paths.links, circuit.doubled)[0]


def plain_tour(circuit: Circuit) -> Cities:
    """The nodes by their numbers, as far as the fixed edges allow."""
    return trace_links(circuit.fixed, circuit.doubled)[0]


def random_tour(circuit: Circuit, generator: np.random.Generator) -> Cities:
    order, ends = trace_links(circuit.fixed, circuit.doubled)
    return order[np.argsort(np.repeat(generator.permutation(len(ends)), np.diff(ends, prepend=-1)), kind="stable")]


def _batches(circuit: Circuit, tree: KdTree) -> Iterator[range]:
    """The nodes, so few at a time that Ctrl-C or the time limit can end the work in between."""
    size = max(1, int(_BATCH_SECONDS / search_seconds(circuit, tree)))
    for first in range(0, circuit.dummy, size):
        if first:
            abandon_if_stopping()
        yield range(first, min(first + size, circuit.dummy))


def _fixed_paths(circuit: Circuit, tree: KdTree) -> tuple[_FragmentState, NearestWorkspace]:
    size = circuit.size
    links, far_end = np.full((size, 2), NO_NODE, np.int32), np.arange(size, dtype=np.int32)
    paths = _FragmentState(links, far_end, np.zeros(2 * size + 1, np.int32), np.zeros(2 * size + 1))
    finder = new_finder(circuit, tree, _DISTANT_CHOICES)
    if circuit.constrained:
        _join_fixed(circuit, finder, paths)
    return paths, finder


@inline
def _join(finder: NearestWorkspace, paths: _FragmentState, a: int, b: int) -> None:
    far_a, far_b = paths.far_end[a], paths.far_end[b]
    paths.far_end[far_a], paths.far_end[far_b] = far_b, far_a
    for node, other in (widened(a), widened(b)), (widened(b), widened(a)):
        full = paths.links[node, 0] != NO_NODE
        paths.links[node, widened(full)] = other
        if full:
            set_open(finder, node, 0)


@inline
def _noisy_length(circuit: Circuit, length: float, a: int, b: int, noise: float, salt: Any) -> float:
    """An edge's length with its noise, which is the same from either end."""
    scale = abs(length)
    if circuit.geometry.kind in (NARROW_TABLE, WIDE_TABLE):
        # A matrix's zero means nothing, so the gaps between neighbours set the scale.
        nearest = circuit.near_lengths[a, 0] + circuit.near_lengths[b, 0]
        scale = abs(length - nearest / 2) + 2 * (circuit.near_lengths[a, 1] + circuit.near_lengths[b, 1] - nearest)
    uniform = widened(mix64(np.uint64((a + 1) * (b + 1) + a + b) + salt) >> 11) * 2.0**-53
    return length + scale * noise * uniform


@inline
def _best_partner(
    circuit: Circuit, finder: NearestWorkspace, paths: _FragmentState, node: int, noise: float, salt: Any
) -> Any:
    best, shortest = NO_NODE, np.inf
    for rank in range(NEIGHBOURS):
        other, length = circuit.near[node, rank], circuit.near_lengths[node, rank]
        if length >= shortest:
            break
        if finder.open[other] and other != paths.far_end[node]:
            length = _noisy_length(circuit, length, node, other, noise, salt)
            if length < shortest:
                best, shortest = other, length
    if best == NO_NODE:
        find_nearest(circuit, finder, node, _DISTANT_CHOICES, 0, paths.far_end[node])
        for other in finder.found:
            if other != NO_NODE:
                length = _noisy_length(circuit, weight(circuit, node, other), node, other, noise, salt)
                if length < shortest:
                    best, shortest = other, length
    return best, shortest


@kernel
def _join_fixed(circuit: Circuit, finder: NearestWorkspace, paths: _FragmentState) -> None:
    for node in range(len(circuit.fixed)):
        for other in circuit.fixed[node]:
            if other > node and other != paths.far_end[node]:
                _join(finder, paths, node, other)


@kernel
def _join_shortest(
    circuit: Circuit, finder: NearestWorkspace, paths: _FragmentState, noise: float, salt: Any, first: int, last: int
) -> None:
    """Follow ever shorter edges until neither end has a better one. That takes much the edges that a sort would."""
    trail, lengths = paths.trail, paths.trail_lengths
    for origin in range(first, last):
        trail[0], lengths[0], depth = origin, np.inf, 0
        while depth >= 0:
            node = trail[depth]
            if not finder.open[node]:
                depth -= 1
                continue
            other, length = _best_partner(circuit, finder, paths, node, noise, salt)
            if length < lengths[depth] and depth + 1 < len(trail):
                depth += 1
                trail[depth], lengths[depth] = other, length
                continue
            depth -= 1
            if depth >= 0 and finder.open[trail[depth]] and paths.far_end[node] != trail[depth]:
                _join(finder, paths, node, trail[depth])


@kernel
def _join_onwards(circuit: Circuit, finder: NearestWorkspace, paths: _FragmentState, first: int, most: int) -> int:
    """Add up to `most` edges, and return the end to go on from."""
    node, before = first, widened(paths.links[first, 0])
    while not finder.open[node] and node < circuit.dummy:
        ahead = widened(paths.links[node, 0]) + paths.links[node, 1] - before
        node, before = ahead, node
    if not finder.open[node]:
        node = paths.far_end[node]
    while most and finder.open[node]:
        find_nearest(circuit, finder, node, 1, 0, paths.far_end[node])
        other = finder.found[0]
        if other == NO_NODE:
            break
        onward = paths.far_end[other]
        _join(finder, paths, node, other)
        node, most = onward, most - 1
    return node
