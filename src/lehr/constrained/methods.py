"""The methods for a `Qubo` with constraints, by name."""

import math
from dataclasses import replace

import numpy as np

from lehr.binary.encoding import clamped_states, listed_states
from lehr.binary.problems import Qubo
from lehr.binary.search import is_over
from lehr.constrained.annealing import ConstrainedAnnealSearch
from lehr.constrained.exact import ConstrainedExactSearch
from lehr.constrained.presolve import PresolvedQubo
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search

METHODS = "auto", "anneal", "exact"
# "auto" lists every state if their number times that of the rows and variables is no more than this.
_ENUMERATED_CELLS = 2**22


def begin_search(problem: Qubo, options: SolveOptions) -> Search:
    fixed, up = clamped_states(problem, {} if options.clamp is None else options.clamp)
    presolved, budget = PresolvedQubo(problem, fixed, up), options.budget
    given = np.zeros((0, problem.size)) if options.start is None else listed_states(problem, "start", options.start)
    starts = given[:, presolved.free].astype(np.int8)
    small = presolved.size <= math.log2(_ENUMERATED_CELLS / (1 + presolved.size + len(presolved.low)))
    exact = options.method == "exact" and not is_over(options)
    if exact or not presolved.size or (options.method == "auto" and small):
        return ConstrainedExactSearch(presolved, options.top, starts)
    if presolved.infeasible and budget.steps is None:
        # With no hope of a feasible state, the usual work is enough to find a near one.
        budget = replace(budget, seconds=None, target=None)
    budget = with_listed_steps(budget, options.schedule)
    return ConstrainedAnnealSearch(presolved, options._replace(budget=budget), starts)


FAMILY = Family(begin_search, lambda _: METHODS, scheduled=("auto", "anneal"))
