"""The methods for users' own problems, by name."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lehr.api.methods import Anneal, Genetic
from lehr.base.errors import InputError
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Search
from lehr.search.clamping import Clamp, Clamped
from lehr.search.enumeration import Enumeration
from lehr.search.exploring import Exploration
from lehr.search.footholds import footholds
from lehr.search.genetic.islands import Archipelago
from lehr.search.job import Job, checked_starts
from lehr.search.own_moves import try_out
from lehr.search.problem import Problem
from lehr.search.spaces import Reals
from lehr.search.walking import Annealing, Descents, Tempering


def _auto(job: Job, _: object) -> Search:
    problem = job.problem
    if problem.has_space and not problem.chose_moves and job.schedule.is_default:
        affordable = (job.budget.seconds or math.inf) / job.evaluation_seconds / 2
        if problem.space.count <= min(job.budget.steps or math.inf, job.usual_moves, affordable):
            return Enumeration(job)
        if isinstance(problem.space, Reals) and not problem.space.varies:
            return Exploration(job)
    return Annealing(job, refine=True)


def _langevin(job: Job, _: object) -> Search:
    # The samplers are loaded only when they are needed.
    from lehr.search.langevin import LangevinAnnealing

    if job.problem.cost_and_gradient is None:
        raise InputError("method 'langevin' does not go with clamp")
    return LangevinAnnealing(job)


# Each takes the job and the method's settings, or None for the defaults.
_METHODS: dict[str, Callable[[Job, Any], Search]] = {
    "auto": _auto,
    "anneal": lambda job, settings: Annealing(job, (settings or Anneal()).rule),
    "descent": lambda job, _: Descents(job, random=False),
    "tempering": lambda job, _: Tempering(job),
    "genetic": lambda job, settings: Archipelago(job, settings or Genetic()),
    "random": lambda job, _: Descents(job, random=True),
    "exact": lambda job, _: Enumeration(job),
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
    budget, seed, name, settings, schedule, start, clamp, top = options
    if top and not problem.has_space:
        raise InputError("top needs one of the built-in spaces, to tell which states are distinct")
    starts = checked_starts(problem, start)
    held = None if clamp is None else Clamp(problem, clamp)
    if held:
        problem, starts = held.inner, [held.contract(state) for state in starts]
        if isinstance(settings, Genetic) and settings.schema is not None:
            raise InputError("schema and clamp do not go together")
    if name in ("random", "exact") and problem.has_space and problem.chose_moves:
        problem = copy.copy(problem)
        problem.own_moves, problem.named_moves = [], []
    if budget.steps is None and budget.seconds is None and name != "tempering":
        budget = replace(budget, steps=schedule.own_steps)
    job = Job(problem, budget, seed, schedule, starts, top)
    lost = job.first_cost == math.inf and problem.has_space and not problem.chose_moves
    if lost and name not in ("random", "exact") and (found := footholds(job)):
        job = replace(job, starts=found, confined=True)
    try_out(job)
    trivial = problem.has_space and problem.space.count <= (1 if problem.named_moves else 2) and not problem.own_moves
    search = Enumeration(job) if trivial else _METHODS[name](job, settings)
    return Clamped(held, search) if held else search


FAMILY = Family(begin_search, methods_for, scheduled=("auto", "anneal", "tempering", "genetic", "langevin"))
