"""From a polynomial to integer weights on its free variables, and from energies and states back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import ALWAYS_64_BITS, clamped_states, integer_model, listed_states
from lehr.polynomial.problem import Polynomial, Products

# Rounding to 32 bits must leave all but a hundredth of the weights this many units.
_LEAST_RESOLUTION = 2**14
_LARGEST_ENERGY = 2**61


@dataclass(frozen=True)
class TermModel:
    """The energy is the weight of the active terms. A hard term outweighs all soft ones together."""

    products: Products
    weights: NDArray[np.int64]
    hard: NDArray[np.bool_]

    @property
    def size(self) -> int:
        return self.products.size

    @property
    def is_clauses(self) -> bool:
        """Whether every term is a cost that one flip can remove."""
        return not self.products.parity and bool((self.weights > 0).all())

    @cached_property
    def bound(self) -> int:
        """No energy is lower."""
        return int(np.minimum(self.weights, 0).sum())

    @cached_property
    def fields(self) -> NDArray[np.int64]:
        """The size of each variable's linear terms."""
        return self.products.by_variable((np.abs(self.weights) * (self.products.degrees == 1))[self.products.owners])

    @cached_property
    def strengths(self) -> NDArray[np.int64]:
        """The size of each variable's other terms."""
        return self.products.by_variable((np.abs(self.weights) * (self.products.degrees > 1))[self.products.owners])

    def energy(self, up: NDArray[np.bool_]) -> int:
        return int(self.weights @ self.products.active(up))

    def flip_costs(self, up: NDArray[np.bool_]) -> NDArray[np.int64]:
        products = self.products
        truths = products.truths(up)
        true = products.count(truths)
        if products.parity:
            return products.by_variable((self.weights * (1 - 2 * (true & 1)))[products.owners])
        false = (products.degrees - true)[products.owners]
        return products.by_variable(self.weights[products.owners] * (1 * (~truths & (false == 1)) - (false == 0)))


class PolynomialEncoding:
    """A polynomial as a model to minimise: objective = base + unit × energy, for energies below `infeasible`.

    Args:
        clamp: `{label: value}` for variables that are held fixed.
        keep_idle: Whether variables that are in no term stay in the model.

    Attributes:
        tolerance: How far `value` may be from the problem's own value of the same state.
    """

    def __init__(self, problem: Polynomial, clamp: Any, keep_idle: bool) -> None:
        self.problem = problem
        products, values = problem.products, problem.coefficients
        fixed, self._up = clamped_states(problem, {} if clamp is None else clamp)
        held, truths = fixed[products.literals >> 1], products.truths(self._up)
        constant = products.count(held) == products.degrees
        if products.parity:
            values = values * (1 - 2 * (products.count(held & truths) & 1))
            base, values, possible = sum(values.tolist()), -2 * values, np.ones_like(constant)
        else:
            possible = (products.count(held & ~truths) == 0) & ~products.contradictory()
            base = sum(values[possible & constant].tolist())
        kept = possible & ~constant & ((values != 0) | problem.hard)
        self._free = ~fixed & (keep_idle | (products.by_variable(kept[products.owners] * 1) > 0))
        products, hard = products.only(kept, self._free), problem.hard[kept]
        sign = -1 if problem.maximize else 1
        weights, unit, rounded = _as_integers(products, sign * values[kept], int(hard.sum()))
        self.base, self.unit = base + problem.offset, sign * unit
        self.tolerance = 4 * problem.rounding + unit * (rounded * len(weights))
        weights[hard] = hard_weight = int(np.abs(weights).sum()) + 1
        self.infeasible = 0 if (possible & constant & problem.hard).any() else hard_weight
        self.model = TermModel(products, weights, hard)

    def value(self, energy: int) -> float:
        return self.base + self.unit * int(energy) if int(energy) < self.infeasible else math.inf

    def solution(self, up: NDArray[np.bool_]) -> NDArray[np.int8]:
        whole = self._up.copy()
        whole[self._free] = up
        return np.where(whole, 1, self.problem.domain[0]).astype(np.int8)

    def states(self, solutions: Any) -> NDArray[np.bool_]:
        """The model's states, a row each and the best first, for one solution or a sequence of them."""
        states = listed_states(self.problem, "start", solutions)[:, self._free]
        return np.array(sorted(states, key=self.model.energy))


def _as_integers(products: Products, values: NDArray[Any], hard_terms: int) -> tuple[NDArray[np.int64], float, bool]:
    """The weights, their unit and whether they were rounded. They leave room for the weights of the hard terms."""
    if not values.any():
        return values.astype(np.int64), 1, False
    # With no couplings and so fine a limit, this gives a common unit or else 64-bit fixed point.
    linear, unit, slack = integer_model(
        np.zeros(len(values) + 1, np.int64), np.zeros(0, np.int32), values, float(np.abs(values).max()) * 2.0**-32
    )
    weights, sizes = linear.fields, np.abs(linear.fields)
    shift = (int(sizes.sum(dtype=np.float64)) * (hard_terms + 1) // _LARGEST_ENERGY).bit_length()
    if slack and products.size > ALWAYS_64_BITS:
        narrow = (int(products.by_variable(sizes[products.owners]).max()) >> 29).bit_length()
        shift = narrow if np.quantile(sizes, 0.01) >= _LEAST_RESOLUTION * 2.0**narrow else shift
    # Rounding away from zero keeps every term.
    return np.sign(weights) * -(-sizes >> shift), unit * 2**shift, bool(slack or shift)
