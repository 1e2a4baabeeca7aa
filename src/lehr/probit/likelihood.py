"""The log posterior of probit regression and its gradient, in vector code and in one pass over the rows.

With t = ±z·β, Φ(−|t|) is exp(−t²/2) times a smooth ratio that falls like 1/|t|. Keeping the two apart leaves log Φ and
its derivative exact however far out t is.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.vector_math import add_lanes, decay, quotient
from lehr.jit.vectors import aligned_zeros, convert, load, multiply_add, splat, store, where
from lehr.mcmc.parameters import Floats
from lehr.mcmc.target import SOURCES

BLOCK = 16
# The ratio is (|t| + knee)⁻¹ times a polynomial in (|t| − knee) / (|t| + knee).
_KNEE, _DEGREE = 4.0, 14
# Factors are multiplied together, and their logarithm taken once in so many blocks.
_BLOCKS_PER_LOGARITHM = 16
_PEAK = 1 / math.sqrt(2 * math.pi)


class ProbitWorkspace(NamedTuple):
    """The design, each row negated where its outcome is 0, by block, column and row within the block.

    Attributes:
        padding: How many rows of zeros fill the last block.
        precisions: Those of the coefficients' normal priors.
        sums, products: One thread's scratch.
    """

    blocks: NDArray[np.float32]
    padding: int
    precisions: Floats
    series: Floats
    sums: Floats
    products: Floats


def in_blocks(signed: NDArray[Any]) -> NDArray[np.float32]:
    count, columns = signed.shape
    blocks = aligned_zeros((-(-count // BLOCK), columns, BLOCK), np.float32)
    whole = count // BLOCK
    blocks[:whole] = signed[: whole * BLOCK].reshape(whole, BLOCK, columns).transpose(0, 2, 1)
    blocks[whole:, :, : count % BLOCK] = signed[whole * BLOCK :].T
    return blocks


def new_workspace(blocks: NDArray[np.float32], count: int, precisions: Floats) -> ProbitWorkspace:
    scratch = aligned_zeros((blocks.shape[1] * BLOCK,), float), aligned_zeros((BLOCK,), float)
    return ProbitWorkspace(blocks, len(blocks) * BLOCK - count, precisions, _series(), *scratch)


@functools.cache
def _series() -> Floats:
    """The polynomial's coefficients, the highest first."""
    from scipy.special import erfcx

    def smooth(u: Floats) -> Any:
        t = _KNEE * (1 + u) / (1 - u)
        return (t + _KNEE) * erfcx(t / math.sqrt(2)) / 2

    chebyshev = np.polynomial.chebyshev
    return np.array(chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, _DEGREE))[::-1])


@inline
def log_posterior(rows: ProbitWorkspace, x: Floats, gradient: Floats, with_gradient: bool) -> Any:
    blocks, columns = rows.blocks, len(x)
    zeros = splat(0, x, BLOCK)
    ones, total = zeros + 1, rows.padding * math.log(2)
    squares, products = zeros, ones
    for column in range(columns):
        store(rows.sums, column * BLOCK, zeros)
    for block in range(len(blocks)):
        t, first = zeros, block * columns * BLOCK
        for column in range(columns):
            t = multiply_add(convert(load(blocks, first + column * BLOCK, BLOCK), x), splat(x[column], x, BLOCK), t)
        below = t < 0.0
        inverse = quotient(ones, where(below, zeros - t, t) + _KNEE)
        u, ratio = ones - inverse * (2 * _KNEE), zeros
        for power in range(_DEGREE + 1):
            ratio = multiply_add(ratio, u, splat(rows.series[power], x, BLOCK))
        ratio, exponent = ratio * inverse, t * t * -0.5
        gaussian = where(below, ones, decay(exponent))
        factor = where(below, ratio, ones - gaussian * ratio)
        squares, products = squares + where(below, exponent, zeros), products * factor
        mills_ratio = quotient(gaussian * _PEAK, factor)
        for column in range(columns):
            entries = convert(load(blocks, first + column * BLOCK, BLOCK), x)
            store(rows.sums, column * BLOCK, multiply_add(entries, mills_ratio, load(rows.sums, column * BLOCK, BLOCK)))
        if (block + 1) % _BLOCKS_PER_LOGARITHM == 0 or block + 1 == len(blocks):
            store(rows.products, 0, products)
            products = ones
            for lane in range(BLOCK):
                total += math.log(rows.products[lane])
    for column in range(columns):
        gradient[column] = add_lanes(load(rows.sums, column * BLOCK, BLOCK)) - rows.precisions[column] * x[column]
        total -= rows.precisions[column] * x[column] ** 2 / 2
    return total + add_lanes(squares)


SOURCES[ProbitWorkspace] = log_posterior
