"""Slow, obvious versions of the drawing kernels."""

import itertools

import numpy as np


def length(line):
    return np.hypot(*np.diff(line, axis=0).T).sum()


def meetings(line):
    """Every pair of segments that share a point, other than the joint of successive ones. Exact for whole numbers."""
    line = [complex(x, y) for x, y in np.asarray(line).tolist()]
    segments = list(itertools.pairwise(line))
    return [
        (i, j)
        for (i, (a, b)), (j, (c, d)) in itertools.combinations(enumerate(segments), 2)
        if _on(a, c, d)
        or _on(d, a, b)
        or (j > i + 1 and (_on(b, c, d) or _on(c, a, b) or (_straddle(a, b, c, d) and _straddle(c, d, a, b))))
    ]


def _on(point, start, end):
    product = (start - point).conjugate() * (end - point)
    return product.imag == 0 and product.real <= 0


def _straddle(a, b, start, end):
    direction = (end - start).conjugate()
    return (direction * (a - start)).imag * (direction * (b - start)).imag < 0


def centroids(points, weight, fineness=8):
    """Give every small part of every pixel to its nearest point."""
    fine = np.kron(weight, np.ones((fineness, fineness)))
    y, x = (np.indices(fine.shape).reshape(2, -1) + 0.5) / fineness
    nearest = np.hypot(x[:, None] - points[:, 0], y[:, None] - points[:, 1]).argmin(axis=1)
    mass, *moments = (np.bincount(nearest, fine.ravel() * factor) for factor in (1, x, y))
    return np.transpose(moments) / mass[:, None]
