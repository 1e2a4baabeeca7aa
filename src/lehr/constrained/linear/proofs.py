"""When HiGHS's word may be taken as proof, and the proof that an objective is unbounded."""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.linear.highs import cost_unit, solve_lp
from lehr.constrained.linear.program import LinearProgram, linearised
from lehr.constrained.linear.restriction import restricted
from lehr.constrained.rows import Vector

_WIDEST_ROW, _LARGEST_NUMBER, _FINEST_COST = 1e6, 1e9, 1e-3
_RAY_ERROR, _LEAST_DESCENT = 1e-12, 1e-7


def energy_step(form: StandardForm) -> float:
    """The largest whole number of which every energy is a multiple, or 0 if there is none."""
    soft, couplings = form.soft, form.couplings
    prices = np.r_[form.under[soft], form.over[soft]]
    numbers = np.r_[form.linear, couplings.data, couplings.diagonal() / 2, prices[prices < np.inf]]
    limits, matrix, products = np.r_[form.low[soft], form.high[soft]], form.matrix[soft], form.products[soft]
    used = np.r_[np.flatnonzero(form.linear), couplings.indices, matrix.indices, form.pairs[products.indices].ravel()]
    whole = np.r_[numbers, limits[np.isfinite(limits)], matrix.data, products.data]
    if (whole % 1).any() or not form.integer[used].all() or np.abs(numbers).max(initial=0) >= 2**53:
        return 0.0
    return float(np.gcd.reduce(numbers.astype(np.int64))) or 1.0


def rounded_up(bound: float, step: float) -> float:
    return math.ceil(bound / step) * step if step and math.isfinite(bound) else bound


def is_well_scaled(program: LinearProgram, step: float) -> bool:
    """Whether no number that matters is within reach of HiGHS's tolerances."""
    matrix, costs = program.matrix, np.abs(program.costs[program.costs != 0])
    sizes, starts = np.abs(matrix.data), matrix.indptr[:-1][np.diff(matrix.indptr) > 0]
    narrow = (np.maximum.reduceat(sizes, starts) <= _WIDEST_ROW * np.minimum.reduceat(sizes, starts)).all()
    numbers = np.abs(np.r_[sizes, program.low, program.high, program.lower, program.upper])
    finest = step or costs.min(initial=1)
    modest = (np.isinf(numbers) | (numbers <= _LARGEST_NUMBER)).all()
    return bool(narrow and modest and finest >= _FINEST_COST * cost_unit(program.costs))


def may_be_unbounded(form: StandardForm) -> bool:
    """Whether the objective draws some variable towards a bound that it lacks."""
    curved = np.diff(form.couplings.indptr) > 0
    rises, falls = (form.upper == np.inf) & (curved | (form.linear < 0)), curved | (form.linear > 0)
    return bool((rises | (falls & (form.lower == -np.inf))).any())


def is_unbounded(form: StandardForm, state: Vector, held: NDArray[np.bool_], seconds: float) -> bool:
    """Whether the energy falls without end along a ray from a feasible state.

    Args:
        held: Variables that keep their values. They include a factor of every product.
    """
    if _falls_along_an_axis(form):
        return True
    held = held | np.isfinite(form.upper - form.lower)
    part = restricted(form, np.where(held, state, form.lower), np.where(held, state, form.upper)).form
    if not part.linear.any():
        return False
    # The directions that keep to the rows. One with rational entries has a multiple that keeps integers whole.
    cone = dataclasses.replace(
        part,
        lower=-1.0 * np.isinf(part.lower),
        upper=1.0 * np.isinf(part.upper),
        low=np.where(np.isinf(part.low), -np.inf, 0),
        high=np.where(np.isinf(part.high), np.inf, 0),
        under=np.where(part.squared, np.inf, part.under),
        over=np.where(part.squared, np.inf, part.over),
    )
    values = solve_lp(linearised(cone), seconds).values
    if values is None:
        return False
    ray = np.clip(values[: cone.size], cone.lower, cone.upper)
    checked = dataclasses.replace(cone, tolerance=_RAY_ERROR * (abs(cone.matrix) @ np.abs(ray)))
    (violation,), (energy,) = checked.scores(ray[None])
    return bool(not violation and energy < -_LEAST_DESCENT * (np.abs(cone.linear) @ np.abs(ray)))


def _falls_along_an_axis(form: StandardForm) -> bool:
    """Whether a variable in which the objective is concave may grow without meeting a row."""
    concave = form.couplings.diagonal() < 0
    concave[form.pairs.ravel()] = False
    terms = form.matrix.tocoo()
    for sign, ends in (1, form.upper), (-1, form.lower):
        blocking = np.isfinite(np.where(sign * terms.data > 0, form.high[terms.row], form.low[terms.row]))
        if (concave & np.isinf(ends) & (np.bincount(terms.col[blocking], minlength=form.size) == 0)).any():
            return True
    return False
