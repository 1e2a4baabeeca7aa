"""The public benchmark files, if LEHR_DATA names the folder that the benchmarks take as `--data`."""

import csv
import os
from pathlib import Path

import pytest

import lehr
from lehr.cli.inputs import open_problem
from lehr.formats.source import Source

DATA = Path(os.environ.get("LEHR_DATA", ""), "binary")
TSPLIB = DATA.with_name("tsplib")

pytestmark = pytest.mark.skipif(not os.environ.get("LEHR_DATA"), reason="LEHR_DATA is not set")


def test_every_file_reads_in_its_published_sense():
    for row in csv.DictReader((DATA / "best_known.csv").read_text().splitlines()):
        problem = lehr.read(
            DATA / row["file"],
            format="orlib" if row["format"] == "orlib" else None,
            instance=row["best_known"].count(";") + 1,
            maximize=row["format"] == "qbsolv" or None,
        )
        assert problem.maximize == (row["sense"] == "max")
        assert isinstance(problem, lehr.MaxCut) == (row["format"] == "maxcut")


@pytest.mark.parametrize(
    ("suffix", "format", "value"), [("txt", "orlib", 45607), ("qubo", None, 45607), ("sparse", None, -45607)]
)
def test_the_optimum_of_bqp250_scores_as_published(suffix, format, value):
    bits = [int(bit) for bit in (DATA / "bqp250-1.solution.txt").read_text().strip()]
    assert lehr.read(DATA / f"bqp250-1.{suffix}", format=format).evaluate(bits) == value


def test_every_tsplib_file_reads_and_its_optimal_tour_scores_as_published():
    scored = 0
    for row in csv.DictReader((TSPLIB / "optima.csv").read_text().splitlines()):
        reading = open_problem(TSPLIB / row["file"])
        for tour in TSPLIB.glob(row["file"].partition(".")[0] + ".opt.tour"):
            assert reading.problem.evaluate(reading.read_solution(Source.open(tour))) == int(row["optimum"])
            scored += 1
    assert scored == len(list(TSPLIB.glob("*.opt.tour")))


@pytest.mark.parametrize(("name", "length"), [("pcb442", 221440), ("gr666", 423710), ("att532", 309636)])
def test_the_tour_in_file_order_scores_as_the_specification_says(name, length):
    problem = lehr.read(TSPLIB / f"{name}.tsp")
    assert problem.evaluate(range(problem.size)) == length
