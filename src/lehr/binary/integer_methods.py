"""An `IntegerProblem` is searched as its `Qubo` is, once the options are in bits too."""

import importlib
from typing import Any, cast

import numpy as np

from lehr.binary.coefficients import one_or_several
from lehr.binary.constrained import methods
from lehr.binary.integers import IntegerProblem
from lehr.run.families import Request
from lehr.run.stages import Outcome, Search

SCHEDULED = methods.SCHEDULED


def methods_for(problem: IntegerProblem) -> list[str]:
    return methods.methods_for(problem.bits)


def begin_search(problem: IntegerProblem, request: Request) -> Search:
    bits, start = problem.encoded(unique=True) if request.top > 1 else problem.bits, request.start
    if start is not None:
        start = np.array([problem.as_bits(problem.as_state("start", each)) for each in one_or_several(start)])
    clamp = None if request.clamp is None else problem.clamped_bits(request.clamp)
    search = importlib.import_module(bits.family).begin_search(bits, request._replace(start=start, clamp=clamp))
    return cast(Search, _Decoding(search, problem))


class _Decoding:
    """A search over bits that reports in the user's own variables."""

    def __init__(self, search: Search, problem: IntegerProblem) -> None:
        self.problem, self._search = problem, search

    def solution(self) -> Any:
        return self.problem.decoded(self._search.solution())

    def finish(self) -> Outcome:
        outcome = self._search.finish()
        top = [self.problem.decoded(bits) for bits in outcome.top]
        return Outcome(self.problem.decoded(outcome.solution), outcome.values, top)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._search, name)
