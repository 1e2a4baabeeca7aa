"""Steady-state genetic programming, with a niche of a few places for each size so that small formulas survive.

Parents are chosen by tournament, and a child replaces the worst formula of its size if it is better.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range
from lehr.numerics.random import pick, scrambled, uniform
from lehr.search.genetic.selection import SelectionState, choose
from lehr.symbolic import codes as c
from lehr.symbolic.least_squares import FLOOR, LeastSquaresWorkspace, fit_constants
from lehr.symbolic.tape import EvaluationTape, value_range
from lehr.symbolic.trees import ExpressionTree, simplify
from lehr.symbolic.variation import GRAFT, GUIDED, PERTURB, OffspringWorkspace, grow, insert_guided, vary

EXACT = 10 * FLOOR
# Formulas whose losses differ by less than this part are taken to be one formula.
_DUPLICATE_TOLERANCE = 1e-4
# Anywhere in the data's box, values may spread over at most so many of the target's standard deviations.
_MAX_RANGE = 200.0
_STEPS = 6
_CHILD_WORK = 300


class NicheState(NamedTuple):
    """The places for size s are a block of `niche` rows. An empty one has an infinite loss.

    Attributes:
        costs: What parents are chosen by: the log loss, plus `parsimony` for each node.
        bars_poles: Whether formulas that may have a pole are kept out.
    """

    codes: NDArray[np.int64]
    values: NDArray[np.float64]
    losses: NDArray[np.float64]
    costs: NDArray[np.float64]
    niche: int
    parsimony: float
    bars_poles: bool


def new_state(max_nodes: int, niche: int, parsimony: float, *, bars_poles: bool) -> NicheState:
    count = max_nodes * niche
    codes = np.zeros((count, max_nodes), np.int64)
    values = np.zeros((count, max_nodes))
    losses, costs = np.full((2, count), np.inf)
    return NicheState(codes, values, losses, costs, niche, parsimony, bars_poles)


class FormulaWorkspace(NamedTuple):
    """What breeding needs besides a population and a tape.

    Attributes:
        kinds: The variation operators, each as often as it should be drawn.
        seen: Hashes of the shapes that have been tried.
        barred: Whether a code may be used only with a constant. Variation can put anything in a constant's place.
        evaluations: How many children have been fitted.
    """

    offspring: OffspringWorkspace
    parent: ExpressionTree
    donor: ExpressionTree
    child: ExpressionTree
    solver: LeastSquaresWorkspace
    selection: SelectionState
    kinds: NDArray[np.int64]
    seen: NDArray[np.uint64]
    barred: NDArray[np.bool_]
    max_depth: int
    max_constants: int
    evaluations: NDArray[np.int64]


@subroutine
def _consider(state: NicheState, tape: EvaluationTape, workspace: FormulaWorkspace, size: int, steps: int) -> None:
    child, worst = workspace.child, (size - 1) * state.niche
    for place in range(worst, worst + state.niche):
        worst = place if state.losses[place] > state.losses[worst] else worst
    wanted = state.losses[worst] if steps == _STEPS else math.inf
    loss = fit_constants(tape, child, size, workspace.solver, steps, wanted)
    workspace.evaluations[0] += 1
    if not loss < state.losses[worst]:
        return
    # An exact fit is excused from the test for poles.
    checked = state.bars_poles and loss > EXACT
    if checked and not value_range(tape, child, size) * abs(workspace.solver.outer[0]) < _MAX_RANGE:
        return
    for place in range(len(state.losses)):
        if abs(state.losses[place] - loss) < _DUPLICATE_TOLERANCE * loss:
            if place < size * state.niche:
                return
            state.losses[place] = state.costs[place] = math.inf
    copy_range(child.codes, state.codes[worst], 0, size)
    copy_range(child.values, state.values[worst], 0, size)
    state.losses[worst], state.costs[worst] = loss, math.log(loss) + state.parsimony * size


@inline
def _parent(state: NicheState, workspace: FormulaWorkspace, tree: ExpressionTree) -> int:
    """Returns its size, or 0 if the tournament met only empty places."""
    place = choose(workspace.selection, state.costs, workspace.offspring.rng_state)
    if state.costs[place] == math.inf:
        return 0
    size = simplify(state.codes[place], state.values[place], place // state.niche + 1, tree)
    # With other constants a tree can simplify in another way, and outgrow the tape.
    return size if size <= state.codes.shape[1] else 0


@inline
def _is_allowed(state: NicheState, workspace: FormulaWorkspace, size: int) -> bool:
    codes, constants = workspace.child.codes, 0
    for node in range(size):
        constants += codes[node] == c.CONSTANT
        if codes[node] < c.VARIABLE and workspace.barred[codes[node]] and codes[node - 1] != c.CONSTANT:
            return False
    return (
        0 < size <= state.codes.shape[1]
        and workspace.child.depths[size - 1] <= workspace.max_depth
        and constants <= workspace.max_constants
    )


@kernel
def breed(state: NicheState, tape: EvaluationTape, workspace: FormulaWorkspace, work: int, random_share: float) -> None:
    """Breed until the tape has counted so much work. A share of the children have no parents."""
    parent, donor, child = workspace.parent, workspace.donor, workspace.child
    offspring, seen, rng_state = workspace.offspring, workspace.seen, workspace.offspring.rng_state
    while tape.work[0] < work:
        kind, offspring.length[0] = workspace.kinds[pick(rng_state, len(workspace.kinds))], 0
        size = _parent(state, workspace, parent) if uniform(rng_state) >= random_share else 0
        donor_size = _parent(state, workspace, donor) if size and kind <= GRAFT else size
        if not donor_size:
            grow(offspring, tape, 1 + pick(rng_state, 6))
        elif kind == GUIDED:
            insert_guided(offspring, tape, parent, size, state.codes.shape[1] - size, workspace.solver)
        else:
            vary(offspring, tape, kind, parent, size, donor, donor_size)
        tape.work[0] += _CHILD_WORK + 15 * size
        size = simplify(offspring.codes, offspring.values, offspring.length[0], child) if offspring.length[0] else 0
        if _is_allowed(state, workspace, size):
            key = scrambled(child.keys[size - 1] + np.uint64(size))
            slot = key & np.uint64(len(seen) - 1)
            # A shape with constants may do better from another start.
            if seen[slot] != key or (child.has_constant[size - 1] and (kind == PERTURB or uniform(rng_state) < 0.1)):
                seen[slot] = key
                _consider(state, tape, workspace, size, _STEPS)


@kernel
def admit(
    state: NicheState, tape: EvaluationTape, workspace: FormulaWorkspace, codes: Any, values: Any, steps: int
) -> None:
    """Fit a formula from elsewhere to this tape's rows, and give it a place if it earns one."""
    size = simplify(codes, values, len(codes), workspace.child)
    if _is_allowed(state, workspace, size):
        _consider(state, tape, workspace, size, steps)


def front_of(state: NicheState) -> list[int]:
    """The places of the Pareto front of loss against size, from the smallest up."""
    losses = state.losses.reshape(-1, state.niche)
    least = losses.min(axis=1)
    sizes = np.flatnonzero(least < np.r_[np.inf, np.minimum.accumulate(least)[:-1]])
    return (sizes * state.niche + losses.argmin(axis=1)[sizes]).tolist()  # type: ignore[no-any-return]


def genes_at(state: NicheState, place: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    size = place // state.niche + 1
    return state.codes[place, :size].copy(), state.values[place, :size].copy()
