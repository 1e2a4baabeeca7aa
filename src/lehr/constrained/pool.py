"""The best states of a search. A feasible one beats any other, and of the rest the nearest to being so wins."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import Completing, Presolved

_ELITES = 8


class ScoredState(NamedTuple):
    violation: float
    energy: float
    state: bytes


class FeasiblePool:
    """Energies and violations are worked out afresh here, so no running total is trusted.

    Attributes:
        warm: Whether the user, or a checkpoint, gave states to start from.
        runs: The least feasible energy of each run.
    """

    def __init__(self, presolved: Presolved, top: int, starts: NDArray[Any]) -> None:
        self._presolved, self._count, self.warm = presolved, max(top, _ELITES), len(starts) > 0
        self._dtype = presolved.any_state().dtype.str
        self.kept: list[ScoredState] = []
        self.runs: dict[int, float] = {}
        self.add(starts if len(starts) else presolved.any_state()[None])

    @property
    def best(self) -> float:
        """The least energy of a feasible state, or ∞."""
        return math.inf if self.kept[0].violation else self.kept[0].energy

    def elites(self, count: int = _ELITES) -> NDArray[Any]:
        """The best distinct states, a row each, in a new array. There is always one, but it may not be feasible."""
        return np.array([self.state(entry) for entry in self.kept[:count]])

    def state(self, entry: ScoredState) -> NDArray[Any]:
        return np.frombuffer(entry.state, self._dtype)

    def add(self, states: NDArray[Any], run: int | None = None) -> ScoredState | None:
        """Given a row for each state. Returns the best of them."""
        found = self.scored(states)
        self.kept = self.merged(found)
        if found and run is not None:
            self.runs[run] = min(self.runs.get(run, math.inf), math.inf if found[0].violation else found[0].energy)
        return found[0] if found else None

    def merged(self, entries: Iterable[ScoredState]) -> list[ScoredState]:
        """What would be kept if these were added."""
        return sorted({entry.state: entry for entry in (*entries, *self.kept)}.values())[: self._count]

    def scored(self, states: NDArray[Any]) -> list[ScoredState]:
        """The best of some states, in order."""
        if not len(states):
            return []
        if isinstance(self._presolved, Completing):
            states = self._presolved.completed(np.asarray(states))
        # Adding zero turns −0.0 into 0.0, which has other bytes.
        states = np.asarray(states).astype(self._dtype) + np.zeros(1, self._dtype)
        violations, energies = self._presolved.scores(states)
        # The best state may be given twice.
        order = np.lexsort((energies, violations))[: self._count + 1]
        return [ScoredState(float(violations[k]), energies[k].item(), states[k].tobytes()) for k in order]
