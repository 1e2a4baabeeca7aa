"""A glance, of a few microseconds, at whether a problem may have constraints baked in as penalties."""

import numpy as np

from lehr.binary.problems import Ising, Qubo

# Up to this size "auto" enumerates.
_SMALL = 26
_SAMPLE, _ROWS = 256, 4
_MOSTLY = 0.65


def may_have_penalties(problem: object) -> bool:
    """Penalties repel: their couplings either outnumber those that attract, or tower over them.

    They also bring fields, unless half of all variables are to be on, and then all pairs repel alike.
    """
    if not isinstance(problem, Qubo | Ising) or (size := problem.size) <= _SMALL:
        return False
    couplings = problem.quadratic.data
    if not len(couplings) or (isinstance(problem, Qubo) and problem.constraints is not None):
        return False
    sample, head = couplings[:: len(couplings) // _SAMPLE | 1], couplings[: problem.quadratic.indptr[_ROWS] + _SAMPLE]
    if problem.maximize:
        sample, head = -sample, -head
    if np.count_nonzero(sample > 0) < _MOSTLY * len(sample) and head[head.argmax()] < -2 * head[head.argmin()]:
        return False
    if np.count_nonzero(problem.spin_terms()[0][:: size // _SAMPLE | 1]):
        return True
    return len(couplings) > size * size / 4 and bool(sample.mean() > _MOSTLY * sample.max())
