"""Finding squared rows, weight × (a · x − b)², by the variables that have no other couplings, as slack bits have none.

Such a variable's couplings are 2 × weight × its own coefficient × a. So two of them are twins, with proportional
couplings, and give away the row and its weight. Their linear terms then give b.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.penalties.energy import NOISE, BitEnergy, Bits, Floats
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import kernel

_WHOLE = 1e-11


class SquaredRow(NamedTuple):
    """weight × (values · x[places] − total)².

    Attributes:
        slack: Which of the places are slack bits. They are in no other term, and reach every whole sum in a range.
        whole: Whether the values and the total are whole, so that the square is 0 whenever the slack has room.
    """

    places: NDArray[np.int64]
    values: Floats
    total: float
    weight: float
    slack: Bits
    whole: bool


def stacked_rows(rows: list[SquaredRow], size: int) -> sparse.csr_array:
    starts = np.cumsum([0, *(len(row.places) for row in rows)])
    places = np.concatenate([np.zeros(0, np.int64), *(row.places for row in rows)])
    return sparse.csr_array((np.concatenate([[], *(row.values for row in rows)]), places, starts), (len(rows), size))


def squared_rows(energy: BitEnergy, free: Bits) -> list[SquaredRow]:
    """Rows with slack bits, and equations with unequal coefficients. Only free variables count as slack."""
    size = len(free)
    closed = SparseRows.of(energy.couplings + sparse.eye_array(size))
    twins = np.arange(size)
    _find_twins(closed, twins)
    order, counts = np.argsort(twins, kind="stable"), np.bincount(twins, minlength=size)
    ends = np.cumsum(counts)
    classes = (order[ends[k] - counts[k] : ends[k]] for k in np.flatnonzero(counts > 1))
    found = [row for members in classes if (row := _row_of(closed, energy.linear, members, free))]
    # The bits of an integer that is in several terms are twins too, but their row is a blend, and seldom whole.
    uses = np.bincount(stacked_rows(found, size).indices, minlength=size)
    found = [row for row in found if row.whole or (uses[row.places[row.slack]] == 1).all()]
    found += _lone_slack_rows(closed, energy.linear, free & (counts[twins] == 1))
    rows, used, slack = [], np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for row in sorted(found, key=lambda row: (not row.whole, not row.slack.any(), len(row.places))):
        if not (slack[row.places].any() or used[row.places[row.slack]].any()):
            used[row.places], slack[row.places[row.slack]] = True, True
            rows.append(row)
    return rows


def _is_whole(numbers: Floats) -> bool:
    return bool((np.abs(numbers - np.rint(numbers)) <= _WHOLE * (1 + np.abs(numbers))).all())


def _row_of(closed: SparseRows, linear: Floats, members: NDArray[np.int64], free: Bits) -> SquaredRow | None:
    first, second = (slice(closed.starts[k], closed.starts[k + 1]) for k in members[:2])
    places, values, others = closed.places[first].astype(np.int64), closed.values[first].copy(), closed.values[second]
    twins = np.searchsorted(places, members)
    third = min({0, 1, 2} - set(twins[:2].tolist()))
    # The first twin's coupling with itself, which is hidden in its linear term.
    own = values[twins[0]] = values[twins[1]] * values[third] / others[third]
    if own <= 0:
        return None
    unit = np.abs(values[twins]).min()
    values /= unit if (values > 0).sum() > len(values) / 2 else -unit
    weight = abs(closed.values[first][twins[1]] / (2 * _snapped(values[twins[:2]]).prod()))
    totals = values[twins] / 2 - linear[members] / (2 * weight * values[twins])
    values = _snapped(values)
    whole, error = _is_whole(values), 2 * NOISE * (np.abs(values).sum() + np.abs(totals).max())
    # Twins that agree on the total have no cost of their own.
    order = np.argsort(totals)
    alike = np.split(order, np.flatnonzero(np.diff(totals[order]) > error) + 1)
    slack, total, reach = np.zeros(len(places), np.bool_), 0.0, 0.0
    for bits in (each[free[members[each]]] for each in alike if len(each) > 1):
        sizes = np.sort(np.abs(values[twins[bits]]))
        if not 1 < len(bits) < len(places) or not _is_whole(sizes) or (2 * sizes > np.cumsum(sizes) + 1).any():
            continue
        here = float(totals[bits].mean())
        fits = abs(here - round(here)) <= error if whole else sizes[:3].tolist() == [1, 2, 4]
        if fits and sizes.sum() > reach:
            slack[:], total, reach = False, round(here) if whole else here, sizes.sum()
            slack[twins[bits]] = True
    if reach:
        return SquaredRow(places, values, total, weight, slack, whole)
    # A few twins that agree are the bits of one integer, whose couplings need not come from a row.
    convincing = 2 * len(twins) > len(places) or len(alike) > 2
    return _equation(places, values, float(np.median(totals)), weight) if convincing else None


def _snapped(values: Floats) -> Floats:
    return np.rint(values) if _is_whole(values) else values


def _equation(places: NDArray[np.int64], values: Floats, total: float, weight: float) -> SquaredRow | None:
    """In the least whole numbers. Costs shift the total, but by less than ½ if the penalty is strong."""
    if np.ptp(values) == 0:
        return None
    multiples = np.arange(1.0, 1025.0)[:, None] * values[:16]
    scale = 1 + int((np.abs(multiples - np.rint(multiples)) <= _WHOLE * np.abs(multiples)).all(axis=1).argmax())
    if not _is_whole(scale * values):
        return None
    slack = np.zeros(len(places), np.bool_)
    return SquaredRow(places, np.rint(scale * values), round(scale * total), weight / scale**2, slack, whole=True)


def _lone_slack_rows(closed: SparseRows, linear: Floats, candidates: Bits) -> list[SquaredRow]:
    """Rows of two variables and one slack bit, such as x ≤ y. The slack bit then has no twin."""
    bits = np.flatnonzero(candidates & (np.diff(closed.starts) == 3))
    entries = closed.starts[bits, None] + np.arange(3)
    places, couplings = closed.places[entries].astype(np.int64), closed.values[entries]
    slack = places == bits[:, None]
    ends, pairs = places[~slack].reshape(-1, 2), couplings[~slack].reshape(-1, 2)
    weights = np.abs(pairs[:, 0]) / 2
    totals = (1 - linear[bits] / weights) / 2
    fits = np.isclose(np.abs(pairs[:, 1]), 2 * weights, _WHOLE, 0) & (np.abs(totals - np.rint(totals)) < _WHOLE)
    if fits.any():
        matrix = sparse.csr_array((closed.values, closed.places, closed.starts))
        fits &= matrix[ends[:, 0], ends[:, 1]] * np.sign(pairs).prod(axis=1) > weights
    values = np.where(slack, 1.0, np.sign(couplings))
    return [
        SquaredRow(places[k], values[k], round(totals[k]), weights[k], slack[k], True) for k in np.flatnonzero(fits)
    ]


@kernel
def _find_twins(closed: SparseRows, twins: NDArray[np.int64]) -> None:
    """Give each variable the number of its first twin. The rows hold their diagonal, so twins' entries line up."""
    for i in range(len(twins)):
        start, length = np.int64(closed.starts[i]), np.int64(closed.starts[i + 1] - closed.starts[i])
        if twins[i] != i or length < 3:
            continue
        # Where one comparison failed, the next is likely to.
        origin = np.int64(0)
        for j in closed.places[start : start + length]:
            other = np.int64(closed.starts[j])
            if j <= i or twins[j] != j or closed.starts[j + 1] - other != length:
                continue
            ratio, alike = 0.0, True
            for step in range(length):
                k = origin + step - length * (origin + step >= length)
                place = closed.places[start + k]
                alike = place == closed.places[other + k]
                if alike and place != i and place != j:
                    here = closed.values[other + k] / closed.values[start + k]
                    ratio = ratio if ratio else here
                    alike = abs(here - ratio) <= NOISE * abs(ratio)
                if not alike:
                    origin = k - (k > 0)
                    break
            if alike:
                twins[j] = i
