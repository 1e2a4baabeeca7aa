"""Exhaustive search through the states of a small form whose variables are all integers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.exact import require_enumerable
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.pool import FeasiblePool
from lehr.constrained.presolved import PresolvedModel
from lehr.run.stages import Stage

MAX_EXACT = 30

# In states times rows and variables: the size of a block, and the most that "auto" enumerates.
_BLOCK_CELLS, _SMALL_CELLS = 2**18, 2**22


def is_small(presolved: PresolvedModel) -> bool:
    return not presolved.size or _bits(presolved) <= math.log2(_SMALL_CELLS / _cells(presolved))


def _bits(presolved: PresolvedModel) -> float:
    form = presolved.form
    return float(np.log2(form.upper - form.lower + 1).sum()) if form.integer.all() else math.inf


def _cells(presolved: PresolvedModel) -> int:
    return 1 + presolved.size + len(presolved.form.low) + len(presolved.form.pairs)


class Enumeration(Heuristic):
    """It takes one turn, as long as it needs, so it is for a search that has no other heuristic."""

    fit = Fit.SPECIALIST

    def __init__(self, presolved: PresolvedModel) -> None:
        if presolved.form.binary.all():
            require_enumerable(presolved.size, MAX_EXACT)
        elif (bits := _bits(presolved)) > MAX_EXACT:
            count = "endlessly many" if bits == math.inf else f"2^{bits:.1f}"
            raise InputError(
                f"method 'exact' visits every state, so it takes at most 2^{MAX_EXACT} of them, not {count}; "
                "use method 'auto'"
            )
        self._presolved = presolved
        self._walk: _EnumerationWalk | None = None

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        if self._walk:
            return None
        self._walk = _EnumerationWalk(self._presolved, turn.top)
        return Stage([self._walk], self._walk.blocks, seconds_left)

    @property
    def bound(self) -> float:  # type: ignore[override]
        return self._walk.best if self._walk and self._walk.evaluations == self._walk.count else -math.inf


class _EnumerationWalk(Walk):
    """A step is a block of states, which are counted in mixed radix."""

    step_seconds = 0.004

    def __init__(self, presolved: PresolvedModel, top: int) -> None:
        self._lower, self._radices = presolved.form.lower, (presolved.form.upper - presolved.form.lower + 1).astype(int)
        self.count, self._visited = int(self._radices.prod()), 0
        self._block = max(_BLOCK_CELLS // _cells(presolved), 1)
        self.blocks = -(-self.count // self._block)
        self._pool = FeasiblePool(presolved, top, np.zeros((0, presolved.size)))

    @property
    def best(self) -> float:
        return self._pool.best

    @property
    def evaluations(self) -> int:
        return self._visited

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            codes = np.arange(self._visited, min(self._visited + self._block, self.count), dtype=np.uint32)
            digits = np.zeros((len(self._radices), len(codes)))
            for place, radix in enumerate(self._radices.tolist()):
                rest = codes // radix
                digits[place], codes = codes - rest * radix, rest
            self._pool.add(digits.T + self._lower)
            self._visited += len(codes)

    def found(self) -> NDArray[Any]:
        return self._pool.elites(len(self._pool.kept) if self._visited else 0)
