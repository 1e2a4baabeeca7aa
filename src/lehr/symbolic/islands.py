"""The search for formulas: islands that each alternate two kinds of population, and pool what they find.

Scouts start afresh every time, with small formulas on a few rows. Many short lives find an exact law sooner than one
long one. The settlers live throughout, with large formulas on many rows, and suit data that follow no short law.
"""

from collections.abc import Sequence

import numpy as np

from lehr.numerics.random import stream
from lehr.symbolic import variation as v
from lehr.symbolic.colony import STEP_SECONDS, Colony, Habits, Task
from lehr.symbolic.formula import Genes
from lehr.symbolic.population import EXACT, new_pool

_SCOUTS = Habits(
    2,
    {
        v.CROSS: 4,
        v.GRAFT: 2,
        v.MUTATE: 3,
        v.INSERT: 2,
        v.WRAP: 5,
        v.NEST: 2,
        v.PRUNE: 1,
        v.HOIST: 2,
        v.SHAKE: 1,
        v.GUIDE: 2,
    },
)
_SETTLERS = Habits(
    6,
    {
        v.CROSS: 3,
        v.GRAFT: 2,
        v.MUTATE: 3,
        v.INSERT: 1,
        v.WRAP: 3,
        v.NEST: 3,
        v.PRUNE: 2,
        v.HOIST: 3,
        v.SHAKE: 1,
        v.GUIDE: 6,
    },
)
_SETTLERS_ROWS, _SETTLERS_NICHE, _SETTLERS_PARSIMONY = 2048, 4, 0.004
_SCOUTS_ROWS, _SCOUTS_NICHE = 64, 8
# Each life draws one of each. Few constants and a high price on size keep series expansions from crowding out a law.
_SCOUTS_CONSTANTS, _SCOUTS_PARSIMONIES = (1, 2, 3, 8), (0.1, 0.3)
_SHORTEST_LIFE, _LONGEST_LIFE = 8, 64
# A loss this small shows that the data have no noise. Then only a law will do, and the settlers get fewer turns.
# Above the second loss a short law is unlikely, and they get more.
_NOISELESS, _ROUGH, _TURNS = 1e-7, 0.03, 8


class Island:
    """A task for the driver. The task's rows are in random order."""

    step_seconds = STEP_SECONDS

    def __init__(self, task: Task, seed: int, index: int) -> None:
        self._task, self._generator = task, stream(seed, 1, index)
        rows = np.arange(min(len(task.target), _SETTLERS_ROWS))
        pool = new_pool(task.largest, _SETTLERS_NICHE, _SETTLERS_PARSIMONY, wary=True)
        self._settlers = Colony(task, rows, pool, _SETTLERS, self._generator)
        self._lives = self._steps = self._past_births = 0
        self._scouts, self._life = self._new_scouts()

    @property
    def births(self) -> int:
        return self._past_births + self._scouts.births + self._settlers.births

    def front(self) -> list[tuple[Genes, float]]:
        return self._settlers.front()

    def best_parents(self, count: int) -> list[Genes]:
        front = self.front()
        return [genes for genes, _ in front[:: -max(len(front) // count, 1)]]

    def welcome(self, migrants: Sequence[Genes]) -> None:
        self._settlers.welcome(migrants)

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            self._steps += 1
            loss = self._settlers.pool.losses.min()
            if (self._steps - 1) % _TURNS < (1 if loss < _NOISELESS else _TURNS // 2 if loss < _ROUGH else _TURNS - 2):
                self._settlers.step()
                continue
            scouts = self._scouts
            scouts.step()
            # An exact fit gets a step more in which to shrink.
            self._life = min(self._life, scouts.age + 1) if scouts.pool.losses.min() < EXACT else self._life
            if scouts.age == self._life:
                self.welcome([genes for genes, _ in scouts.front()])
                self._past_births += scouts.births
                self._scouts, self._life = self._new_scouts()

    def _new_scouts(self) -> tuple[Colony, int]:
        """Lives follow the ruler sequence 1, 2, 1, 4 …, which gives each length the same time in all."""
        task, generator = self._task, self._generator
        self._lives += 1
        length = min(self._lives & -self._lives, _LONGEST_LIFE // _SHORTEST_LIFE)
        rows = generator.permutation(len(task.target))[: _SCOUTS_ROWS * (1 + (length > 2))]
        # The way to a law may lead through formulas with poles, which the settlers will not take in.
        largest, wary = min(task.largest, 16 + 3 * length.bit_length()), generator.random() < 0.6
        pool = new_pool(largest, _SCOUTS_NICHE, float(generator.choice(_SCOUTS_PARSIMONIES)), wary=wary)
        habits = _SCOUTS._replace(most_constants=int(generator.choice(_SCOUTS_CONSTANTS)))
        relative = not task.classifies and generator.random() < 0.5
        return Colony(task, rows, pool, habits, generator, relative=relative), _SHORTEST_LIFE * length
