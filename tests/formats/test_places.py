"""Tables of places, of distances and of edges."""

import io

import numpy as np
import pytest

import lehr
from lehr.formats.tables.table import write_table

POINTS = [[0, 0], [3, 0], [3, 4.5]]
NAMES = ["Aa", "Bb", "Cc"]
PLACES = "name,x,y\nAa,0,0\nBb,3,0\nCc,3,4.5\n"
BARE = "0 0\n3 0\n3 4.5\n"


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        (PLACES, {}, NAMES),
        (PLACES.encode("utf-16"), {}, NAMES),
        ("Stops on x and y\n\nY;id;Kunde;X\n0;7;Aa;0\n0;3;Bb;3\n4,5;5;Cc;3\n", {}, [7, 3, 5]),
        ("size,customer,x_coord,y_coord\n1,Aa,0,0\n1,Bb,3,0\n2,Cc,3,4.5\n", {}, NAMES),
        (",x,y\n0,0,0\n1,3,0\n2,3,4.5\n", {}, [1, 2, 3]),
        ("name,id,x,y\n,5.0,0,0\n,6.0,3,0\n,7.0,3,4.5\n", {}, [5, 6, 7]),
        ("x y\n" + BARE, {}, [1, 2, 3]),
        ("id,x,y\n07,0,0\n7,3,0\n7,3,4.5\n", {}, ["07", "7", "7"]),
        (PLACES.replace("name,x,y", "Ort,Ost,Nord"), {"columns": {"x": "ost", "y": "Nord"}}, NAMES),
        ("who,name,x,up\nAa,k,0,0\nBb,k,3,0\nCc,k,3,4.5\n", {"columns": {"y": "up", "name": "who"}}, NAMES),
        ("x,y,lat,lon\n0,0,1,1\n3,0,1,1\n3,4.5,1,1\n", {"columns": {"x": "x"}}, [1, 2, 3]),
        (BARE, {"format": "places"}, [1, 2, 3]),
        ("# made today\n" + BARE.replace(" ", ";").replace(".", ","), {"format": "places"}, [1, 2, 3]),
        (PLACES.partition("\n")[2], {}, NAMES),
        ("7 0 0\n8 3 0\n9 3 4.5\n", {"columns": {"name": 1, "x": 2, "y": 3}}, [7, 8, 9]),
    ],
)
def test_forms_of_places(read, text, options, labels):
    problem = read(text, **options)
    assert (problem.points.tolist(), list(problem.labels), problem.metric) == (POINTS, labels, "euclidean")


def test_a_workbook_and_a_third_axis(read):
    pytest.importorskip("python_calamine")
    assert read(write_table([["x", "y", "z"], [0, 0, 0], [2, 3, 6]], ".xlsx")).evaluate([0, 1]) == 14


@pytest.mark.parametrize("header", ["lng;lat", "Longitude (°E);Latitude (°N)", "LON_DEG;LAT_DEG"])
def test_degrees_are_read_by_name_and_never_as_thousands(read, header):
    problem = read(f"{header}\n13,405;52,520\n-9,139;38,722\n")
    assert (problem.geographic, problem.points.tolist()) == (True, [[52.52, 13.405], [38.722, -9.139]])


def test_ends_go_by_name_in_any_letter_case_or_by_number(read):
    problem = read(PLACES, closed=False, first="cc", last=1)
    assert (problem.first, problem.last) == (2, 0)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("name,lat\nAa,1\nBb,2\n", {}, "no column for longitude: the header on line 1 has 'name', 'lat'; name it"),
        (PLACES.replace(",y", ",height"), {}, "no column for y"),
        ("id,x\n1,2\n2,5\n", {}, "no column for y"),
        (PLACES.replace("x,y", "Ost,Nord"), {}, "no columns for x and y, or latitude and longitude"),
        (",Aa,Bb\nAa,0,1\nBb,1,0\n", {}, "--format distances"),
        ("x,y,lat,lon\n1,2,3,4\n", {}, "both x and y, and latitude and longitude"),
        ("lat,latitude,lon\n1,2,3\n", {}, "could both be 'latitude'"),
        ("lat,lon\n1,2\n139.7,35.7\n", {}, "line 3: column 'lat': 139.7 is not a latitude in degrees; are the two"),
        (PLACES.replace("3,0", "3,"), {}, "line 3: column 'y': an empty cell"),
        ("name,x,y\n", {}, "there are no cities"),
        ("0.5 1\n2 3\n4 5\n", {}, "if these are coordinates, give --format places"),
        ("1 0 0\n2 3 0\n", {"format": "places"}, "unclear which columns"),
        (PLACES, {"columns": {"x": "east"}}, "there is no column 'east'"),
        (PLACES, {"columns": {"width": "x"}}, "role must be one of"),
        (PLACES, {"columns": {"x": "x", "y": "x"}}, "a column of its own"),
        (PLACES, {"columns": "x"}, "columns must map"),
        (PLACES, {"first": "Bbb"}, "--first: there is no city 'Bbb'; did you mean 'Bb'"),
        (
            PLACES.replace("Cc", "Aa"),
            {"first": "Aa"},
            "several cities are called 'Aa'; use their numbers, such as 1 or 3",
        ),
        (PLACES, {"last": "Aa"}, "needs --open"),
        (PLACES, {"maximize": True}, "cannot be maximised"),
        (PLACES, {"instance": 2}, "no instance 2"),
        ("3 1\n1 2 1\n", {"closed": False}, "are for tours"),
    ],
)
def test_bad_places_are_refused(read, text, options, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 1 20\n300 0 4000\n50000 600000 0\n", [1, 2, 3]),
        ("Kilometres\n,1,20\n300,,4000\n50000,600000,\n", [1, 2, 3]),
        ("inf;1;20\n300;inf;4000\n50000;600000;inf\n", [1, 2, 3]),
        (",Aa,Bb,Cc\nAa,0,1,20\nBb,300,0,4000\nCc,50000,600000,0\n", NAMES),
        ("Kilometres\nfrom/to;Cc;Aa;BB\nAa;20;-;1,0\nBb;4000;300;x\nCc;;50000;600000\n", NAMES),
        ("Aa,Bb,Cc\n0,1,20\n300,0,4000\n50000,600000,0\n", NAMES),
        ("Aa,0,1,20\nBb,300,0,4000\nCc,50000,600000,0\n", NAMES),
        (",0,1,2\n0,0,1,20\n1,300,0,4000\n2,50000,600000,0\n", [0, 1, 2]),
        ("npy", [1, 2, 3]),
    ],
)
def test_forms_of_distances(read, text, labels):
    if text == "npy":
        np.save(file := io.BytesIO(), [[np.inf, 1, 20], [300, 0, 4000], [50000, 600000, 0]])
        text = file.getvalue()
    problem = read(text, format="distances")
    assert (list(problem.labels), problem.evaluate([0, 1, 2]), problem.evaluate([2, 1, 0])) == (labels, 54001, 600320)


@pytest.mark.parametrize("text", [",Aa,Bb,Cc\nAa\nBb,1\nCc,20,300\n", "0 \n1 0\n20 300 0\n", "0,1,20\n,0,300\n,,0\n"])
def test_one_triangle_is_mirrored(read, text):
    problem = read(text, format="distances")
    assert (problem.symmetric, problem.evaluate([0, 1, 2])) == (True, 321)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 2\n1 0 3\n", "must be square, but 2 rows of 3"),
        ("0,1\n1,0\n2,3\n", "must be square, but 3 rows of 2"),
        (",Aa,Bb\nAa,0,1\nCc,1,0\n", "line 3: column 1: 'Cc' has no column of its own"),
        ("0,1,2\n1,0,\n2,3,0\n", "line 2: column 3: the distance is missing"),
        ("0,1,2\n1,0,far\n2,3,0\n", "line 2: column 3: 'far' is not a number"),
        ("0,1,far\n1,0,2\n2,3,0\n", "line 1: column 3: 'far' is not a number"),
        ("0,1,2\nfar,0,2\n2,3,0\n", "line 2: column 1: 'far' is not a number"),
        (",1,2\n1,,5\n2,5,\n", "may be ids or entries"),
    ],
)
def test_bad_distances_are_refused(read, text, message):
    with pytest.raises(lehr.InputError, match=f"problem[,:] .*{message}"):
        read(text, format="distances")


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("weight,source,target\n0.5,1,2\n4,1,3\n", 4.5),
        ("Links\nKind;Target;Source;Weight\nroad;2;1;0,5\nrail, old;3;1;4\n", 4.5),
        (f"source,target,weight,year\n1,2,{2**55 + 1},1999\n1,3,1,2000\n", 2**55 + 2),
        (",source,target\n0,1,2\n1,1,3\n", 2),
        ("x,y,weight\n1,2,3\n1,3,4\n", 7),
        ("Edges from town to town with weight\n3 2\n1 2 3\n1 3 4\n", 7),
    ],
)
def test_edges_are_picked_by_their_columns_names(read, text, cut):
    problem = read(text)
    assert (type(problem), list(problem.labels), problem.evaluate([1, 0, 0])) == (lehr.MaxCut, [1, 2, 3], cut)


def test_a_fault_in_a_table_of_edges_keeps_its_line(read):
    with pytest.raises(lehr.InputError, match="line 4: the pair 1 2 is already on line 2"):
        read("weight,source,target\n1,1,2\n\n3,1,2\n")
