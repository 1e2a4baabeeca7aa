"""Finding a roster's people, as blocks of variables that hard rows tie together, and the order of its days."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lehr.constrained.form import StandardForm
from lehr.constrained.reductions.terms import Mask
from lehr.constrained.rows import Indices, Vector

_FEWEST_BLOCKS, _SMALLEST_BLOCK, _FEWEST_ROWS_PER_VARIABLE = 3, 6, 2
# A window overlaps its neighbours and the totals. A cover row overlaps no more than a bound or two on the same shift.
_FEWEST_OVERLAPS, _MOST_OVERLAP_WORK = 3, 60
_LONGEST_WINDOW, _MOST_SLOTS, _DEEPEST_DEFINITION = 400, 20_000, 8


class RosterBlocks(NamedTuple):
    """Variables that no hard row but the cover ties to others.

    Attributes:
        of_variables: Each variable's block.
        of_rows: The block of each row that lies within one. It is −1 for the others, the cover.
    """

    of_variables: Indices
    of_rows: Indices


def find_blocks(form: StandardForm) -> RosterBlocks | None:
    """If the model is linear in variables from 0 to 1, and falls into blocks that have many rows of their own."""
    if form.couplings.nnz or form.products.nnz or form.lower.any() or (form.upper != 1).any():
        return None
    if form.size < _FEWEST_BLOCKS * _SMALLEST_BLOCK or 3 * len(form.low) < form.size:
        return None
    pattern, hard = _pattern(form.matrix), ~form.soft
    blocks = _blocks(pattern, _components(pattern[hard])) if not hard.all() else None
    if blocks is None and (tying := _tying_rows(pattern, hard)).any():
        blocks = _blocks(pattern, _components(pattern[tying]))
    return blocks


def _pattern(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def _indicator(labels: Indices) -> sparse.csr_array:
    """A row for each label, with a 1 in that column, or empty for −1."""
    known = np.flatnonzero(labels >= 0)
    return sparse.csr_array((np.ones(len(known)), (known, labels[known])), (len(labels), labels.max() + 1))


def _components(rows: sparse.csr_array) -> Indices:
    firsts = rows.indices[rows.indptr[:-1]].repeat(np.diff(rows.indptr))
    graph = sparse.coo_array((rows.data, (firsts, rows.indices)), (rows.shape[1],) * 2)
    return connected_components(graph, directed=False)[1].astype(np.int64)  # type: ignore[no-any-return]


def _blocks(pattern: sparse.csr_array, labels: Indices) -> RosterBlocks | None:
    sizes = np.bincount(labels)
    if np.count_nonzero(sizes >= _SMALLEST_BLOCK) < _FEWEST_BLOCKS or 2 * sizes.max() > len(labels):
        return None
    inner = np.diff((pattern @ _indicator(labels)).indptr) == 1
    if np.diff(pattern.indptr)[inner].sum() < _FEWEST_ROWS_PER_VARIABLE * len(labels):
        return None
    if not 0 < np.count_nonzero(~inner) <= _MOST_SLOTS:
        return None
    return RosterBlocks(labels, np.where(inner, labels[pattern.indices[pattern.indptr[:-1]]], -1))


def _tying_rows(pattern: sparse.csr_array, hard: Mask) -> Mask:
    """The rows that are one person's, where the cover is hard too. They share two variables with several others."""
    lengths, tying = np.diff(pattern.indptr), np.zeros(len(hard), bool)
    long = hard & (lengths > 2)
    rows = pattern[long]
    if (np.bincount(rows.indices) ** 2).sum() > _MOST_OVERLAP_WORK * rows.nnz or not rows.nnz:
        return tying
    tying[long] = ((rows @ rows.T) > 1).sum(axis=1) > _FEWEST_OVERLAPS
    if not tying.any():
        return tying
    # A row that defines a day off or a worked weekend joins two components. So may a pair of people, who stay apart.
    labels = _components(pattern[tying])
    loose = pattern @ (np.bincount(labels)[labels] == 1) > 0
    tying |= hard & (np.diff((pattern @ _indicator(labels)).indptr) <= 2) & (long | loose)
    return tying


def chronological(form: StandardForm, blocks: RosterBlocks) -> Indices:
    """The variables by block, and in each by day, forwards or backwards.

    A slot is a cover row: one shift of one day. The slots are put in order by everybody's windows together, since one
    person's windows break off at every day of leave.
    """
    pattern = _pattern(form.matrix)
    own = pattern[blocks.of_rows >= 0]
    footprints = _footprints(own, pattern[blocks.of_rows < 0])
    affinity = _affinity(_pattern(own @ footprints))
    # A sweep from anywhere finishes at an end, from which the next can start.
    ranks = _sweep(affinity, _sweep(affinity, np.zeros(affinity.shape[0])))
    times = footprints @ ranks / np.maximum(np.diff(footprints.indptr), 1)
    return np.lexsort((times, blocks.of_variables))


def _footprints(own: sparse.csr_array, cover: sparse.csr_array) -> sparse.csr_array:
    """Each variable's slot. One that covers none, such as a worked weekend, has the slots of those that define it."""
    longest_first = np.argsort(-np.diff(cover.indptr), kind="stable")
    columns, slots = sparse.csr_array(cover[longest_first].T).sorted_indices(), np.full(cover.shape[1], -1)
    covering = np.diff(columns.indptr) > 0
    slots[covering] = np.unique(columns.indices[columns.indptr[:-1][covering]], return_inverse=True)[1]
    footprints, lengths = _indicator(slots), np.diff(own.indptr)
    for _ in range(_DEEPEST_DEFINITION):
        unknown = np.diff(footprints.indptr) == 0
        unknowns = own @ unknown
        mixed = np.flatnonzero((unknowns > 0) & (unknowns < lengths))
        if not len(mixed):
            break
        # A variable is defined by its shortest rows, among those in which little else is unknown.
        entries, vagueness = own[mixed].tocoo(), np.full(len(unknown), np.inf)
        (rows, variables), ranks = entries.coords, (unknowns**2 * lengths)[mixed][entries.row]
        np.minimum.at(vagueness, variables, ranks)
        best = unknown[variables] & (ranks == vagueness[variables])
        defining = sparse.csr_array((entries.data[best], (variables[best], mixed[rows[best]])), own.shape[::-1])
        footprints = _pattern(footprints + defining @ own @ footprints)
    return footprints


def _affinity(rows: sparse.csr_array) -> sparse.csr_array:
    """How often two slots share a row. Every row weighs the same in all, and totals say nothing about time."""
    lengths, size = np.diff(rows.indptr), rows.shape[1]
    # Most people have the same windows, so each is multiplied out once.
    fingerprints = rows.sorted_indices() @ np.sin(np.arange(1.0, size + 1))
    _, distinct, counts = np.unique(fingerprints, return_index=True, return_counts=True)
    kept = (lengths[distinct] > 1) & (lengths[distinct] <= min(_LONGEST_WINDOW, 0.6 * size))
    windows = rows[distinct[kept]]
    affinity = windows.T @ sparse.diags_array(counts[kept] / lengths[distinct[kept]]) @ windows
    return sparse.csr_array(affinity - sparse.diags_array(affinity.diagonal()))


def _sweep(affinity: sparse.csr_array, earlier: Vector) -> Vector:
    """Ranks by maximum adjacency: the slot with the largest share of its affinity placed comes next.

    Ties go to the slot that came last in an earlier sweep.
    """
    totals, scores, ranks = affinity.sum(axis=1), 1e-12 * earlier, np.zeros(len(earlier))
    for rank in range(len(ranks)):
        slot = scores.argmax()
        ranks[slot], scores[slot] = rank, -np.inf
        span = slice(affinity.indptr[slot], affinity.indptr[slot + 1])
        scores[affinity.indices[span]] += affinity.data[span] / totals[affinity.indices[span]]
    return ranks
