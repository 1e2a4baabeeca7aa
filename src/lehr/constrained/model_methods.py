"""The methods for a `Model` or a `Qubo` with constraints, and the heuristics that "auto" chooses from."""

from collections.abc import Callable, Sequence

import numpy as np

from lehr.binary.coefficients import one_or_several
from lehr.binary.search import is_over
from lehr.constrained.enumeration import Enumeration, is_small
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.jumps import search as jumps
from lehr.constrained.linear import whole
from lehr.constrained.model import Model
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.scheduling import search as scheduling
from lehr.constrained.search import ConstrainedSearch
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Search

METHODS = "auto", "anneal", "exact"

Offer = Callable[[PresolvedModel, SolveOptions], Sequence[Heuristic]]
# Heuristics take their turns in this order. Once a specialist is on offer, no more are asked for.
OFFERS: list[Offer] = [scheduling.offer, jumps.offer, whole.offer]


def begin_search(problem: Model, options: SolveOptions) -> Search:
    clamped = problem.clamped({} if options.clamp is None else options.clamp)
    presolved = PresolvedModel(problem, clamped, keep_all=options.top > 1)
    given = [] if options.start is None else [problem.as_state("start", each) for each in one_or_several(options.start)]
    starts = np.array([presolved.state(each) for each in given])
    exact = options.method == "exact" and not is_over(options)
    if exact or not presolved.size or (options.method == "auto" and is_small(presolved)):
        return ConstrainedSearch(presolved, [Enumeration(presolved)], options, starts, whole=True)
    return ConstrainedSearch(presolved, heuristics_for(presolved, options), options, starts)


def heuristics_for(presolved: PresolvedModel, options: SolveOptions) -> list[Heuristic]:
    heuristics: list[Heuristic] = []
    for offer in OFFERS:
        heuristics += offer(presolved, options)
        if any(each.fit == Fit.SPECIALIST for each in heuristics):
            break
    return heuristics


FAMILY = Family(begin_search, lambda _: METHODS, scheduled=("auto", "anneal"))
