"""The methods for tours by name, and the search that runs one and reports in the user's cities."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Anneal, Genetic
from lehr.base.errors import InputError
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Outcome, RunSummary, Search, Stage, Status
from lehr.tours.annealing import TourAnnealingSearch, checked_moves
from lehr.tours.auto import TourRunsSearch
from lehr.tours.baselines import BaselineTourSearch
from lehr.tours.candidates import CandidateSearch
from lehr.tours.circuit import ROUNDING
from lehr.tours.construction import nearest_neighbour_tour, plain_tour
from lehr.tours.distances import Cities
from lehr.tours.held_karp import HeldKarpSearch
from lehr.tours.job import PendingTours, TourIncumbent, TourJob, TourMethod
from lehr.tours.limits import MAX_EXACT_CITIES
from lehr.tours.problem import Tsp

# Up to these numbers of distinct cities, a method gives way to the exact one.
_TOO_FEW = {
    "auto": 13,
    "lin-kernighan": 7,
    "genetic": 7,
    "anneal": 3,
    "descent": 3,
    "nearest": 1,
    "random": 1,
    "exact": MAX_EXACT_CITIES,
}

# With less time than this for each city, the lists of neighbours may never be finished.
_HURRIED_SECONDS = 6e-6
_WIDEST_RANGE = 1e10


def _methods_for(problem: Tsp) -> list[str]:
    return list(_TOO_FEW)


def begin_search(problem: Tsp, options: SolveOptions) -> Search:
    name, settings = options.method, options.settings
    _check(problem, options)
    moves = checked_moves(getattr(settings, "moves", None), symmetric=problem.symmetric)
    job = TourJob(problem, options._replace(budget=with_listed_steps(options.budget, options.schedule)))
    if len(job.reduction.cities) <= _TOO_FEW[name] or problem.size <= 3:
        return _TourSearch(job, partial(HeldKarpSearch, job), lists=False)
    if name == "exact":
        raise InputError(f"method 'exact' takes at most {MAX_EXACT_CITIES} cities, not {problem.size:,}; use 'auto'")
    if name in ("nearest", "random"):
        return _TourSearch(job, partial(BaselineTourSearch, job, name), lists=False)
    if name in ("anneal", "descent"):
        rule = (settings if isinstance(settings, Anneal) else Anneal()).rule if name == "anneal" else None
        return _TourSearch(job, partial(TourAnnealingSearch, job, moves, rule))
    population = settings.population if isinstance(settings, Genetic) else None
    return _TourSearch(job, partial(TourRunsSearch, job, name, population))


def _check(problem: Tsp, options: SolveOptions) -> None:
    if options.clamp is not None:
        raise InputError("clamp does not apply to a tour; give Tsp its first, last or fixed_edges")
    if options.top:
        raise InputError("top does not apply to a tour; for several tours, solve with several seeds")
    settings = options.settings
    if isinstance(settings, Genetic) and settings != Genetic(population=settings.population):
        raise InputError("the genetic algorithm for tours has one setting, population")


def _fallback_tour(job: TourJob) -> Cities:
    """A tour that needs no lists. Nearest neighbours are quick to find in a tree of few dimensions."""
    hurried = (job.budget.seconds or math.inf) < _HURRIED_SECONDS * job.circuit.dummy
    if hurried and 0 < job.tree.low.shape[1] <= 3:
        return nearest_neighbour_tour(job.circuit, job.tree, 0)
    return plain_tour(job.circuit)


class _TourSearch:
    def __init__(self, job: TourJob, begin_method: Callable[[], TourMethod], *, lists: bool = True) -> None:
        self._job, self.problem, self._begin_method = job, job.problem, begin_method
        self._method: TourMethod | None = None
        self._preparation = CandidateSearch(job) if lists else None
        # The answer until a run has a better one.
        self._first = job.starts[0] if job.starts else self._tour_of(_fallback_tour(job))
        self._first_value = self.problem.evaluate(self._first)

    @property
    def tolerance(self) -> float:
        # Sums of whole numbers are rounded too, once they pass 2**53.
        return ROUNDING * abs(self.status().value)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if not self._method:
            if self._preparation and (stage := self._preparation.next_stage(seconds_left)):
                return stage
            self._method = self._begin_method()
        return self._method.next_stage(seconds_left)

    def status(self) -> Status:
        job = self._job
        length = min((incumbent.length for incumbent in job.incumbents), default=math.inf)
        value = (length + job.offset) * self.problem.geometry.unit
        if job.starts or length == math.inf:
            value = min(value, self._first_value)
        return Status(value, job.temperature, job.evaluations)

    def solution(self) -> NDArray[np.intp]:
        leader = min(self._job.incumbents, key=lambda incumbent: incumbent.length, default=None)
        return self._best_of(self._tours([leader] if leader else []))

    def _best_of(self, found: list[NDArray[np.intp]]) -> NDArray[np.intp]:
        return min([*found, self._first], key=self.problem.evaluate) if self._job.starts or not found else found[0]

    def summary(self) -> RunSummary:
        job = self._job
        pending = self._method.pending() if self._method else PendingTours()
        incumbents = job.incumbents.copy()
        if pending.tour is not None:
            incumbents[-1] = copy.copy(incumbents[-1])
            incumbents[-1].offer(pending.tour)
        tours = self._tours(sorted(incumbents, key=lambda incumbent: incumbent.length))
        solution = self.problem.canonical(self._best_of(tours[:1]))
        summary = {
            "solution": solution,
            "value": self.problem.evaluate(solution),
            "evaluations": job.earlier_evaluations + job.evaluations + pending.evaluations,
            "others": np.array(tours + job.run_starts[len(tours) :], np.int32),
            "start": job.start_name,
        }
        if members := pending.population or job.population:
            summary["population"] = np.array([self._tour_of(member).astype(np.int32) for member in members])
            summary["population_size"] = pending.population_size or job.population_size
        return summary

    def finish(self) -> Outcome:
        if self._method:
            self._method.collect()
        solution = self.solution()
        incumbents = [each for each in self._job.incumbents if each.length < math.inf]
        best = self.problem.evaluate(solution)
        values = np.array(
            [self.problem.evaluate(tour) for tour in self._tours(incumbents)] if len(incumbents) > 1 else [best]
        )
        values = np.maximum(values, best)
        values[values.argmin()] = best
        return Outcome(self.problem.canonical(solution), values, optimal=self._is_proved(solution, best))

    def _is_proved(self, tour: NDArray[np.intp], length: float) -> bool:
        job, problem = self._job, self.problem
        if not (self._method.complete if isinstance(self._method, HeldKarpSearch) else job.solved):
            return False
        if len(job.reduction.cities) < problem.size and problem.whole:
            # Rounded distances break the triangle inequality, so cities that were merged might be better apart.
            return False
        edges = np.abs(problem.geometry.between(tour[:-1], tour[1:])) * problem.geometry.unit
        total = max(abs(length), float(edges.sum()))
        # Neither whole units nor the shortest edge may be lost in the rounding of the sum.
        return total < 2**53 and (problem.whole or total < _WIDEST_RANGE * float(edges[edges > 0].min(initial=np.inf)))

    def _tours(self, incumbents: list[TourIncumbent]) -> list[NDArray[np.intp]]:
        return [self._tour_of(incumbent.order) for incumbent in incumbents if incumbent.length < math.inf]

    def _tour_of(self, nodes: Cities) -> NDArray[np.intp]:
        return self._job.reduction.tour_of(nodes) if self.problem.size else np.zeros(0, np.intp)


FAMILY = Family(begin_search, _methods_for, scheduled=("anneal",), takes_moves=True)
