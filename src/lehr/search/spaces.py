"""The sets of arrays that a cost function can range over."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.base.errors import InputError
from lehr.base.options import whole_number

MAX_SIZE = 10_000_000
# Integers pass through floats in the moves, and differences of reals must not overflow.
_LARGEST_INTEGER = 2**51
_LARGEST_REAL = 1e150


class Space:
    """Arrays of `shortest` to `size` numbers, each from its `low` to its `high`, both included."""

    # What users' functions are given. Narrower integers would overflow in their arithmetic.
    dtype: ClassVar[type] = np.int64
    storage: ClassVar[type] = np.int64
    moves: ClassVar[tuple[str, ...]]

    def __init__(self, low: NDArray[np.float64], high: NDArray[np.float64], shortest: int | None = None) -> None:
        self.low, self.high, self.size = low, high, len(low)
        self.shortest = self.size if shortest is None else whole_number("shortest", shortest, 1, self.size)
        self.even = bool((low == low[:1]).all() and (high == high[:1]).all())
        if self.varies and not self.even:
            raise InputError("with shortest, genes change places, so low and high must be the same for all of them")

    @property
    def varies(self) -> bool:
        """Whether states differ in length."""
        return self.shortest < self.size

    @property
    def count(self) -> float:
        """How many states there are, or infinity if they are far too many to list."""
        choices = self.high - self.low + 1
        return math.inf if self.varies or np.log2(choices).sum() > 60 else math.prod(int(k) for k in choices)

    def listed(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        """The states with these numbers, of the `count` that there are."""
        return _digits(indices, (self.high - self.low + 1).astype(np.int64)) + self.low.astype(np.int64)

    def random(self, generator: np.random.Generator, count: int) -> Any:
        """Uniformly random states in the type that stores them: the rows of an array, or a list where lengths vary."""
        rows = self._random_rows(generator, count)
        if self.varies:
            return [row[: generator.integers(self.shortest, self.size + 1)] for row in rows]
        return rows

    def _random_rows(self, generator: np.random.Generator, count: int) -> NDArray[Any]:
        shares = generator.random((count, self.size))
        return np.floor(shares * (self.high - self.low + 1)).astype(np.int64) + self.low.astype(np.int64)

    def checked(self, name: str, state: Any) -> NDArray[Any]:
        """A fresh array of a state, which may be given as `{position: value}`."""
        if isinstance(state, Mapping):
            state = [state.get(position, np.nan) for position in range(len(state))]
        array = _numbers(name, state)
        if array.ndim != 1 or not self.shortest <= len(array) <= self.size:
            lengths = f"{self.shortest} to {self.size}" if self.varies else self.size
            raise InputError(f"{name} must hold {lengths} numbers, not an array of shape {array.shape}")
        self.check_values(name, np.arange(len(array)), array)
        return array.astype(self.dtype)

    def check_values(self, name: str, positions: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        low, high = self.low[positions], self.high[positions]
        fits = (low <= values) & (values <= high)
        if self.dtype is np.int64:
            fits &= values == np.floor(values)
        if not fits.all():
            k = int(fits.argmin())
            kind = "a whole number " if self.dtype is np.int64 else ""
            raise InputError(
                f"{name}[{positions[k]}] must be {kind}from {low[k]:.15g} to {high[k]:.15g}, not {values[k]:.15g}"
            )

    def without(self, positions: NDArray[np.int64]) -> "Space":
        """The space of the other positions."""
        return type(self)(self.size - len(positions))  # type: ignore[arg-type, call-arg]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()}{f', shortest={self.shortest}' * self.varies})"

    def _arguments(self) -> str:
        return str(self.size)


class Bits(Space):
    """Arrays of `n` zeros and ones, as int64.

    Args:
        n: The number of bits.
        shortest: If given, the length varies from this up to `n`.
    """

    storage = np.uint8
    moves = ("flip", "swap")

    def __init__(self, n: int, *, shortest: int | None = None) -> None:
        n = whole_number("n", n, 0, MAX_SIZE)
        super().__init__(np.zeros(n), np.ones(n), shortest)

    def _random_rows(self, generator: np.random.Generator, count: int) -> NDArray[Any]:
        return generator.integers(0, 2, (count, self.size), np.bool_).view(np.uint8)


class Permutation(Space):
    """The orders of the numbers 0 to `n` − 1, as int64 arrays.

    Args:
        n: The number of items.
    """

    moves = ("swap", "three-cycle", "insert", "reverse")

    def __init__(self, n: int) -> None:
        n = whole_number("n", n, 0, MAX_SIZE)
        super().__init__(np.zeros(n), np.full(n, n - 1.0))

    @property
    def count(self) -> float:
        return math.factorial(self.size) if self.size < 20 else math.inf

    def listed(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        # Lehmer's code: each digit is a rank among the numbers that are still unused.
        rows = _digits(indices, np.arange(self.size, 0, -1))
        for position in range(self.size - 2, -1, -1):
            rows[:, position + 1 :] += rows[:, position + 1 :] >= rows[:, [position]]
        return rows

    def _random_rows(self, generator: np.random.Generator, count: int) -> NDArray[Any]:
        return generator.permuted(np.broadcast_to(np.arange(self.size), (count, self.size)), axis=1).copy()

    def check_values(self, name: str, positions: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        super().check_values(name, positions, values)
        counts = np.bincount(values.astype(np.int64))
        if (counts > 1).any():
            raise InputError(f"{name} must be a permutation, but holds {counts.argmax()} more than once")


class _BoundedSpace(Space):
    _largest: ClassVar[float]

    def __init__(
        self, low: ArrayLike, high: ArrayLike, size: int | None = None, *, shortest: int | None = None
    ) -> None:
        bounds = [_numbers("low", low), _numbers("high", high)]
        shapes = {bound.shape for bound in bounds if bound.ndim}
        if size is not None:
            shapes.add((whole_number("size", size, 0, MAX_SIZE),))
        shape = shapes.pop() if shapes else (1,)
        if shapes or len(shape) > 1 or shape[0] > MAX_SIZE:
            raise InputError(
                f"low and high must be numbers, or flat arrays of one size up to {MAX_SIZE:,}, but their shapes are "
                f"{bounds[0].shape} and {bounds[1].shape}{f' and size is {size}' * (size is not None)}"
            )
        lows, highs = (np.full(shape, bound) for bound in bounds)
        for name, bound in ("low", lows), ("high", highs):
            if not (fits := abs(bound) <= self._largest).all():
                raise InputError(f"{name} must be finite and within ±{self._largest:.3g}, not {bound[~fits][0]}")
            if self.dtype is np.int64 and not (fits := bound == np.floor(bound)).all():
                raise InputError(f"{name} must hold whole numbers, not {bound[~fits][0]}")
        if (lows > highs).any():
            k = int((lows > highs).argmax())
            raise InputError(f"low[{k}] is {lows[k]:.15g}, which is above high[{k}], {highs[k]:.15g}")
        super().__init__(lows, highs, shortest)

    def without(self, positions: NDArray[np.int64]) -> Space:
        return type(self)(np.delete(self.low, positions), np.delete(self.high, positions))

    def _arguments(self) -> str:
        bounds = [f"{bound[0]:.15g}" for bound in (self.low, self.high)] if self.even and self.size else ["..."]
        return ", ".join([*bounds, f"size={self.size}"])


class Integers(_BoundedSpace):
    """Arrays of int64 from `low` to `high`, both included.

    Args:
        low: The lower bound of each variable, or one for all.
        high: The upper bound of each variable, or one for all.
        size: The number of variables. By default the length of the bounds, or 1 if both are numbers.
        shortest: If given, the length varies from this up to `size`.
    """

    moves = ("step", "leap", "jump", "swap")
    _largest = _LARGEST_INTEGER


class Reals(_BoundedSpace):
    """Arrays of float64 within finite bounds, from `low` to `high`.

    Args:
        low: The lower bound of each variable, or one for all.
        high: The upper bound of each variable, or one for all.
        size: The number of variables. By default the length of the bounds, or 1 if both are numbers.
        shortest: If given, the length varies from this up to `size`.
    """

    dtype = storage = np.float64
    moves = ("step", "leap", "jump")
    _largest = _LARGEST_REAL

    @property
    def count(self) -> float:
        return math.inf if self.varies or (self.low < self.high).any() else 1

    def listed(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        return self.low[None]

    def _random_rows(self, generator: np.random.Generator, count: int) -> NDArray[Any]:
        return np.minimum(self.low + generator.random((count, self.size)) * (self.high - self.low), self.high)


def is_within(state: NDArray[Any], low: NDArray[np.float64], high: NDArray[np.float64]) -> bool:
    return bool(((low <= state) & (state <= high)).all())


def _numbers(name: str, given: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(given)
        if array.dtype.kind in "biufO" and given is not None:
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} must hold numbers, not {given!r:.80}")


def _digits(indices: NDArray[np.int64], bases: NDArray[np.int64]) -> NDArray[np.int64]:
    return indices[:, None] // (np.cumprod(bases) // bases) % bases
