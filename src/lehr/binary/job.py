"""Everything that a method for binary problems is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import Encoding
from lehr.binary.problems import MaxCut
from lehr.binary.replicas import Replicas
from lehr.numerics.schedules import Schedule
from lehr.run.budget import Budget


@dataclass(frozen=True)
class Job:
    """One call's problem and checked options.

    Attributes:
        start: States of the encoding's model to begin from, a row each.
        top: How many of the best distinct solutions to report; 0 for none.
    """

    encoding: Encoding
    budget: Budget
    seed: int
    schedule: Schedule = field(default_factory=Schedule)
    start: NDArray[np.bool_] | None = None
    top: int = 0

    @property
    def mirrored(self) -> bool:
        """Whether a state and its opposite are one solution, as the two sides of a cut are."""
        return isinstance(self.encoding.problem, MaxCut) and self.encoding.model.size == self.encoding.problem.size

    def starts(self, batches: Sequence[Replicas]) -> list[NDArray[np.bool_] | None]:
        """The start of each batch. Runs take the given states in turn, from the lowest energy up."""
        if self.start is None or len(self.start) == 1:
            return [self.start] * len(batches)
        ranked = self.start[np.argsort([self.encoding.model.energy(state) for state in self.start], kind="stable")]
        runs = [batch.runs for batch in batches]
        return list(np.split(ranked[np.arange(sum(runs)) % len(ranked)], np.cumsum(runs)[:-1]))
