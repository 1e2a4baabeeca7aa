"""The augmented Lagrangian method on the cover rows: people in turn take their cheapest lines at the going prices.

A cover row's price is its multiplier, plus a stiffness times its surplus, within what the model charges. At a low
stiffness the multipliers approach the duals of the column generation LP. As it grows, the lines settle into a roster.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.rosters.diagram import DEAD
from lehr.constrained.rosters.lines import ROUNDING, Beam, Rules, StaffLines, improve, is_broken
from lehr.constrained.rows import Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range
from lehr.numerics.random import RngState, pick, uniform

PROGRESS = np.dtype(
    [(name, np.float64) for name in ("energy", "violation", "best", "nearest", "cycle", "phase")]
    + [("visits", np.int64)]
)
# A stretch is from 3 to 11 times as long as the longest row of its diagram.
SHORTEST_STRETCH, STRETCH_RANGE = 3.0, 8.0
_WHOLE_IF_BROKEN = 0.25
# In a cycle the stiffness goes from this share of the finest cost to this many of the dearest, slowly at first.
_SOFTEST, _STIFFEST, _LINGERING, _CYCLE_GROWTH = 0.5, 2.0, 1.5, 1.3
_NOISE_OF_STIFFNESS, _NOISE_OF_FINEST, _DUAL_STEP, _PENALTY = 0.1, 0.3, 0.25, 1e4


class Cover(NamedTuple):
    """The objective and the rows that are left to prices, with variables in the order of `Rules`.

    Attributes:
        under, over, squared: As in `StandardForm`.
        scales: The reciprocal of the square of each row's largest coefficient.
        rates: The share of a step that a row's multiplier takes for each of its variables that is priced.
        finest, dearest: The scales of the least and the greatest costs that matter.
    """

    costs: Vector
    columns: SparseRows
    low: Vector
    high: Vector
    under: Vector
    over: Vector
    squared: NDArray[np.bool_]
    scales: Vector
    rates: Vector
    finest: float
    dearest: float


class Market(NamedTuple):
    """The state of a walk, besides its `StaffLines`.

    Attributes:
        sums, multipliers: Of the cover rows.
        best: The bits with the least violation, which is `nearest`, and then the least energy.
        progress: A record of `PROGRESS`. The `phase` goes from 0 to 1 in a `cycle` of so many visits.
    """

    sums: Vector
    multipliers: Vector
    best: NDArray[np.int8]
    progress: Any
    rng_state: RngState


@inline
def _price(cover: Cover, market: Market, row: int, total: float, stiffness: float) -> float:
    """The slope of the Moreau envelope of the row's penalty."""
    stiffness *= cover.scales[row]
    above = max(market.multipliers[row] + stiffness * (total - cover.high[row]), 0.0)
    below = max(stiffness * (cover.low[row] - total) - market.multipliers[row], 0.0)
    if cover.squared[row]:
        return above / (1 + stiffness / (2 * cover.over[row])) - below / (1 + stiffness / (2 * cover.under[row]))  # type: ignore[no-any-return]
    return min(above, cover.over[row]) - min(below, cover.under[row])


@inline
def _account(cover: Cover, market: Market, row: int, sign: float) -> None:
    below, above = cover.low[row] - market.sums[row], market.sums[row] - cover.high[row]
    excess, price = max(below, above), cover.under[row] if below > above else cover.over[row]
    if excess > 0:
        _charge(market, sign * (excess * excess if cover.squared[row] and price < math.inf else excess), price)


@inline
def _account_totals(rules: Rules, lines: StaffLines, market: Market, block: int, sign: float) -> None:
    for total in range(rules.counts[block]):
        if lines.excess[block, total] > ROUNDING:
            _charge(market, sign * lines.excess[block, total], rules.charges[block, total])


@inline
def _charge(market: Market, amount: float, price: float) -> None:
    if price < math.inf:
        market.progress["energy"] += price * amount
    else:
        market.progress["violation"] += amount


@inline
def _follow(
    rules: Rules, cover: Cover, lines: StaffLines, beam: Beam, market: Market, block: int, first: int, last: int
) -> None:
    """Take the chosen bits, or where the diagram forbids one, the other."""
    node, count, columns = lines.nodes[first], rules.counts[block], cover.columns
    children = rules.children[rules.offsets[block] :]
    _account_totals(rules, lines, market, block, -1.0)
    for variable in range(first, last):
        wish = np.int64(beam.chosen[variable])
        bit = 1 - wish if children[node, wish] == DEAD else wish
        change = bit - lines.bits[variable]
        lines.nodes[variable] = node
        node = children[node, bit]
        if change:
            lines.bits[variable] = bit
            market.progress["energy"] += change * cover.costs[variable]
            for total in range(count):
                lines.excess[block, total] += change * rules.weights[variable, total]
            for entry in range(columns.starts[variable], columns.starts[variable + 1]):
                _account(cover, market, columns.places[entry], -1.0)
                market.sums[columns.places[entry]] += change * columns.values[entry]
                _account(cover, market, columns.places[entry], 1.0)
    _account_totals(rules, lines, market, block, 1.0)


@inline
def _quote(
    cover: Cover, lines: StaffLines, beam: Beam, market: Market, first: int, last: int, stiffness: float
) -> None:
    """Price some variables, each as if it alone were to change, and move their rows' multipliers."""
    columns, noise = cover.columns, _NOISE_OF_STIFFNESS * stiffness + _NOISE_OF_FINEST * cover.finest
    for variable in range(first, last):
        price = cover.costs[variable] + noise * (uniform(market.rng_state) - 0.5)
        for entry in range(columns.starts[variable], columns.starts[variable + 1]):
            row, weight = columns.places[entry], columns.values[entry]
            step = _price(cover, market, row, market.sums[row], stiffness) - market.multipliers[row]
            market.multipliers[row] += _DUAL_STEP * cover.rates[row] * step
            halfway = market.sums[row] + weight * (0.5 - lines.bits[variable])
            price += weight * _price(cover, market, row, halfway, stiffness)
        beam.prices[variable] = price


@kernel
def roster_steps(
    rules: Rules, cover: Cover, lines: StaffLines, beam: Beam, market: Market, goal: float, visits: int
) -> None:
    """Each visit redoes a stretch of one line. The first to each block puts it on the path nearest to `beam.chosen`."""
    progress, blocks = market.progress, len(rules.counts)
    softest, stiffest = _SOFTEST * cover.finest, _STIFFEST * cover.dearest
    if not progress["visits"]:
        for row in range(len(market.sums)):
            _account(cover, market, row, 1.0)
        for block in range(blocks):
            _account_totals(rules, lines, market, block, 1.0)
    for _ in range(visits):
        if progress["best"] <= goal and progress["nearest"] == 0:
            return
        block = progress["visits"] % blocks
        first, last = rules.starts[block], rules.starts[block + 1]
        progress["visits"] += 1
        if progress["visits"] > blocks:
            length = int(rules.memories[block] * (SHORTEST_STRETCH + STRETCH_RANGE * uniform(market.rng_state))) + 1
            # Mending a total may take changes that are far apart, such as giving up one weekend for another.
            whole = is_broken(rules, lines, block) and uniform(market.rng_state) < _WHOLE_IF_BROKEN
            if length < last - first and not whole:
                # Stretches may hang over an end, or the first and last days would seldom be in one.
                begin = first - length // 2 + pick(market.rng_state, last - first)
                first = min(max(begin, first), last - length)
                last = first + length
            progress["phase"] += 1 / progress["cycle"]
            if progress["phase"] > 1:
                progress["phase"] = 0.0
                progress["cycle"] *= _CYCLE_GROWTH
            stiffness = softest * (stiffest / softest) ** (progress["phase"] ** _LINGERING)
            _quote(cover, lines, beam, market, first, last, stiffness)
            if not improve(rules, lines, beam, block, first, last, _PENALTY * cover.dearest):
                continue
        _follow(rules, cover, lines, beam, market, block, first, last)
        violation = progress["violation"] if progress["violation"] > ROUNDING else 0.0
        if progress["visits"] >= blocks and (violation, progress["energy"]) < (progress["nearest"], progress["best"]):
            progress["nearest"], progress["best"] = violation, progress["energy"]
            copy_range(lines.bits, market.best, 0, len(lines.bits))
