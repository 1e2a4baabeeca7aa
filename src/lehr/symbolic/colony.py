"""A population together with the rows that it is fitted to."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.jit.hooks import Hook
from lehr.numerics.random import new_rng_state
from lehr.search.genetic.selection import new_selection
from lehr.symbolic.formula import Genes
from lehr.symbolic.operators import Operators
from lehr.symbolic.population import Nursery, Pool, admit, breed, front_of, genes_at
from lehr.symbolic.sheets import DATA, Sheet, new_cells, reach_of
from lehr.symbolic.trees import new_tree
from lehr.symbolic.tuning import new_solver
from lehr.symbolic.variation import Draft

# A step is this much work, which takes about this long.
_STEP_WORK, STEP_SECONDS = 2_000_000, 0.008
_SHAPES_REMEMBERED, _STRANGERS = 2**16, 0.02


class Task(NamedTuple):
    """What to fit: a row of `columns` for each variable, all of moderate size, and the limits on a formula."""

    columns: NDArray[np.float64]
    target: NDArray[np.float64]
    box: NDArray[np.float64]
    classifies: bool
    operators: Operators
    largest: int
    deepest: int


class Habits(NamedTuple):
    """How a colony breeds: the size of its tournaments, how often it uses each kind of variation, and a limit."""

    tournament: int
    kinds: dict[int, int]
    most_constants: int = 1000


class Colony:
    """With `relative`, errors count in proportion to the target, so that its largest values do not hide the rest."""

    def __init__(
        self,
        task: Task,
        rows: NDArray[np.intp],
        pool: Pool,
        habits: Habits,
        generator: np.random.Generator,
        *,
        relative: bool = False,
    ) -> None:
        largest, target, self.pool, self.age = pool.codes.shape[1], task.target[rows], pool, 0
        weights = 1 / (np.abs(target) + (np.median(np.abs(target)) or 1)) if relative else np.ones(len(rows))
        weights /= np.linalg.norm(weights)
        if not task.classifies:
            target = target - weights**2 @ target
            target /= np.linalg.norm(weights * target) or 1
        cells = new_cells(task.columns[:, rows], target, weights, largest)
        self._sheet, self._listener = _new_sheet(cells, task.box, task.operators, largest, task.classifies)
        longest = 3 * task.largest + 128
        codes, values, length = np.zeros(longest, np.int64), np.zeros(longest), np.zeros(1, np.int64)
        self._nursery = Nursery(
            draft=Draft(
                codes,
                values,
                length,
                task.operators.unary,
                task.operators.binary,
                len(task.columns),
                new_rng_state(generator),
            ),
            mother=new_tree(longest),
            father=new_tree(longest),
            child=new_tree(longest),
            solver=new_solver(largest),
            selection=new_selection(Genetic(population=len(pool.costs), tournament=habits.tournament), maximize=False),
            kinds=np.repeat(list(habits.kinds), list(habits.kinds.values())),
            seen=np.zeros(_SHAPES_REMEMBERED, np.uint64),
            barred=task.operators.barred,
            deepest=task.deepest,
            most_constants=min(max(len(rows) - 4, 0) // 3, habits.most_constants),
            births=np.zeros(1, np.int64),
        )

    @property
    def births(self) -> int:
        return int(self._nursery.births[0])

    def step(self) -> None:
        self._sheet.work[0] = 0
        if not self.age:
            breed(self.pool, self._sheet, self._nursery, _STEP_WORK // 4, 1.0)
        breed(self.pool, self._sheet, self._nursery, _STEP_WORK, _STRANGERS)
        self.age += 1

    def welcome(self, migrants: Sequence[Genes]) -> None:
        for codes, values in migrants:
            admit(self.pool, self._sheet, self._nursery, codes, values)

    def front(self) -> list[tuple[Genes, float]]:
        return [(genes_at(self.pool, place), float(self.pool.losses[place])) for place in front_of(self.pool)]


def is_free_of_poles(genes: Genes, box: NDArray[np.float64], operators: Operators) -> bool:
    """Whether a formula is sure to be defined for all values of its variables within their bounds."""
    tree = new_tree(len(genes[0]))
    cells = new_cells(np.zeros((0, 1)), np.zeros(1), np.zeros(1), 0)
    sheet, _listener = _new_sheet(cells, box, operators, len(tree.codes), False)
    return reach_of(sheet, *genes, tree) < np.inf


def _new_sheet(
    cells: NDArray[np.float32], box: NDArray[np.float64], operators: Operators, largest: int, classifies: bool
) -> tuple[Sheet, object]:
    """The sheet, and the hook that it has the link to, which must live as long."""
    listener, rows = Hook.to(functools.partial(operators.serve, cells)), cells.shape[1]
    (places, adjoints), box = np.zeros((2, largest), np.int64), np.r_[box, np.zeros((largest, 2))]
    first_node, work = (DATA + len(box) - largest) * rows, np.zeros(1, np.int64)
    return Sheet(cells.ravel(), rows, places, adjoints, first_node, box, work, listener.link, classifies), listener
