"""Elitism, and tournament, truncation, roulette-wheel and Boltzmann selection. They see only costs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import SELECTIONS, Genetic
from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum
from lehr.numerics.random import RngState, pick, uniform

TOURNAMENT, RANK, PROPORTIONAL, BOLTZMANN = range(len(SELECTIONS))


class SelectionState(NamedTuple):
    """A scheme and its workspace.

    Attributes:
        order: The population, with the elite first and then the rest of the breeders.
        wheel: Running totals of the probabilities of being drawn.
        maximize: Whether minus the cost is a fitness that proportional selection can use as it stands.
    """

    scheme: int
    elite: int
    breeders: int
    tournament: int
    maximize: bool
    order: NDArray[np.int64]
    wheel: NDArray[np.float64]


def new_selection(settings: Genetic, *, maximize: bool) -> SelectionState:
    size, scheme = settings.population, SELECTIONS.index(settings.selection)
    breeders = max(1, int(settings.breeders * size + 1e-9))
    return SelectionState(
        scheme, settings.elite, breeders, settings.tournament, maximize, np.arange(size), np.zeros(size)
    )


@subroutine
def _partition(order: NDArray[np.int64], costs: NDArray[np.float64], count: int, among: int) -> None:
    """Put the best `count` of the first `among` before the others, by quickselect."""
    low, high = 0, among - 1
    while low < high and low <= count <= high:
        pivot, i, j = costs[order[(low + high) // 2]], low, high
        while i <= j:
            while costs[order[i]] < pivot:
                i += 1
            while costs[order[j]] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        low, high = (low, j) if count <= j else (i, high)


@inline
def prepare(selection: SelectionState, costs: NDArray[np.float64], temperature: float) -> tuple[float, float]:
    """Get ready to choose from a generation, and return the least and the mean of its finite costs.

    A temperature of NaN stands for half of the mean's distance from the best.
    """
    least, most, total, count = math.inf, -math.inf, 0.0, 0
    for cost in costs:
        if cost < math.inf:
            least, most, total, count = minimum(least, cost), maximum(most, cost), total + cost, count + 1
    mean, among = total / count, len(costs)
    breeders = selection.breeders if selection.scheme == RANK else selection.elite
    for wanted in (maximum(breeders, selection.elite), minimum(breeders, selection.elite)):
        _partition(selection.order, costs, wanted, among)
        among = wanted
    temperature, total = temperature if temperature == temperature else (mean - least) / 2, 0.0
    # Fitness must not be negative, so otherwise it counts from the worst.
    zero = 0.0 if selection.maximize and most <= 0 else most
    for k in range(len(costs) * (selection.scheme >= PROPORTIONAL)):
        if costs[k] < math.inf and selection.scheme == PROPORTIONAL:
            total += zero - costs[k] if least < zero else 1.0
        elif costs[k] < math.inf:
            total += math.exp((least - costs[k]) / maximum(temperature, 0.0)) if costs[k] > least else 1.0
        selection.wheel[k] = total
    return least, mean


@subroutine
def choose(selection: SelectionState, costs: NDArray[np.float64], rng_state: RngState) -> int:
    if selection.scheme == RANK:
        return selection.order[pick(rng_state, selection.breeders)]  # type: ignore[no-any-return]
    if selection.scheme != TOURNAMENT and selection.wheel[-1] > 0:
        mark, low, high = uniform(rng_state) * selection.wheel[-1], 0, len(costs) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if selection.wheel[middle] > mark else (middle + 1, high)
        return low
    winner = pick(rng_state, len(costs))
    for _ in range(1, selection.tournament):
        rival = pick(rng_state, len(costs))
        winner = rival if costs[rival] < costs[winner] else winner
    return winner
