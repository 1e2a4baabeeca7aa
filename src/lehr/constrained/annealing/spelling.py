"""Bounded integers spelled in bits, as the annealer needs them."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.binary.coefficients import MAX_TERMS
from lehr.constrained.form import StandardForm
from lehr.constrained.model import MAX_INTEGER
from lehr.constrained.rows import Indices

_REMEDY = "use method 'auto', with no schedule"


class Spelling:
    """An integer is its least value plus some of the weights 1, 2, 4, …, the last of which is cut short to fit.

    Attributes:
        form: The form over the bits, whose energies are too low by `constant`.
    """

    def __init__(self, form: StandardForm) -> None:
        self.form, self.constant, self._lower, spans = form, 0.0, form.lower, form.upper - form.lower
        self._weights: sparse.csr_array | None = None
        if form.binary.all():
            return
        if not form.integer.all() or not (spans <= 2 * MAX_INTEGER).all():
            kind = "unbounded integers" if form.integer.all() else "real variables"
            raise InputError(f"annealing cannot search this model's {kind}; {_REMEDY}")
        self._counts = counts = np.frexp(spans)[1].astype(np.int64)
        self._starts, terms = np.r_[0, np.cumsum(counts)], form.couplings.tocoo()
        if counts[terms.row] @ counts[terms.col] / 2 + counts[form.pairs].prod(axis=1).sum() > MAX_TERMS // 10:
            raise InputError(f"annealing takes at most {MAX_TERMS // 10:,} products of the integers' bits; {_REMEDY}")
        self._owners, self._places = _runs(counts)
        sizes = np.minimum(2.0**self._places, spans[self._owners] + 1 - 2.0**self._places)
        self._weights = sparse.csr_array((sizes, np.arange(len(sizes)), self._starts), (form.size, len(sizes)))
        self.form = self._spelled(form, self._weights)
        self.constant = float(form.lower @ (form.linear + form.couplings @ form.lower / 2))

    def states(self, bits: NDArray[Any]) -> NDArray[Any]:
        """For a row of bits each."""
        return bits if self._weights is None else np.asarray(self._lower + bits @ self._weights.T)

    def bits(self, state: NDArray[Any]) -> NDArray[Any]:
        if self._weights is None:
            return state
        rest, last = (state - self._lower)[self._owners], self._counts[self._owners] - 1
        needs_last = rest >= 2**last
        rest = (rest - needs_last * self._weights.data[self._starts[self._owners] + last]).astype(np.int64)
        return np.array(np.where(self._places == last, needs_last, rest >> self._places & 1), np.int8)

    def _spelled(self, form: StandardForm, weights: sparse.csr_array) -> StandardForm:
        size, (first, second), lower = weights.shape[1], form.pairs.T, form.lower
        couplings = (weights.T @ form.couplings @ weights).tocsr()
        pair, place = _runs(self._counts[first] * self._counts[second])
        factors = self._starts[form.pairs[pair]] + np.transpose(np.divmod(place, self._counts[second[pair]]))
        products = form.products[:, pair] @ sparse.diags_array(weights.data[factors].prod(axis=1))
        squares = factors[:, 0] == factors[:, 1]
        slopes = weights[first] * lower[second, None] + weights[second] * lower[first, None]
        matrix = form.matrix @ weights + form.products @ slopes
        matrix += products[:, squares] @ sparse.eye_array(size, format="csr")[factors[squares, 0]]
        return dataclasses.replace(
            form,
            lower=np.zeros(size),
            upper=np.ones(size),
            integer=np.ones(size, bool),
            linear=(form.linear + form.couplings @ lower) @ weights + couplings.diagonal() / 2,
            couplings=sparse.csr_array(couplings - sparse.diags_array(couplings.diagonal())).sorted_indices(),
            matrix=sparse.csr_array(matrix),
            pairs=np.sort(factors[~squares], axis=1),
            products=sparse.csr_array(products[:, ~squares]),
            low=form.low - form.sums(lower),
            high=form.high - form.sums(lower),
        )


def _runs(lengths: Indices) -> tuple[Indices, Indices]:
    """For runs of these lengths laid end to end, each item's run and its place there."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
