"""The smaller standard form that is left when some variables are fixed."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.rows import Indices, Vector


class Restriction(NamedTuple):
    """A form over the `free` variables. Rows that hold none of them are left out.

    Attributes:
        held: The values of the fixed variables, and 0 for the free ones.
        offset: What the whole form's energy has more than this one's.
        broken: Whether a hard row that was left out is broken.
    """

    form: StandardForm
    free: Indices
    held: Vector
    offset: float
    broken: bool

    def whole(self, values: Vector) -> Vector:
        """A state of the whole form, from values that begin with the free variables'."""
        state, form = self.held.copy(), self.form
        values = values[: form.size]
        state[self.free] = np.clip(np.where(form.integer, np.rint(values), values), form.lower, form.upper)
        return state


def restricted(form: StandardForm, lower: Vector, upper: Vector) -> Restriction:
    """With narrower bounds, where a variable whose two are equal is fixed."""
    moves = lower < upper
    free, held = np.flatnonzero(moves), np.where(moves, 0, lower)
    sums, both = form.sums(held), moves[form.pairs].all(axis=1)
    # A product with one fixed factor is linear in the other.
    matrix, products = jacobian(form, held)[:, free], form.products[:, np.flatnonzero(both)]
    rows = np.flatnonzero(np.diff(matrix.indptr) + np.diff(products.indptr))
    part = dataclasses.replace(
        form,
        lower=lower[free],
        upper=upper[free],
        integer=form.integer[free],
        linear=(form.linear + form.couplings @ held)[free],
        couplings=form.couplings[free][:, free],
        matrix=matrix[rows],
        pairs=(np.cumsum(moves) - 1)[form.pairs[both]],
        products=products[rows],
        low=(form.low - sums)[rows],
        high=(form.high - sums)[rows],
        **{name: getattr(form, name)[rows] for name in ("tolerance", "under", "over", "squared")},
    )
    offset = form.scores(held[None])[1][0] - part.scores(np.zeros((1, len(free))))[1][0]
    broken = (np.isinf(form.under) & (form.low - sums > form.tolerance)) | (
        np.isinf(form.over) & (sums - form.high > form.tolerance)
    )
    return Restriction(part, free, held, float(offset), bool(np.delete(broken, rows).any()))


def jacobian(form: StandardForm, state: Vector) -> sparse.csr_array:
    """The gradient of each row's sum."""
    if not len(form.pairs):
        return form.matrix
    entries = state[form.pairs[:, ::-1]].ravel(), (np.arange(len(form.pairs)).repeat(2), form.pairs.ravel())
    return form.matrix + form.products @ sparse.csr_array(entries, (len(form.pairs), form.size))
