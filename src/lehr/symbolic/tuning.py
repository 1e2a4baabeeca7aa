"""Fitting a tree's constants: the outer two by linear scaling (Keijzer, 2003), the rest by Levenberg-Marquardt."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum
from lehr.jit.vectors import multiply_add, store
from lehr.symbolic import codes as c
from lehr.symbolic.arithmetic import tanh
from lehr.symbolic.sheets import (
    BY_SCALE,
    BY_SHIFT,
    LANES,
    RESIDUAL,
    TARGET,
    WEIGHTS,
    Sheet,
    at,
    differentiate,
    dot,
    evaluate,
    line,
    total,
    zeros,
)
from lehr.symbolic.trees import Tree

# Losses are shares of the target's variance. Below this one, float32 cannot tell formulas apart.
FLOOR = 1e-11
# A tree whose spread is a smaller part of its mean than this has little but rounding to offer.
_FLAT = 1e-7
_FIRST_DAMPING, _LEAST_DAMPING = 1e-4, 1e-6
_SQUASHING_STEPS, _STEEPEST = 4, 30.0


class Solver(NamedTuple):
    """Room for a step. The shift and the scale are the first two unknowns, and the residual is the last column.

    Attributes:
        outer: The scale and the shift that fit the tree best.
    """

    nodes: NDArray[np.int64]
    columns: NDArray[np.int64]
    gram: NDArray[np.float64]
    factor: NDArray[np.float64]
    step: NDArray[np.float64]
    saved: NDArray[np.float64]
    outer: NDArray[np.float64]


def new_solver(largest: int) -> Solver:
    side = largest + 3
    (nodes, columns), (gram, factor), (step, saved) = (
        np.zeros((2, side), np.int64),
        np.zeros((2, side, side)),
        np.zeros((2, side)),
    )
    return Solver(nodes, columns, gram, factor, step, saved, np.zeros(2))


@subroutine
def scale(sheet: Sheet, root: int, outer: NDArray[np.float64]) -> float:
    """Fit the outer constants to the line at `root`, fill in the residual and its slopes, and return the loss.

    The weights have a norm of 1, and the weighted target too unless the sheet classifies.
    """
    cells, rows = sheet.cells, sheet.rows
    sums, squares, products = zeros(sheet), zeros(sheet), zeros(sheet)
    for row in range(0, rows, LANES):
        sums = multiply_add(at(sheet, root, row) * line(sheet, WEIGHTS, row), line(sheet, WEIGHTS, row), sums)
    mean = total(sums)
    for row in range(0, rows, LANES):
        centred = (at(sheet, root, row) - mean) * line(sheet, WEIGHTS, row)
        store(cells, BY_SCALE * rows + row, centred)
        squares, products = (
            multiply_add(centred, centred, squares),
            multiply_add(centred, line(sheet, TARGET, row), products),
        )
    variance = total(squares)
    sheet.work[0] += 20 + 4 * rows // LANES
    if not 1e30 > variance > _FLAT * mean * mean + 1e-30:
        return math.inf
    outer[0], outer[1], squares = total(products) / variance, 0.0, zeros(sheet)
    if sheet.classifies:
        return _squash(sheet, root, mean, math.sqrt(variance), outer)
    for row in range(0, rows, LANES):
        residual = line(sheet, TARGET, row) - line(sheet, BY_SCALE, row) * outer[0]
        store(cells, RESIDUAL * rows + row, residual)
        store(cells, BY_SHIFT * rows + row, line(sheet, WEIGHTS, row))
        squares = multiply_add(residual, residual, squares)
    return maximum(total(squares), FLOOR)  # type: ignore[no-any-return]


@inline
def _squash(sheet: Sheet, root: int, mean: float, spread: float, outer: NDArray[np.float64]) -> float:
    """Newton's steps for the logistic model tanh(scale × (tree − mean) + shift). The loss is its squared error."""
    cells, rows, squares = sheet.cells, sheet.rows, zeros(sheet)
    for step in range(_SQUASHING_STEPS + 1):
        squares = ones = mixed = own = pull = tilt = zeros(sheet)
        for row in range(0, rows, LANES):
            centred, weights = at(sheet, root, row) - mean, line(sheet, WEIGHTS, row)
            guess = tanh(centred * outer[0] + outer[1])
            residual, slope = line(sheet, TARGET, row) - guess * weights, (guess * guess * -1 + 1) * weights
            store(cells, RESIDUAL * rows + row, residual)
            store(cells, BY_SHIFT * rows + row, slope)
            store(cells, BY_SCALE * rows + row, slope * centred)
            squares, ones, pull = squares + residual * residual, ones + slope * weights, pull + residual * weights
            mixed, own = mixed + slope * weights * centred, own + slope * weights * centred * centred
            tilt += residual * weights * centred
        if step < _SQUASHING_STEPS:
            a, b, d = total(ones) + 1e-3, total(mixed), total(own) + 1e-4 * spread * spread
            outer[1] += (d * total(pull) - b * total(tilt)) / (a * d - b * b)
            outer[0] += (a * total(tilt) - b * total(pull)) / (a * d - b * b)
            outer[0] = minimum(maximum(outer[0], -_STEEPEST / spread), _STEEPEST / spread)
    sheet.work[0] += 12 * (_SQUASHING_STEPS + 1) * rows // LANES
    return maximum(total(squares), FLOOR) if total(squares) < math.inf else math.inf


@inline
def _solve(solver: Solver, count: int, damping: float) -> float:
    """By Cholesky's method. Returns the fall in the loss that the step promises."""
    gram, factor, step, promise = solver.gram, solver.factor, solver.step, 0.0
    for i in range(count + 1):
        for j in range(minimum(i + 1, count)):
            rest = gram[i, j] * (1 + damping) + 1e-30 if i == j else gram[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = 1 / math.sqrt(maximum(rest, damping * gram[i, i] + 1e-30)) if i == j else rest * factor[j, j]
    for i in range(count - 1, -1, -1):
        rest = factor[count, i]
        promise += rest * rest
        for k in range(i + 1, count):
            rest -= factor[k, i] * step[k]
        step[i] = rest * factor[i, i]
    return promise


@inline
def _fill_gram(sheet: Sheet, solver: Solver, count: int) -> None:
    """Three products at a time, since loading the lines is what takes the time."""
    columns, gram = solver.columns, solver.gram
    for i in range(count + 1):
        for j in range(0, i - 1, 3):
            first = second = third = zeros(sheet)
            own, a, b, d = columns[i], columns[j], columns[j + 1], columns[j + 2]
            for row in range(0, sheet.rows, LANES):
                shared = at(sheet, own, row)
                first, second = (
                    multiply_add(shared, at(sheet, a, row), first),
                    multiply_add(shared, at(sheet, b, row), second),
                )
                third = multiply_add(shared, at(sheet, d, row), third)
            gram[i, j], gram[i, j + 1], gram[i, j + 2] = total(first), total(second), total(third)
        for j in range((i + 1) // 3 * 3, i + 1):
            gram[i, j] = dot(sheet, columns[i], columns[j])
    sheet.work[0] += (count + 1) * (count + 2) // 3 * (4 + sheet.rows // LANES)


@subroutine
def tune(sheet: Sheet, tree: Tree, size: int, solver: Solver, steps: int, wanted: float) -> float:
    """Improve the constants and return the loss. It gives up once even a linear model could not reach `wanted`."""
    evaluate(sheet, tree, size, False)
    root, count = sheet.places[size - 1], 2
    loss, damping, stale = scale(sheet, root, solver.outer), _FIRST_DAMPING, True
    for node in range(size):
        solver.nodes[count] = node
        count += tree.codes[node] == c.CONSTANT
    solver.columns[0], solver.columns[1], solver.columns[count] = (
        BY_SHIFT * sheet.rows,
        BY_SCALE * sheet.rows,
        RESIDUAL * sheet.rows,
    )
    outer = solver.outer[0]
    for _ in range(steps if count > 2 and loss < math.inf else 0):
        if stale:
            differentiate(sheet, tree, size, True)
            for k in range(2, count):
                solver.columns[k], solver.saved[k] = sheet.adjoints[solver.nodes[k]], tree.values[solver.nodes[k]]
            _fill_gram(sheet, solver, count)
        promise = _solve(solver, count, damping)
        if not (promise > 2e-3 * loss and loss - promise < wanted and loss > FLOOR):
            break
        for k in range(2, count):
            # The slopes left out the outer scale.
            tree.values[solver.nodes[k]] = solver.saved[k] + solver.step[k] / outer
        evaluate(sheet, tree, size, True)
        tried = scale(sheet, root, solver.outer)
        stale = tried < loss
        if stale:
            loss, outer, damping = tried, solver.outer[0], maximum(damping / 10, _LEAST_DAMPING)
        else:
            damping = maximum(30 * damping, 1e-3)
            for k in range(2, count):
                tree.values[solver.nodes[k]] = solver.saved[k]
    solver.outer[0] = outer
    return loss
