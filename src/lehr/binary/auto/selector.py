"""Which heuristics "auto" runs next, judged by how they have done in this run.

While generations still grow, one kind of annealing is raced against its rivals, and the last generation goes to the
winner. Once they are long, a bandit shares the restarts among all heuristics.
"""

import statistics

from lehr.binary.auto.generations import Generation
from lehr.binary.auto.heuristics import ANNEAL, POPULATION, REHEAT, TABU

_DEFEATS_ALLOWED = 2
_LEAST_WEIGHT = 1 / 12
_REWARD = 1.5


class PortfolioSelector:
    """Picks a heuristic for each restart.

    Attributes:
        recombines_well: Whether mixing independent runs gains more than letting them compete would.
    """

    def __init__(self, *, tabu: bool, warm: bool) -> None:
        self.recombines_well = False
        self._heuristics = [ANNEAL, POPULATION, REHEAT, TABU] if tabu else [ANNEAL, POPULATION, REHEAT]
        self._defeats = {rival: 0 for rival, races in ((TABU, tabu), (REHEAT, warm)) if races}
        self._winner = REHEAT if warm else None
        self._weights: dict[str, float] = {}
        self._credits = dict.fromkeys(self._heuristics, 0.0)
        self._recent: list[int] = []

    def choose(self, generation: Generation, islands: int, *, whole_batches: bool) -> list[str]:
        """The heuristics of a generation. `whole_batches` asks for an anneal on every island at the end."""
        if generation.final_reheat:
            return [REHEAT] * islands
        main = ANNEAL if self.recombines_well else POPULATION
        if generation.saturated and self.recombines_well and not self._weights:
            return [ANNEAL] * islands
        if generation.saturated:
            if not self._weights:
                self._weights = {heuristic: 0.1 if heuristic == TABU else 0.5 for heuristic in self._heuristics}
                self._weights |= dict.fromkeys(self._defeats, 0.5) | {main: 1}
            return [self._draw() for _ in range(islands)]
        if not generation.last:
            # Tabu search wins any very short race, which says nothing about a long one.
            rivals = [rival for rival in self._defeats if rival != TABU or not generation.trial]
            return [main] * max(1, islands - len(rivals)) + rivals
        winner = None if whole_batches and self._winner == TABU else self._winner
        return [winner if winner and island % 2 == 0 else main for island in range(islands)]

    def update(self, heuristics: list[str], energies: list[int], record: int) -> None:
        """Learn from the lowest energy of each restart, given the record that stood before them."""
        if self._weights:
            for heuristic, energy in zip(heuristics, energies, strict=True):
                self._reweigh(heuristic, energy, record)
            return
        leaders = [heuristic for heuristic, energy in zip(heuristics, energies, strict=True) if energy == min(energies)]
        self._winner = leaders[0] if leaders[0] in self._defeats else None
        defeats = {
            rival: 0 if rival in leaders else count + (rival in heuristics) for rival, count in self._defeats.items()
        }
        self._defeats = {rival: count for rival, count in defeats.items() if count < _DEFEATS_ALLOWED}

    def _draw(self) -> str:
        for heuristic, weight in self._weights.items():
            self._credits[heuristic] += weight / sum(self._weights.values())
        chosen = max(self._credits, key=self._credits.__getitem__)
        self._credits[chosen] -= 1
        return chosen

    def _reweigh(self, heuristic: str, energy: int, record: int) -> None:
        if heuristic == REHEAT:
            # It began from the record, so only beating that counts.
            factor = _REWARD**2 if energy < record else 1 / _REWARD
        else:
            median = statistics.median_low(self._recent or [energy])
            factor = _REWARD if energy < median else 1 if energy == median else 1 / _REWARD
            self._recent = [*self._recent[-8:], energy]
        self._weights[heuristic] *= factor
        heaviest = max(self._weights.values())
        self._weights = {name: max(weight / heaviest, _LEAST_WEIGHT) for name, weight in self._weights.items()}
