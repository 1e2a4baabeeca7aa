"""Prices for the agents' resources: the multipliers of the Lagrangian relaxation, by deflected subgradient steps.

They tend to the LP's duals, and a few dozen steps from the last ones cost far less than an LP.
"""

import math
from typing import NamedTuple

from lehr.constrained.rows import Vector
from lehr.jit.decorators import kernel
from lehr.jit.scalars import copy_range, maximum

_MEMORY = 0.6


class Pricing(NamedTuple):
    """Each array is flat, by agent and then resource.

    Attributes:
        stretch: The room that a makespan gives for a unit of energy, or zeros.
        best: The prices that gave the greatest bound.
    """

    capacities: Vector
    stretch: Vector
    prices: Vector
    best: Vector
    excess: Vector
    direction: Vector


@kernel
def raise_bound(costs: Vector, needs: Vector, pricing: Pricing, lengths: Vector, bound: float, cutoff: float) -> float:
    """Take steps of these lengths, or fewer if the bound passes the cutoff, and return the greatest bound so far."""
    (jobs, agents, resources), (capacities, stretch, prices, best, excess, direction) = needs.shape, pricing
    for length in lengths:
        worth = squares = value = along = norm = 0.0
        for row in range(len(prices)):
            worth += prices[row] * stretch[row]
            squares += stretch[row] ** 2
        for row in range(len(prices)):
            # The makespan drops out of the bound only if its room is worth just what it costs.
            if squares:
                prices[row] = prices[row] / worth if worth else stretch[row] / squares
            excess[row] = -capacities[row]
            value -= prices[row] * capacities[row]
        for job in range(jobs):
            least, place = math.inf, 0
            for agent in range(agents):
                cost = costs[job, agent]
                if cost < math.inf:
                    for k in range(resources):
                        cost += prices[agent * resources + k] * needs[job, agent, k]
                    if cost < least:
                        least, place = cost, agent
            value += least
            for k in range(resources):
                excess[place * resources + k] += needs[job, place, k]
        if value > bound:
            bound = value
            copy_range(prices, best, 0, len(prices))
        if bound > cutoff:
            break
        for row in range(len(prices)):
            along += excess[row] * stretch[row] / squares if squares else 0.0
        for row in range(len(prices)):
            slope = excess[row] - along * stretch[row]
            direction[row] = _MEMORY * direction[row] + (slope if prices[row] else maximum(slope, 0.0))
            norm += direction[row] ** 2
        if not norm:
            break
        for row in range(len(prices)):
            prices[row] = maximum(prices[row] + length * direction[row] / math.sqrt(norm), 0.0)
    return bound
