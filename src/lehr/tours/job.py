"""What the methods of one call share: the circuit, the limits, the random streams and the best tours."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.numerics.random import stream
from lehr.run.families import SolveOptions
from lehr.run.stages import Stage
from lehr.tours.distances import Cities
from lehr.tours.greedy import greedy_tour, nearest_neighbour_tour, random_tour
from lehr.tours.problem import Tsp
from lehr.tours.reduction import Reduction

STARTS = ("greedy", "nearest", "random")
# No edge that is this many times as long as a whole tour can be in a better one.
_CEILING = 1e3


class Plan(Protocol):
    """A method's way through its stages."""

    def next_stage(self, seconds_left: float | None) -> Stage | None: ...

    def collect(self) -> None:
        """Offer what the tasks have found so far, wherever they stand."""


class Job:
    """One call's problem and options.

    Attributes:
        starts: The user's tours, the best first.
        records: The best tour of each run.
        offset: What a tour's whole length exceeds a record's by.
        floor: A length that no tour is below.
    """

    def __init__(self, problem: Tsp, options: SolveOptions) -> None:
        self.problem, self.budget, self.schedule, self.seed = problem, options.budget, options.schedule, options.seed
        self._start_name = one_of("start", options.start, STARTS) if isinstance(options.start, str) else None
        self.starts = [] if self._start_name else sorted(_tours(problem, options.start), key=problem.evaluate)
        self.reduction = Reduction(problem)
        self.circuit, self.tree = self.reduction.circuit, self.reduction.tree
        self.records: list[Record] = []
        self.floor, self.evaluations, self.temperature = -math.inf, 0, math.nan
        self.offset, self._streams = self.reduction.settled_length, 0

    @property
    def solved(self) -> bool:
        return any(record.length <= self.floor for record in self.records)

    def generator(self) -> np.random.Generator:
        """A new stream. Only plans ask for them, between stages, so their order owes nothing to threads."""
        return self.reserve_generator()()

    def reserve_generator(self) -> Callable[[], np.random.Generator]:
        """The means to make a new stream later, for a run that may never have time to begin."""
        self._streams += 1
        return partial(stream, self.seed, self._streams)

    def new_record(self, order: Cities | None = None) -> "Record":
        self.records.append(Record(self, order))
        return self.records[-1]

    def first_tour(self, run: int, usual: str, generator: np.random.Generator) -> Cities:
        """A start of the user's, or one made as they asked or else in the `usual` way."""
        if self.starts:
            return self.reduction.nodes_of(self.starts[run % len(self.starts)])
        return self.made_tour(self._start_name or usual, generator, roam=run > 0)

    def made_tour(self, name: str, generator: np.random.Generator, *, roam: bool) -> Cities:
        """With `roam`, a closed nearest-neighbour tour is built from any city, not only from the problem's first."""
        if name == "greedy":
            return greedy_tour(self.circuit, self.tree)
        if name == "random":
            return random_tour(self.circuit, generator)
        first = None if roam else self.problem.first
        city = int(generator.integers(self.problem.size)) if first is None else first
        return nearest_neighbour_tour(self.circuit, self.tree, self.reduction.node_of(city))

    def lower_ceiling(self, order: Cities) -> None:
        """Cap the edges that stand for "forbidden", whose size would swamp the others' digits in a sum."""
        if self.circuit.geometry.table is not None:
            legs = np.abs(self.circuit.legs(order))
            ceiling = _CEILING * float(legs[legs < np.inf].sum())
            if 0 < ceiling < self.circuit.ceiling:
                self.circuit = self.circuit._replace(ceiling=ceiling)


class Record:
    """The best tour of a run. Its length is measured afresh, and leaves out the fixed edges and the tolls."""

    def __init__(self, job: Job, order: Cities | None) -> None:
        self._circuit = job.circuit._replace(ceiling=np.inf)
        self.order, self.length = np.zeros(0, np.int32), math.inf
        if order is not None:
            self.offer(order)

    def offer(self, order: Cities) -> float:
        """Keep a tour unless it is longer, and return its length."""
        length = self._circuit.length(order)
        if length <= self.length:
            self.order, self.length = order.copy(), length
        return length


def _tours(problem: Tsp, start: Any) -> list[NDArray[np.intp]]:
    if start is None:
        return []
    several = isinstance(start, list | tuple | np.ndarray) and len(start) and not np.isscalar(start[0])
    try:
        return [problem.as_state("start", each) for each in (start if several else [start])]
    except InputError as error:
        raise InputError(
            f"{error}; start is a tour, a list of tours, or one of {', '.join(map(repr, STARTS))}"
        ) from None
