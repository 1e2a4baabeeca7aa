"""The methods for a `Qubo` with constraints, by name."""

import math
from dataclasses import replace

import numpy as np

from lehr.binary.constrained.annealing import Annealing
from lehr.binary.constrained.listing import Listing
from lehr.binary.constrained.reduction import Reduction
from lehr.binary.encoding import clamped_states, listed_states
from lehr.binary.problems import Qubo
from lehr.run.families import Request
from lehr.run.restarts import with_listed_steps
from lehr.run.stages import Search

SCHEDULED = ("auto", "anneal")
# "auto" lists every state if their number times that of the rows and variables is no more than this.
_LISTED_CELLS = 2**22


def methods_for(problem: Qubo) -> list[str]:
    return ["auto", "anneal", "exact"]


def begin_search(problem: Qubo, request: Request) -> Search:
    fixed, up = clamped_states(problem, {} if request.clamp is None else request.clamp)
    reduction, budget = Reduction(problem, fixed, up), request.budget
    given = np.zeros((0, problem.size)) if request.start is None else listed_states(problem, "start", request.start)
    starts = given[:, reduction.free].astype(np.int8)
    small = reduction.size <= math.log2(_LISTED_CELLS / (1 + reduction.size + len(reduction.low)))
    if request.method == "exact" or not reduction.size or (request.method == "auto" and small):
        return Listing(reduction, request.top, starts)
    if reduction.hopeless and budget.steps is None:
        # With no hope of a feasible state, the usual work is enough to find a near one.
        budget = replace(budget, seconds=None, target=None)
    return Annealing(reduction, request._replace(budget=with_listed_steps(budget, request.schedule)), starts)
