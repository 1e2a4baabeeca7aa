"""Rows and variables that depend on only a few binary variables, which a table of their patterns describes."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.reductions.completion import ranks
from lehr.constrained.reductions.draft import Draft
from lehr.constrained.reductions.terms import (
    Mask,
    Terms,
    changes,
    linear_sums,
    marked,
    pair_code,
    scattered,
    unbeaten,
)
from lehr.constrained.rows import Indices, Vector

_WIDTH, _MOST_CLAUSES, _MOST_GATE_ROWS = 4, 3, 6
# A row for each of four variables, and a column for each pattern.
_BITS = np.arange(2**_WIDTH) >> np.arange(_WIDTH)[:, None] & 1


def rewrite_as_clauses(draft: Draft) -> None:
    """A hard quadratic row over a few binary variables is replaced by linear ones that forbid the same patterns."""
    if not draft.products.size:
        return
    rows, variables, sums = _tables(draft, draft.hard & draft.quadratic_rows, _WIDTH)
    low, high, tolerance = (each[rows, None] for each in (draft.low, draft.high, draft.tolerance))
    codes = ((sums < low - tolerance) | (sums > high + tolerance)) @ (1 << np.arange(2**_WIDTH))
    kinds, inverse = np.unique(codes, return_inverse=True)
    covers = [_cover(code) for code in kinds.tolist()]
    signs, counts = np.zeros((len(kinds), _MOST_CLAUSES, _WIDTH)), np.array([len(each) for each in covers], np.int64)
    for place in np.flatnonzero((counts > 0) & (counts <= _MOST_CLAUSES)):
        signs[place, : counts[place]] = covers[place]
    short = counts[inverse] <= _MOST_CLAUSES
    owners, numbers = np.nonzero(short[:, None] & (np.arange(_MOST_CLAUSES) < counts[inverse, None]))
    clauses = signs[inverse[owners], numbers]
    lines, slots = np.nonzero(clauses)
    draft.drop_rows(rows[short])
    terms = lines, variables[owners[lines], slots], clauses[lines, slots]
    draft.add_rows(linear_sums(len(clauses), terms), -np.inf, (clauses > 0).sum(axis=1) - 1)


@functools.cache
def _cubes() -> list[tuple[int, tuple[int, ...]]]:
    """Each set of patterns that fixes some variables, the largest first, with 1 for on, −1 for off and 0 for free."""
    signs = sorted(itertools.product((0, 1, -1), repeat=_WIDTH), key=lambda each: -each.count(0))
    inside = (np.array(signs)[:, :, None] * (2 * _BITS - 1) >= 0).all(axis=1)
    return list(zip((inside @ (1 << np.arange(2**_WIDTH))).tolist(), signs, strict=True))


def _cover(forbidden: int) -> list[tuple[int, ...]]:
    """A few cubes that together are the forbidden patterns, chosen greedily."""
    cubes, left, cover = [each for each in _cubes() if not each[0] & ~forbidden], forbidden, []
    while left:
        patterns, signs = max(cubes, key=lambda each: (each[0] & left).bit_count())
        left &= ~patterns
        cover.append(signs)
    return cover


def fold_soft_rows(draft: Draft) -> None:
    """The prices of a row over one or two binary variables, and of one that is always broken, join the objective."""
    if draft.hard.all():
        return
    rows, variables, sums = _tables(draft, ~draft.hard, 2)
    if not draft.couplings.size and not draft.is_most_of_objective(len(rows)):
        rows, variables, sums = (each[variables[:, 0] == variables[:, 1]] for each in (rows, variables, sums))
    least, most = draft.activities()
    for sign, bounds, prices, reach in (-1, draft.low, draft.under, most), (1, draft.high, draft.over, least):
        soft = np.isfinite(prices) & np.isfinite(bounds)
        if (small := soft[rows]).any():
            each = rows[small, None]
            excess = np.maximum(sign * (sums[small] - bounds[each]), 0)
            _add_tables(draft, variables[small], prices[each] * excess ** (1 + draft.squared[each]))
        soft[rows] = False
        broken = np.flatnonzero(soft)
        broken = broken[(sign * (reach[broken] - bounds[broken]) >= 0) & ~draft.squared[broken]]
        if len(gone := np.concatenate([rows[small], broken])):
            draft.add_to_objective(*draft.sums(broken, sign * prices[broken])[:2])
            draft.constant -= sign * float(prices[broken] @ bounds[broken])
            bounds[gone], prices[gone] = sign * np.inf, np.inf
            draft.edits += 1


def compute_gates(draft: Draft) -> None:
    """A variable whose rows hold only it and two binary variables, like an AND, costs a quadratic in those."""
    terms, binary = draft.terms, draft.binary
    small = (draft.lengths <= 3) & draft.hard & ~draft.quadratic_rows
    chosen = marked(terms.columns[small[terms.rows]], draft.size) & (draft.linear != 0)
    if not chosen.any():
        return
    chosen &= draft.plain & (draft.degrees <= _MOST_GATE_ROWS)
    chosen[terms.columns[~small[terms.rows]]] = False
    entries = terms.where(chosen[terms.columns])
    if not entries.size:
        return
    inputs = draft.others(entries.rows, entries.columns)
    gates, first, second = entries.columns[inputs.rows], np.full(draft.size, draft.size), np.full(draft.size, -1)
    np.minimum.at(first, gates, inputs.columns)
    np.maximum.at(second, gates, inputs.columns)
    is_first = inputs.columns == first[gates]
    chosen &= second >= 0
    chosen[gates[~binary[inputs.columns] | ~(is_first | (inputs.columns == second[gates]))]] = False
    if not chosen.any():
        return

    # Each entry's row is rewritten over two stand-ins for the inputs, at whose four patterns it is then solved.
    variables, count = np.flatnonzero(chosen), int(chosen.sum())
    entries, kept = entries.where(chosen[entries.columns]), np.flatnonzero(chosen[entries.columns])
    local = Terms(inputs.rows, count + ~is_first, inputs.values).picked(kept)
    step = draft.completion(variables, -np.inf * draft.linear[variables], entries)
    probe = step._replace(
        variables=np.arange(count),
        sums=linear_sums(entries.size, local),
        entries=step.entries._replace(rows=np.arange(entries.size)),
    )
    values = np.concatenate([np.zeros((count, 4)), _BITS[:2, :4]], dtype=np.float64)
    (least, most), best = probe.limits(values), probe.best(values)
    chosen[variables] = ((least <= best) & (best <= most) & np.isfinite(best)).all(axis=1)

    merits = 10 * ranks(draft.integer, binary) + draft.degrees + scattered(draft.size) / 4
    clash = chosen[gates] & chosen[inputs.columns]
    chosen &= unbeaten(gates[clash], inputs.columns[clash], merits)
    if not draft.couplings.size and not draft.is_most_of_objective(int(chosen.sum())):
        chosen &= first == second
    if chosen.any():
        best, variables, entries = (
            best[chosen[variables]],
            np.flatnonzero(chosen),
            entries.where(chosen[entries.columns]),
        )
        costs = draft.linear[variables]
        draft.drop_variables(variables, draft.completion(variables, -np.inf * costs, entries))
        draft.drop_rows(entries.rows)
        _add_tables(draft, np.column_stack([first, second])[variables], costs[:, None] * best)


def _add_tables(draft: Draft, variables: Indices, costs: Vector) -> None:
    """Add to the objective, for each pair of binary variables, its costs at 00, 10, 01 and 11."""
    (first, second), (neither, one, other, both) = variables.T, costs.T
    draft.constant += float(neither.sum())
    ends = np.concatenate([first, second])
    joint = (both - one) - (other - neither)
    joint[np.abs(joint) <= 1e-15 * np.abs(costs).sum(axis=1)] = 0
    linear = Terms(ends, ends, np.concatenate([one - neither, other - neither]))
    draft.add_to_objective(linear, Terms(first, pair_code(first, second), joint))


def _tables(draft: Draft, among: Mask, width: int) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """The rows over at most `width` binary variables, those variables, and the sums at each of their patterns.

    A row with fewer repeats its first variable, in places that count for nothing.
    """
    among = among & (draft.lengths <= width)
    terms, products = (each.where(among[each.rows]) for each in (draft.terms, draft.products))
    first, second = products.factors
    codes = np.concatenate(
        [terms.rows << 32 | terms.columns, products.rows << 32 | first, products.rows << 32 | second]
    )
    codes, inverse = np.unique(codes, return_inverse=True)
    owners, members = codes >> 32, codes & 0xFFFFFFFF
    heads = np.flatnonzero(changes(owners))
    lines = np.cumsum(changes(owners)) - 1
    slots = np.arange(len(codes)) - heads[lines]
    fit = ~marked(lines[(slots >= width) | ~draft.binary[members]], len(heads))
    slots = np.minimum(slots, width - 1)
    variables = np.repeat(members[heads, None], width, axis=1)
    variables[lines, slots] = members
    # A linear term is the product of a variable with itself.
    linear, ones, others = np.split(inverse, [terms.size, terms.size + products.size])
    ones, others = np.concatenate([linear, ones]), np.concatenate([linear, others])
    places = (lines[ones] * width + slots[ones]) * width + slots[others]
    weights = np.bincount(places, np.concatenate([terms.values, products.values]), len(heads) * width**2)
    bits = _BITS[:width, : 2**width]
    sums = weights.reshape(-1, width**2)[fit] @ (bits[:, None] * bits).reshape(width**2, -1).astype(np.float64)
    return owners[heads[fit]], variables[fit], np.asarray(sums, np.float64)
