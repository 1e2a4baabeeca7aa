"""Terms as products of literals. A literal is 2 × variable, plus 1 if it is true when the variable is down."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Products:
    """A term is active when all of its literals are true or, with `parity`, when an odd number are.

    Term t holds `literals[starts[t]:starts[t + 1]]`, in ascending order.
    """

    size: int
    starts: NDArray[np.int64]
    literals: NDArray[np.int32]
    parity: bool

    @classmethod
    def of(cls, size: int, owners: NDArray[Any], literals: NDArray[Any], count: int, parity: bool) -> "Products":
        """From each literal's term. A repeated bit counts once, and a repeated spin cancels."""
        keys, repeats = np.unique(owners.astype(np.int64) << 32 | literals, return_counts=True)
        keys = keys[repeats % 2 == 1] if parity else keys
        return cls(size, _starts(np.bincount(keys >> 32, minlength=count)), keys.astype(np.int32), parity)

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.degrees), dtype=np.int32), self.degrees)

    @cached_property
    def by_literal(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Where each literal's list starts, and the lists of the terms that hold it."""
        keys = np.sort(self.literals.astype(np.int64) << 32 | self.owners)
        return _starts(np.bincount(self.literals, minlength=2 * self.size)), keys.astype(np.int32)

    def truths(self, up: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.column_stack([up, ~up]).ravel().take(self.literals)

    def count(self, marked: NDArray[np.bool_]) -> NDArray[np.int64]:
        """How many of each term's literals are marked."""
        return np.diff(_starts(marked)[self.starts])

    def active(self, up: NDArray[np.bool_]) -> NDArray[np.bool_]:
        true = self.count(self.truths(up))
        return np.asarray(true & 1 == 1 if self.parity else true == self.degrees)

    def contradictory(self) -> NDArray[np.bool_]:
        """The terms that hold a literal and its opposite."""
        twice = (np.diff(self.literals >> 1) == 0) & (np.diff(self.owners) == 0)
        return np.bincount(self.owners[1:][twice], minlength=len(self.degrees)) > 0

    def only(self, terms: NDArray[np.bool_], variables: NDArray[np.bool_]) -> "Products":
        """Some of the terms over some of the variables, both numbered anew."""
        kept = terms[self.owners] & variables[self.literals >> 1]
        literals = self.literals[kept]
        literals = (2 * _starts(variables)[literals >> 1] + (literals & 1)).astype(np.int32)
        return Products(int(variables.sum()), _starts(self.count(kept)[terms]), literals, self.parity)

    def by_variable(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up a value for each literal of each term."""
        totals = np.zeros(self.size, values.dtype)
        np.add.at(totals, self.literals >> 1, values)
        return totals


def _starts(lengths: NDArray[Any]) -> NDArray[np.int64]:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts
