"""What suits a standard form that is an assignment."""

from collections.abc import Sequence

import numpy as np

from lehr.constrained.assignment.costs import AssignmentCosts
from lehr.constrained.assignment.exact import heuristics_for, is_easy
from lehr.constrained.assignment.factors import factored
from lehr.constrained.assignment.grid import assignment_grid
from lehr.constrained.assignment.lawler import lawler_costs
from lehr.constrained.assignment.search import tabu_searches
from lehr.constrained.assignment.tours import as_tour
from lehr.constrained.delegation import SearchHeuristic
from lehr.constrained.heuristic import Heuristic
from lehr.constrained.presolved import PresolvedModel
from lehr.run.families import SolveOptions


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form = presolved.form
    grid = None if presolved.infeasible else assignment_grid(form)
    if grid is None:
        return []
    terms, linear = factored(form.couplings, grid), grid.spread(form.linear, np.inf)
    costs = (
        lawler_costs(form.couplings, grid.cells, linear) if terms is None else AssignmentCosts.of_terms(terms, linear)
    )
    if costs is None:
        return []
    if presolved.coarse:
        # The others would prove their answers for rounded costs.
        return tabu_searches(costs, grid)
    if options.top < 2 and not is_easy(costs, options.top) and (tour := as_tour(costs, grid)):
        return [SearchHeuristic(tour, options._replace(top=0))]
    return heuristics_for(costs, grid, options.top)
