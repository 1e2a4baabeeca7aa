"""A tree's values on rows of data, and the slopes of the whole by each node, a vector of rows at a time."""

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
from lehr.symbolic.arithmetic import apply, slopes
from lehr.symbolic.codes import arity, is_own
from lehr.symbolic.intervals import bounds
from lehr.symbolic.trees import Tree, operands, simplify

LANES = 32
# The lines of a sheet that come before its columns of data. The last five are for calls to users' operators.
WEIGHTS, TARGET, RESIDUAL, BY_SHIFT, BY_SCALE, SPARE, TERM, LEFT, RIGHT, OUTCOME, BY_LEFT, BY_RIGHT, DATA = range(13)
# Work is counted in plain operations on a vector. This is what a transcendental one costs, and a call to Python.
_SLOW, _CALL = 6, 3000
_GRID = 8


class Sheet(NamedTuple):
    """Lines of `rows` numbers each, in one flat array: the fixed ones, the data, the nodes' values and their slopes.

    Attributes:
        places, adjoints: Where each node's value and the slope by it begin.
        first_node: Where the nodes' lines begin.
        box: The least and the greatest value of each column, and room for those of each node.
        listener: The link to the hook that runs users' operators.
        classifies: Whether the target is ±1, and is fitted through tanh.
    """

    cells: NDArray[np.float32]
    rows: int
    places: NDArray[np.int64]
    adjoints: NDArray[np.int64]
    first_node: int
    box: NDArray[np.float64]
    work: NDArray[np.int64]
    listener: Any
    classifies: bool


def new_cells(columns: NDArray[Any], target: NDArray[Any], weights: NDArray[Any], largest: int) -> NDArray[np.float32]:
    """The lines for trees of up to so many nodes. Rows that fill up the last vector have no weight."""
    rows = max(-(-len(target) // LANES) * LANES, _GRID**2)
    cells = aligned_zeros((DATA + len(columns) + 2 * largest, rows), np.float32)
    cells[DATA : DATA + len(columns)] = columns[:, np.arange(rows) % len(target)]
    cells[WEIGHTS, : len(target)], cells[TARGET, : len(target)] = weights, weights * target
    return cells


@inline
def at(sheet: Sheet, place: int, row: int) -> Any:
    return load(sheet.cells, place + row, LANES)


@inline
def line(sheet: Sheet, number: int, row: int) -> Any:
    return load(sheet.cells, number * sheet.rows + row, LANES)


@inline
def zeros(sheet: Sheet) -> Any:
    return splat(0, sheet.cells, LANES)


@inline
def total(sums: Any) -> float:
    return np.float64(add_lanes(sums))


@inline
def dot(sheet: Sheet, first: int, second: int) -> float:
    sums = zeros(sheet)
    for row in range(0, sheet.rows, LANES):
        sums = multiply_add(at(sheet, first, row), at(sheet, second, row), sums)
    return total(sums)


@subroutine
def operate(sheet: Sheet, code: int, left: int, right: int, stride: int, place: int) -> None:
    """Fill a line from two others. With a `stride` of 0 the right one is a single vector."""
    cells, rows = sheet.cells, sheet.rows
    if code == c.MULTIPLY:
        for row in range(0, rows, LANES):
            store(cells, place + row, at(sheet, left, row) * at(sheet, right, row * stride))
    elif code == c.ADD:
        for row in range(0, rows, LANES):
            store(cells, place + row, at(sheet, left, row) + at(sheet, right, row * stride))
    elif is_own(code):
        _ask(sheet, code, left, right, False)
        copy_range(cells[OUTCOME * rows :], cells[place:], 0, rows)
    else:
        for row in range(0, rows, LANES):
            store(cells, place + row, apply(code, at(sheet, left, row), at(sheet, right, row * stride)))
    sheet.work[0] += (3 + rows // LANES) * (_SLOW if c.EXP <= code <= c.TANH or code == c.POWER else 1)


@inline
def _ask(sheet: Sheet, code: int, left: int, right: int, with_slopes: bool) -> None:
    cells, rows = sheet.cells, sheet.rows
    copy_range(cells[left:], cells[LEFT * rows :], 0, rows)
    copy_range(cells[right:], cells[RIGHT * rows :], 0, rows)
    follow(sheet.listener, code, with_slopes)
    sheet.work[0] += _CALL * (1 + 2 * with_slopes)


@inline
def _stride(tree: Tree, node: int) -> int:
    """A constant on the right of a built-in operator needs only one vector."""
    return 0 if tree.codes[node - 1] == c.CONSTANT and not is_own(tree.codes[node]) else 1


@subroutine
def evaluate(sheet: Sheet, tree: Tree, size: int, only_tuned: bool) -> None:
    """Fill in the nodes' values, or only those that the constants bear on."""
    for node in range(size):
        code = tree.codes[node]
        place = sheet.places[node] = (
            (DATA + code - c.VARIABLE) * sheet.rows if code >= c.VARIABLE else sheet.first_node + 2 * node * sheet.rows
        )
        if code == c.CONSTANT:
            short = node + 1 < size and arity(tree.codes[node + 1]) == 2 and _stride(tree, node + 1) == 0
            for row in range(0, LANES if short else sheet.rows, LANES):
                store(sheet.cells, place + row, splat(tree.values[node], sheet.cells, LANES))
        elif code < c.VARIABLE and (tree.tuned[node] or not only_tuned):
            left, right = operands(tree, node)
            operate(sheet, code, sheet.places[left], sheet.places[right], _stride(tree, node), place)


@subroutine
def differentiate(sheet: Sheet, tree: Tree, size: int, only_tuned: bool) -> None:
    """Pass the root's slope, which is in `BY_SHIFT`, down to every node, or only toward the constants."""
    cells, rows = sheet.cells, sheet.rows
    sheet.adjoints[size - 1] = BY_SHIFT * rows
    for node in range(size - 1, 0, -1):
        code, own = tree.codes[node], sheet.adjoints[node]
        if arity(code) == 0 or (only_tuned and not tree.tuned[node]):
            continue
        left, right = operands(tree, node)
        if code == c.ADD:
            sheet.adjoints[left] = sheet.adjoints[right] = own
            continue
        a, b, stride = sheet.places[left], sheet.places[right], _stride(tree, node)
        by_right = sheet.adjoints[right] = sheet.first_node + (2 * right + 1) * rows
        by_left = sheet.adjoints[left] = sheet.first_node + (2 * left + 1) * rows
        wants_left, wants_right = (
            tree.tuned[left] or not only_tuned,
            left != right and (tree.tuned[right] or not only_tuned),
        )
        if is_own(code):
            _ask(sheet, code, a, b, True)
            a, b = BY_RIGHT * rows, BY_LEFT * rows
        if code == c.MULTIPLY or is_own(code):
            if wants_left:
                operate(sheet, c.MULTIPLY, own, b, stride, by_left)
            if wants_right:
                operate(sheet, c.MULTIPLY, own, a, 1, by_right)
            continue
        for row in range(0, rows, LANES):
            found = slopes(code, at(sheet, a, row), at(sheet, b, row * stride), at(sheet, sheet.places[node], row))
            store(cells, by_left + row, at(sheet, own, row) * found[0])
            if wants_right:
                store(cells, by_right + row, at(sheet, own, row) * found[1])
        sheet.work[0] += (3 + rows // LANES) * (_SLOW if code == c.SIN or code == c.COS else 2)


@subroutine
def reach(sheet: Sheet, tree: Tree, size: int) -> float:
    """How far apart the tree's values can be within the box of the data, or NaN if it may be undefined there.

    A user's operator can only be tried on a grid.
    """
    box, first = sheet.box, len(sheet.box) - len(sheet.places)
    for node in range(size):
        code = tree.codes[node]
        low = high = tree.values[node]
        if code >= c.VARIABLE:
            low, high = box[code - c.VARIABLE, 0], box[code - c.VARIABLE, 1]
        elif code != c.CONSTANT:
            left, right = operands(tree, node)
            ends = box[first + left, 0], box[first + left, 1], box[first + right, 0], box[first + right, 1]
            low, high = _tried_bounds(sheet, code, *ends) if is_own(code) else bounds(code, *ends)
        if not abs(low) + abs(high) < 1e300:
            return math.nan
        box[first + node, 0], box[first + node, 1] = low, high
    return box[first + size - 1, 1] - box[first + size - 1, 0]  # type: ignore[no-any-return]


@kernel
def reach_of(sheet: Sheet, codes: NDArray[np.int64], values: NDArray[np.float64], tree: Tree) -> float:
    size = simplify(codes, values, len(codes), tree)
    return (reach(sheet, tree, size) * abs(tree.scales[0]) if size else 0.0) + 0 * tree.shifts[0]  # type: ignore[no-any-return]


@inline
def _tried_bounds(sheet: Sheet, code: int, low: float, high: float, least: float, most: float) -> tuple[float, float]:
    cells, rows = sheet.cells, sheet.rows
    for row in range(rows):
        cells[LEFT * rows + row] = low + (high - low) * row / (rows - 1)
        cells[RIGHT * rows + row] = least + (most - least) * (row % _GRID) / (_GRID - 1)
    _ask(sheet, code, LEFT * rows, RIGHT * rows, False)
    low, high, poison = math.inf, -math.inf, 0.0
    for value in cells[OUTCOME * rows : (OUTCOME + 1) * rows]:
        low, high, poison = minimum(low, value), maximum(high, value), poison + value * 0
    return low + poison, high
