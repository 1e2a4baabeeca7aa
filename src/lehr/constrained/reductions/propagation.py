"""Bound propagation: the bounds on variables that the hard rows imply."""

import math

import numpy as np

from lehr.binary.constraints import Constraints
from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.terms import Mask
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import kernel

# Bounds can creep for ever, so a large model gets this many passes, and a small one this many entries.
_PASSES, _ENTRIES = 12, 200_000
_ROUNDING = 1e-12
# A real's bound moves only by this share of its range or more, and only if rounding leaves it this certain.
_LEAST_GAIN, _CERTAINTY = 0.01, 1e-8
_LARGEST_BOUND = 1e12


def implied_bounds(draft: Draft) -> tuple[Vector, Vector]:
    """Bounds that every feasible state keeps. The draft is left as it is."""
    lower, upper, terms = draft.lower.copy(), draft.upper.copy(), draft.terms
    least, most = draft.product_activities(lower, upper)
    low = np.where(np.isinf(draft.under), draft.low, -np.inf) - most
    high = np.where(np.isinf(draft.over), draft.high, np.inf) - least
    passes = _PASSES + _ENTRIES // (terms.size + draft.height + 1000)
    rows = draft.starts, terms.columns, terms.values, low, high, draft.tolerance
    if not _propagate(*rows, lower, upper, draft.integer, passes):
        raise InfeasibleError
    return lower, upper


def tightened(rows: Constraints, lower: Vector, upper: Vector, integer: Mask) -> tuple[Vector, Vector]:
    """The bounds that some linear rows imply. If they contradict each other, those reached by then."""
    lower, upper, matrix = lower.copy(), upper.copy(), rows.matrix
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    _propagate(*entries, rows.low, rows.high, rows.tolerance, lower, upper, integer, _PASSES)
    return lower, upper


@kernel
def _propagate(
    starts: Indices,
    columns: Indices,
    values: Vector,
    low: Vector,
    high: Vector,
    tolerance: Vector,
    lower: Vector,
    upper: Vector,
    integer: Mask,
    passes: int,
) -> bool:
    """Narrow `lower` and `upper` in place. Returns false if some row cannot hold."""
    sides = 2 * len(low)
    for sweep in range(passes):
        changed = False
        for place in range(sides):
            # Going both ways in turn follows a chain of rows quickly, in whichever order it was written.
            side = sides - 1 - place if sweep & 1 else place
            row, sign = side >> 1, -1.0 if side & 1 else 1.0
            limit = -low[row] if side & 1 else high[row]
            if limit == math.inf:
                continue
            least, size, widest, endless = 0.0, abs(limit), 0.0, 0
            for entry in range(starts[row], starts[row + 1]):
                weight, variable = sign * values[entry], columns[entry]
                term = weight * (lower[variable] if weight > 0 else upper[variable])
                span = abs(weight) * (upper[variable] - lower[variable])
                widest = span if span > widest else widest
                if term == -math.inf:
                    endless += 1
                else:
                    least += term
                    size += abs(term)
            allowance = tolerance[row] + _ROUNDING * size
            if endless == 0 and least > limit + allowance:
                return False
            if endless > 1 or widest <= limit - least:
                continue
            for entry in range(starts[row], starts[row + 1]):
                weight, variable = sign * values[entry], columns[entry]
                # In terms of the variable or of its negative, whichever has a positive weight.
                near, far = (lower[variable], upper[variable]) if weight > 0 else (-upper[variable], -lower[variable])
                if endless and near != -math.inf:
                    continue
                bound = (limit - least + (0.0 if endless else abs(weight) * near)) / abs(weight)
                if integer[variable]:
                    bound = np.floor(bound + allowance / abs(weight))
                else:
                    scale = far - near if near > -math.inf else 1 + abs(far)
                    uncertain = _ROUNDING * size > _CERTAINTY * abs(weight) * (1 + abs(bound))
                    if uncertain or (far < math.inf and far - bound < _LEAST_GAIN * scale):
                        continue
                bound = near if bound < near else bound
                if bound < far and abs(bound) < _LARGEST_BOUND:
                    changed = True
                    if weight > 0:
                        upper[variable] = bound
                    else:
                        lower[variable] = -bound
        if not changed:
            break
    return True
