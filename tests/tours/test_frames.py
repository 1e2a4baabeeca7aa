"""Data frames are read as their files are, and a matrix is not taken for points."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import lehr

A, B, NAMES = [48.1, 52.5, 50.9, 53.6], [11.6, 13.4, 6.9, 10.0], ["Ulm", "Bonn", "Kiel", "Jena"]
MINUTES = pd.DataFrame(np.arange(16).reshape(4, 4) ** 2 * (1 - np.eye(4)), NAMES, NAMES)


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [7, 3, 9, 1], "x": A, "y": B},
        {"Y": B, "demand": [1, 2, 3, 4], "X": A, "City": NAMES},
        {"stop": NAMES, "Longitude": B, "Latitude": A},
        {"id": [7, 3, 9, 1], "centroid_lon": B, "centroid_lat": A},
        {"name": NAMES, "lat_wgs84": A, "lng_wgs84": B},
        {"name": NAMES, "POINT_X": A, "POINT_Y": B},
    ],
)
def test_a_frame_of_places_is_its_file(tmp_path, columns):
    frame = pd.DataFrame(columns)
    frame.to_csv(path := tmp_path / "places.csv", index=False)
    problem, saved = lehr.Tsp(frame), lehr.read(path)
    assert problem.points.tolist() == saved.points.tolist() == np.c_[A, B].tolist()
    assert (problem.metric, list(problem.labels)) == (saved.metric, list(saved.labels))
    assert problem.geographic == any("lat" in name.lower() for name in columns)


def test_other_names_are_all_coordinates_but_ids():
    problem = lehr.Tsp(pd.DataFrame({"Unnamed: 0": range(4), "id": [7, 3, 9, 1], "pc1": A, "pc2": B}))
    assert (problem.points.tolist(), problem.labels) == (np.c_[A, B].tolist(), [7, 3, 9, 1])


def test_one_of_several_pairs_must_be_chosen(tmp_path):
    frame = pd.DataFrame({"start_lat": B, "start_lng": A, "end_lat": A, "end_lng": B})
    frame.to_csv(path := tmp_path / "trips.csv", index=False)
    with pytest.raises(lehr.InputError, match="several sets of coordinates"):
        lehr.Tsp(frame)
    with pytest.raises(lehr.InputError, match="--column latitude=start_lat or --column latitude=end_lat"):
        lehr.read(path)
    assert lehr.read(path, columns={"lat": "end_lat"}).points.tolist() == np.c_[A, B].tolist()


@pytest.mark.parametrize(
    ("columns", "metric", "message"),
    [
        ({"x": A, "y": B}, "geographic", "either order"),
        ({"lat": A, "east": B}, None, "is missing"),
        ({"from": [0, 1], "to": [1, 0], "km": [4, 5]}, None, "pairs of cities"),
    ],
)
def test_a_frame_in_doubt_is_refused(columns, metric, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Tsp(pd.DataFrame(columns), metric=metric)


@pytest.mark.parametrize(
    "matrix",
    [cdist(np.c_[A, B], np.c_[A, B]), MINUTES, MINUTES.to_numpy().tolist(), np.random.default_rng(0).random((12, 12))],
)
def test_a_matrix_is_points_only_if_the_metric_says_so(matrix):
    with pytest.raises(lehr.InputError, match="from_matrix"):
        lehr.Tsp(matrix)
    assert lehr.Tsp(matrix, metric="euclidean").points.shape == np.shape(matrix)


@pytest.mark.parametrize(
    "frame",
    [
        pd.read_csv(io.StringIO(MINUTES.iloc[:, ::-1].to_csv())),
        MINUTES.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}"),
        MINUTES.reset_index(drop=True),
    ],
)
def test_a_frame_of_distances_is_matched_by_name(frame):
    problem = lehr.Tsp.from_matrix(frame)
    assert (problem.matrix.tolist(), problem.labels) == (MINUTES.to_numpy().tolist(), NAMES)


def test_numbered_margins_are_matched_after_a_trip_through_csv():
    frame = pd.DataFrame(MINUTES.to_numpy()).iloc[:, ::-1]
    for options in {}, {"index_col": 0}:
        problem = lehr.Tsp.from_matrix(pd.read_csv(io.StringIO(frame.to_csv()), **options))
        assert problem.matrix.tolist() == MINUTES.to_numpy().tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (MINUTES.rename(index={"Kiel": "Köln"}), "'Köln' has no column"),
        (MINUTES.reset_index(drop=True).iloc[::-1], "no column of its own"),
        (pd.DataFrame({"id": [1, 2, 3], "x": A[:3], "y": B[:3]}), "columns of coordinates"),
    ],
)
def test_a_frame_that_is_no_matrix_is_refused(frame, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Tsp.from_matrix(frame)


def test_axes_as_rows_and_a_column_of_city_numbers_are_not_taken_for_points():
    xs, ys = np.random.default_rng(0).random((2, 12))
    for points, remedy in ((xs, ys), "transpose"), (np.c_[1:13, xs, ys], "drop it"):
        with pytest.raises(lehr.InputError, match=remedy):
            lehr.Tsp(points)
        assert lehr.Tsp(points, metric="euclidean").size == len(points)
