"""The `rng` that users' functions are given: the standard library's `random.Random`, or its compiled stand-in.

NumPy's `Generator` is not used because one integer from it costs more than a whole move, in Python and in Numba.
"""

import functools
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from lehr.numerics.random import RngState, new_rng_state, normal, pick, uniform


class CompiledRandom(NamedTuple):
    """In Numba functions this has the methods defined below, with the meanings that they have in `random.Random`."""

    rng_state: RngState


def new_random(generator: np.random.Generator, *, compiled: bool) -> Any:
    return CompiledRandom(new_rng_state(generator)) if compiled else random.Random(generator.bit_generator.random_raw())


def _method(name: str) -> Callable[[Callable[..., Any]], None]:
    def register(implementation: Callable[..., Any]) -> None:
        # Numba reads the signature from this function.
        @functools.wraps(implementation)
        def choose(rng: Any, *arguments: Any, **keywords: Any) -> Any:
            return implementation if rng.instance_class is CompiledRandom else None

        overload_method(types.NamedUniTuple, name, strict=False, jit_options={"forceinline": True})(choose)

    return register


@_method("random")
def _random(rng: Any) -> Any:
    return uniform(rng.rng_state)


@_method("uniform")
def _uniform(rng: Any, low: float, high: float) -> Any:
    return low + (high - low) * uniform(rng.rng_state)


@_method("randrange")
def _randrange(rng: Any, *bounds: int) -> int:
    if len(bounds) > 2:
        raise ValueError("a compiled randrange takes no step")
    start = bounds[0] if len(bounds) > 1 else 0
    if bounds[-1] <= start:
        raise ValueError("empty range for randrange")
    return start + pick(rng.rng_state, bounds[-1] - start)


@_method("randint")
def _randint(rng: Any, low: int, high: int) -> Any:
    return rng.randrange(low, high + 1)


@_method("choice")
def _choice(rng: Any, choices: Any) -> Any:
    return choices[rng.randrange(len(choices))]


@_method("shuffle")
def _shuffle(rng: Any, x: Any) -> None:
    for i in range(1, len(x)):
        j = pick(rng.rng_state, i + 1)
        x[i], x[j] = x[j], x[i]


@_method("gauss")
def _gauss(rng: Any, mu: float = 0.0, sigma: float = 1.0) -> Any:
    return mu + sigma * normal(rng.rng_state)
