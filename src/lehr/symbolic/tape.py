"""Evaluation of a tree and reverse-mode automatic differentiation on a tape, a vector of rows at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.hooks import follow
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.jit.vector_math import add_lanes
from lehr.jit.vectors import aligned_zeros, load, multiply_add, splat, store
from lehr.symbolic import codes as c
from lehr.symbolic.arithmetic import apply, partial_derivatives
from lehr.symbolic.codes import arity, is_custom
from lehr.symbolic.intervals import bounds
from lehr.symbolic.trees import ExpressionTree, operands, simplify

LANES = 32
# The lines of a tape that come before its columns of data. The last five are for calls to users' operators.
WEIGHTS, TARGET, RESIDUAL, D_SHIFT, D_SCALE, SPARE, TERM, LEFT, RIGHT, OUTCOME, D_LEFT, D_RIGHT, DATA = range(13)
# Work is counted in plain operations on a vector. This is what a transcendental one costs, and a call to Python.
_TRANSCENDENTAL_WORK, _CALLBACK_WORK = 6, 3000
_GRID = 8


class EvaluationTape(NamedTuple):
    """Lines of `rows` numbers each, in one flat array: the fixed ones, the data, the nodes' values and their adjoints.

    Attributes:
        places, adjoints: Where each node's value and adjoint begin.
        first_node: Where the nodes' lines begin.
        box: The least and the greatest value of each column, and then of each node.
        hook: The link to the hook that runs users' operators.
        classifying: Whether the target is ±1, and is fitted through tanh.
    """

    cells: NDArray[np.float32]
    rows: int
    places: NDArray[np.int64]
    adjoints: NDArray[np.int64]
    first_node: int
    box: NDArray[np.float64]
    work: NDArray[np.int64]
    hook: Any
    classifying: bool


def new_cells(
    columns: NDArray[Any], target: NDArray[Any], weights: NDArray[Any], max_nodes: int
) -> NDArray[np.float32]:
    """The lines for trees of up to so many nodes. Rows that fill up the last vector have no weight."""
    rows = max(-(-len(target) // LANES) * LANES, _GRID**2)
    cells = aligned_zeros((DATA + len(columns) + 2 * max_nodes, rows), np.float32)
    cells[DATA : DATA + len(columns)] = columns[:, np.arange(rows) % len(target)]
    cells[WEIGHTS, : len(target)], cells[TARGET, : len(target)] = weights, weights * target
    return cells


@inline
def at(tape: EvaluationTape, place: int, row: int) -> Any:
    return load(tape.cells, place + row, LANES)


@inline
def line(tape: EvaluationTape, number: int, row: int) -> Any:
    return load(tape.cells, number * tape.rows + row, LANES)


@inline
def zeros(tape: EvaluationTape) -> Any:
    return splat(0, tape.cells, LANES)


@inline
def total(sums: Any) -> float:
    return np.float64(add_lanes(sums))


@inline
def dot(tape: EvaluationTape, first: int, second: int) -> float:
    sums = zeros(tape)
    for row in range(0, tape.rows, LANES):
        sums = multiply_add(at(tape, first, row), at(tape, second, row), sums)
    return total(sums)


@subroutine
def operate(tape: EvaluationTape, code: int, left: int, right: int, stride: int, place: int) -> None:
    """Fill a line from two others. With a `stride` of 0 the right one is a single vector."""
    cells, rows = tape.cells, tape.rows
    if code == c.MULTIPLY:
        for row in range(0, rows, LANES):
            store(cells, place + row, at(tape, left, row) * at(tape, right, row * stride))
    elif code == c.ADD:
        for row in range(0, rows, LANES):
            store(cells, place + row, at(tape, left, row) + at(tape, right, row * stride))
    elif is_custom(code):
        _call_custom(tape, code, left, right, False)
        copy_range(cells[OUTCOME * rows :], cells[place:], 0, rows)
    else:
        for row in range(0, rows, LANES):
            store(cells, place + row, apply(code, at(tape, left, row), at(tape, right, row * stride)))
    tape.work[0] += (3 + rows // LANES) * (_TRANSCENDENTAL_WORK if c.EXP <= code <= c.TANH or code == c.POWER else 1)


@inline
def _call_custom(tape: EvaluationTape, code: int, left: int, right: int, with_derivatives: bool) -> None:
    cells, rows = tape.cells, tape.rows
    copy_range(cells[left:], cells[LEFT * rows :], 0, rows)
    copy_range(cells[right:], cells[RIGHT * rows :], 0, rows)
    follow(tape.hook, code, with_derivatives)
    tape.work[0] += _CALLBACK_WORK * (1 + 2 * with_derivatives)


@inline
def _stride(tree: ExpressionTree, node: int) -> int:
    """A constant on the right of a built-in operator needs only one vector."""
    return 0 if tree.codes[node - 1] == c.CONSTANT and not is_custom(tree.codes[node]) else 1


@subroutine
def evaluate(tape: EvaluationTape, tree: ExpressionTree, size: int, constants_only: bool) -> None:
    """Fill in the nodes' values, or only those that the constants bear on."""
    for node in range(size):
        code = tree.codes[node]
        place = tape.places[node] = (
            (DATA + code - c.VARIABLE) * tape.rows if code >= c.VARIABLE else tape.first_node + 2 * node * tape.rows
        )
        if code == c.CONSTANT:
            short = node + 1 < size and arity(tree.codes[node + 1]) == 2 and _stride(tree, node + 1) == 0
            for row in range(0, LANES if short else tape.rows, LANES):
                store(tape.cells, place + row, splat(tree.values[node], tape.cells, LANES))
        elif code < c.VARIABLE and (tree.has_constant[node] or not constants_only):
            left, right = operands(tree, node)
            operate(tape, code, tape.places[left], tape.places[right], _stride(tree, node), place)


@subroutine
def differentiate(tape: EvaluationTape, tree: ExpressionTree, size: int, constants_only: bool) -> None:
    """Pass the root's adjoint, which is in `D_SHIFT`, down to every node, or only toward the constants."""
    cells, rows = tape.cells, tape.rows
    tape.adjoints[size - 1] = D_SHIFT * rows
    for node in range(size - 1, 0, -1):
        code, own = tree.codes[node], tape.adjoints[node]
        if arity(code) == 0 or (constants_only and not tree.has_constant[node]):
            continue
        left, right = operands(tree, node)
        if code == c.ADD:
            tape.adjoints[left] = tape.adjoints[right] = own
            continue
        a, b, stride = tape.places[left], tape.places[right], _stride(tree, node)
        d_right = tape.adjoints[right] = tape.first_node + (2 * right + 1) * rows
        d_left = tape.adjoints[left] = tape.first_node + (2 * left + 1) * rows
        wants_left = tree.has_constant[left] or not constants_only
        wants_right = left != right and (tree.has_constant[right] or not constants_only)
        if is_custom(code):
            _call_custom(tape, code, a, b, True)
            a, b = D_RIGHT * rows, D_LEFT * rows
        if code == c.MULTIPLY or is_custom(code):
            if wants_left:
                operate(tape, c.MULTIPLY, own, b, stride, d_left)
            if wants_right:
                operate(tape, c.MULTIPLY, own, a, 1, d_right)
            continue
        for row in range(0, rows, LANES):
            found = partial_derivatives(
                code, at(tape, a, row), at(tape, b, row * stride), at(tape, tape.places[node], row)
            )
            store(cells, d_left + row, at(tape, own, row) * found[0])
            if wants_right:
                store(cells, d_right + row, at(tape, own, row) * found[1])
        tape.work[0] += (3 + rows // LANES) * (_TRANSCENDENTAL_WORK if code == c.SIN or code == c.COS else 2)


@subroutine
def value_range(tape: EvaluationTape, tree: ExpressionTree, size: int) -> float:
    """How far apart the tree's values can be within the box of the data, or NaN if it may be undefined there.

    A user's operator can only be tried on a grid.
    """
    box, first = tape.box, len(tape.box) - len(tape.places)
    for node in range(size):
        code = tree.codes[node]
        low = high = tree.values[node]
        if code >= c.VARIABLE:
            low, high = box[code - c.VARIABLE, 0], box[code - c.VARIABLE, 1]
        elif code != c.CONSTANT:
            left, right = operands(tree, node)
            ends = box[first + left, 0], box[first + left, 1], box[first + right, 0], box[first + right, 1]
            low, high = _grid_bounds(tape, code, *ends) if is_custom(code) else bounds(code, *ends)
        if not abs(low) + abs(high) < 1e300:
            return math.nan
        box[first + node, 0], box[first + node, 1] = low, high
    return box[first + size - 1, 1] - box[first + size - 1, 0]  # type: ignore[no-any-return]


@kernel
def value_range_of(
    tape: EvaluationTape, codes: NDArray[np.int64], values: NDArray[np.float64], tree: ExpressionTree
) -> float:
    size = simplify(codes, values, len(codes), tree)
    return (value_range(tape, tree, size) * abs(tree.scales[0]) if size else 0.0) + 0 * tree.shifts[0]  # type: ignore[no-any-return]


@inline
def _grid_bounds(
    tape: EvaluationTape, code: int, low: float, high: float, least: float, most: float
) -> tuple[float, float]:
    cells, rows = tape.cells, tape.rows
    for row in range(rows):
        cells[LEFT * rows + row] = low + (high - low) * row / (rows - 1)
        cells[RIGHT * rows + row] = least + (most - least) * (row % _GRID) / (_GRID - 1)
    _call_custom(tape, code, LEFT * rows, RIGHT * rows, False)
    low, high, poison = math.inf, -math.inf, 0.0
    for value in cells[OUTCOME * rows : (OUTCOME + 1) * rows]:
        low, high, poison = minimum(low, value), maximum(high, value), poison + value * 0
    return low + poison, high
