"""A binary form that presolve has left with no rows is a QUBO, and is searched as one."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from lehr.binary.problems import Qubo
from lehr.constrained.delegation import SearchHeuristic
from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Heuristic
from lehr.constrained.presolved import PresolvedModel
from lehr.run.families import Family, SolveOptions


class AsQubo:
    offset = 0.0

    def __init__(self, form: StandardForm) -> None:
        self.problem = Qubo(sparse.triu(form.couplings) + sparse.diags_array(form.linear))

    @property
    def family(self) -> Family[Any]:
        from lehr.binary.methods import FAMILY

        return FAMILY

    def state(self, solution: NDArray[Any]) -> NDArray[Any]:
        return solution

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        return state


def offer(presolved: PresolvedModel, options: SolveOptions, translation: type[AsQubo] = AsQubo) -> Sequence[Heuristic]:
    form = presolved.form
    if len(form.low) or not form.binary.all() or presolved.coarse or presolved.infeasible:
        return []
    return [SearchHeuristic(translation(form), options)]
