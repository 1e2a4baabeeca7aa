"""Fitting a tree's constants: the outer two by linear scaling (Keijzer, 2003), the rest by Levenberg-Marquardt."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum
from lehr.jit.vectors import multiply_add, store
from lehr.symbolic import codes as c
from lehr.symbolic import tape as t
from lehr.symbolic.tape import LANES, EvaluationTape, at, differentiate, dot, evaluate, line, tanh, total, zeros
from lehr.symbolic.trees import ExpressionTree

# Losses are shares of the target's variance. Below this one, float32 cannot tell formulas apart.
FLOOR = 1e-11
# A tree whose spread is a smaller part of its mean than this has little but rounding to offer.
_FLAT = 1e-7
_FIRST_DAMPING, _MIN_DAMPING = 1e-4, 1e-6
_NEWTON_STEPS, _MAX_SCALE = 4, 30.0


class LeastSquaresWorkspace(NamedTuple):
    """Scratch for a step. The shift and the scale are the first two unknowns, and the residual is the last column.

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


def new_least_squares(max_nodes: int) -> LeastSquaresWorkspace:
    side = max_nodes + 3
    nodes, columns = np.zeros((2, side), np.int64)
    gram, factor = np.zeros((2, side, side))
    step, saved = np.zeros((2, side))
    return LeastSquaresWorkspace(nodes, columns, gram, factor, step, saved, np.zeros(2))


@subroutine
def linear_scaling(tape: EvaluationTape, root: int, outer: NDArray[np.float64]) -> float:
    """Fit the outer constants to the line at `root`, fill in the residual and its derivatives, and return the loss.

    The weights have a norm of 1, and the weighted target too unless the target is classes.
    """
    cells, rows = tape.cells, tape.rows
    sums, squares, products = zeros(tape), zeros(tape), zeros(tape)
    for row in range(0, rows, LANES):
        sums = multiply_add(at(tape, root, row) * line(tape, t.WEIGHTS, row), line(tape, t.WEIGHTS, row), sums)
    mean = total(sums)
    for row in range(0, rows, LANES):
        centred = (at(tape, root, row) - mean) * line(tape, t.WEIGHTS, row)
        store(cells, t.D_SCALE * rows + row, centred)
        squares = multiply_add(centred, centred, squares)
        products = multiply_add(centred, line(tape, t.TARGET, row), products)
    variance = total(squares)
    tape.work[0] += 20 + 4 * rows // LANES
    if not 1e30 > variance > _FLAT * mean * mean + 1e-30:
        return math.inf
    outer[0], outer[1], squares = total(products) / variance, 0.0, zeros(tape)
    if tape.classifying:
        return _logistic_scaling(tape, root, mean, math.sqrt(variance), outer)
    for row in range(0, rows, LANES):
        residual = line(tape, t.TARGET, row) - line(tape, t.D_SCALE, row) * outer[0]
        store(cells, t.RESIDUAL * rows + row, residual)
        store(cells, t.D_SHIFT * rows + row, line(tape, t.WEIGHTS, row))
        squares = multiply_add(residual, residual, squares)
    return maximum(total(squares), FLOOR)  # type: ignore[no-any-return]


@inline
def _logistic_scaling(tape: EvaluationTape, root: int, mean: float, spread: float, outer: NDArray[np.float64]) -> float:
    """Newton's steps for the logistic model tanh(scale × (tree − mean) + shift). The loss is its squared error."""
    cells, rows, squares = tape.cells, tape.rows, zeros(tape)
    for step in range(_NEWTON_STEPS + 1):
        squares = ones = mixed = own = shift_gradient = scale_gradient = zeros(tape)
        for row in range(0, rows, LANES):
            centred, weights = at(tape, root, row) - mean, line(tape, t.WEIGHTS, row)
            prediction = tanh(centred * outer[0] + outer[1])
            residual = line(tape, t.TARGET, row) - prediction * weights
            derivative = (prediction * prediction * -1 + 1) * weights
            store(cells, t.RESIDUAL * rows + row, residual)
            store(cells, t.D_SHIFT * rows + row, derivative)
            store(cells, t.D_SCALE * rows + row, derivative * centred)
            squares += residual * residual
            ones += derivative * weights
            shift_gradient += residual * weights
            mixed, own = mixed + derivative * weights * centred, own + derivative * weights * centred * centred
            scale_gradient += residual * weights * centred
        if step < _NEWTON_STEPS:
            a, b, d = total(ones) + 1e-3, total(mixed), total(own) + 1e-4 * spread * spread
            outer[1] += (d * total(shift_gradient) - b * total(scale_gradient)) / (a * d - b * b)
            outer[0] += (a * total(scale_gradient) - b * total(shift_gradient)) / (a * d - b * b)
            outer[0] = minimum(maximum(outer[0], -_MAX_SCALE / spread), _MAX_SCALE / spread)
    tape.work[0] += 12 * (_NEWTON_STEPS + 1) * rows // LANES
    return maximum(total(squares), FLOOR) if total(squares) < math.inf else math.inf


@inline
def _solve(solver: LeastSquaresWorkspace, count: int, damping: float) -> float:
    """By Cholesky's method. Returns the fall in the loss that the step promises."""
    gram, factor, step, predicted_gain = solver.gram, solver.factor, solver.step, 0.0
    for i in range(count + 1):
        for j in range(minimum(i + 1, count)):
            rest = gram[i, j] * (1 + damping) + 1e-30 if i == j else gram[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = 1 / math.sqrt(maximum(rest, damping * gram[i, i] + 1e-30)) if i == j else rest * factor[j, j]
    for i in range(count - 1, -1, -1):
        rest = factor[count, i]
        predicted_gain += rest * rest
        for k in range(i + 1, count):
            rest -= factor[k, i] * step[k]
        step[i] = rest * factor[i, i]
    return predicted_gain


@inline
def _fill_gram(tape: EvaluationTape, solver: LeastSquaresWorkspace, count: int) -> None:
    """Three products at a time, since loading the lines is what takes the time."""
    columns, gram = solver.columns, solver.gram
    for i in range(count + 1):
        for j in range(0, i - 1, 3):
            first = second = third = zeros(tape)
            own, a, b, d = columns[i], columns[j], columns[j + 1], columns[j + 2]
            for row in range(0, tape.rows, LANES):
                shared = at(tape, own, row)
                first = multiply_add(shared, at(tape, a, row), first)
                second = multiply_add(shared, at(tape, b, row), second)
                third = multiply_add(shared, at(tape, d, row), third)
            gram[i, j], gram[i, j + 1], gram[i, j + 2] = total(first), total(second), total(third)
        for j in range((i + 1) // 3 * 3, i + 1):
            gram[i, j] = dot(tape, columns[i], columns[j])
    tape.work[0] += (count + 1) * (count + 2) // 3 * (4 + tape.rows // LANES)


@subroutine
def fit_constants(
    tape: EvaluationTape, tree: ExpressionTree, size: int, solver: LeastSquaresWorkspace, steps: int, wanted: float
) -> float:
    """Improve the constants and return the loss. It gives up once even a linear model could not reach `wanted`."""
    evaluate(tape, tree, size, False)
    root, count = tape.places[size - 1], 2
    loss, damping, stale = linear_scaling(tape, root, solver.outer), _FIRST_DAMPING, True
    for node in range(size):
        solver.nodes[count] = node
        count += tree.codes[node] == c.CONSTANT
    solver.columns[0] = t.D_SHIFT * tape.rows
    solver.columns[1] = t.D_SCALE * tape.rows
    solver.columns[count] = t.RESIDUAL * tape.rows
    outer = solver.outer[0]
    for _ in range(steps if count > 2 and loss < math.inf else 0):
        if stale:
            differentiate(tape, tree, size, True)
            for k in range(2, count):
                solver.columns[k], solver.saved[k] = tape.adjoints[solver.nodes[k]], tree.values[solver.nodes[k]]
            _fill_gram(tape, solver, count)
        predicted_gain = _solve(solver, count, damping)
        if not (predicted_gain > 2e-3 * loss and loss - predicted_gain < wanted and loss > FLOOR):
            break
        for k in range(2, count):
            # The derivatives left out the outer scale.
            tree.values[solver.nodes[k]] = solver.saved[k] + solver.step[k] / outer
        evaluate(tape, tree, size, True)
        tried = linear_scaling(tape, root, solver.outer)
        stale = tried < loss
        if stale:
            loss, outer, damping = tried, solver.outer[0], maximum(damping / 10, _MIN_DAMPING)
        else:
            damping = maximum(30 * damping, 1e-3)
            for k in range(2, count):
                tree.values[solver.nodes[k]] = solver.saved[k]
    solver.outer[0] = outer
    return loss
