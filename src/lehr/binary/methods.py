"""The methods for binary problems, by name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lehr.api.methods import Anneal, MeanField, Tabu
from lehr.binary.anneal import annealing
from lehr.binary.auto.search import ENUMERATED, Auto
from lehr.binary.descent import descents
from lehr.binary.encoding import encode
from lehr.binary.exact import Enumeration
from lehr.binary.job import Job
from lehr.binary.mean_field import mean_field
from lehr.binary.problems import BinaryProblem
from lehr.binary.tabu import tabu_search
from lehr.binary.tempering import Tempering
from lehr.run.budget import Budget
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search

# Each takes the job and the method's settings, or None for the defaults.
METHODS: dict[str, Callable[[Job, Any], Search]] = {
    "auto": lambda job, _: Enumeration(job) if job.top > 1 and job.encoding.model.size <= ENUMERATED else Auto(job),
    "anneal": lambda job, settings: annealing(job, settings or Anneal()),
    "descent": lambda job, _: descents(job),
    "mean-field": lambda job, settings: mean_field(job, settings or MeanField()),
    "tempering": lambda job, _: Tempering(job),
    "tabu": lambda job, settings: tabu_search(job, settings or Tabu()),
    "exact": lambda job, _: Enumeration(job),
}


def methods_for(problem: BinaryProblem) -> list[str]:
    return list(METHODS)


def begin_search(problem: BinaryProblem, options: SolveOptions) -> Search:
    name, encoding = options.method, encode(problem, options.clamp)
    states = None if options.start is None else encoding.states("start", options.start)
    job = Job(encoding, options.budget, options.seed, options.schedule, states, options.top)
    if name != "exact" and not len(job.encoding.model.weights):
        # With no couplings one descent is exact, and there is nothing to spend a budget on.
        return descents(replace(job, budget=Budget(steps=1, runs=job.budget.runs or 1)))
    job = replace(job, budget=with_listed_steps(job.budget, job.schedule))
    return METHODS[name](job, options.settings)


FAMILY = Family(begin_search, methods_for, scheduled=("auto", "anneal", "mean-field", "tempering"))
