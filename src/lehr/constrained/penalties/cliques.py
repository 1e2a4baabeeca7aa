"""Cliques of couplings that are alike in size. A penalty on how many variables are on leaves such a clique."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.penalties.energy import NOISE, Bits, Floats
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import kernel

_LEVELS, _GAPS, _LEAST_GAP = 3, 3, 1.3
_SAMPLE = 20_000
# Cliques that a penalty made hardly overlap, and listing them reads each edge about twice.
_READS_PER_EDGE = 12


def bands(couplings: Floats, size: int) -> Iterator[tuple[float, float]]:
    """Ranges of values that may be a penalty's: one value that is often repeated, or all values above a gap."""
    stride = len(couplings) // _SAMPLE | 1
    sample = couplings[::stride]
    sample = np.sort(sample[sample > 0])
    if not len(sample):
        return
    firsts = np.flatnonzero(np.diff(sample, prepend=0) > NOISE * sample)
    values, counts = sample[firsts], np.diff(firsts, append=len(sample))
    for k in np.argsort(-counts * values)[:_LEVELS]:
        if counts[k] * stride >= size / 2 and counts[k] > 2:
            yield values[k] * (1 - 2 * NOISE), values[k] * (1 + 2 * NOISE)
    below = np.r_[0, values[:-1]]
    gaps = (values > _LEAST_GAP * below) & (values > 0.01 * values[-1]) & ((len(sample) - firsts) * stride >= size / 2)
    for k in np.flatnonzero(gaps[:-1])[::-1][:_GAPS]:
        yield (values[k] + below[k]) / 2, np.inf


def edges_where(couplings: sparse.csr_array, chosen: Bits) -> sparse.csr_array:
    before = np.r_[0, np.cumsum(chosen)]
    kept = couplings.data[chosen], couplings.indices[chosen], before[couplings.indptr]
    return sparse.csr_array(kept, couplings.shape)


def cliques(graph: sparse.csr_array) -> sparse.csr_array | None:
    """Maximal cliques that cover the edges, a row each; or `None` if they overlap too much to be listed quickly."""
    size = graph.shape[0]
    reads = _READS_PER_EDGE * graph.nnz + 1000
    starts, members = np.zeros(graph.nnz + 1, np.int64), np.zeros(2 * graph.nnz + size, np.int64)
    covered, links = np.zeros(graph.nnz, np.int8), np.zeros(size, np.int64)
    count = _cover(SparseRows.of(graph), covered, links, starts, members, reads)
    if count < 0:
        return None
    found = sparse.csr_array((np.ones(starts[count]), members[: starts[count]], starts[: count + 1]), (count, size))
    return found.sorted_indices()


@kernel
def _cover(
    graph: SparseRows,
    covered: NDArray[np.int8],
    links: NDArray[np.int64],
    starts: NDArray[np.int64],
    members: NDArray[np.int64],
    reads: int,
) -> int:
    """Grow a clique from each edge that none has yet. `links` counts how many members each vertex is joined to."""
    count = end = 0
    for i in range(len(links)):
        first, last = np.int64(graph.starts[i]), np.int64(graph.starts[i + 1])
        for seed in range(first, last):
            if covered[seed]:
                continue
            if reads < 0 or end + last - first >= len(members):
                return -1
            begin, members[end] = end, i
            end += 1
            for step in range(last - first):
                j = graph.places[seed + step - (last - first) * (seed + step >= last)]
                if links[j] == end - begin - 1:
                    members[end] = j
                    end += 1
                    for other in graph.places[graph.starts[j] : graph.starts[j + 1]]:
                        links[other] += 1
            for j in members[begin:end]:
                links[j] = -len(links)
            for j in members[begin:end]:
                reads -= graph.starts[j + 1] - graph.starts[j]
                for k in range(graph.starts[j], graph.starts[j + 1]):
                    if links[graph.places[k]] < 0:
                        covered[k] = 1
                    else:
                        links[graph.places[k]] = 0
            for j in members[begin:end]:
                links[j] = 0
            count += 1
            starts[count] = end
    return count
