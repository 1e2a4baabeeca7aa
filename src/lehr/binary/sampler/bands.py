"""A layout for lattices, in which the lanes of a vector are variables of one replica.

Variables that follow each other in sweep order and are not neighbours form a block, and are updated at once. On a
lattice their neighbours follow each other too, so a few loads fetch them all. Each such load, with a coupling for
every lane, is a band. Any model has this layout, but an irregular one needs a band for nearly every coupling.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.lanes import Graph, LaneLayout
from lehr.jit.decorators import inline, kernel
from lehr.jit.vectors import CACHE_LINE, aligned_zeros, lanes_of, load, splat, where

# A row of spins has so many unused entries at each end, for vectors that reach beyond it.
MARGIN = CACHE_LINE


class Bands(NamedTuple):
    """Block b holds the places from `edges[b]` up to `edges[b + 1]`, and has the bands `starts[b]` up to the next.

    Attributes:
        sources: For each band, where its vector of neighbours begins in a row of spins.
        rises, bases: As in `Graph`. `rises` has a vector for each band, and `bases` is padded like a row of spins.
    """

    edges: NDArray[np.int64]
    starts: NDArray[np.int64]
    sources: NDArray[np.uint32]
    rises: NDArray[Any]
    bases: NDArray[Any]


class BandLayout:
    """Counts the blocks and bands at once, but lists them only if they are wanted."""

    batch_size = 8

    def __init__(self, lanes: LaneLayout) -> None:
        self.lanes, self.model, self.field_type = lanes, lanes.model, lanes.field_type
        self.places = lanes.places + np.uint32(MARGIN)
        self._edges, self._starts = np.zeros((2, self.model.size + 1), np.int64)
        self._blocks = self._list(np.zeros(0, np.uint32), np.zeros((0, lanes.batch_size), self.field_type))

    def estimate(self) -> float:
        """The rough seconds that a sweep of one replica takes."""
        return 3e-8 + 2e-9 * self._blocks + 7e-10 * int(self._starts[self._blocks])

    @functools.cached_property
    def bands(self) -> Bands:
        edges, starts = self._edges[: self._blocks + 1], self._starts[: self._blocks + 1]
        sources = np.zeros(starts[-1], np.uint32)
        rises = aligned_zeros((len(sources), self.lanes.batch_size), self.field_type)
        self._list(sources, rises)
        return Bands(edges, starts, sources, rises, np.pad(self.lanes.graph.bases, MARGIN))

    def _list(self, sources: NDArray[np.uint32], rises: NDArray[Any]) -> int:
        marks = np.full(self.model.size + 2 * MARGIN, -1)
        return _list_bands(self.lanes.graph, self._edges, self._starts, marks, sources, rises)


@inline
def block_half_costs(bands: Bands, spins: NDArray[np.int8], block: int) -> Any:
    """Half of what flipping each variable of a block would add to the energy. Lanes past its end hold nonsense."""
    lanes, place = lanes_of(bands.bases), bands.edges[np.uint64(block)]
    field = load(bands.bases, place, lanes)
    for band in range(bands.starts[np.uint64(block)], bands.starts[np.uint64(block + 1)]):
        up = load(spins, bands.sources[np.uint64(band)], lanes) > 0
        field = where(up, field + load(bands.rises, band * lanes, lanes), field)
    return where(load(spins, place, lanes) > 0, splat(0, field, lanes) - field, field)


@kernel
def _list_bands(
    graph: Graph,
    edges: NDArray[np.int64],
    starts: NDArray[np.int64],
    marks: NDArray[np.int64],
    sources: NDArray[np.uint32],
    rises: NDArray[Any],
) -> int:
    """Return the number of blocks. `marks` has each source's latest band. Empty `sources` only counts."""
    size, blocks, first, count = len(graph.bases), 0, 0, 0
    edges[0] = MARGIN
    for i in range(size):
        apart = i - first < rises.shape[1]
        for k in range(graph.starts[i], graph.starts[i + 1]):
            apart &= not (graph.rises[k] and first <= graph.neighbours[k] < i)
        if not apart:
            blocks, first = blocks + 1, i
            edges[blocks], starts[blocks] = MARGIN + i, count
        for k in range(graph.starts[i], graph.starts[i + 1]):
            if graph.rises[k]:
                source = MARGIN + graph.neighbours[k] - (i - first)
                if marks[source] < starts[blocks]:
                    marks[source], count = count, count + 1
                if len(sources):
                    sources[marks[source]], rises[marks[source], i - first] = source, graph.rises[k]
    edges[blocks + 1], starts[blocks + 1] = MARGIN + size, count
    return blocks + 1
