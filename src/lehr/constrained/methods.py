"""The methods for a `Model` or a `Qubo` with constraints, and the heuristics that "auto" chooses from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lehr.binary.coefficients import one_or_several
from lehr.binary.encoding import clamped_states
from lehr.binary.problems import Qubo
from lehr.binary.search import is_over
from lehr.constrained import partitioning, unconstrained
from lehr.constrained.annealing import search as annealing
from lehr.constrained.assignment import offers as assignment
from lehr.constrained.capacities import search as capacities
from lehr.constrained.colouring import structure as colouring
from lehr.constrained.enumeration import Enumeration, is_small
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.independent import structure as independent
from lehr.constrained.jumps import search as jumps
from lehr.constrained.linear import turns as linear
from lehr.constrained.model import Model
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rosters import search as rosters
from lehr.constrained.rows import Vector
from lehr.constrained.scheduling import search as scheduling
from lehr.constrained.search import ConstrainedSearch
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search

METHODS = "auto", "anneal", "exact"

Offer = Callable[[PresolvedModel, SolveOptions], Sequence[Heuristic]]
# Heuristics take their turns in this order. Once a specialist is on offer, no more are asked for.
# `linear` is last, so that it polishes the reals of whatever the others find.
OFFERS: list[Offer] = [
    scheduling.offer,
    assignment.offer,
    colouring.offer,
    independent.offer,
    rosters.offer,
    partitioning.offer,
    capacities.offer,
    annealing.offer,
    jumps.offer,
    linear.offer,
]


def begin_search(problem: Model | Qubo, options: SolveOptions, first: Offer = unconstrained.offer) -> Search:
    """With "auto", the `first` offer comes before all others."""
    presolved = PresolvedModel(problem, _clamped(problem, options.clamp), keep_all=options.top > 1)
    given = [] if options.start is None else [problem.as_state("start", each) for each in one_or_several(options.start)]
    starts = np.array([presolved.state(each) for each in given])
    exact = options.method == "exact" and not is_over(options)
    if exact or not presolved.size or (options.method == "auto" and is_small(presolved)):
        return ConstrainedSearch(presolved, [Enumeration(presolved)], options, starts, whole=True)
    budget = options.budget
    if presolved.infeasible and budget.steps is None:
        # With no hope of a feasible state, the usual work is enough to find a near one.
        budget = replace(budget, seconds=None, target=None)
    options = options._replace(budget=with_listed_steps(budget, options.schedule))
    return ConstrainedSearch(presolved, heuristics_for(presolved, options, first), options, starts)


def _clamped(problem: Model | Qubo, clamp: Any) -> Vector:
    if isinstance(problem, Model):
        return problem.clamped({} if clamp is None else clamp)
    return np.where(*clamped_states(problem, {} if clamp is None else clamp), np.nan)


def heuristics_for(
    presolved: PresolvedModel, options: SolveOptions, first: Offer = unconstrained.offer
) -> list[Heuristic]:
    if options.method == "anneal" or not options.schedule.is_default:
        return [*unconstrained.offer(presolved, options)] or [annealing.AnnealingAlone(presolved, options)]
    heuristics: list[Heuristic] = []
    for offer in first, *OFFERS:
        offered = offer(presolved, options)
        if heuristics and offered and isinstance(offered[0], annealing.AnnealingAlone):
            # It displaces the general heuristics after it, but none that has found a structure of its own.
            return heuristics + offered[0].in_turns()
        heuristics += offered
        if any(each.fit == Fit.SPECIALIST for each in heuristics):
            break
    return heuristics


FAMILY = Family(begin_search, lambda _: METHODS, scheduled=("auto", "anneal"))
