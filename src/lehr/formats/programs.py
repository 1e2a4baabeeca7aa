"""What the readers of models with constraints share."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from lehr.binary.constraints import Constraints
from lehr.binary.problems import Qubo
from lehr.constrained.model import INTEGER, Model
from lehr.constrained.rows import Vector
from lehr.formats.request import ProblemFile, ReadRequest

_DIMOD_NO_BOUND = 2**53 - 1


def model_file(request: ReadRequest, format: str, model: Model) -> ProblemFile:
    """The model in the sense that was asked for, and as a `Qubo` if it is one."""
    if not model.size:
        raise request.source.error("there are no variables in this file")
    if request.maximize is not None:
        model.maximize = bool(request.maximize)
    problem: Model | Qubo = model
    rows = model.constraints
    if rows.plain and not model.sets and ((model.integrality == INTEGER) & (model.low == 0) & (model.high == 1)).all():
        plain = Constraints(rows.matrix, rows.low, rows.high, rows.names, rows.tolerance)
        Q = model.quadratic + sparse.diags_array(model.linear)
        problem = Qubo(Q, model.offset, model.maximize, plain, labels=model.labels)
    return ProblemFile(problem, request.source.name, format, request.notes)


def open_ended(low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """Bounds without those that dimod gives an integer that has none."""
    return np.where(low == -_DIMOD_NO_BOUND, -np.inf, low), np.where(high == _DIMOD_NO_BOUND, np.inf, high)


def distinct_names(given: Sequence[str]) -> list[Hashable]:
    """Constraints with no name, or a shared one, are told apart by their number from 1."""
    uses = Counter(given)
    return [name if name and uses[name] == 1 else f"{name}#{row}" for row, name in enumerate(given, 1)]
