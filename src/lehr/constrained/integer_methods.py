"""An `IntegerProblem` is searched as its `Qubo` is, once the options are in bits too."""

from typing import Any, cast

import numpy as np

from lehr.binary import methods as unconstrained
from lehr.binary.coefficients import one_or_several
from lehr.constrained import model_methods as methods
from lehr.constrained.integers import IntegerProblem
from lehr.run.families import Family, SolveOptions
from lehr.run.stages import Outcome, RunSummary, Search, Summarised


def begin_search(problem: IntegerProblem, options: SolveOptions) -> Search:
    bits, start = problem.encoded(unique=True) if options.top > 1 else problem.bits, options.start
    if start is not None:
        start = np.array([problem.as_bits(problem.as_state("start", each)) for each in one_or_several(start)])
    clamp = None if options.clamp is None else problem.clamped_bits(options.clamp)
    family = unconstrained.FAMILY if bits.constraints is None else methods.FAMILY
    search = family.begin_search(bits, options._replace(start=start, clamp=clamp))
    return cast(Search, _IntegerSearch(search, problem))


class _IntegerSearch:
    """A search over bits that reports in the user's own variables."""

    def __init__(self, search: Search, problem: IntegerProblem) -> None:
        self.problem, self._search = problem, search

    def solution(self) -> Any:
        return self.problem.decoded(self._search.solution())

    def summary(self) -> RunSummary:
        summary = cast(Summarised, self._search).summary()
        for name in summary.keys() & {"others", "top"}:
            summary[name] = np.array([self.problem.decoded(bits) for bits in summary[name]])
        if "top" in summary:
            summary["top_values"] = list(map(self.problem.evaluate, summary["top"]))
        return summary

    def finish(self) -> Outcome:
        outcome = self._search.finish()
        top = [self.problem.decoded(bits) for bits in outcome.top]
        return outcome._replace(solution=self.problem.decoded(outcome.solution), top=top)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._search, name)


FAMILY = Family(begin_search, lambda _: methods.METHODS, scheduled=methods.FAMILY.scheduled)
