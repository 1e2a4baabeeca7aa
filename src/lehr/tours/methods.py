"""The methods for tours, by name."""

from functools import partial

from lehr.api.methods import Anneal, Genetic
from lehr.base.errors import InputError
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search
from lehr.tours.annealing import TourAnnealingSearch, checked_moves
from lehr.tours.auto import TourRunsSearch
from lehr.tours.baselines import BaselineTourSearch
from lehr.tours.held_karp import HeldKarpSearch
from lehr.tours.job import TourJob
from lehr.tours.limits import MAX_EXACT_CITIES
from lehr.tours.problem import Tsp
from lehr.tours.search import TourSearch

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


def methods_for(problem: Tsp) -> list[str]:
    return list(_TOO_FEW)


def begin_search(problem: Tsp, options: SolveOptions) -> Search:
    name, settings = options.method, options.settings
    _check(problem, options)
    moves = checked_moves(getattr(settings, "moves", None), symmetric=problem.symmetric)
    job = TourJob(problem, options._replace(budget=with_listed_steps(options.budget, options.schedule)))
    if len(job.reduction.cities) <= _TOO_FEW[name] or problem.size <= 3:
        return TourSearch(job, partial(HeldKarpSearch, job), lists=False)
    if name == "exact":
        raise InputError(f"method 'exact' takes at most {MAX_EXACT_CITIES} cities, not {problem.size:,}; use 'auto'")
    if name in ("nearest", "random"):
        return TourSearch(job, partial(BaselineTourSearch, job, name), lists=False)
    if name in ("anneal", "descent"):
        rule = (settings if isinstance(settings, Anneal) else Anneal()).rule if name == "anneal" else None
        return TourSearch(job, partial(TourAnnealingSearch, job, moves, rule))
    population = settings.population if isinstance(settings, Genetic) else None
    return TourSearch(job, partial(TourRunsSearch, job, name, population))


def _check(problem: Tsp, options: SolveOptions) -> None:
    if options.clamp is not None:
        raise InputError("clamp does not apply to a tour; give Tsp its first, last or fixed_edges")
    if options.top:
        raise InputError("top does not apply to a tour; for several tours, solve with several seeds")
    settings = options.settings
    if isinstance(settings, Genetic) and settings != Genetic(population=settings.population):
        raise InputError("the genetic algorithm for tours has one setting, population")


FAMILY = Family(begin_search, methods_for, scheduled=("anneal",), takes_moves=True)
