"""Random models taken apart, for each host's tests to write again in its own words."""

from typing import NamedTuple

import numpy as np
import pytest

from tests.constrained.random_models import KINDS, judged, optimum, random_model

MORE_KINDS = KINDS | {"integer sets": {"integer", "sos"}, "real sets": {"real", "sos"}}
LINEAR = "binary", "integer", "binary idioms", "mixed", "mixed idioms", "endless", "integer sets", "real sets"
QUADRATIC = "quadratic", "products", "logic", "soft", "idioms"


class Row(NamedTuple):
    body: object
    low: float
    high: float
    weight: float
    squared: bool
    when: tuple | None


def models(kind, count=8):
    return (random_model(seed, MORE_KINDS[kind]) for seed in range(count))


def bounds(model):
    return [[None if np.isinf(each) else each.item() for each in pair] for pair in np.c_[model.low, model.high]]


def objective(model, x, number=float):
    squares = model.quadratic.tocoo()
    products = (number(value) * x[i] * x[j] for value, i, j in zip(squares.data, *squares.coords, strict=True))
    return sum(products, sum(number(cost) * each for cost, each in zip(model.linear, x, strict=True))) + number(
        model.offset
    )


def rows(model, x, number=float):
    given = model.constraints
    for row, dense in enumerate(given.matrix.toarray()):
        factors = [(place,) for place in range(model.size)] + given.pairs.tolist()
        body = 0 * x[0]
        for value, (first, *second) in zip(dense, factors, strict=True):
            if value:
                body = body + (number(value) * x[first] * x[second[0]] if second else number(value) * x[first])
        when = (x[given.indicators[row]], int(given.triggers[row])) if given.indicators[row] >= 0 else None
        yield Row(body, given.low[row], given.high[row], given.weights[row].item(), given.squared[row], when)


def check(model, status, values, value):
    """`status` is "optimal", "feasible", "infeasible", "unbounded" or "unknown"."""
    best = optimum(model)
    if best is None or np.isinf(best):
        assert status in (("infeasible", "unknown") if best is None else ("unbounded",))
    else:
        feasible, worth = judged(model, values)
        assert status in ("optimal", "feasible") and feasible
        assert (worth, value) == pytest.approx((best, best), abs=1e-5)


def hidden_split(size=80):
    """Weights and a subset of them. No short search finds another subset with its total, or proves anything."""
    rng = np.random.default_rng(0)
    weights, chosen = rng.integers(1, 1000, (6, size)), rng.integers(0, 2, size)
    return weights.tolist(), (weights @ chosen).tolist(), chosen.tolist()
