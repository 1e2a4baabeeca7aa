"""The best states of a search. A feasible one beats any other, and of the rest the nearest to being so wins."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.search import summarise
from lehr.constrained.presolve import PresolvedQubo
from lehr.run.optimality import resolves
from lehr.run.stages import Outcome, RunSummary


class BitPool:
    """Energies and violations are worked out afresh here, so no running total is trusted."""

    def __init__(self, presolved: PresolvedQubo, top: int, starts: NDArray[Any]) -> None:
        self._presolved, self._top = presolved, top
        self._kept: list[tuple[float, float, bytes]] = []
        self._runs: dict[int, float] = {}
        self.add(starts if len(starts) else np.zeros((1, presolved.size), np.int8), None)

    @property
    def best(self) -> float:
        """The least energy of a feasible state."""
        violation, energy, _ = self._kept[0]
        return math.inf if violation or self._presolved.infeasible else energy

    def add(self, states: NDArray[Any], run: int | None) -> None:
        """Given a row for each state."""
        count = max(self._top, 1)
        # The best state may be given twice.
        found = self._scored(states, count + 1)
        self._kept = sorted({entry[2]: entry for entry in (*found, *self._kept)}.values())[:count]
        if run is not None:
            self._runs[run] = min(self._runs.get(run, math.inf), math.inf if found[0][0] else found[0][1])

    def solution(self) -> NDArray[np.int8]:
        return self._solution(self._kept[0][2])

    def summary(self, others: Sequence[NDArray[Any]] = ()) -> RunSummary:
        """With arrays of further states, which do not join the pool."""
        entries = sorted({*self._kept, *(entry for states in others for entry in self._scored(states, len(states)))})
        return summarise(self._presolved.problem, (self._solution(state) for *_, state in entries), self._top)

    def outcome(self, *, enumerated: bool = False) -> Outcome:
        """A run that met no feasible state has an infinitely bad value."""
        presolved, solution = self._presolved, self.solution()
        energies = np.array(list(self._runs.values()) or [self.best])
        values: Any = presolved.value(energies + (math.inf if self.best == math.inf else 0))
        if self.best < math.inf:
            exact = presolved.problem.evaluate(solution)
            values = (np.minimum if presolved.problem.maximize else np.maximum)(values, exact)
            values[energies.argmin()] = exact
        allowed = [
            state for violation, _, state in self._kept[: self._top] if not violation and not presolved.infeasible
        ]
        problem = presolved.problem
        proved = enumerated or (self.best <= presolved.floor + problem.rounding and not presolved.coarse)
        optimal = proved and resolves(problem.rounding, problem.linear, problem.quadratic.data)
        return Outcome(solution, values, list(map(self._solution, allowed)), optimal=optimal)

    def _scored(self, states: NDArray[Any], count: int) -> list[tuple[float, float, bytes]]:
        columns = states.T.astype(np.float64)
        violations, energies = self._presolved.violations(columns), self._presolved.energies(columns)
        order = np.lexsort((energies, violations))[:count]
        return [(float(violations[k]), energies[k].item(), states[k].astype(np.int8).tobytes()) for k in order]

    def _solution(self, state: bytes) -> NDArray[np.int8]:
        return self._presolved.solution(np.frombuffer(state, np.int8))
