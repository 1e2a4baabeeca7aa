"""Random choices in the kernels of walks."""

from typing import Any

from lehr.jit.decorators import inline
from lehr.numerics.random import below, next_word


@inline
def draw(counters: Any, bound: int) -> int:
    """A whole number from 0 up to `bound`, from the stream that a record keeps as its `word`."""
    counters["word"] = next_word(counters["word"])
    return below(counters["word"], bound)  # type: ignore[no-any-return]
