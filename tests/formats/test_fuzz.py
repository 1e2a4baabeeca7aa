"""Damage files at random: a reader returns a problem or raises InputError, and nothing else."""

import contextlib
import io
import json
import random

import numpy as np
import pytest
from scipy import sparse

import lehr
from lehr.formats import READERS, load
from lehr.formats.solutions import read_solution
from lehr.formats.source import Source
from lehr.formats.tables.table import write_table

PIECES = [
    *(bytes([byte]) for byte in b'\n\n\r\t ,;"#%c-+.e019{}[]\0\x1a\x85\xff'),
    *(b"nan", b"1e308", b"1e-999", b"9" * 19, b"9" * 400, b"null", "\u2028".encode(), "\u0663".encode()),
]
TEXTS = [
    b"4 3\n1 2 1\n2 3 -1.5\n3 4 2\n",
    b"4 3 0\n1;2;0,5\n2;3;1\n3;4;2\n",
    b"from,to\n1,2\n2,3\n3,4\n",
    b"2\n2 1\n1 1 4\n3 2\n1 2 -3\n3 3 5\n",
    b"c x\np qubo 0 3 1 1\n0 0 1\n1 2 2\n",
    b"# vartype=SPIN\n0 0 1\n0 1 2\n",
    b"1,2,3,4\n5,6,7,8\n1,2,3,4\n5,6,7,8\n",
    b"%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n1 1 2\n3 2 1\n",
    b"%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n3\n",
    b"id;weight;source;target\na;0,5;1;2\nb;2;2;3\n",
]
PLACES = b'Stops\nname,x,y\n"a, b",0,0.5\nc,3,0\nc,3,4\n'
TOURS = [
    (None, b"TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n1 0 0\n2 3 0\n3 3 4\nEOF\n"),
    (
        None,
        b"DIMENSION: 3\nEDGE_WEIGHT_FORMAT: LOWER_ROW\nEDGE_WEIGHT_SECTION\n1 2\n3\n"
        b"FIXED_EDGES_SECTION\n1 2\n-1\nDISPLAY_DATA_SECTION\n1 0 0\n2 3 0\n3 3 4\n",
    ),
    (None, PLACES),
    (None, b"lat;lon\r\n1,5;2\r\n3;4\r\n"),
    ("places", b"0 0\n3 0\n3 4\n"),
    ("distances", b",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n"),
    ("distances", b",1,2\n1,0,5\n2,5,0\n"),
    (None, "xlsx"),
]


def damaged(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(data))
        piece = generator.choice([b"", generator.choice(PIECES), generator.randbytes(1)])
        data[start : start + generator.choice([0, 1, len(piece), 6, len(data)])] = piece
    return bytes(data)


def container(kind):
    file = io.BytesIO()
    if kind == "npy":
        np.save(file, np.eye(3))
    elif kind == "xlsx":
        pytest.importorskip("python_calamine")
        return write_table([["x", "y"], [0, 0], [3, 4]], ".xlsx")
    elif kind == "npz":
        sparse.save_npz(file, sparse.csr_array(np.eye(3)))
    else:
        model = pytest.importorskip("dimod").BQM({"a": 1, "b": 2, "c": 0}, {"ab": 3, "bc": -1}, 0, "SPIN")
        return model.to_file().read() if kind == "bqm" else json.dumps(model.to_serializable()).encode()
    return file.getvalue()


@pytest.mark.parametrize("sample", [*TEXTS, "npy", "npz", "bqm", "json"], ids=lambda sample: repr(sample[:12]))
def test_damaged_problems(read, sample):
    generator = random.Random(0)
    data = sample if isinstance(sample, bytes) else container(sample)
    for _ in range(300):
        options = {"format": generator.choice([*READERS, *[None] * 10]), "instance": generator.choice([None, 1])}
        try:
            problem = read(damaged(data, generator), **options)
        except lehr.InputError as error:
            assert "problem" in str(error)
        else:
            state = range(problem.size) if isinstance(problem, lehr.Tsp) else np.ones(problem.size)
            assert np.isfinite(problem.evaluate(state))


@pytest.mark.parametrize(("format", "sample"), TOURS, ids=lambda sample: repr(sample)[:12])
def test_damaged_tours(read, format, sample):
    generator = random.Random(0)
    data = sample if isinstance(sample, bytes) else container(sample)
    for _ in range(300):
        try:
            assert read(damaged(data, generator), format=format).size
        except lehr.InputError as error:
            assert "problem" in str(error)


@pytest.mark.parametrize(
    "data",
    [
        b"3 1 2",
        b"a, b\nc\nc",
        b"DIMENSION: 3\nTOUR_SECTION\n1\n3 2\n-1\n",
        b'{"solution": [0, 2, 1], "labels": [1, 2, 3]}',
        PLACES,
    ],
)
def test_damaged_routes(tmp_path, data):
    generator = random.Random(0)
    (tmp_path / "places").write_bytes(PLACES)
    reading = load(tmp_path / "places")
    for _ in range(300):
        with contextlib.suppress(lehr.InputError):
            assert sorted(reading.read_solution(Source("route", damaged(data, generator)))) == [0, 1, 2]


@pytest.mark.parametrize(
    "data", [b"011", b"[1, -1, 1]", b'"a" 1\n"b" 0\n3 1\n', b'{"solution": [0, 1, 1], "labels": ["a", "b", 3]}']
)
def test_damaged_solutions(data):
    generator = random.Random(0)
    problem = lehr.Qubo(np.eye(3), labels=["a", "b", 3])
    for _ in range(1000):
        with contextlib.suppress(lehr.InputError):
            state = read_solution(Source("solution", damaged(data, generator)), problem, [])
            assert state.shape == (3,)
