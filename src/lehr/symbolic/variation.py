"""The variation operators: subtree crossover, point, subtree and hoist mutation, and residual-guided insertion."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.jit.vectors import multiply_add
from lehr.numerics.random import RngState, normal, pick, uniform
from lehr.symbolic import codes as c
from lehr.symbolic import tape as t
from lehr.symbolic.codes import arity, is_custom
from lehr.symbolic.least_squares import LeastSquaresWorkspace, linear_scaling
from lehr.symbolic.operators import Operators
from lehr.symbolic.tape import LANES, EvaluationTape, at, differentiate, dot, evaluate, line, operate, total, zeros
from lehr.symbolic.trees import ExpressionTree

# GRAFT and WRAP join a subtree by a binary operator to one of the donor, or to a random one. NEST puts it
# under a unary operator, PRUNE replaces it by a leaf, and PERTURB changes its constants.
CROSSOVER, GRAFT, POINT_MUTATION, SUBTREE_MUTATION, WRAP, NEST, PRUNE, HOIST, PERTURB, GUIDED = range(10)
_GUIDED_NODES, _GUIDED_TERMS = 4, 12


class OffspringWorkspace(NamedTuple):
    """A child being written, and what it may be made of.

    Attributes:
        unary, binary: The operators, each as often as it should be drawn. Either list may be empty.
    """

    codes: NDArray[np.int64]
    values: NDArray[np.float64]
    length: NDArray[np.int64]
    unary: NDArray[np.int64]
    binary: NDArray[np.int64]
    columns: int
    rng_state: RngState


def new_offspring(longest: int, operators: Operators, columns: int, rng_state: RngState) -> OffspringWorkspace:
    codes, values, length = np.zeros(longest, np.int64), np.zeros(longest), np.zeros(1, np.int64)
    return OffspringWorkspace(codes, values, length, operators.unary, operators.binary, columns, rng_state)


@subroutine
def _put(offspring: OffspringWorkspace, code: int, value: float) -> None:
    offspring.codes[offspring.length[0]], offspring.values[offspring.length[0]] = code, value
    offspring.length[0] += 1


@subroutine
def _copy(offspring: OffspringWorkspace, tree: ExpressionTree, first: int, last: int) -> None:
    for node in range(first, last):
        _put(offspring, tree.codes[node], tree.values[node])


@inline
def _copy_subtree(offspring: OffspringWorkspace, tree: ExpressionTree, node: int) -> None:
    _copy(offspring, tree, node + 1 - tree.spans[node], node + 1)


@inline
def _with_constant(offspring: OffspringWorkspace, code: int, value: float) -> None:
    _put(offspring, c.CONSTANT, value)
    _put(offspring, code, 0.0)


@subroutine
def _put_operator(offspring: OffspringWorkspace, operands: int) -> None:
    """If there is none that takes so many, a unary one is left out, and a binary one is a sum."""
    choices = offspring.unary if operands == 1 else offspring.binary
    if len(choices) or operands == 2:
        _put(offspring, choices[pick(offspring.rng_state, len(choices))] if len(choices) else c.ADD, 0.0)


@inline
def _number(rng_state: RngState) -> float:
    return math.exp(normal(rng_state)) * (2 * pick(rng_state, 2) - 1)


@subroutine
def _put_leaf(offspring: OffspringWorkspace, tape: EvaluationTape) -> None:
    """A constant that follows a variable is often one of its values, which suits a threshold or a centre."""
    rng_state, length = offspring.rng_state, offspring.length[0]
    if uniform(rng_state) < 0.8:
        _put(offspring, c.VARIABLE + pick(rng_state, offspring.columns), 0.0)
    elif length and offspring.codes[length - 1] >= c.VARIABLE and uniform(rng_state) < 0.5:
        place = (t.DATA + offspring.codes[length - 1] - c.VARIABLE) * tape.rows
        pair = tape.cells[place + pick(rng_state, tape.rows)] + tape.cells[place + pick(rng_state, tape.rows)]
        _put(offspring, c.CONSTANT, 0.5 * pair)
    else:
        _put(offspring, c.CONSTANT, _number(rng_state))


@subroutine
def grow(offspring: OffspringWorkspace, tape: EvaluationTape, leaves: int) -> None:
    """Add a random subtree."""
    waiting = 0
    while leaves or waiting > 1:
        if waiting > 1 and (not leaves or uniform(offspring.rng_state) < 0.6):
            _put_operator(offspring, 2)
            waiting -= 1
        else:
            _put_leaf(offspring, tape)
            leaves, waiting = leaves - 1, waiting + 1
        if uniform(offspring.rng_state) < 0.13:
            _nest(offspring)


@inline
def _nest(offspring: OffspringWorkspace) -> None:
    """Apply a unary operator to the last subtree, which may first be stretched or moved."""
    for code in c.MULTIPLY, c.ADD:
        if uniform(offspring.rng_state) < (0.3 if code == c.MULTIPLY else 0.15):
            _with_constant(offspring, code, _number(offspring.rng_state))
    _put_operator(offspring, 1)
    if uniform(offspring.rng_state) < 0.15:
        _with_constant(offspring, c.ADD, _number(offspring.rng_state))


@subroutine
def vary(
    offspring: OffspringWorkspace,
    tape: EvaluationTape,
    kind: int,
    parent: ExpressionTree,
    size: int,
    donor: ExpressionTree,
    donor_size: int,
) -> None:
    """Write the parent with one subtree changed. Only `CROSSOVER` and `GRAFT` need the donor."""
    rng_state = offspring.rng_state
    node = size - 1 if (kind == WRAP or kind == GRAFT) and uniform(rng_state) < 0.2 else pick(rng_state, size)  # noqa: SIM109
    first, code = node + 1 - parent.spans[node], parent.codes[node]
    _copy(offspring, parent, 0, first)
    if kind == CROSSOVER:
        _copy_subtree(offspring, donor, pick(rng_state, donor_size))
        if uniform(rng_state) < 0.2:
            _with_constant(offspring, c.MULTIPLY, _number(rng_state))
    elif kind == POINT_MUTATION and arity(code):
        _copy(offspring, parent, first, node)
        _put_operator(offspring, arity(code))
    elif kind == POINT_MUTATION or kind == PRUNE:  # noqa: SIM109
        _put_leaf(offspring, tape)
    elif kind == SUBTREE_MUTATION:
        grow(offspring, tape, 1 + pick(rng_state, 4))
    elif kind == HOIST:
        if arity(code):
            skipped = pick(rng_state, 2) * (arity(code) == 2) * parent.spans[node - 1]
            _copy_subtree(offspring, parent, node - 1 - skipped)
        else:
            _copy_subtree(offspring, parent, node)
    elif kind == NEST:
        _copy_subtree(offspring, parent, node)
        _nest(offspring)
    elif kind == PERTURB:
        for k in range(first, node + 1):
            value = parent.values[k] * math.exp(normal(rng_state) * uniform(rng_state) ** 2)
            _put(offspring, parent.codes[k], -value if uniform(rng_state) < 0.1 else value)
    else:
        side = uniform(rng_state) < 0.25
        for turn in range(2):
            if turn == side:
                _copy_subtree(offspring, parent, node)
                continue
            if kind == GRAFT:
                _copy_subtree(offspring, donor, pick(rng_state, donor_size))
            else:
                grow(offspring, tape, 1 if uniform(rng_state) < 0.6 else 2 + pick(rng_state, 2))
            if uniform(rng_state) < 0.3:
                _with_constant(offspring, c.MULTIPLY if uniform(rng_state) < 0.6 else c.ADD, _number(rng_state))
        _put_operator(offspring, 2)
    _copy(offspring, parent, node + 1, size)


@inline
def _operand(
    offspring: OffspringWorkspace, tape: EvaluationTape, tree: ExpressionTree, size: int
) -> tuple[int, int, int]:
    """A node of the tree, or a column as a negative number; where its values lie; and its size."""
    node = pick(offspring.rng_state, size)
    if uniform(offspring.rng_state) < 0.35 and tree.spans[node] > 1:
        return node, tape.places[node], tree.spans[node]
    column = pick(offspring.rng_state, offspring.columns)
    return -1 - column, (t.DATA + column) * tape.rows, 1


@subroutine
def insert_guided(
    offspring: OffspringWorkspace,
    tape: EvaluationTape,
    tree: ExpressionTree,
    size: int,
    spare_nodes: int,
    solver: LeastSquaresWorkspace,
) -> None:
    """Try many small terms at a few nodes, to first order, and write the tree with the one that helps most.

    A term T joins a node as node + k (T − m), or as node × (1 + k (T − m)). Trying one costs two passes over the rows,
    where fitting the child would cost hundreds.
    """
    rng_state, rows, residual = offspring.rng_state, tape.rows, t.RESIDUAL * tape.rows
    evaluate(tape, tree, size, False)
    if not linear_scaling(tape, tape.places[size - 1], solver.outer) < math.inf:
        return
    differentiate(tape, tree, size, False)
    best_gain, chosen, numbers = 0.0, (0, 0, 0, 0, False), (0.0, 0.0)
    for _ in range(_GUIDED_NODES):
        node = size - 1 if uniform(rng_state) < 0.15 else pick(rng_state, size)
        node += tree.codes[node] == c.CONSTANT and node + 1 < size and arity(tree.codes[node + 1]) == 2
        multiplies, base = uniform(rng_state) < 0.5 and tree.codes[node] != c.CONSTANT, tape.adjoints[node]
        if multiplies:
            operate(tape, c.MULTIPLY, base, tape.places[node], 1, t.SPARE * rows)
            base = t.SPARE * rows
        norm, along = dot(tape, base, base), dot(tape, base, residual)
        for _ in range(_GUIDED_TERMS):
            left, a, added = _operand(offspring, tape, tree, size)
            right, b, more = _operand(offspring, tape, tree, size)
            draw, code, term = uniform(rng_state), c.CONSTANT, a
            choices = offspring.binary if draw < 0.5 else offspring.unary
            if draw < 0.75 and len(choices):
                code, term = choices[pick(rng_state, len(choices))], t.TERM * rows
                added += 1 + more * (code >= c.ADD)
            if added + 2 > spare_nodes:
                continue
            if code != c.CONSTANT:
                operate(tape, code, a, b if is_custom(code) or code >= c.ADD else a, 1, term)
            squares = mixed = correlation = zeros(tape)
            for row in range(0, rows, LANES):
                change = at(tape, base, row) * at(tape, term, row)
                squares = multiply_add(change, change, squares)
                mixed = multiply_add(change, at(tape, base, row), mixed)
                correlation = multiply_add(change, line(tape, t.RESIDUAL, row), correlation)
            tape.work[0] += 20 + 2 * rows // LANES
            centre = total(mixed) / norm
            spread = total(squares) * (1 + 1e-4) - centre * total(mixed)
            covariance = total(correlation) - centre * along
            gain = covariance * covariance / spread / (added + 3)
            if best_gain < gain < math.inf:
                best_gain = gain
                chosen = node, code, left, right, multiplies
                numbers = centre, covariance / spread / solver.outer[0]
    if best_gain > 0:
        node, code, left, right, multiplies = chosen
        _copy(offspring, tree, 0, node + 1)
        for k in range(1 + (code >= c.ADD)):
            operand = right if k else left
            if operand >= 0:
                _copy_subtree(offspring, tree, operand)
            else:
                _put(offspring, c.VARIABLE - 1 - operand, 0.0)
        if code != c.CONSTANT:
            _put(offspring, code, 0.0)
        # Dividing by 1 − k (T − m) is the same to first order.
        may_divide = len(offspring.binary) > 0 and offspring.binary[0] == c.DIVIDE
        sign = -1 if multiplies and uniform(rng_state) < 0.4 and may_divide else 1
        _with_constant(offspring, c.MULTIPLY, sign * numbers[1])
        shift = sign * numbers[0] * numbers[1] * (multiplies or uniform(rng_state) < 0.5)
        _with_constant(offspring, c.ADD, multiplies - shift)
        _put(offspring, c.DIVIDE if sign < 0 else c.MULTIPLY if multiplies else c.ADD, 0.0)
        _copy(offspring, tree, node + 1, size)
