"""Finding the penalties on how many variables are on: one-hot groups, cardinalities and exclusions.

The couplings say which variables belong together. How many of them should be on is read from local minima, as in the
linear terms that number cannot be told apart from the objective.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.penalties.cliques import bands, cliques, edges_where
from lehr.constrained.penalties.energy import NOISE, BitEnergy, Bits, Floats
from lehr.numerics.random import stream

_MINIMA = 16
# How often the cliques of one kind must have their usual count in local minima, without and with other evidence.
_ALWAYS, _MOSTLY = 0.98, 0.6
# The standard deviation of a cardinality's couplings, as a share of their mean.
_MOST_SPREAD = 0.5
# A variable of a Sudoku is in this many groups.
_MOST_GROUPS = 4


def local_minima(energy: BitEnergy) -> Bits:
    """From all off, in orders that owe nothing to the seed, so that one problem always has one structure."""
    size = len(energy.linear)
    orders = stream(0).permuted(np.tile(np.arange(size), (_MINIMA, 1)), axis=1)
    return energy.descended(np.zeros((_MINIMA, size), np.bool_), orders)


def counting_rows(energy: BitEnergy, minima: Bits) -> tuple[sparse.csr_array, Floats]:
    """Rows of ones, and the count that each must have."""
    size = len(energy.linear)
    parts, totals = [sparse.csr_array((0, size))], [np.zeros(0)]
    known: set[float] = set()
    # What the linear terms pay for a variable to be on, less what its one-hot groups so far account for.
    rewards, keys = -energy.linear, stream(0).integers(2**32, size=size).astype(np.float64)
    kinds = []
    for found, level in _candidates(energy.couplings):
        counts, lengths = found @ minima.T, np.diff(found.indptr)
        usual = np.maximum(np.sort(counts)[:, _MINIMA // 2], 1)
        kept = (counts == usual[:, None]).mean(axis=1)
        for length in np.unique(lengths):
            alike = lengths == length
            if (share := kept[alike].mean()) >= _MOSTLY:
                kinds.append((share, found[alike], usual[alike], level))
    for share, found, usual, level in sorted(kinds, key=lambda kind: -kind[0]):
        length, names = found.indptr[1], (found @ keys).tolist()
        paid = rewards[found.indices].reshape(-1, length).max(axis=1) > level / 8
        # A pair is always half on if it is a whole component of an independent set, or of a cut.
        sure = share >= _ALWAYS and length > 2
        new = np.array([name not in known for name in names]) & (usual < length)
        apart = found.nnz <= (_MOST_GROUPS if length > 2 else 1) * len(np.unique(found.indices))
        if new.any() and apart and (sure or paid.mean() > _MOSTLY):
            known.update(names)
            parts, totals = [*parts, found[new]], [*totals, usual[new]]
            rewards = rewards - level * (usual[new] - 0.5) @ found[new]
    rows, total = sparse.vstack(parts, "csr"), np.concatenate(totals)
    needed = ~_sums_of_groups(rows, total)
    return rows[needed], total[needed]


def _candidates(couplings: sparse.csr_array) -> Iterator[tuple[sparse.csr_array, float]]:
    """Sets of variables that repel each other, a row each, with about how strongly."""
    size = couplings.shape[0]
    for low, high in bands(couplings.data, size):
        graph = edges_where(couplings, (couplings.data >= low) & (couplings.data <= high))
        found = cliques(graph)
        if found is None or found.shape[0] > size:
            # Clashes may cost as much as the groups' penalty. The values of one variable clash equally often.
            degrees = np.diff(graph.indptr)
            found = cliques(edges_where(graph, np.repeat(degrees, degrees) == degrees[graph.indices]))
        if found is not None:
            yield found, low
    # A cardinality of all variables is no clique if the objective has cancelled some of its couplings.
    pairs = max(size * (size - 1), 1)
    mean = couplings.data.sum() / pairs
    if mean > 0 and couplings.data @ couplings.data / pairs < (1 + _MOST_SPREAD**2) * mean**2:
        yield sparse.csr_array(np.ones((1, size))), mean


def _sums_of_groups(rows: sparse.csr_array, totals: Floats) -> Bits:
    """The cardinalities that only repeat what one-hot groups say."""
    groups, redundant = rows[totals == 1], totals > 1
    shared = (rows[redundant] @ groups.T).tocsr()
    inside = edges_where(shared, shared.data == np.diff(groups.indptr)[shared.indices])
    redundant[totals > 1] = np.diff((inside @ groups).indptr) == np.diff(rows.indptr)[totals > 1]
    return redundant


def less_counts(energy: BitEnergy, rows: sparse.csr_array, totals: Floats) -> BitEnergy:
    """An energy that is the same wherever the rows hold, and has none of their penalties."""
    several = rows[totals > 1]
    for k in np.argsort(-np.diff(several.indptr), kind="stable"):
        places = several.indices[several.indptr[k] : several.indptr[k + 1]]
        # The pairs of a few members tell the usual coupling. If most have no other, the rest becomes sparse.
        block = energy.couplings[places[:: len(places) // 32 + 1]][:, places].toarray()
        usual = np.quantile(block, 0.5, method="higher")
        energy = energy.less_squares(several[[k]], totals[totals > 1][[k]], np.array([usual / 2]))
    groups, linear, offset = rows[totals == 1], energy.linear.copy(), energy.offset
    waiting, touched = np.split(groups.indices, groups.indptr[1:])[:-1], np.zeros(len(linear), np.bool_)
    # Groups that share no variable go first, so that a linear term that is the same all over a grid vanishes.
    for crossing in False, True:
        for members in waiting:
            if crossing or not touched[members].any():
                least, touched[members] = linear[members].min(), True
                linear[members] -= least
                offset += least
    return BitEnergy(linear, without_pairs(energy.couplings, groups), float(offset))


def without_pairs(couplings: sparse.csr_array, rows: sparse.csr_array) -> sparse.csr_array:
    """The couplings of all pairs that share no row."""
    return couplings - couplings.multiply((rows.T @ rows).sorted_indices() > 0) if rows.shape[0] else couplings


def exclusions(energy: BitEnergy, rest: sparse.csr_array) -> sparse.csr_array:
    """Rows of at most one, for those of the remaining couplings that outweigh all that one of their ends can gain.

    Unless that is so of them all, only the largest value counts: the others are more likely the objective's.
    """
    size, couplings = len(energy.linear), energy.couplings
    gains = -energy.linear - edges_where(couplings, couplings.data < 0).sum(axis=1)
    ends: NDArray[np.int64] = np.repeat(np.arange(size), np.diff(rest.indptr))
    chosen = (rest.data > 0) & (rest.data * (1 + NOISE) >= np.minimum(gains[ends], gains[rest.indices]))
    if not chosen.all():
        largest = rest.data >= rest.data.max() - NOISE * abs(rest.data.max())
        chosen &= largest & (chosen[largest].mean() > _MOSTLY)
    if chosen.sum() < size:
        return sparse.csr_array((0, size))
    graph = edges_where(rest, chosen)
    if (found := cliques(graph)) is not None:
        return found
    pairs = np.ravel(sparse.triu(graph, format="coo").coords, "F")
    return sparse.csr_array((np.ones(len(pairs)), pairs, np.arange(0, len(pairs) + 1, 2)), (len(pairs) // 2, size))
