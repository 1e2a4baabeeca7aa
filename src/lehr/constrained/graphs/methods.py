"""The method for a `GraphProblem`."""

from dataclasses import replace

from lehr.base.errors import InputError
from lehr.binary.coefficients import one_or_several
from lehr.constrained.graphs.colourings import PresolvedColouring
from lehr.constrained.graphs.problem import GraphProblem
from lehr.constrained.graphs.sets import PresolvedSet
from lehr.constrained.heuristic import Heuristic
from lehr.constrained.search import ConstrainedSearch
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Search


class _Settled(Heuristic):
    """For a problem that presolve has answered."""

    exhausted = True


def begin_search(problem: GraphProblem, options: SolveOptions) -> Search:
    if options.top > 1:
        raise InputError("a GraphProblem takes no top; to list several solutions, write it as a lehr.Model")
    clamped = problem.clamped({} if options.clamp is None else options.clamp)
    given = [] if options.start is None else [problem.as_state("start", each) for each in one_or_several(options.start)]
    presolved = (PresolvedSet if problem.maximize else PresolvedColouring)(problem, clamped, given)
    if presolved.infeasible and options.budget.steps is None:
        # With no hope of a feasible state, the usual work is enough to find a near one.
        options = options._replace(budget=replace(options.budget, seconds=None, target=None))
    return ConstrainedSearch(presolved, presolved.heuristics(options) or [_Settled()], options, presolved.starts)


FAMILY = Family(begin_search, lambda _: ["auto"], scheduled=())
