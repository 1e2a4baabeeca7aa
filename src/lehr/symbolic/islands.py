"""An island of the island model. It divides its steps between restarts and a main population, which takes their best.

A restart is a fresh population of small formulas on a few rows: many short runs find an exact law sooner than one long
one. The main population lasts throughout, with large formulas on many rows, and suits data that follow no short law.
"""

from collections.abc import Sequence

import numpy as np

from lehr.numerics.random import stream
from lehr.symbolic import variation as v
from lehr.symbolic.genes import Genes
from lehr.symbolic.population import STEP_SECONDS, BreedingWeights, FormulaPopulation, FormulaProblem
from lehr.symbolic.steady_state import EXACT, new_state

# Each variation operator's weight in restarts and in the main population.
_WEIGHTS = {
    v.CROSSOVER: (4, 3),
    v.GRAFT: (2, 2),
    v.POINT_MUTATION: (3, 3),
    v.SUBTREE_MUTATION: (2, 1),
    v.WRAP: (5, 3),
    v.NEST: (2, 3),
    v.PRUNE: (1, 2),
    v.HOIST: (2, 3),
    v.PERTURB: (1, 1),
    v.GUIDED: (2, 6),
}
_RESTART_BREEDING = BreedingWeights(tournament=2, kinds={kind: pair[0] for kind, pair in _WEIGHTS.items()})
_MAIN_BREEDING = BreedingWeights(tournament=6, kinds={kind: pair[1] for kind, pair in _WEIGHTS.items()})
_MAIN_ROWS, _MAIN_NICHE, _MAIN_PARSIMONY = 2048, 4, 0.004
_RESTART_ROWS, _RESTART_NICHE = 64, 8
# Each restart draws one of each. Few constants and strong parsimony keep series expansions from crowding out a law.
_RESTART_CONSTANTS, _RESTART_PARSIMONIES = (1, 2, 3, 8), (0.1, 0.3)
_SHORTEST_RESTART, _LONGEST_RESTART = 8, 64
# Below the first loss the data have no noise. Then only a law will do, and the main population gets fewer steps.
# Above the second loss a short law is unlikely, and it gets more.
_NOISELESS, _ROUGH, _CYCLE = 1e-7, 0.03, 8


class FormulaIslandTask:
    """The problem's rows must be in random order. `steps` are those that an earlier process took."""

    step_seconds = STEP_SECONDS

    def __init__(self, problem: FormulaProblem, seed: int, index: int, steps: int) -> None:
        self._problem = problem
        self._generator = stream(seed, 1, index, steps) if steps else stream(seed, 1, index)
        rows = np.arange(min(len(problem.target), _MAIN_ROWS))
        state = new_state(problem.max_nodes, _MAIN_NICHE, _MAIN_PARSIMONY, bars_poles=True)
        self._main = FormulaPopulation(problem, rows, state, _MAIN_BREEDING, self._generator)
        self.steps = steps
        self._restarts = self._past_evaluations = 0
        self._restart, self._restart_steps = self._new_restart()

    @property
    def evaluations(self) -> int:
        return self._past_evaluations + self._restart.evaluations + self._main.evaluations

    def front(self) -> list[tuple[Genes, float]]:
        return self._main.front()

    def members(self) -> list[Genes]:
        return self._main.members() + [genes for genes, _ in self._restart.front()]

    def restore(self, members: Sequence[Genes]) -> None:
        """Refitting their constants could bring in a pole, and lose a formula."""
        self._main.receive_migrants(members, steps=0)

    def best_parents(self, count: int) -> list[Genes]:
        front = self.front()
        return [genes for genes, _ in front[:: -max(len(front) // count, 1)]]

    def receive_migrants(self, migrants: Sequence[Genes]) -> None:
        self._main.receive_migrants(migrants)

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            loss = self._main.state.losses.min()
            main_steps = 1 if loss < _NOISELESS else _CYCLE // 2 if loss < _ROUGH else _CYCLE - 2
            self.steps += 1
            if (self.steps - 1) % _CYCLE < main_steps:
                self._main.step()
                continue
            restart = self._restart
            restart.step()
            # An exact fit gets a step more in which to shrink.
            if restart.state.losses.min() < EXACT:
                self._restart_steps = min(self._restart_steps, restart.age + 1)
            if restart.age == self._restart_steps:
                self.receive_migrants([genes for genes, _ in restart.front()])
                self._past_evaluations += restart.evaluations
                self._restart, self._restart_steps = self._new_restart()

    def _new_restart(self) -> tuple[FormulaPopulation, int]:
        """Lengths follow the ruler sequence 1, 2, 1, 4 …, which gives each length the same time in all."""
        problem, generator = self._problem, self._generator
        self._restarts += 1
        length = min(self._restarts & -self._restarts, _LONGEST_RESTART // _SHORTEST_RESTART)
        rows = generator.permutation(len(problem.target))[: _RESTART_ROWS * (1 + (length > 2))]
        # The path to a law may lead through formulas with poles, which the main population bars.
        bars_poles = generator.random() < 0.6
        max_nodes = min(problem.max_nodes, 16 + 3 * length.bit_length())
        parsimony = float(generator.choice(_RESTART_PARSIMONIES))
        state = new_state(max_nodes, _RESTART_NICHE, parsimony, bars_poles=bars_poles)
        breeding = _RESTART_BREEDING._replace(max_constants=int(generator.choice(_RESTART_CONSTANTS)))
        relative = not problem.classifying and generator.random() < 0.5
        population = FormulaPopulation(problem, rows, state, breeding, generator, relative=relative)
        return population, _SHORTEST_RESTART * length
