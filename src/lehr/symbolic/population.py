"""A population of formulas together with the rows that it is fitted to."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.jit.hooks import Hook
from lehr.numerics.random import new_rng_state
from lehr.search.genetic.selection import new_selection
from lehr.symbolic.genes import Genes
from lehr.symbolic.least_squares import new_least_squares
from lehr.symbolic.operators import Operators
from lehr.symbolic.steady_state import FormulaWorkspace, NicheState, admit, breed, front_of, genes_at
from lehr.symbolic.tape import DATA, EvaluationTape, new_cells, value_range_of
from lehr.symbolic.trees import new_tree
from lehr.symbolic.variation import new_offspring

# A step is this much work, which takes about this long.
_STEP_WORK, STEP_SECONDS = 2_000_000, 0.008
_HASH_SLOTS, _RANDOM_SHARE = 2**16, 0.02


class FormulaProblem(NamedTuple):
    """What to fit: a row of `columns` for each variable, all of magnitude near 1, and the limits on a formula."""

    columns: NDArray[np.float64]
    target: NDArray[np.float64]
    box: NDArray[np.float64]
    classifying: bool
    operators: Operators
    max_nodes: int
    max_depth: int


class BreedingWeights(NamedTuple):
    """The tournament size, the weight of each variation operator, and the most constants in a formula."""

    tournament: int
    kinds: dict[int, int]
    max_constants: int = 1000


class FormulaPopulation:
    """With `relative`, errors count in proportion to the target, so that its largest values do not hide the rest."""

    def __init__(
        self,
        problem: FormulaProblem,
        rows: NDArray[np.intp],
        state: NicheState,
        breeding: BreedingWeights,
        generator: np.random.Generator,
        *,
        relative: bool = False,
    ) -> None:
        self.state = state
        self.age = 0
        max_nodes = state.codes.shape[1]
        target = problem.target[rows]
        weights = 1 / (np.abs(target) + (np.median(np.abs(target)) or 1)) if relative else np.ones(len(rows))
        weights /= np.linalg.norm(weights)
        if not problem.classifying:
            target = target - weights**2 @ target
            target /= np.linalg.norm(weights * target) or 1
        cells = new_cells(problem.columns[:, rows], target, weights, max_nodes)
        self._tape, self._hook = _new_tape(cells, problem.box, problem.operators, max_nodes, problem.classifying)
        longest = 3 * problem.max_nodes + 128
        method = Genetic(population=len(state.costs), tournament=breeding.tournament)
        self._workspace = FormulaWorkspace(
            offspring=new_offspring(longest, problem.operators, len(problem.columns), new_rng_state(generator)),
            parent=new_tree(longest),
            donor=new_tree(longest),
            child=new_tree(longest),
            solver=new_least_squares(max_nodes),
            selection=new_selection(method, maximize=False),
            kinds=np.repeat(list(breeding.kinds), list(breeding.kinds.values())),
            seen=np.zeros(_HASH_SLOTS, np.uint64),
            barred=problem.operators.barred,
            max_depth=problem.max_depth,
            max_constants=min(max(len(rows) - 4, 0) // 3, breeding.max_constants),
            evaluations=np.zeros(1, np.int64),
        )

    @property
    def evaluations(self) -> int:
        return int(self._workspace.evaluations[0])

    def step(self) -> None:
        self._tape.work[0] = 0
        if not self.age:
            breed(self.state, self._tape, self._workspace, _STEP_WORK // 4, 1.0)
        breed(self.state, self._tape, self._workspace, _STEP_WORK, _RANDOM_SHARE)
        self.age += 1

    def receive_migrants(self, migrants: Sequence[Genes], steps: int = 20) -> None:
        """Fit their constants to this population's rows for so many steps, and keep those that are good enough."""
        for codes, values in migrants:
            admit(self.state, self._tape, self._workspace, codes, values, steps)

    def members(self) -> list[Genes]:
        return [genes_at(self.state, place) for place in np.flatnonzero(self.state.losses < np.inf).tolist()]

    def front(self) -> list[tuple[Genes, float]]:
        return [(genes_at(self.state, place), float(self.state.losses[place])) for place in front_of(self.state)]


def is_free_of_poles(genes: Genes, box: NDArray[np.float64], operators: Operators) -> bool:
    """Whether a formula is sure to be defined for all values of its variables within their bounds."""
    tree = new_tree(len(genes[0]))
    cells = new_cells(np.zeros((0, 1)), np.zeros(1), np.zeros(1), 0)
    tape, _hook = _new_tape(cells, box, operators, len(tree.codes), False)
    return value_range_of(tape, *genes, tree) < np.inf


def _new_tape(
    cells: NDArray[np.float32], box: NDArray[np.float64], operators: Operators, max_nodes: int, classifying: bool
) -> tuple[EvaluationTape, object]:
    """The tape, and the hook that it links to, which must live as long."""
    hook = Hook.to(functools.partial(operators.serve, cells))
    rows = cells.shape[1]
    places, adjoints = np.zeros((2, max_nodes), np.int64)
    first_node = (DATA + len(box)) * rows
    box = np.r_[box, np.zeros((max_nodes, 2))]
    work = np.zeros(1, np.int64)
    return EvaluationTape(cells.ravel(), rows, places, adjoints, first_node, box, work, hook.link, classifying), hook
