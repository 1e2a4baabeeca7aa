"""Which variables a large-neighbourhood search sets free. Each choice is a priority for every variable."""

import enum

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.linear.relaxation import Relaxation
from lehr.constrained.rows import Indices, Vector

Mask = NDArray[np.bool_]

FRACTIONAL = 1e-6
_FEWEST_SPREADS, _MOST_SPREADS, _MOST_SEEDS, _FADING = 3, 40, 4, 0.5
_LUBY_ROUNDS, _LARGEST_GROUP = 4, 24


class Neighbourhood(enum.IntEnum):
    # Integers are rounded up a few at a time, with the relaxation solved again, and the rest are free.
    DIVE = enum.auto()
    # RENS: the relaxation's fractional integers and those of least reduced cost, with the rest as they are there.
    CORE = enum.auto()
    # RINS and crossover: where the state differs from the relaxation or from another good state.
    INDUCED = enum.auto()
    # Those that are close to a few variables, through the rows.
    GROWN = enum.auto()
    # All that are zero, and some close ones of those that are not. This suits assignments and partitions.
    RELEASED = enum.auto()
    # Those of some rows.
    ROWS = enum.auto()


class RowGraph:
    """Which rows hold which variables."""

    def __init__(self, form: StandardForm) -> None:
        terms, products = form.matrix.tocoo(), form.products.tocoo()
        places = np.r_[terms.row, products.row.repeat(2)], np.r_[terms.col, form.pairs[products.col].ravel()]
        self.holds = sparse.csr_array((np.ones(len(places[0]), np.float32), places), form.matrix.shape)
        self._lengths, self._degrees = np.maximum(self.holds.sum(axis=1), 1), np.maximum(self.holds.sum(axis=0), 1)
        # A variable can leave its value only together with others of its shortest equation of integers.
        equations = np.flatnonzero((form.low == form.high) & ~form.soft & (self.holds @ ~form.integer == 0))
        members = self.holds[equations[np.argsort(-self._lengths[equations], kind="stable")]].tocoo()
        self._groups, short = np.arange(form.size), np.bincount(members.row)[members.row] <= _LARGEST_GROUP
        np.maximum.at(self._groups, members.col[short], form.size + members.row[short])

    def grouped(self, priority: Vector) -> Vector:
        """Each variable gets the highest priority in its group."""
        highest = np.zeros(self._groups.max() + 1)
        np.maximum.at(highest, self._groups, priority)
        return highest[self._groups]

    def closeness(self, seeds: Indices, wanted: int) -> Vector:
        """A random walk from the seeds, which prefers short rows, until it has reached so many variables."""
        heat = np.zeros(len(self._degrees))
        heat[seeds] = 1
        total, reached = heat.copy(), 0
        for spread in range(_MOST_SPREADS):
            heat = _FADING * ((self.holds @ heat / self._lengths) @ self.holds) / self._degrees
            total += heat
            before, reached = reached, int(np.count_nonzero(total))
            if spread >= _FEWEST_SPREADS and not before < reached < wanted:
                break
        return total

    def grown(self, among: Mask, wanted: int, rng: np.random.Generator) -> Vector:
        """Closeness to a few variables, drawn by their numbers of rows, with some noise."""
        weights = (among + 1e-12) * self._degrees
        seeds = rng.choice(len(among), rng.integers(_MOST_SEEDS) + 1, p=weights / weights.sum())
        return (self.closeness(seeds, wanted) + 1e-200) * rng.uniform(0.5, 1, len(among))

    def by_rows(self, rng: np.random.Generator) -> Vector:
        """The rows are put in a random order, and a variable comes with the first that holds it."""
        priority = np.zeros(len(self._degrees))
        np.maximum.at(priority, self.holds.indices, rng.random(len(self._lengths)).repeat(np.diff(self.holds.indptr)))
        return np.where(priority > 0, priority, rng.random(len(priority))) + 1e-9 * rng.random(len(priority))


def cheapness(relaxed: Relaxation | None, size: int, rng: np.random.Generator) -> Vector:
    """Between 0 and 1, and largest for the least reduced costs, with some noise."""
    if relaxed is None:
        return rng.random(size)
    order = np.lexsort((rng.random(size), -np.abs(relaxed.reduced_costs) * rng.lognormal(0, 0.5, size)))
    return order.argsort() / size


def fractional(form: StandardForm, values: Vector) -> Mask:
    return form.integer & (np.abs(values - np.rint(values)) > FRACTIONAL)


def foremost(priority: Vector, among: Mask, share: float) -> Mask:
    """A share of some variables, and at least two."""
    candidates, chosen = np.flatnonzero(among), np.zeros(len(among), np.bool_)
    chosen[candidates[np.argsort(-priority[candidates], kind="stable")[: max(2, round(share * len(candidates)))]]] = (
        True
    )
    return chosen


def covering(pairs: Indices, free: Mask, rng: np.random.Generator) -> Mask:
    """Which of the free variables to fix, so that no pair has both free. The rest are found as in Luby's algorithm."""
    undecided, kept = free.copy(), np.zeros(len(free), np.bool_)
    undecided[pairs[pairs[:, 0] == pairs[:, 1], 0]] = False
    for _ in range(_LUBY_ROUNDS):
        pairs, ranks, winners = pairs[undecided[pairs].all(axis=1)], rng.random(len(free)), undecided.copy()
        winners[np.where(ranks[pairs[:, 0]] < ranks[pairs[:, 1]], *pairs.T)] = False
        kept |= winners
        undecided[pairs[winners[pairs].any(axis=1)]] = False
    return free & ~kept


def propagated(form: StandardForm, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """Fixes the integers to which a hard linear row leaves no room for a step."""
    terms, plain = form.matrix.tocoo(), np.diff(form.products.indptr) == 0
    stays_low, stays_high = np.zeros((2, form.size), np.bool_)
    for sign, limits, prices in (1, form.high, form.over), (-1, form.low, form.under):
        rising = sign * terms.data > 0
        least = sign * terms.data * np.where(rising, lower[terms.col], upper[terms.col])
        room = np.where(plain & np.isinf(prices), sign * limits, np.inf) - np.bincount(terms.row, least, len(limits))
        blocked = form.integer[terms.col] & (np.abs(terms.data) > (room + form.tolerance + FRACTIONAL)[terms.row])
        stays_low[terms.col[blocked & rising]], stays_high[terms.col[blocked & ~rising]] = True, True
    upper = np.where(stays_low, lower, upper)
    return np.where(stays_high, upper, lower), upper
