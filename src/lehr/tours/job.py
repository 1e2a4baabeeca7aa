"""What the methods of one call share: the circuit, the limits, the random streams and the best tours."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.stages import Stage
from lehr.tours.construction import greedy_tour, nearest_neighbour_tour, random_tour
from lehr.tours.distances import Cities
from lehr.tours.problem import Tsp
from lehr.tours.reduction import TourReduction

STARTS = ("greedy", "nearest", "random")
# No edge that is this many times as long as a whole tour can be in a better one.
_CEILING = 1e3
_MIN_SHARE_LEFT = 0.01


class PendingTours(NamedTuple):
    """What a method's tasks hold that `collect` has not yet passed on, and the population that it is breeding."""

    evaluations: int = 0
    tour: Cities | None = None
    population: Sequence[Cities] = ()
    population_size: int = 0


class TourMethod(Protocol):
    """The stages of one method, which the search passes on to the driver."""

    _job: "TourJob"

    def next_stage(self, seconds_left: float | None) -> Stage | None: ...

    def collect(self) -> None:
        """Pass on to the job what the tasks have found so far, wherever they stand."""
        self._job.evaluations += self.pending().evaluations

    def pending(self) -> PendingTours:
        """The same for a checkpoint, which must change nothing."""
        return PendingTours()


class TourJob:
    """One call's problem and options.

    Attributes:
        starts: The user's tours, the best first.
        run_starts: The tours that the runs begin from: the user's, or a checkpoint's best of each run.
        population, population_size: A checkpoint's population, until it is bred again, and its size when complete.
        share_left: The part of the default work that a checkpoint's run had still to do.
        incumbents: The best tour of each run.
        offset: What a tour's whole length exceeds an incumbent's by.
        lower_bound: A length that no tour is below.
        timed_out: Whether a run's time ran out between two stages, with work left to do.
    """

    def __init__(self, problem: Tsp, options: SolveOptions) -> None:
        self.problem, self.options = problem, options._replace(start=None, inherited=None)
        saved = options.inherited or {}
        self._resumed = "solution" in saved
        self.start_name = one_of("start", options.start, STARTS) if isinstance(options.start, str) else None
        self.starts = [] if self.start_name else sorted(_tours(problem, options.start), key=problem.evaluate)
        # A checkpoint's solution is among its runs' tours, unless it is only a fallback that no run should begin from.
        self.run_starts = self.starts[1:] if self._resumed else self.starts
        self.start_name = saved.get("start", self.start_name)
        self.reduction = TourReduction(problem)
        self.circuit, self.tree = self.reduction.circuit, self.reduction.tree
        self.population = [self.reduction.nodes_of(tour) for tour in _tours(problem, saved.get("population"))]
        self.population_size: int = saved.get("population_size", 0)
        self.share_left: float = max(1 - saved.get("fraction", 0), _MIN_SHARE_LEFT)
        self.earlier_evaluations: int = saved.get("evaluations", 0)
        self.incumbents: list[TourIncumbent] = []
        self.lower_bound, self.evaluations, self.temperature = -math.inf, 0, math.nan
        self.offset, self._streams = self.reduction.settled_length, 0
        self.timed_out = False

    @property
    def budget(self) -> Budget:
        return self.options.budget

    @property
    def solved(self) -> bool:
        return any(incumbent.length <= self.lower_bound for incumbent in self.incumbents)

    def generator(self) -> np.random.Generator:
        """A new stream. They are handed out only between stages, so their order owes nothing to threads."""
        return self.reserve_generator()()

    def reserve_generator(self) -> Callable[[], np.random.Generator]:
        """A function that makes a new stream later, for a run that may never have time to begin."""
        self._streams += 1
        return partial(stream, self.options.seed, self._streams)

    def new_incumbent(self, order: Cities | None = None) -> "TourIncumbent":
        if order is None and self._resumed and len(self.incumbents) < len(self.run_starts):
            order = self.reduction.nodes_of(self.run_starts[len(self.incumbents)])
        self.incumbents.append(TourIncumbent(self, order))
        return self.incumbents[-1]

    def first_tour(self, run: int, usual: str, generator: np.random.Generator) -> Cities:
        """A start of the user's, or one made as they asked or else in the `usual` way."""
        if run < len(self.run_starts) or (self.run_starts and not self._resumed):
            return self.reduction.nodes_of(self.run_starts[run % len(self.run_starts)])
        return self.made_tour(self.start_name or usual, generator, any_start=run > 0)

    def made_tour(self, name: str, generator: np.random.Generator, *, any_start: bool) -> Cities:
        """With `any_start`, a closed nearest-neighbour tour begins at a random city, not at the problem's first."""
        if name == "greedy":
            return greedy_tour(self.circuit, self.tree)
        if name == "random":
            return random_tour(self.circuit, generator)
        first = None if any_start else self.problem.first
        city = int(generator.integers(self.problem.size)) if first is None else first
        return nearest_neighbour_tour(self.circuit, self.tree, self.reduction.node_of(city))

    def lower_ceiling(self, order: Cities) -> None:
        """Cap the edges that stand for "forbidden", whose size would swamp the others' digits in a sum."""
        if self.circuit.geometry.table is not None:
            weights = np.abs(self.circuit.weights(order))
            ceiling = _CEILING * float(weights[weights < np.inf].sum())
            if 0 < ceiling < self.circuit.ceiling:
                self.circuit = self.circuit._replace(ceiling=ceiling)


class TourIncumbent:
    """The best tour of a run. Its length is measured afresh, and leaves out the fixed edges and potentials."""

    def __init__(self, job: TourJob, order: Cities | None) -> None:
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
        names = ", ".join(map(repr, STARTS))
        raise InputError(f"{error}; start is a tour, a list of tours, or one of {names}") from None
