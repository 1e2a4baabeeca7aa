"""A model while presolve rewrites it."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from lehr.constrained.form import StandardForm
from lehr.constrained.model import Model
from lehr.constrained.reductions.completion import Completion
from lehr.constrained.reductions.terms import (
    Mask,
    Sums,
    Terms,
    cancelled,
    marked,
    no_terms,
    pair_code,
    product_range,
    scaled_range,
)
from lehr.constrained.rows import Indices, Vector

_ROW_FIELDS = "low", "high", "tolerance", "under", "over", "squared"


class InfeasibleError(Exception):
    """A reduction has proved that no state is feasible."""


class Step(Protocol):
    """What a reduction leaves behind. It changes values in place: a row for each variable, a column a state."""

    def __call__(self, values: Vector) -> None: ...


class Affine(NamedTuple):
    """A `Step` that scales and shifts some variables."""

    variables: Indices
    scale: Vector
    shift: Vector

    def __call__(self, values: Vector) -> None:
        values[self.variables] = self.scale[:, None] * values[self.variables] + self.shift[:, None]


class Draft:
    """The fields of a `StandardForm`, open to change. Variables and rows keep their numbers until `form` is called.

    A row that is gone has no terms and no bounds. A variable that is gone is in no term, and has bounds of zero.

    Attributes:
        constant: What is added to the energy to give the objective that is minimised.
        forward: The steps that lead from the model's variables to the draft's.
        backward: Those that lead back, to be taken from the last to the first.
        edits: A count that grows whenever a reduction has made way for others.
        most_terms: How many linear terms substitution may leave.
        unbounded: Whether the objective has no limit if any state is feasible.
    """

    def __init__(self, model: Model) -> None:
        rows, sign = model.constraints, -1.0 if model.maximize else 1.0
        self.lower, self.upper, self.integer = model.low.copy(), model.high.copy(), model.integer
        self.active = np.ones(model.size, np.bool_)
        self.linear, self.constant = sign * model.linear, 0.0
        self.couplings = Terms.of(sign * (model.quadratic + model.quadratic.T)) if model.quadratic.nnz else no_terms()
        terms = Terms.of(rows.matrix)
        self.terms, self.products = terms.where(terms.columns < model.size), terms.where(terms.columns >= model.size)
        self.products = self.products._replace(columns=pair_code(*rows.pairs[self.products.columns - model.size].T))
        self.low, self.high = rows.low.copy(), rows.high.copy()
        # Half of the allowance for rounding is left for the search's own sums.
        self.tolerance = rows.tolerance + rows.rounding / 2
        self.under, self.over, self.squared = rows.weights.copy(), rows.weights.copy(), rows.squared.copy()
        self._counted, self._lengths = no_terms(), np.zeros(0, np.int64)
        self.forward: list[Step] = []
        self.backward: list[Step] = []
        self.edits, self.unbounded, self.most_terms = 0, False, 2 * terms.size + 1000

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def height(self) -> int:
        return len(self.low)

    @property
    def binary(self) -> Mask:
        return self.integer & (self.lower == 0) & (self.upper == 1)  # type: ignore[no-any-return]

    @property
    def hard(self) -> Mask:
        return np.isinf(self.under) & np.isinf(self.over)

    @property
    def lengths(self) -> Indices:
        """The number of linear terms in each row."""
        if self._counted is not self.terms or len(self._lengths) != self.height:
            self._counted, self._lengths = self.terms, np.bincount(self.terms.rows, minlength=self.height)
        return self._lengths

    @property
    def starts(self) -> Indices:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def quadratic_rows(self) -> Mask:
        return marked(self.products.rows, self.height)

    @property
    def multiplied(self) -> Mask:
        """The variables that are in a product in some row."""
        return marked(np.concatenate(self.products.factors), self.size)

    @property
    def plain(self) -> Mask:
        """The active variables that are in no product, in a row or in the objective."""
        return self.active & ~self.multiplied & ~marked(self.couplings.rows, self.size)

    @property
    def degrees(self) -> Indices:
        """The number of linear terms that each variable is in."""
        return np.bincount(self.terms.columns, minlength=self.size)

    def is_most_of_objective(self, count: int) -> bool:
        """Whether so many terms are enough to change the model's kind for, say from linear to quadratic."""
        return bool(2 * count >= np.count_nonzero(self.linear) + np.count_nonzero(~self.hard))

    def whole_rows(self) -> Mask:
        """The rows whose sums are whole at every state."""
        terms, products = self.terms, self.products
        whole = ~marked(terms.rows[(terms.values != np.rint(terms.values)) | ~self.integer[terms.columns]], self.height)
        if products.size:
            first, second = products.factors
            whole[products.rows[(products.values % 1 != 0) | ~self.integer[first] | ~self.integer[second]]] = False
        return whole

    def unit_steps(self, entries: Terms) -> Mask:
        """The entries whose variable, even as an integer, can bring its row exactly to either bound."""
        if not (integer := self.integer[entries.columns]).any():
            return ~integer
        whole = self.whole_rows() & (self.low == np.rint(self.low)) & (self.high == np.rint(self.high))
        return ~integer | ((np.abs(entries.values) == 1) & whole[entries.rows])  # type: ignore[no-any-return]

    def activities(self, lower: Vector | None = None, upper: Vector | None = None) -> tuple[Vector, Vector]:
        """Bounds on each row's sum, from the variables' own bounds or from the given ones."""
        lower, upper = self.lower if lower is None else lower, self.upper if upper is None else upper
        terms = self.terms
        least, most = scaled_range(terms.values, lower[terms.columns], upper[terms.columns])
        more = self.product_activities(lower, upper)
        return terms.totals(least, self.height) + more[0], terms.totals(most, self.height) + more[1]

    def product_activities(self, lower: Vector, upper: Vector) -> tuple[Any, Any]:
        if not (products := self.products).size:
            return 0.0, 0.0
        least, most = scaled_range(products.values, *product_range(lower, upper, *products.factors))
        return products.totals(least, self.height), products.totals(most, self.height)

    def sums(self, rows: Indices, factors: Any = 1.0) -> Sums:
        return Sums(self.terms.picked(rows, factors), self.products.picked(rows, factors), len(rows))

    def others(self, rows: Indices, variables: Indices, factors: Any = 1.0) -> Terms:
        """Multiples of some rows' linear terms, each without one variable."""
        terms = self.terms.picked(rows, factors)
        return terms.where(terms.columns != variables[terms.rows])

    def completion(self, variables: Indices, wishes: Vector, entries: Terms, *sides: Vector) -> Completion:
        """The step that takes variables as near to their wishes as the rows of some of their entries allow.

        Args:
            variables: In order.
            sides: The low and the high bound that each entry keeps to; by default its row's.
        """
        rows, lines = np.unique(entries.rows, return_inverse=True)
        low, high = sides or (self.low[entries.rows], self.high[entries.rows])
        local = Terms(lines, np.searchsorted(variables, entries.columns), entries.values)
        domains = self.lower[variables], self.upper[variables], self.integer[variables]
        return Completion(variables, wishes, *domains, self.sums(rows), local, low, high, self.tolerance[entries.rows])

    def add_variables(self, count: int, lower: Any = 0, upper: Any = 1, integer: Any = True) -> Indices:
        """By default they are binary."""
        for name, value in ("lower", lower), ("upper", upper), ("integer", integer), ("active", True), ("linear", 0):
            self._extend(name, count, value)
        return np.arange(self.size - count, self.size)

    def add_rows(self, sums: Sums, low: Any, high: Any, tolerance: Any = 0.0, like: Indices | None = None) -> Indices:
        """Rows that are hard, or have the prices of the rows that they are `like`."""
        prices = (np.inf, np.inf, False) if like is None else (self.under[like], self.over[like], self.squared[like])
        for name, value in zip(_ROW_FIELDS, (low, high, tolerance, *prices), strict=True):
            self._extend(name, sums.height, value)
        rows = np.arange(self.height - sums.height, self.height)
        self.terms = self.terms.above(sums.terms.moved(rows))
        self.products = self.products.above(sums.products.moved(rows))
        self.edits += sums.height
        return rows

    def drop_rows(self, rows: Any) -> None:
        if (gone := marked(rows, self.height)).any():
            self.terms = self.terms.where(~gone[self.terms.rows])
            self.products = self.products.where(~gone[self.products.rows])
            self.low[gone], self.high[gone], self.under[gone], self.over[gone] = -np.inf, np.inf, np.inf, np.inf
            self.edits += 1

    def drop_variables(self, variables: Indices, step: Step) -> None:
        """Take out variables that are in no product, and that a step will compute."""
        gone = marked(variables, self.size)
        self.terms = self.terms.where(~gone[self.terms.columns])
        self.couplings = self.couplings.where(~gone[self.couplings.rows])
        self.lower[gone] = self.upper[gone] = self.linear[gone] = 0
        self.active[gone] = False
        self.backward.append(step)
        self.edits += 1

    def add_to_objective(self, terms: Terms, products: Terms) -> None:
        """Add all of these, whatever their rows."""
        sums, sizes = (np.bincount(terms.columns, each, self.size) for each in (terms.values, np.abs(terms.values)))
        self.linear = cancelled(self.linear + sums, np.abs(self.linear) + sizes)
        first, second = products.factors
        self.couplings = self.couplings.plus(
            Terms(first, second, products.values), Terms(second, first, products.values)
        )

    def rescale(self, variables: Indices, scale: Any, shift: Any) -> None:
        """Write variables as scale · y + shift. Each y is binary, or gone if its scale is 0."""
        step = Affine(variables, np.full(len(variables), scale, float), np.full(len(variables), shift, float))
        scales, shifts = np.ones(self.size), np.zeros(self.size)
        scales[variables], shifts[variables] = step.scale, step.shift
        self._rescale_objective(scales, shifts)
        self._rescale_rows(scales, shifts)
        left = step.scale != 0
        self.lower[variables], self.upper[variables], self.active[variables] = 0, left, left
        self.backward.append(step)
        self.forward.append(Affine(variables[left], 1 / step.scale[left], -step.shift[left] / step.scale[left]))
        self.edits += 1

    def form(self) -> StandardForm:
        """Of the active variables, and the rows that have terms."""
        kept, rows = self.active, (self.lengths > 0) | self.quadratic_rows
        places, lines, size, height = np.cumsum(kept) - 1, np.cumsum(rows) - 1, int(kept.sum()), int(rows.sum())
        terms, products, couplings = self.terms, self.products, self.couplings
        codes, columns = np.unique(products.columns, return_inverse=True)
        return StandardForm(
            lower=self.lower[kept] + 0.0,
            upper=self.upper[kept] + 0.0,
            integer=self.integer[kept],
            linear=self.linear[kept],
            couplings=Terms(places[couplings.rows], places[couplings.columns], couplings.values).as_csr(size, size),
            matrix=Terms(lines[terms.rows], places[terms.columns], terms.values).as_csr(height, size),
            pairs=places[np.column_stack(products._replace(columns=codes).factors)],
            products=Terms(lines[products.rows], columns, products.values).as_csr(height, len(codes)),
            **{name: getattr(self, name)[rows] for name in _ROW_FIELDS},
        )

    def _extend(self, name: str, count: int, value: Any) -> None:
        old = getattr(self, name)
        setattr(self, name, np.concatenate([old, np.full(count, value, old.dtype)]))

    def _rescale_objective(self, scales: Vector, shifts: Vector) -> None:
        rows, columns, values = couplings = self.couplings
        pulls = values * shifts[columns]
        field, sizes = couplings.totals(pulls, self.size), couplings.totals(np.abs(pulls), self.size)
        self.constant += float((self.linear + field / 2) @ shifts)
        self.linear = cancelled(self.linear + field, np.abs(self.linear) + sizes) * scales
        values = values * scales[rows] * scales[columns]
        self.couplings = Terms(rows, columns, values).where(values != 0)

    def _rescale_rows(self, scales: Vector, shifts: Vector) -> None:
        rows, columns, values = self.terms
        settled = self.terms.totals(values * shifts[columns], self.height)
        values = values * scales[columns]
        self.terms = Terms(rows, columns, values).where(values != 0)
        if self.products.size:
            (rows, codes, values), (first, second) = self.products, self.products.factors
            settled += self.products.totals(values * shifts[first] * shifts[second], self.height)
            parts = (
                Terms(rows, one, values * scales[one] * shifts[other])
                for one, other in ((first, second), (second, first))
            )
            self.terms = self.terms.plus(*(part.where(part.values != 0) for part in parts))
            values = values * scales[first] * scales[second]
            self.products = Terms(rows, codes, values).where(values != 0)
        self.low -= settled
        self.high -= settled
