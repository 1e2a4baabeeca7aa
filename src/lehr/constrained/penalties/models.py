"""The default method for a model. If presolve leaves it no rows, it is a QUBO, and may have them as penalties."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from lehr.binary.penalty_screen import may_have_penalties
from lehr.constrained import methods, unconstrained
from lehr.constrained.heuristic import Heuristic
from lehr.constrained.presolved import PresolvedModel
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Search


class _AsPenaltyQubo(unconstrained.AsQubo):
    @property
    def family(self) -> Family[Any]:
        if not may_have_penalties(self.problem):
            return super().family
        from lehr.constrained.penalties import search

        return dataclasses.replace(super().family, begin_search=search.begin_search)


def _offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    return unconstrained.offer(presolved, options, _AsPenaltyQubo)


def begin_search(problem: Any, options: SolveOptions) -> Search:
    """A model that was itself recovered from penalties does not come here, so the search for them ends."""
    return methods.begin_search(problem, options, first=_offer)
