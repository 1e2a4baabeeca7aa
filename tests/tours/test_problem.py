import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import lehr
from tests.tours.problems import matrix_of

SQUARE = [(0, 0), (0, 3), (4, 3), (4, 0)]


@pytest.mark.parametrize("dimensions", [1, 2, 3, 7])
@pytest.mark.parametrize(("metric", "name"), [("euclidean",) * 2, ("manhattan", "cityblock"), ("chebyshev",) * 2])
def test_distances_agree_with_scipy(metric, name, dimensions):
    points = np.random.default_rng(0).normal(size=(20, dimensions)) * 1000
    assert matrix_of(lehr.Tsp(points, metric=metric)) == pytest.approx(cdist(points, points, name), rel=1e-14)


def test_geographic_distances_are_great_circles_in_kilometres():
    points = [(0, 0), (0, 90), (90, 17), (0, 180), (0, -179), (0, 179)]
    distances = matrix_of(lehr.Tsp(points, metric="geographic")) / (6371.0088 * math.pi / 180)
    assert [*distances[0, 1:4], distances[4, 5]] == pytest.approx([90, 90, 180, 2])


@pytest.mark.parametrize(
    ("metric", "far", "length"),
    [
        ("EUC_2D", (0, 2.5), 3),
        ("EUC_2D", (1, 1), 1),
        ("CEIL_2D", (1, 1), 2),
        ("CEIL_2D", (3, 4), 5),
        ("ATT", (3, 9), 3),
    ],
)
def test_tsplib_rounds_halves_up_and_keeps_whole_numbers(metric, far, length):
    value = lehr.Tsp([(0, 0), far], metric=metric, closed=False).evaluate([0, 1])
    assert (value, type(value)) == (length, int)


def test_a_length_is_exact_and_the_same_from_every_city():
    matrix = np.full((3, 3), 2**52 + 1)
    assert lehr.Tsp.from_matrix(matrix).evaluate([0, 1, 2]) == 3 * (2**52 + 1)
    problem, order = lehr.Tsp(np.random.default_rng(0).random((200, 2))), np.arange(200)
    assert len({problem.evaluate(np.roll(order, k)[::way]) for k in range(20) for way in (1, -1)}) == 1


def test_paths_directions_and_diagonals():
    matrix = [[math.inf, 1, 10], [20, math.nan, 2], [3, 30, 1e9]]
    assert lehr.Tsp.from_matrix(matrix).evaluate([0, 1, 2]) == 6
    assert lehr.Tsp.from_matrix(matrix).evaluate([0, 2, 1, 0]) == 60
    assert lehr.Tsp.from_matrix(matrix, closed=False).evaluate([2, 1, 0]) == 50


def test_input_is_copied_and_a_problem_pickles():
    points, matrix = np.array(SQUARE, float), cdist(SQUARE, SQUARE)
    problems = lehr.Tsp(points), lehr.Tsp.from_matrix(matrix)
    points[:], matrix[:] = 0, 0
    assert [lehr.solve(pickle.loads(pickle.dumps(problem))).value for problem in problems] == [14, 14]


def test_a_data_frame_names_its_cities_and_its_columns_follow_its_rows():
    frame = pd.DataFrame([[0, 1, 9], [9, 0, 1], [1, 9, 0]], index=list("abc"), columns=list("abc"))
    result = lehr.solve(lehr.Tsp.from_matrix(frame[["c", "a", "b"]]))
    assert (result.value, result.route, result.as_dict()) == (3, ["a", "b", "c"], {"a": 0, "b": 1, "c": 2})
    with pytest.raises(lehr.InputError, match="share a label"):
        lehr.solve(lehr.Tsp(SQUARE, labels=list("aabc"))).as_dict()


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([(0, 0), (1, math.nan)], {}, "row 1, column 1 of points is nan"),
        ([(0, 0), (math.inf, 1)], {}, "row 1, column 0 of points is inf"),
        ([(0, 0), (1,)], {}, "rows of equal length"),
        ([1, 2, 3], {}, r"a row of coordinates for each city, not the shape \(3,\)"),
        ([("a", "b")], {}, "must hold real numbers"),
        (SQUARE, {"metric": "haversine"}, "metric must be one of"),
        ([(0, 0, 0)], {"metric": "geographic"}, "needs 2 numbers for each point, not 3"),
        ([(10, 50), (120, 30)], {"metric": "geographic"}, "point 1 has the latitude 120"),
        (SQUARE, {"first": 4}, "first must be a whole number from 0 to 3"),
        (SQUARE, {"last": 1}, "closed=False"),
        (SQUARE, {"closed": False, "first": 1, "last": 1}, "away from its first"),
        (SQUARE, {"labels": ["a"]}, "a name for each of the 4"),
        (SQUARE, {"fixed_edges": (0, 1)}, "list of pairs"),
        (SQUARE, {"fixed_edges": [(0, 4)]}, "4, which is not one of the 4 cities"),
        (SQUARE, {"fixed_edges": [(1, 1)]}, "to itself"),
        (SQUARE, {"fixed_edges": [(0, 1), (0, 2), (3, 0)]}, "city 0 has 3 fixed edges"),
        (SQUARE, {"fixed_edges": [(0, 1), (1, 2), (2, 0)]}, "close a ring"),
        (SQUARE, {"fixed_edges": [(0, 1), (1, 2)], "closed": False, "first": 1}, "do not let the path stop there"),
        (SQUARE, {"fixed_edges": [(0, 1)], "closed": False, "first": 0, "last": 1}, "leave other cities out"),
    ],
)
def test_bad_points_and_constraints_are_named(points, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Tsp(points, **options)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((3, 2)), {}, "must be square"),
        (pd.Series([1, 2]), {}, "must be square"),
        ([[0, math.nan], [1, 0]], {}, "row 0, column 1 of the matrix is nan"),
        ([[0, 1], [math.inf, 0]], {}, "row 1, column 0 of the matrix is inf"),
        (sparse.eye(3), {}, "sparse"),
        (np.broadcast_to(1, (40_000, 40_000)), {}, "the limit is 30,000"),
        (np.ones((3, 3)), {"points": SQUARE}, "4 points for a matrix of 3"),
        (np.tri(3), {"fixed_edges": [(0, 1), (0, 2)]}, "two fixed edges leave city 0"),
        (np.tri(3), {"fixed_edges": [(0, 1), (2, 1)]}, "two fixed edges enter city 1"),
        (np.tri(3), {"fixed_edges": [(0, 1)], "closed": False, "first": 1}, "do not let the path stop there"),
    ],
)
def test_bad_matrices_are_named(matrix, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Tsp.from_matrix(matrix, **options)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([0, 1, 1, 3], "visits city 'b' more than once"),
        ([0, 1, 2], "leaves out city 'd'"),
        ([1, 2, 3, 4], "numbered from 0"),
        ([0, 1.5, 2, 3], "1.5"),
        ([1, 0, 2, 3], "must begin at city 'a', not 'b'"),
        ([0, 1, 3, 2], "lacks the fixed edge from city 'b' to city 'c'"),
    ],
)
def test_bad_orders_are_named(order, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Tsp(SQUARE, closed=False, first=0, fixed_edges=[(1, 2)], labels=list("abcd")).evaluate(order)
