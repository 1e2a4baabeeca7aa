"""Lengths that no tour is below. They are weak, but end the search at once on a line, a circle or a grid."""

import math

import numpy as np

from lehr.tours.circuit import ROUNDING
from lehr.tours.distances import CHEBYSHEV, MANHATTAN
from lehr.tours.job import Job


def lower_bound(job: Job) -> float:
    problem, circuit = job.problem, job.circuit
    geometry, bound = circuit.geometry, -math.inf
    if len(problem.fixed_edges):
        return bound
    # The tree finds neighbours in a straight line, so by these two metrics a list may miss the nearest.
    if not problem.chains and geometry.kind not in (MANHATTAN, CHEBYSHEV):
        bound = float(circuit.near_lengths[: circuit.hub, : 2 - circuit.doubled].sum()) / 2
    # Rounded distances and matrices may break the triangle inequality.
    if geometry.table is None and not problem.whole:
        cities = np.arange(circuit.hub)

        def lengths_from(city: int) -> np.ndarray:
            return geometry.between(np.full_like(cities, city), cities)

        one = int(lengths_from(0).argmax())
        other = int(lengths_from(one).argmax())
        ends = [(problem.first, problem.last)[end] for end in (0, 1)]
        to_ends = [[0, 0] if end is None else lengths_from(job.reduction.node_of(end))[[one, other]] for end in ends]
        detour = min(to_ends[0][0] + to_ends[1][1], to_ends[0][1] + to_ends[1][0])
        span = lengths_from(one)[other]
        bound = max(bound, float(span + (span if problem.closed else detour)))
    return bound if problem.whole else bound + ROUNDING * abs(bound)
