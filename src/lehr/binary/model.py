"""The one form that every kernel works on: spins with integer couplings.

Integer energies never drift, however long they are updated, and narrow integers put more replicas in a vector.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import kernel

# The largest local field that each type may hold. The wide limits are powers of two, which float32 holds exactly.
FIELD_LIMITS: dict[type[np.signedinteger[Any]], int] = {np.int8: 127, np.int16: 32767, np.int32: 2**30, np.int64: 2**62}


@dataclass(frozen=True)
class SpinModel:
    """The energy Σ weights[k] s[i] s[columns[k]] + Σ fields[i] s[i], with k from starts[i] up to starts[i + 1].

    Each pair is stored once, under its lower variable. `starts`, `weights` and `fields` are int64, `columns` int32.
    """

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    weights: NDArray[np.int64]
    fields: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.fields)

    @functools.cached_property
    def rows(self) -> NDArray[np.int32]:
        """The lower variable of each coupling."""
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.starts))

    def energy(self, up: NDArray[np.bool_]) -> int:
        return _energy(self.starts, self.columns, self.weights, self.fields, np.ascontiguousarray(up).view(np.int8))

    @functools.cached_property
    def strengths(self) -> NDArray[np.int64]:
        """For each variable, the sum of the sizes of its couplings."""
        return coupling_strengths(self.starts, self.columns, self.weights)

    @functools.cached_property
    def largest_weight(self) -> int:
        return int(max(self.weights.max(initial=0), -self.weights.min(initial=0)))

    @functools.cached_property
    def largest_field(self) -> int:
        """The largest local field in any state."""
        return int((self.strengths + np.abs(self.fields)).max(initial=0))

    @functools.cached_property
    def field_type(self) -> type[np.signedinteger[Any]]:
        """The narrowest integer type that holds every local field in every state."""
        return narrowest_type(self.largest_field)


def narrowest_type(largest: int) -> type[np.signedinteger[Any]]:
    return next(dtype for dtype, limit in FIELD_LIMITS.items() if largest <= limit)


def coupling_strengths(starts: NDArray[np.int64], columns: NDArray[np.int32], weights: NDArray[Any]) -> NDArray[Any]:
    strengths = np.zeros(len(starts) - 1, weights.dtype)
    _add_strengths(starts, columns, weights, strengths)
    return strengths


@kernel
def _energy(
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.int64],
    fields: NDArray[np.int64],
    up: NDArray[np.int8],
) -> int:
    energy = 0
    for i in range(len(fields)):
        field = fields[i]
        for k in range(starts[i], starts[i + 1]):
            field += (2 * up[columns[k]] - 1) * weights[k]
        energy += (2 * up[i] - 1) * field
    return energy


@kernel
def _add_strengths(
    starts: NDArray[np.int64], columns: NDArray[np.int32], weights: NDArray[Any], strengths: NDArray[Any]
) -> None:
    for i in range(len(strengths)):
        own = strengths[i]
        for k in range(starts[i], starts[i + 1]):
            own += abs(weights[k])
            strengths[columns[k]] += abs(weights[k])
        strengths[i] = own
