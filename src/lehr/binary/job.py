"""Everything that a method for binary problems is given."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import Encoding
from lehr.run.budget import Budget
from lehr.run.schedules import Schedule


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
