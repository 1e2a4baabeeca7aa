"""The public benchmark files, where a copy lies beside the checkout."""

import csv
from pathlib import Path

import pytest

import lehr

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "binary"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark files are not here")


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
