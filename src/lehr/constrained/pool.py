"""The best states of a search. A feasible one beats any other, and of the rest the nearest to being so wins."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import Completing, Presolved, StandardForm

_ELITES, _FILLING_WORK = 8, 2**22
# A state is exact if it uses at most this share of any tolerance; and tolerances can gain that share of its value.
_EXACT, _GAINED = 0.01, 1e-5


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
        self._keep(found)
        if found and run is not None:
            self.runs[run] = min(self.runs.get(run, math.inf), math.inf if found[0].violation else found[0].energy)
        return found[0] if found else None

    def fill(self, form: StandardForm, count: int) -> None:
        """If fewer than so many feasible states were met, add those that are one step of an integer from them."""
        seen: set[bytes] = set()
        room, integers = _FILLING_WORK // (form.nonzeros + 1000), np.flatnonzero(form.integer)
        while room > 0 and len(feasible := [entry for entry in self.kept if not entry.violation]) < count:
            if not (entry := next((each for each in feasible if each.state not in seen), None)):
                break
            seen.add(entry.state)
            state = self.state(entry)
            rising, falling = (integers[(state != ends)[integers]] for ends in (form.upper, form.lower))
            places, steps = np.r_[rising, falling], np.repeat([1, -1], [len(rising), len(falling)])
            # Near an optimum, steps that gain are not feasible.
            costs = form.linear[places] * steps
            chosen = np.lexsort((costs, costs < 0))[:room]
            states = np.repeat(state[None], len(chosen), axis=0)
            states[np.arange(len(chosen)), places[chosen]] += steps[chosen]
            self.add(states[form.scores(states)[0] == 0])
            room -= max(len(chosen), 20)

    def _keep(self, found: list[ScoredState]) -> None:
        self.kept = self.merged(found)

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


class MixedPool(FeasiblePool):
    """For a form with reals, which can vary a state by as little as one likes, and gain from a row's tolerance."""

    def __init__(self, presolved: Presolved, form: StandardForm, top: int, starts: NDArray[Any]) -> None:
        self._form, self._top, self._exact = form, top, list[ScoredState]()
        self._allowed = np.where(abs(form.matrix) @ ~form.integer > 0, _EXACT * form.tolerance, np.inf)
        super().__init__(presolved, top, starts)

    def _keep(self, found: list[ScoredState]) -> None:
        super()._keep(found)
        better = (entry for entry in found if not entry.violation and all(entry < each for each in self._exact))
        self._exact = list(itertools.islice(filter(self._is_exact, better), 1)) or self._exact

    def merged(self, entries: Iterable[ScoredState]) -> list[ScoredState]:
        """Of the k best, each differs from the others in some integer."""
        if self._top < 2:
            return super().merged(entries)
        firsts: dict[bytes, ScoredState] = {}
        for entry in sorted((*entries, *self.kept)):
            firsts.setdefault(self.state(entry)[self._form.integer].tobytes(), entry)
        return list(firsts.values())[: self._count]

    def prefer_exact(self, goal: float) -> None:
        """Drop the states that beat the best exact one only by what tolerances give, unless the goal needs them."""
        for exact in self._exact:
            costs = np.abs(self._form.linear[self._form.linear != 0])
            size = abs(self._presolved.value(exact.energy)) + (costs.min() if len(costs) else 0)
            if exact.energy - self.best <= _GAINED * size and not self.best <= goal < exact.energy:
                self.kept = [entry for entry in self.kept if entry > exact]
                self.kept = self.merged([exact])

    def _is_exact(self, entry: ScoredState) -> bool:
        form = self._form
        sums = form.sums(self.state(entry))
        below, above = (form.low - sums > self._allowed), (sums - form.high > self._allowed)
        return not ((below & np.isinf(form.under)) | (above & np.isinf(form.over))).any()
