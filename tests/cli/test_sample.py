"""`lehr sample`."""

import csv
import functools
import gzip
import io
import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import lehr
from lehr.base import files
from lehr.cli import main
from lehr.formats import draws


@pytest.fixture(autouse=True)
def triangle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("triangle.txt").write_text("3 3\n1 2 5\n2 3 1\n1 3 2\n")


def run(*arguments, file="triangle.txt"):
    return CliRunner().invoke(main, ["sample", file, "--seed", "0", *arguments], catch_exceptions=False)


def written(samples, suffix):
    draws.write(file := io.BytesIO(), samples, suffix)
    return file.getvalue()


def test_every_output_holds_the_librarys_draws():
    expected = lehr.sample(lehr.read("triangle.txt"), temperature=2, draws=5, chains=2, seed=0)
    command = functools.partial(run, "--temperature", "2", "--draws", "5", "--chains", "2")
    printed = json.loads(command("--json", "--out", "a.json").stdout)
    assert printed["draws"] == json.loads(Path("a.json").read_text())["draws"] == expected.draws.tolist()
    assert printed["log_evidence"] == pytest.approx(math.log(2 * sum(math.exp(cut / 2) for cut in (0, 3, 6, 7))))
    summary = command("--out", "a.csv.gz", "--plot", "a.svg").stdout
    assert "(exact)" in summary
    assert "<svg" in Path("a.svg").read_text()
    table = gzip.decompress(Path("a.csv.gz").read_bytes()).decode()
    assert table == command("--out", "-").stdout
    assert table.startswith("chain,draw,value,1,2,3\n")
    rows = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1)
    assert rows[:, 2:].tolist() == np.dstack([expected.values, expected.draws]).reshape(10, 4).tolist()
    command("--out", "a.npz")
    with np.load("a.npz") as arrays:
        assert (arrays["draws"].tolist(), arrays["labels"].tolist()) == (expected.draws.tolist(), [1, 2, 3])


def test_spins_and_awkward_labels_survive_a_table():
    samples = lehr.sample(lehr.Ising({("=1+1", "a,\nb"): 0.5, ("value", -3): 1}), draws=4, seed=0)
    heading, *rows = csv.reader(io.StringIO(written(samples, ".csv").decode()))
    assert heading == ["chain", "draw", "value", "'=1+1", "a,\nb", "'value", "-3"]
    assert [list(map(int, row[3:])) for row in rows] == samples.draws.reshape(16, 4).tolist()
    assert json.loads(written(samples, ".json"))["draws"] == samples.draws.tolist()


def test_failed_diagnostics_are_a_warning_on_standard_error():
    Path("pairs.txt").write_text("40 20\n" + "".join(f"{k} {k + 1} 50\n" for k in range(1, 40, 2)))
    result = run("--method", "gibbs", "--json", file="pairs.txt")
    assert (result.exit_code, len(json.loads(result.stdout)["warnings"])) == (0, 1)
    assert result.stderr.startswith("Warning: The chains had not mixed")


@pytest.mark.parametrize(
    "arguments", [["--temperature", "-1"], ["--draws", "99999999999"], ["--out", "triangle.txt"], ["--plot", "a.doc"]]
)
def test_bad_options_exit_with_one_message(arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.json"])
def test_saving_takes_a_small_share_of_the_draws_memory(name, monkeypatch):
    samples = lehr.sample(lehr.Ising(np.zeros((500, 500))), method="gibbs", draws=5000, warmup=1, thin=1, seed=0)
    samples.draws[:] = -1
    monkeypatch.setattr(lehr, "sample", lambda *_, **__: tracemalloc.reset_peak() or samples)
    run("--out", name)
    tracemalloc.start()
    run("--out", name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.draws.nbytes / 2


def test_long_chains_survive_json_and_a_gzipped_archive():
    printed = json.loads(run("--draws", "5000", "--json", "--out", "a.npz.gz").stdout)
    with np.load(io.BytesIO(gzip.decompress(Path("a.npz.gz").read_bytes()))) as arrays:
        assert (arrays["values"].tolist(), arrays["draws"].tolist()) == (printed["values"], printed["draws"])


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), MemoryError()])
def test_draws_that_cannot_be_saved_go_to_standard_output(monkeypatch, error):
    def refuse(descriptor):
        raise error

    monkeypatch.setattr(files.os, "fsync", refuse)
    result = run("--draws", "2", "--out", "a.csv")
    assert (result.exit_code, len(result.stdout.splitlines())) == (2, 9)


def test_an_interrupted_warm_up_leaves_an_earlier_file_alone(monkeypatch):
    monkeypatch.setattr(lehr, "sample", functools.partial(lehr.sample, callback=lambda report: True))
    Path("a.csv").write_text("earlier")
    assert run("--out", "a.csv").exit_code == 130
    assert Path("a.csv").read_text() == "earlier"


def test_the_column_of_weights_can_be_chosen():
    Path("roads.csv").write_text("source,target,km\na,b,5\nb,d,1\na,d,2\n")
    assert "--column weight=km" in run(file="roads.csv").output
    chosen, plain = run("--json", "--column", "weight=km", file="roads.csv"), run("--json")
    assert json.loads(chosen.stdout)["log_evidence"] == pytest.approx(json.loads(plain.stdout)["log_evidence"])
