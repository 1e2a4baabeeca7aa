"""Lengths that no tour is below. They are weak, but end the search at once on a line, a circle or a grid."""

import math

import numpy as np

from lehr.tours.circuit import ROUNDING
from lehr.tours.distances import CHEBYSHEV, MANHATTAN, Floats
from lehr.tours.job import Job


def lower_bound(job: Job) -> float:
    """In the terms of a `Record`, and raised by what rounding may add."""
    problem, circuit = job.problem, job.circuit
    bound = -math.inf
    # The tree finds neighbours in a straight line, so by these two metrics a list may miss the nearest.
    if problem.closed and not problem.chains and circuit.geometry.kind not in (MANHATTAN, CHEBYSHEV):
        bound = float(circuit.near_lengths[:, : 2 - circuit.doubled].sum()) / 2
    if circuit.geometry.is_metric:
        bound = max(bound, _way_through_extremes(job) - job.offset)
    return bound if problem.whole else bound + ROUNDING * abs(bound)


def _way_through_extremes(job: Job) -> float:
    """The length of the shortest tour of just two cities that lie far apart, and of the path's given ends."""
    problem, cities = job.problem, np.arange(job.circuit.hub)

    def lengths_from(node: int) -> Floats:
        return job.circuit.geometry.between(np.full_like(cities, node), cities)

    one = int(lengths_from(0).argmax())
    other = int(lengths_from(one).argmax())
    span = float(lengths_from(one)[other])
    if problem.closed:
        return 2 * span
    lead, tail = (
        np.zeros(2) if end is None else lengths_from(job.reduction.node_of(end))[[one, other]]
        for end in (problem.first, problem.last)
    )
    return span + float((lead + tail[::-1]).min())
