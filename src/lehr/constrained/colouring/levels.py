"""Colourings that minimise the highest colour, z ≥ Σ c · x[v, c], rewritten with a bit for each colour that is used."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.colouring.kernel import Numbers
from lehr.constrained.colouring.search import ColourCoding
from lehr.constrained.conflicts import upper_rows
from lehr.constrained.form import StandardForm
from lehr.constrained.rows import Vector


class Levels(NamedTuple):
    """A form whose last bits say which levels the maximum reaches.

    Attributes:
        place: The maximum's place in the original form.
        values: Its value with no bit on, and then with each.
        offset: The original's energy less this form's.
    """

    form: StandardForm
    place: int
    values: Vector
    offset: float


class LevelCoding(NamedTuple):
    """A `ColourCoding` for the original form, from one for the rewritten form."""

    coding: ColourCoding
    place: int
    values: Vector

    def state_of(self, colours: Numbers, count: int) -> NDArray[Any]:
        bits, reached = np.split(self.coding.state_of(colours, count), [1 - len(self.values)])
        return np.insert(bits.astype(np.float64), self.place, self.values[reached.sum()])

    def colours_of(self, state: NDArray[Any]) -> Numbers:
        return self.coding.colours_of(np.r_[np.delete(state, self.place), np.zeros(len(self.values) - 1)])


def with_levels(form: StandardForm) -> Levels | None:
    """If the one variable that is not binary is the objective, and at least some sums over one-hot groups."""
    binary = form.binary
    if (~binary).sum() != 1 or form.linear[binary].any() or form.couplings.nnz or form.products.nnz or form.soft.any():
        return None
    place = int(binary.argmin())
    bounding = form.matrix @ ~binary != 0
    matrix, limits = upper_rows(form, bounding, widened=bool(form.integer[place]))
    scales = -(matrix @ ~binary)
    if form.linear[place] <= 0 or not len(scales) or (scales <= 0).any():
        return None
    terms, others = matrix[:, binary].tocoo(), form.matrix[~bounding][:, binary]
    groups = others[(form.low[~bounding] == 1) & (form.high[~bounding] == 1)]
    owners = -1 - np.arange(form.size - 1)
    owners[groups.indices] = np.repeat(np.arange(groups.shape[0]), np.diff(groups.indptr))
    if (terms.data < 0).any() or (np.diff(owners[terms.col]) != 0)[np.diff(terms.row) == 0].any():
        return None
    needs = np.r_[-limits / scales, (terms.data - limits[terms.row]) / scales[terms.row]]
    needs = np.ceil(needs) if form.integer[place] else needs
    least, needs = max(form.lower[place], needs[: len(limits)].max()), needs[len(limits) :]
    values, ranks = np.unique(np.r_[least, np.maximum(needs, least)], return_inverse=True)
    if not 1 < len(values) <= np.diff(groups.indptr).max(initial=0) + 1 or values[-1] > form.upper[place]:
        return None
    # Each variable needs the bit of its level, and each bit the one below it.
    size, raised = form.size + len(values) - 2, ranks[1:] > 0
    eye, bits = sparse.eye_array(size, format="csr"), np.arange(form.size - 1, size)
    needing = eye[np.r_[terms.col[raised], bits[1:]]] - eye[np.r_[bits[ranks[1:][raised] - 1], bits[:-1]]]
    others.resize((others.shape[0], size))
    added = {"low": -np.inf, "high": 0.0, "tolerance": 0.0, "under": np.inf, "over": np.inf, "squared": False}
    rewritten = StandardForm(
        lower=np.zeros(size),
        upper=np.ones(size),
        integer=np.ones(size, bool),
        linear=np.r_[np.zeros(form.size - 1), form.linear[place] * np.diff(values)],
        couplings=sparse.csr_array((size, size)),
        matrix=sparse.vstack([others, needing], "csr"),
        pairs=form.pairs[:0],
        products=sparse.csr_array((others.shape[0] + needing.shape[0], 0)),
        **{
            name: np.r_[getattr(form, name)[~bounding], np.full(needing.shape[0], each)] for name, each in added.items()
        },
    )
    return Levels(rewritten, place, values, float(form.linear[place] * least))
