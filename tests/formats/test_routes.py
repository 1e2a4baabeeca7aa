"""Saved routes."""

from types import SimpleNamespace

import numpy as np
import pytest

from lehr import InputError
from lehr.cli.inputs import open_problem
from lehr.formats.source import Source

PROBLEMS = {
    "ids": "EDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 0\n3 3 4\n4 0 4\nFIXED_EDGES_SECTION\n1 3\n-1\n",
    "names": 'name,x,y\nNew York,0,0\n"Paris, TX",3,0\nKöln,3,4\nMexico City,0,4\n',
    "odd names": 'name,x,y\n=1+1,0,0\n"a\nb",3,0\n#1; x,3,4\n,0,4\n',
    "one-letter names": "name,x,y\nX,0,0\nY,3,0\nZ,3,4\nW,0,4\n",
    "repeated names": "name;lat;lon\nShop;0,1;0\nShop;3;0\nShop;3;4\nHome;3;4\n",
    "shuffled ids": "id,x,y\n4,0,0\n1,3,0\n2,3,4\n3,0,4\n",
    "no names": f"x,y\n{0.1 + 0.2},0\n3,0\n3,4\n0,4\n",
    "no header": "Aa 0 0\nBb 3 0\nCc 3 4\nDd 0 4\n",
    "bare": "0 0\n3 0\n3 4\n0 4\n",
    "own columns": "Wer;Ost;Nord\nAa;0;0\nBb;3;0\nCc;3;4\nDd;0;4\n",
    "matrix": ",Aa,Bb b,Cc,Dd\nAa,0,1,2,3\nBb b,1,0,1,1\nCc,1,1,0,1\nDd,1,1,1,0\n",
}
OPTIONS = {
    "no header": {"format": "places"},
    "bare": {"format": "places"},
    "own columns": {"columns": {"x": "Ost", "y": "Nord"}},
    "matrix": {"format": "distances"},
}
ORDER = [1, 3, 0, 2]


@pytest.fixture
def reading(tmp_path):
    def save_and_load(name, text=None, **options):
        (tmp_path / "problem").write_bytes((text or PROBLEMS[name]).encode())
        return open_problem(tmp_path / "problem", **OPTIONS.get(name, {}), **options)

    return save_and_load


def route(reading, saved):
    return reading.read_solution(Source("saved", saved if isinstance(saved, bytes) else saved.encode())).tolist()


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("out", ["r.tour", "r.csv", "r.xlsx", "-", None])
def test_whatever_is_written_is_read_back(reading, name, out):
    if out == "r.xlsx":
        pytest.importorskip("python_calamine")
    found, result = reading(name), SimpleNamespace(solution=np.array(ORDER), value=1)
    assert route(found, found.solution_file(result, out) if out else found.solution_line(result)) == ORDER


def test_the_form_of_a_tour_file(reading):
    saved = reading("ids").solution_file(SimpleNamespace(solution=np.array(ORDER), value=16), "r.tour").decode()
    header = "NAME : problem\nCOMMENT : Tour of length 16\nTYPE : TOUR\nDIMENSION : 4\n"
    assert saved == header + "TOUR_SECTION\n2\n4\n1\n3\n-1\nEOF\n"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("ids", "TOUR_SECTION\n2 4\n 1 3 -1\n-1\n EOF"),
        ("ids", "tour_section\n2\n4\n1\n3\n"),
        ("ids", "2 4 1 3 2"),
        ("ids", "2 4 1 3 -1"),
        ("ids", "[1, 3, 0, 2]"),
        ("ids", "# best\ncity\n2.0\n4.0\n1.0\n3.0\n"),
        ("ids", "2-4-1-3"),
        ("ids", '{"solution": [1, 3, 0, 2]}'),
        ("ids", '{"solution": [0, 1, 2, 3], "labels": [2, 4, 1, 3]}'),
        ("names", "Paris, TX\r\nMexico City\r\nNew York\r\nKöln\r\n".encode("cp1252")),
        ("names", 'name\n"Paris, TX"\nmexico city\nNEW YORK\nKöln\n'),
        ("names", "Paris, TX; Mexico City; New York; Köln"),
        ("names", '["Paris, TX", "Mexico City", "New York", "K\\u00f6ln"]'),
        ("names", "['Paris, TX', 'Mexico City', 'New York', 'Köln']"),
        ("names", "2,4,1,3"),
        ("names", "Stop;Name\n1;Paris, TX\n2;Mexico City\n3;New York\n4;Köln\n"),
        ("names", "y,x\n0,3\n4,0\n0,0\n4,3\n"),
        ("one-letter names", "Y, W\nX, Z\n"),
        ("bare", "2 4\n1 3\n"),
    ],
)
def test_forms_that_people_have(reading, name, saved):
    assert route(reading(name), saved) == ORDER


@pytest.mark.parametrize(
    ("name", "saved", "message"),
    [
        ("ids", "2 1 3", "leaves out city 4"),
        ("ids", "2 1 3 3", "visits city 3 more than once"),
        ("ids", "1 2 3 4", "lacks the fixed edge from city 1 to city 3"),
        ("ids", "2\n4\n1\n5", "line 4: there is no city '5'; their numbers run from 1 to 4"),
        ("ids", "", "lists no cities"),
        ("ids", "DIMENSION: 5\nTOUR_SECTION\n1 2 3 4 5", "line 1: DIMENSION is 5, but the problem has 4"),
        ("ids", "TOUR_SECTION\n2 4 1 3 -1 1 3 2 4 -1", "several tours"),
        ("ids", PROBLEMS["ids"], "holds no tour"),
        ("ids", '{"solution": [1, 2, 3, 4]}', "from 0 to 3"),
        ("names", "New York\nKoln\nMexico City\nParis, TX", "line 2: there is no city 'Koln'; did you mean 'Köln'"),
        ("names", "name,x,y\nKöln,3,4\nNew York,0,0\n", "leaves out city 'Paris, TX'"),
        ("repeated names", "Shop\nShop\nShop\nHome", "several cities are called 'Shop'"),
        ("no names", "x,y\n3,0\n3,5\n", "line 3: the problem has no such place"),
        ("no names", "x,height\n3,0\n3,5\n", "cannot be told without the columns 'x', 'y'"),
    ],
)
def test_what_is_wrong_is_said(reading, name, saved, message):
    with pytest.raises(InputError, match=f"saved[,:] .*{message}"):
        route(reading(name), saved)


def test_identical_rows_do_not_displace_the_ends_of_a_path(reading):
    found = reading("twins", "x,y\n0,0\n0,0\n0,0\n1,1\n", closed=False, first=3, last=1)
    assert route(found, "x,y\n0,0\n1,1\n0,0\n0,0\n") == [2, 3, 1, 0]
