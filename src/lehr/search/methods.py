"""The methods for users' own problems, by name."""

import copy
import math
from collections.abc import Callable
from functools import partial

from lehr.api.methods import Genetic
from lehr.base.errors import InputError
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search
from lehr.search.clamping import ClampedProblem
from lehr.search.continuous import ContinuousSearch
from lehr.search.enumeration import SpaceEnumerationSearch
from lehr.search.feasible_starts import feasible_starts
from lehr.search.genetic.search import GeneticSearch
from lehr.search.job import Job, checked_starts
from lehr.search.local_search import RandomDescentSearch, WalkAnnealingSearch, WalkTemperingSearch
from lehr.search.own_moves import check_own_moves
from lehr.search.problem import Problem
from lehr.search.problem_search import ProblemSearch
from lehr.search.spaces import Reals


def _auto(job: Job) -> ProblemSearch:
    problem = job.problem
    if problem.has_space and not problem.chose_moves and job.options.schedule.is_default:
        affordable = (job.budget.seconds or math.inf) / job.evaluation_seconds / 2
        if problem.space.count <= min(job.budget.steps or math.inf, job.default_moves, affordable):
            return SpaceEnumerationSearch(job)
        if isinstance(problem.space, Reals) and not problem.space.varies:
            return ContinuousSearch(job)
    return WalkAnnealingSearch(job, refine=True)


def _langevin(job: Job) -> ProblemSearch:
    # The samplers are loaded only when they are needed.
    from lehr.search.langevin import LangevinAnnealingSearch

    if job.problem.cost_and_gradient is None:
        raise InputError("method 'langevin' does not go with clamp")
    return LangevinAnnealingSearch(job)


_METHODS: dict[str, Callable[[Job], ProblemSearch]] = {
    "auto": _auto,
    "anneal": WalkAnnealingSearch,
    "descent": partial(RandomDescentSearch, random=False),
    "tempering": WalkTemperingSearch,
    "genetic": GeneticSearch,
    "random": partial(RandomDescentSearch, random=True),
    "exact": SpaceEnumerationSearch,
    "langevin": _langevin,
}


def methods_for(problem: Problem) -> list[str]:
    listed = problem.has_space and not problem.space.varies and not isinstance(problem.space, Reals)
    fits = {
        "genetic": problem.has_space,
        "exact": listed,
        "langevin": problem.cost_and_gradient and not problem.chose_moves,
    }
    return [name for name in _METHODS if fits.get(name, True)]


def begin_search(problem: Problem, options: SolveOptions) -> Search:
    name = options.method
    if options.top and not problem.has_space:
        raise InputError("top needs one of the built-in spaces, to tell which states are distinct")
    starts = checked_starts(problem, options.start)
    if options.clamp is not None:
        problem = ClampedProblem(problem, options.clamp)
        starts = [problem.contract(state) for state in starts]
        if isinstance(options.settings, Genetic) and options.settings.schema is not None:
            raise InputError("schema and clamp do not go together")
    if name in ("random", "exact") and problem.has_space and problem.chose_moves:
        problem = copy.copy(problem)
        problem.own_moves, problem.named_moves = [], []
    budget = options.budget if name == "tempering" else with_listed_steps(options.budget, options.schedule)
    # The job holds both in its own form, so the user's need not travel with it.
    options = options._replace(budget=budget, start=None, clamp=None)
    job = Job(problem, options, starts)
    infeasible = job.first_cost == math.inf and problem.has_space and not problem.chose_moves
    if infeasible and name not in ("random", "exact") and (found := feasible_starts(job)):
        job = Job(problem, options, found, confined=True)
    check_own_moves(job)
    trivial = problem.has_space and problem.space.count <= (1 if problem.named_moves else 2) and not problem.own_moves
    return SpaceEnumerationSearch(job) if trivial else _METHODS[name](job)


FAMILY = Family(begin_search, methods_for, scheduled=("auto", "anneal", "tempering", "genetic", "langevin"))
