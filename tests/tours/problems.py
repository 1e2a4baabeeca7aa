"""Tours of every kind, and what plain Python makes of them."""

import itertools

import numpy as np

import lehr

KINDS = ("plane", "rounded", "space", "manhattan", "globe", "symmetric", "asymmetric", "ties", "negative")
SHAPES = ("closed", "open", "from", "to", "between", "fixed", "fixed path")


def random_tsp(size, seed, kind="plane", shape="closed"):
    generator = np.random.default_rng(seed)
    order = generator.permutation(size).tolist()
    options = {"closed": shape in ("closed", "fixed")}
    if shape in ("from", "between", "fixed path"):
        options["first"] = order[0]
    if shape in ("to", "between"):
        options["last"] = order[-1]
    if shape.startswith("fixed"):
        options["fixed_edges"] = [edge for edge in itertools.pairwise(order) if generator.random() < 0.3]
    metrics = {"plane": "euclidean", "rounded": "EUC_2D", "space": "euclidean", "globe": "geographic"}
    if kind in (*metrics, "manhattan"):
        points = generator.uniform(-80, 80, (size, 5 if kind == "space" else 2))
        return lehr.Tsp(points, metric=metrics.get(kind, kind), **options)
    matrix = generator.integers(3, size=(size, size)) if kind == "ties" else generator.random((size, size))
    matrix = matrix if kind == "asymmetric" else matrix + matrix.T
    return lehr.Tsp.from_matrix(matrix - (kind == "negative"), **options)


def matrix_of(problem):
    a, b = np.indices((problem.size, problem.size)).reshape(2, -1)
    return problem.geometry.between(a, b).reshape(problem.size, -1) * problem.geometry.unit


def by_enumeration(problem):
    matrix, best = matrix_of(problem).tolist(), np.inf
    for order in itertools.permutations(range(problem.size)):
        legs = list(itertools.pairwise(order + order[:1] * problem.closed))
        edges = {*legs, *((b, a) for a, b in legs if problem.symmetric)}
        ends_fit = problem.closed or (problem.first in (None, order[0]) and problem.last in (None, order[-1]))
        if ends_fit and all((a, b) in edges for a, b in problem.fixed_edges.tolist()):
            best = min(best, sum(matrix[a][b] for a, b in legs))
    return best


def scattered(scale=1.0):
    return lehr.Tsp(np.random.default_rng(0).random((500, 2)) * scale)


def one_way_path(scale=1.0):
    matrix = np.random.default_rng(0).random((400, 400)) * scale
    return lehr.Tsp.from_matrix(matrix, closed=False, first=3, fixed_edges=[(5, 9)])


def few_cities(scale=1.0):
    return lehr.Tsp(np.random.default_rng(0).random((13, 2)) * scale)


def tiny():
    return [(lehr.Tsp([]), 0), (lehr.Tsp([(1, 2)]), 0), (lehr.Tsp([(0, 0), (3, 4)]), 10)]
