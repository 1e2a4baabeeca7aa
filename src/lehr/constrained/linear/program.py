"""A standard form as a mixed-integer linear program."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.rows import Indices, Vector

# A squared violation becomes a broken line below it, which touches it at these points. If the row's sum is whole they
# are in units of 1, and the line touches at the next whole numbers too.
_POINTS = np.r_[0:8, 9:16:2, 19, 24, 32, 48, 64, 128, 512, 4096].astype(np.float64)
_POINTS_PER_COEFFICIENT, _USUAL_TOLERANCE = 8, 1.05e-6


class LinearProgram(NamedTuple):
    """Minimise costs · x, with low ≤ matrix @ x ≤ high. The form's own variables and rows come first.

    Its least cost for a state is that state's energy, or less if a row with a squared penalty is broken by much.
    """

    costs: Vector
    matrix: sparse.csr_array
    low: Vector
    high: Vector
    lower: Vector
    upper: Vector
    integer: NDArray[np.bool_]


def factors(form: StandardForm) -> Indices:
    """The two variables of every product, in the rows and then in the objective."""
    terms = sparse.triu(form.couplings, format="coo")
    return np.concatenate([form.pairs, np.column_stack([terms.row, terms.col])]).astype(np.int64)


def nonlinear_pairs(form: StandardForm) -> Indices:
    """The products that no linear rows can stand for: all but those of a binary variable and a bounded one."""
    pairs, bounded = factors(form), np.isfinite(form.upper - form.lower)
    return pairs[~(form.binary[pairs].any(axis=1) & bounded[pairs].all(axis=1))]


def tangent(form: StandardForm, state: Vector) -> StandardForm:
    """With the objective's gradient at a state in place of its products."""
    flat = sparse.csr_array(form.couplings.shape)
    return dataclasses.replace(form, linear=form.linear + form.couplings @ state, couplings=flat)


def linearised(form: StandardForm) -> LinearProgram:
    """Products get McCormick's rows, and soft rows get slack columns. There must be no `nonlinear_pairs`."""
    # A row of integers may have been given a wider tolerance than HiGHS's, for coefficients of few digits.
    wide = (form.tolerance > _USUAL_TOLERANCE) & (abs(form.matrix) @ ~form.integer == 0)
    low = np.where(form.under > 0, form.low - (wide & np.isinf(form.under)) * form.tolerance, -np.inf)
    high = np.where(form.over > 0, form.high + (wide & np.isinf(form.over)) * form.tolerance, np.inf)
    program = LinearProgram(form.linear, form.matrix, low, high, form.lower, form.upper, form.integer)
    if form.couplings.nnz or len(form.pairs):
        program = _with_products(program, form)
    return _with_slacks(program, form) if form.soft.any() else program


def _with_columns(program: LinearProgram, block: sparse.sparray, costs: Vector, bounds: Vector) -> LinearProgram:
    return program._replace(
        costs=np.r_[program.costs, costs],
        matrix=sparse.hstack([program.matrix, block], "csr"),
        lower=np.r_[program.lower, bounds[0]],
        upper=np.r_[program.upper, bounds[1]],
        integer=np.r_[program.integer, np.zeros(len(costs), np.bool_)],
    )


def _with_products(program: LinearProgram, form: StandardForm) -> LinearProgram:
    pairs, weights = factors(form), sparse.triu(form.couplings, format="coo").data
    bit, other = np.where(form.binary[pairs[:, :1]], pairs, pairs[:, ::-1]).T
    costs, least, most = np.r_[np.zeros(len(form.pairs)), weights], form.lower[other], form.upper[other]
    block = sparse.hstack([form.products, sparse.csr_array((len(form.low), len(weights)))])
    program = _with_columns(program, block, costs, np.array([np.minimum(least, 0), np.maximum(most, 0)]))
    blocks, limits = [program.matrix], [program.high]
    # With z = bit · other, each row is sign · (z − bound · bit − share · (other − bound)) ≤ 0.
    for sign, bound, share in (1, most, 0), (1, least, 1), (-1, least, 0), (-1, most, 1):
        # The objective pushes its products one way, so the other needs no rows.
        k = np.flatnonzero((sign * costs <= 0) & ((bound != 0) | bool(share)))
        values = sign * np.r_[np.ones(len(k)), -bound[k], np.full(len(k), -share)]
        places = np.tile(np.arange(len(k)), 3), np.r_[form.size + k, bit[k], other[k]]
        blocks.append(sparse.csr_array((values, places), (len(k), len(program.costs))))
        limits.append(-sign * share * bound[k])
    matrix, high = sparse.vstack(blocks, "csr"), np.concatenate(limits)
    matrix.eliminate_zeros()
    return program._replace(
        matrix=matrix, high=high, low=np.r_[program.low, np.full(len(high) - len(form.low), -np.inf)]
    )


def _with_slacks(program: LinearProgram, form: StandardForm) -> LinearProgram:
    height = len(form.low)
    for sign, prices, limits in (1, form.under, program.low[:height]), (-1, form.over, program.high[:height]):
        soft = np.isfinite(prices) & np.isfinite(limits)
        rows, squared = np.flatnonzero(soft & ~form.squared), np.flatnonzero(soft & form.squared)
        costs, widths = prices[rows], np.full(len(rows), np.inf)
        if len(squared):
            terms = program.matrix[squared][:, : form.size + len(form.pairs)].tocoo()
            ends = np.where(sign * terms.data > 0, program.lower[terms.col], program.upper[terms.col])
            worst = sign * (limits[squared] - np.bincount(terms.row, terms.data * ends, len(squared)))
            whole_columns = np.r_[form.integer, form.integer[form.pairs].all(axis=1)]
            fractions = np.bincount(terms.row, (terms.data % 1 != 0) | ~whole_columns[terms.col], len(squared))
            whole = ((fractions == 0) & (limits[squared] % 1 == 0))[:, None]
            points = np.where(whole, 1, form.largest[squared, None] / _POINTS_PER_COEFFICIENT) * _POINTS
            corners = np.c_[
                np.zeros(len(squared)), (points[:, :-1] + points[:, 1:] + whole) / 2, np.full(len(squared), np.inf)
            ]
            row, piece = np.nonzero(corners[:, :-1] < worst[:, None])
            rows, widths = np.r_[rows, squared[row]], np.r_[widths, np.diff(corners)[row, piece]]
            costs = np.r_[costs, prices[squared[row]] * (2 * points + whole)[row, piece]]
        entries = np.full(len(rows), float(sign)), (rows, np.arange(len(rows)))
        block = sparse.csr_array(entries, (len(program.low), len(rows)))
        program = _with_columns(program, block, costs, np.array([np.zeros(len(rows)), widths]))
    return program
