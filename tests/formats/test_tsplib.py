import gzip
import itertools
import subprocess
import sys

import numpy as np
import pytest

import lehr

SQUARE = (
    "NAME: s\nTYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\n"
    "NODE_COORD_SECTION\n1 0 0\n2 30 0\n3 30 40\n4 0 40\nEOF\n"
)
SAME_SQUARE = {
    "clean": SQUARE,
    "spaced keys": SQUARE.replace(":", " :\t"),
    "no colons": SQUARE.replace(":", ""),
    "lower case": SQUARE.lower(),
    "remarks": "A title\nCOMMENT: a\nCOMMENT: NODE_COORD_SECTION\n" + SQUARE.replace("TSP", "TSP (by me)"),
    "function": SQUARE.replace("NODE", "EDGE_WEIGHT_FORMAT: FUNCTION \nDISPLAY_DATA_TYPE: COORD_DISPLAY\nNODE"),
    "no end": SQUARE.replace("\nEOF\n", ""),
    "indented end": SQUARE.replace("EOF", "\n EOF\n5 1 1"),
    "no dimension": SQUARE.replace("DIMENSION: 4\n", ""),
    "padded ids": SQUARE.replace("\n2 30", "\n0002\t3.00000e+01"),
    "shuffled ids": SQUARE.replace("1 0 0\n2 30 0", "2 30 0\n1 0 0"),
    "crlf": SQUARE.replace("\n", "\r\n"),
    "utf-16": SQUARE.encode("utf-16"),
    "windows-1252": SQUARE.replace("NAME: s", "NAME: Grötschel").encode("cp1252"),
    "gzip": gzip.compress(SQUARE.encode()),
}


def explicit(layout, size, numbers, kind="TSP", more=""):
    header = f"TYPE: {kind}\nDIMENSION: {size}\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\n"
    body = "".join(f"{number}{' ' if place % 4 else chr(10)}" for place, number in enumerate(numbers, 1))
    return f"{header}EDGE_WEIGHT_SECTION\n{body}\n{more}"


def length(matrix, order):
    return matrix[order, np.roll(order, -1)].sum()


@pytest.mark.parametrize("form", SAME_SQUARE)
def test_a_file_reads_the_same_however_it_was_typed(read, form):
    problem = read(SAME_SQUARE[form])
    assert problem.points.tolist() == [[0, 0], [30, 0], [30, 40], [0, 40]]
    assert (list(problem.labels), problem.evaluate([0, 2, 1, 3])) == ([1, 2, 3, 4], 180)


@pytest.mark.parametrize(
    ("metric", "point", "distance"),
    [
        ("EUC_2D", "1.5 2", 3),
        ("EUC_3D", "2 3 6", 7),
        ("CEIL_2D", "1 1", 2),
        ("MAN_2D", "1.25 -1.25", 3),
        ("MAN_3D", "1 -2 3", 6),
        ("MAX_2D", "1 -2.5", 3),
        ("MAX_3D", "1 2 -7", 7),
        ("ATT", "30 40", 16),
        ("GEO", "0 -0.30", 56),
        ("GEOM", "0 -0.5", 55662),
    ],
)
def test_every_metric(read, metric, point, distance):
    origin = " 0" * len(point.split())
    problem = read(f"EDGE_WEIGHT_TYPE: {metric}\nNODE_COORD_SECTION\n1{origin}\n2 {point}\n")
    assert problem.evaluate([0, 1]) == 2 * distance


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize(
    ("side", "diagonal", "way"), list(itertools.product(["UPPER", "LOWER"], ["", "_DIAG"], ["ROW", "COL"]))
)
def test_every_triangle(read, size, side, diagonal, way):
    matrix = np.random.default_rng(0).integers(1000, size=(size, size))
    matrix = np.triu(matrix, 1) + np.triu(matrix, 1).T
    cells = [(a, b) if way == "ROW" else (b, a) for a in range(size) for b in range(size)]
    kept = [(i, j) for i, j in cells if (i < j if side == "UPPER" else i > j) or (diagonal and i == j)]
    problem = read(explicit(f"{side}{diagonal}_{way}", size, [matrix[cell] for cell in kept]))
    for order in map(list, itertools.permutations(range(size))):
        assert problem.evaluate(order) == length(matrix, order)


def test_an_asymmetric_matrix_with_a_huge_diagonal(read):
    problem = read(explicit("FULL_MATRIX", 3, ["9" * 30, 1, 20, 300, 9999, 4000, 50000, 600000, 0], "ATSP"))
    assert (problem.symmetric, problem.evaluate([0, 1, 2]), problem.evaluate([2, 1, 0])) == (False, 54001, 600320)
    assert isinstance(problem.evaluate([0, 1, 2]), int)


def test_display_data_is_only_for_drawing(read):
    problem = read(explicit("UPPER_ROW", 3, [1, 2, 4], more="DISPLAY_DATA_SECTION\n1 0 0\n2 50 0\n3 0 50\n"))
    assert (problem.evaluate([0, 1, 2]), problem.points.tolist()) == (7, [[0, 0], [50, 0], [0, 50]])


def test_fixed_edges_and_ends_go_by_the_ids_in_the_file(read):
    text = (
        "EDGE_WEIGHT_TYPE: EUC_2D\nFIXED_EDGES_SECTION\n10 30\n-1\nNODE_COORD_SECTION\n10 0 0\n20 1 0\n30 1 1\n45 0 1"
    )
    problem = read(text, closed=False, first=45, last="20")
    assert (problem.fixed_edges.tolist(), problem.first, problem.last, problem.closed) == ([[0, 2]], 3, 1, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((SQUARE.replace("TSP", kind), f"line 2: TYPE {kind} is not supported") for kind in ("CVRP", "HCP", "SOP")),
        ("TYPE: TOUR\nTOUR_SECTION\n1\n-1\n", "this is a solution"),
        (SQUARE.replace("EUC_2D", "XRAY1"), "line 4: EDGE_WEIGHT_TYPE XRAY1 is not supported"),
        (SQUARE.replace("EDGE_WEIGHT_TYPE: EUC_2D\n", ""), "EDGE_WEIGHT_TYPE is missing"),
        (SQUARE.replace("EOF", "EDGE_DATA_SECTION\n1 2\n-1"), "line 10: EDGE_DATA_SECTION is not supported"),
        (
            SQUARE.replace("4 0 40\nEOF\n", ""),
            "DIMENSION is 4, but NODE_COORD_SECTION lists 3 cities; the file looks cut",
        ),
        (SQUARE.replace("4 0 40", "4 0"), "line 9: expected 3 numbers"),
        (SQUARE.replace("4 0 40", "2 0 40"), "line 9: city 2 is already on line 7"),
        (SQUARE.replace("4 0 40", "4.5 0 40"), "line 9: 4.5 cannot number a city"),
        (SQUARE.replace("2 30 0", "2 nan 0"), "line 7: 'nan' is not a finite number"),
        (SQUARE.replace("1 0 0", "one 0 0"), "line 6: 'one' is not a number"),
        (SQUARE.replace(": 4", ": four"), "line 3: DIMENSION must be a whole number"),
        (SQUARE.replace(": 4", ": 4\nDIMENSION: 5"), "line 4: DIMENSION is already given on line 3"),
        (SQUARE.replace(": 4", ": 99999999999"), "line 3: there are 99,999,999,999 cities; the limit"),
        (SQUARE.replace("EOF", "FIXED_EDGES_SECTION\n1 5\n-1"), "names 5, but the cities run from 1 to 4"),
        (SQUARE.replace("EOF", "FIXED_EDGES_SECTION\n1 2 3\n-1"), "must list pairs"),
        (SQUARE.partition("NODE")[0], "there is no NODE_COORD_SECTION"),
        (explicit("FULL_MATRIX", 10**6, [1]), "the limit is .* for a matrix"),
        (explicit("UPPER_ROW", 3, [1, 2]), "has 3 numbers, not 2; the file looks cut short"),
        (explicit("UPPER_ROW", 4, [1, 2, 3, 4, "5x", 6]), "line 7: '5x' is not a number"),
        (explicit("UPPER_ROW", 3, [1, "nan", 3]), "finite"),
        (explicit("DIAGONAL", 3, [1, 2, 3]), "EDGE_WEIGHT_FORMAT must be one of"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_file_is_refused(read, text, message):
    with pytest.raises(lehr.InputError, match=f"problem[,:] .*{message}"):
        read(text)


def test_a_long_matrix_is_parsed_in_pieces(read, monkeypatch):
    monkeypatch.setattr("lehr.formats.rows._STREAM_BYTES", 7)
    matrix = np.random.default_rng(0).integers(1000, size=(9, 9))
    assert read(explicit("FULL_MATRIX", 9, matrix.ravel(), "ATSP")).evaluate(range(9)) == length(matrix, range(9))


def test_reading_loads_no_other_family_and_no_table_library(tmp_path):
    (tmp_path / "s.tsp").write_text(SQUARE)
    code = "import sys, lehr; lehr.read('s.tsp'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stdout.split()
    assert "lehr.tours.problem" in loaded
    assert not {"lehr.binary", "scipy.sparse", "chardet", "clevercsv"} & {*loaded}


def test_numbers_under_a_key_that_is_no_section_are_not_dropped(read):
    with pytest.raises(lehr.InputError, match="line 10: numbers follow FIXED_EDGES"):
        read(SQUARE.replace("EOF", "FIXED_EDGES :\n1 3\n-1\nEOF"))


@pytest.mark.parametrize(("line", "value"), [("SCALE: 2.5", 350), ("BEST_KNOWN: 140", 140)])
def test_a_scale_counts_and_a_description_does_not(read, line, value):
    assert read(f"{line}\n{SQUARE}").evaluate([0, 1, 2, 3]) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"SALESMEN: 2\n{SQUARE}", "line 1: SALESMEN is not supported"),
        (SQUARE.replace("NODE", "SCALE 10\nNODE"), "line 5: SCALE cannot be read"),
        (SQUARE.replace("NODE", "SERVICE TIME : 10\nNODE"), "line 5: SERVICE TIME cannot be read"),
        (f"{SQUARE}FIXED_EDGES_SECTION\n1 3\n-1\n", "line 11: FIXED_EDGES_SECTION cannot be read"),
        (f"SCALE: -1\n{SQUARE}", "SCALE must be a positive number"),
        (f"SCALE: 2\n{SQUARE}".replace("EUC_2D", "GEO"), "SCALE is not supported with"),
    ],
)
def test_a_key_that_may_change_the_problem_is_refused_by_name(read, text, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text)
