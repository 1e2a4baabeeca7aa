"""Children from parents: crossover, mutation, insertion, pruning, and insertion that the residual guides."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.jit.vectors import multiply_add
from lehr.numerics.random import RngState, normal, pick, uniform
from lehr.symbolic import codes as c
from lehr.symbolic.codes import arity, is_own
from lehr.symbolic.sheets import (
    DATA,
    LANES,
    RESIDUAL,
    SPARE,
    TERM,
    Sheet,
    at,
    differentiate,
    dot,
    evaluate,
    line,
    operate,
    total,
    zeros,
)
from lehr.symbolic.trees import Tree
from lehr.symbolic.tuning import Solver, scale

CROSS, GRAFT, MUTATE, INSERT, WRAP, NEST, PRUNE, HOIST, SHAKE, GUIDE = range(10)
_GUIDED_NODES, _GUIDED_TERMS = 4, 12


class Draft(NamedTuple):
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


@subroutine
def _put(draft: Draft, code: int, value: float) -> None:
    draft.codes[draft.length[0]], draft.values[draft.length[0]] = code, value
    draft.length[0] += 1


@subroutine
def _copy(draft: Draft, tree: Tree, first: int, last: int) -> None:
    for node in range(first, last):
        _put(draft, tree.codes[node], tree.values[node])


@inline
def _copy_subtree(draft: Draft, tree: Tree, node: int) -> None:
    _copy(draft, tree, node + 1 - tree.spans[node], node + 1)


@inline
def _with_constant(draft: Draft, code: int, value: float) -> None:
    _put(draft, c.CONSTANT, value)
    _put(draft, code, 0.0)


@subroutine
def _put_operator(draft: Draft, operands: int) -> None:
    """If there is none that takes so many, a unary one is left out, and a binary one is a sum."""
    choices = draft.unary if operands == 1 else draft.binary
    if len(choices) or operands == 2:
        _put(draft, choices[pick(draft.rng_state, len(choices))] if len(choices) else c.ADD, 0.0)


@inline
def _number(rng_state: RngState) -> float:
    return math.exp(normal(rng_state)) * (2 * pick(rng_state, 2) - 1)


@subroutine
def _put_leaf(draft: Draft, sheet: Sheet) -> None:
    """A constant that follows a variable is often one of its values, which suits a threshold or a centre."""
    rng_state, length = draft.rng_state, draft.length[0]
    if uniform(rng_state) < 0.8:
        _put(draft, c.VARIABLE + pick(rng_state, draft.columns), 0.0)
    elif length and draft.codes[length - 1] >= c.VARIABLE and uniform(rng_state) < 0.5:
        place = (DATA + draft.codes[length - 1] - c.VARIABLE) * sheet.rows
        _put(
            draft,
            c.CONSTANT,
            0.5 * (sheet.cells[place + pick(rng_state, sheet.rows)] + sheet.cells[place + pick(rng_state, sheet.rows)]),
        )
    else:
        _put(draft, c.CONSTANT, _number(rng_state))


@subroutine
def grow(draft: Draft, sheet: Sheet, leaves: int) -> None:
    """Add a random subtree."""
    waiting = 0
    while leaves or waiting > 1:
        if waiting > 1 and (not leaves or uniform(draft.rng_state) < 0.6):
            _put_operator(draft, 2)
            waiting -= 1
        else:
            _put_leaf(draft, sheet)
            leaves, waiting = leaves - 1, waiting + 1
        if uniform(draft.rng_state) < 0.13:
            _nest(draft)


@inline
def _nest(draft: Draft) -> None:
    """Apply a unary operator to the last subtree, which may first be stretched or moved."""
    for code in c.MULTIPLY, c.ADD:
        if uniform(draft.rng_state) < (0.3 if code == c.MULTIPLY else 0.15):
            _with_constant(draft, code, _number(draft.rng_state))
    _put_operator(draft, 1)
    if uniform(draft.rng_state) < 0.15:
        _with_constant(draft, c.ADD, _number(draft.rng_state))


@subroutine
def vary(draft: Draft, sheet: Sheet, kind: int, mother: Tree, size: int, father: Tree, other_size: int) -> None:
    """Write the mother with one subtree changed. Only `CROSS` and `GRAFT` need the father."""
    rng_state = draft.rng_state
    node = size - 1 if (kind == WRAP or kind == GRAFT) and uniform(rng_state) < 0.2 else pick(rng_state, size)  # noqa: SIM109
    first, code = node + 1 - mother.spans[node], mother.codes[node]
    _copy(draft, mother, 0, first)
    if kind == CROSS:
        _copy_subtree(draft, father, pick(rng_state, other_size))
        if uniform(rng_state) < 0.2:
            _with_constant(draft, c.MULTIPLY, _number(rng_state))
    elif kind == MUTATE and arity(code):
        _copy(draft, mother, first, node)
        _put_operator(draft, arity(code))
    elif kind == MUTATE or kind == PRUNE:  # noqa: SIM109
        _put_leaf(draft, sheet)
    elif kind == INSERT:
        grow(draft, sheet, 1 + pick(rng_state, 4))
    elif kind == HOIST:
        _copy_subtree(
            draft,
            mother,
            node - 1 - pick(rng_state, 2) * (arity(code) == 2) * mother.spans[node - 1] if arity(code) else node,
        )
    elif kind == NEST:
        _copy_subtree(draft, mother, node)
        _nest(draft)
    elif kind == SHAKE:
        for k in range(first, node + 1):
            _put(
                draft,
                mother.codes[k],
                mother.values[k]
                * math.exp(normal(rng_state) * uniform(rng_state) ** 2)
                * (1 - 2 * (uniform(rng_state) < 0.1)),
            )
    else:
        side = uniform(rng_state) < 0.25
        for turn in range(2):
            if turn == side:
                _copy_subtree(draft, mother, node)
                continue
            if kind == GRAFT:
                _copy_subtree(draft, father, pick(rng_state, other_size))
            else:
                grow(draft, sheet, 1 if uniform(rng_state) < 0.6 else 2 + pick(rng_state, 2))
            if uniform(rng_state) < 0.3:
                _with_constant(draft, c.MULTIPLY if uniform(rng_state) < 0.6 else c.ADD, _number(rng_state))
        _put_operator(draft, 2)
    _copy(draft, mother, node + 1, size)


@inline
def _operand(draft: Draft, sheet: Sheet, tree: Tree, size: int) -> tuple[int, int, int]:
    """A node of the tree, or a column as a negative number; where its values lie; and its size."""
    node = pick(draft.rng_state, size)
    if uniform(draft.rng_state) < 0.35 and tree.spans[node] > 1:
        return node, sheet.places[node], tree.spans[node]
    column = pick(draft.rng_state, draft.columns)
    return -1 - column, (DATA + column) * sheet.rows, 1


@subroutine
def guide(draft: Draft, sheet: Sheet, tree: Tree, size: int, room: int, solver: Solver) -> None:
    """Try many small terms at a few nodes, to first order, and write the tree with the one that helps most.

    A term T joins a node as node + k (T − m), or as node × (1 + k (T − m)). Trying one costs two passes over the rows,
    where fitting the child would cost hundreds.
    """
    rng_state, rows, residual = draft.rng_state, sheet.rows, RESIDUAL * sheet.rows
    evaluate(sheet, tree, size, False)
    if not scale(sheet, sheet.places[size - 1], solver.outer) < math.inf:
        return
    differentiate(sheet, tree, size, False)
    most, chosen, numbers = 0.0, (0, 0, 0, 0, False), (0.0, 0.0)
    for _ in range(_GUIDED_NODES):
        node = size - 1 if uniform(rng_state) < 0.15 else pick(rng_state, size)
        node += tree.codes[node] == c.CONSTANT and node + 1 < size and arity(tree.codes[node + 1]) == 2
        multiplies, base = uniform(rng_state) < 0.5 and tree.codes[node] != c.CONSTANT, sheet.adjoints[node]
        if multiplies:
            operate(sheet, c.MULTIPLY, base, sheet.places[node], 1, SPARE * rows)
            base = SPARE * rows
        norm, along = dot(sheet, base, base), dot(sheet, base, residual)
        for _ in range(_GUIDED_TERMS):
            (left, a, added), (right, b, more) = _operand(draft, sheet, tree, size), _operand(draft, sheet, tree, size)
            luck, code, term = uniform(rng_state), c.CONSTANT, a
            choices = draft.binary if luck < 0.5 else draft.unary
            if luck < 0.75 and len(choices):
                code, term = choices[pick(rng_state, len(choices))], TERM * rows
                added += 1 + more * (code >= c.ADD)
            if added + 2 > room:
                continue
            if code != c.CONSTANT:
                operate(sheet, code, a, b if is_own(code) or code >= c.ADD else a, 1, term)
            squares = mixed = pull = zeros(sheet)
            for row in range(0, rows, LANES):
                change = at(sheet, base, row) * at(sheet, term, row)
                squares, mixed = (
                    multiply_add(change, change, squares),
                    multiply_add(change, at(sheet, base, row), mixed),
                )
                pull = multiply_add(change, line(sheet, RESIDUAL, row), pull)
            sheet.work[0] += 20 + 2 * rows // LANES
            centre = total(mixed) / norm
            spread, pulled = total(squares) * (1 + 1e-4) - centre * total(mixed), total(pull) - centre * along
            gain = pulled * pulled / spread / (added + 3)
            if most < gain < math.inf:
                most, chosen, numbers = (
                    gain,
                    (node, code, left, right, multiplies),
                    (centre, pulled / spread / solver.outer[0]),
                )
    if most > 0:
        node, code, left, right, multiplies = chosen
        _copy(draft, tree, 0, node + 1)
        for k in range(1 + (code >= c.ADD)):
            operand = right if k else left
            if operand >= 0:
                _copy_subtree(draft, tree, operand)
            else:
                _put(draft, c.VARIABLE - 1 - operand, 0.0)
        if code != c.CONSTANT:
            _put(draft, code, 0.0)
        # Dividing by 1 − k (T − m) is the same to first order.
        may_divide = len(draft.binary) > 0 and draft.binary[0] == c.DIVIDE
        sign = -1 if multiplies and uniform(rng_state) < 0.4 and may_divide else 1
        _with_constant(draft, c.MULTIPLY, sign * numbers[1])
        _with_constant(
            draft, c.ADD, multiplies - sign * numbers[0] * numbers[1] * (multiplies or uniform(rng_state) < 0.5)
        )
        _put(draft, c.DIVIDE if sign < 0 else c.MULTIPLY if multiplies else c.ADD, 0.0)
        _copy(draft, tree, node + 1, size)
