"""The shortest tour of a few cities, by dynamic programming over subsets (Held and Karp, 1962)."""

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import kernel
from lehr.run.stages import Stage
from lehr.tours.circuit import NO_NODE, Circuit, arc, stops_to_nodes
from lehr.tours.distances import Floats
from lehr.tours.job import TourJob, TourMethod


class HeldKarpSearch(TourMethod):
    """A search and its one task. A step finds the shortest paths from the last stop through a subset of the rest."""

    def __init__(self, job: TourJob) -> None:
        circuit = job.circuit
        self._job, self._incumbent, self._done = job, job.new_incumbent(), 0
        self._others = max((circuit.size >> circuit.doubled) - 1, 0)
        self._costs = np.zeros((self._others + 1, self._others + 1))
        self._partners = np.zeros(self._others + 1, np.int64)
        self._shortest = np.zeros((1 << self._others, self._others))
        self.step_seconds = 2e-9 * (10 + self._others**2 / 2)

    @property
    def complete(self) -> bool:
        return not self._others or self._done == len(self._shortest)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._done or not self._others:
            return None
        _tabulate(self._job.circuit, self._costs, self._partners)
        return Stage([self], len(self._shortest))

    def advance(self, first: int, last: int, total: int) -> None:
        _extend(self._costs, self._partners, self._shortest, first, last)
        self._done, self._job.evaluations = last, last * self._others
        if last == total:
            stops, subset = [self._others], total - 1
            while subset:
                stops.append(int((self._shortest[subset] + self._costs[:-1, stops[-1]]).argmin()))
                subset ^= 1 << stops[-1]
                # What follows must keep the fixed edges as the recursion did.
                if tied := int(self._partners[stops[-1]]) & subset:
                    self._costs[:-1, stops[-1]][np.arange(self._others) != tied.bit_length() - 1] = np.inf
            self._incumbent.offer(stops_to_nodes(self._job.circuit, np.array(stops[::-1])))


@kernel
def _tabulate(circuit: Circuit, costs: Floats, partners: NDArray[np.int64]) -> None:
    """A bit of `partners` marks each fixed edge, at both of its ends. One that is directed is barred the other way.

    A fixed edge costs nothing here: every tour has it, and a huge one would swamp the others' digits.
    """
    for a in range(len(costs)):
        for b in range(len(costs)):
            costs[a, b] = arc(circuit, a, b)
    for node in range(len(circuit.fixed)):
        for other in circuit.fixed[node, circuit.doubled :]:
            if other != NO_NODE:
                a, b = node >> circuit.doubled, other >> circuit.doubled
                partners[a] |= 1 << b
                if not circuit.doubled or node & 1:
                    costs[a, b] = 0
                if circuit.doubled and node & 1 and circuit.fixed[node ^ 1, 1] >> 1 != b:
                    costs[b, a] = np.inf


@kernel
def _extend(costs: Floats, partners: NDArray[np.int64], shortest: Floats, first: int, last: int) -> None:
    home = shortest.shape[1]
    for subset in range(first, last):
        for end in range(home):
            best, before = np.inf, subset ^ (1 << end)
            # A fixed edge to a stop that is behind must be the one just taken. That to home may close the tour.
            tied = partners[end] & (before | (subset < len(shortest) - 1) << home)
            if before == 0:
                best = costs[home, end]
            elif before < subset:
                for previous in range(home):
                    length = shortest[before, previous] + costs[previous, end]
                    if length < best and tied & ~(1 << previous) == 0:
                        best = length
            shortest[subset, end] = best
