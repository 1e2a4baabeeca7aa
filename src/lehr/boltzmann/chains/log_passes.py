"""The forward-backward algorithm in logarithms: slower, and right however far the probabilities drift apart."""

import math

from lehr.boltzmann.chains.passes import Array
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum

# A term this far below the largest is lost to rounding.
_NEGLIGIBLE = -40.0


@inline
def _log_dot(left: Array, right: Array) -> float:
    """log Σ exp(left + right)."""
    top, total = -math.inf, 0.0
    for i in range(len(right)):
        top = maximum(top, left[i] + right[i])
    for i in range(len(right)):
        gap = left[i] + right[i] - top
        if gap > _NEGLIGIBLE:
            total += math.exp(gap) if gap else 1.0
    return top + math.log(total) if total > 1 else top


@kernel
def forward(
    arrivals: Array, emissions: Array, zeros: Array, kinds: Array, codes: Array, alpha: Array, totals: Array
) -> None:
    """Each row of `alpha` is normalised. After an impossible step, whose total is −∞, the pass begins anew."""
    size = len(zeros)
    for t in range(len(codes)):
        for j in range(size):
            alpha[t + 1, j] = _log_dot(alpha[t], arrivals[kinds[t], j]) + emissions[codes[t], j]
        totals[t + 1] = total = _log_dot(alpha[t + 1], zeros)
        for j in range(size):
            alpha[t + 1, j] = alpha[t + 1, j] - total if total > -math.inf else -math.log(size)


@kernel
def backward(
    links: Array,
    emissions: Array,
    kinds: Array,
    codes: Array,
    endings: Array,
    alpha: Array,
    totals: Array,
    beta: Array,
    pairs: Array,
    emitted: Array,
) -> None:
    """As `passes.backward`, but `pairs` gains the counts themselves."""
    size = links.shape[1]
    for t in range(len(codes) - 1, -1, -1):
        kind, code = kinds[t], codes[t]
        for j in range(size):
            ahead = beta[0, j]
            if endings[t]:
                ending = math.log(endings[t])
                ahead = maximum(ahead, ending) + math.log1p(math.exp(-abs(ahead - ending)))
            exponent = alpha[t + 1, j] + ahead
            alpha[t + 1, j] = posterior = math.exp(exponent) if exponent > -700 else 0.0
            emitted[code, j] += posterior
            beta[1, j] = ahead + emissions[code, j] - totals[t + 1]
        for i in range(size):
            beta[0, i] = _log_dot(beta[1], links[kind, i])
            if len(pairs) and alpha[t, i] + beta[0, i] > _NEGLIGIBLE:
                for j in range(size):
                    exponent = alpha[t, i] + links[kind, i, j] + beta[1, j]
                    if exponent > _NEGLIGIBLE:
                        pairs[kind, i, j] += math.exp(exponent)
