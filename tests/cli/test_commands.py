import bz2
import dataclasses
import gzip
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.formats import FORMATS

RING = "5 5\n1 2 1\n2 3 1\n3 4 1\n4 5 1\n5 1 1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ring").write_text(RING)


def run(command, **options):
    return CliRunner().invoke(main, command, catch_exceptions=False, **options)


def summary(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_the_summary_says_how_the_file_was_read():
    result = run("solve ring --seed 0")
    lines = summary(result.stdout)
    assert (result.exit_code, result.stderr) == (0, "")
    assert lines["format"].startswith("maxcut (assumed")
    assert lines["problem"] == "MaxCut, 5 vertices, 5 edges, maximize"
    assert (lines["value"], lines["seed"]) == ("4", "0")
    assert summary(run("check ring -", input=lines["solution"]).stdout)["value"] == "4"


def test_json_is_one_strict_object_with_the_fields_of_a_result():
    output = run("solve - --json --seed 3 --steps 20 --runs 2 --threads 1", input=gzip.compress(RING.encode())).stdout
    found = json.loads(output, parse_constant=pytest.fail)
    expected = lehr.solve(lehr.read("ring"), seed=3, steps=20, runs=2)
    assert {field.name for field in dataclasses.fields(expected)} <= found.keys()
    assert (found["solution"], found["values"]) == (expected.solution.tolist(), expected.values.tolist())
    assert json.loads(run("check ring - --json", input=output).stdout)["value"] == expected.value


@pytest.mark.parametrize("out", ["best.txt", "best.json", "best.txt.gz", "best.json.gz", "best.xz", "best.csv.bz2"])
def test_check_reads_what_solve_wrote(out):
    Path("spins").write_text("# vartype=SPIN\n3 3 1\n3 7 -2.5\n")
    assert run(f"solve spins --out {out}").exit_code == 0
    assert summary(run(f"check spins {out}").stdout)["value"] == "-3.5"


@pytest.mark.parametrize(("suffix", "library"), [("xz", lzma), ("bz2", bz2)])
def test_the_name_chooses_the_compression(suffix, library):
    run(f"solve ring --seed 0 --out best.{suffix}")
    assert library.decompress(Path(f"best.{suffix}").read_bytes()) == run("solve ring --seed 0 --out -").stdout_bytes


@pytest.mark.parametrize(
    "command", ["solve a.xls", "solve a.npy", "solve a.NPZ", "solve a.ods.gz", "sample a.xls", "sample a.parquet"]
)
def test_a_format_that_is_not_written_is_refused_before_the_run(command, monkeypatch):
    verb, out = command.split()
    monkeypatch.setattr(lehr, verb, pytest.fail)
    result = run(f"{verb} ring --out {out}")
    assert result.exit_code == 2 and "cannot be saved as" in result.stderr and not Path(out).exists()


def test_the_saved_form_is_a_label_and_a_value_on_each_line():
    Path("two").write_text("2\n1 1\n1 1 1\n2 2\n1 1 1\n2 2 -1\n")
    result = run("solve two --instance 2 --minimize --out -")
    assert result.stdout == "1 0\n2 1\n"
    assert summary(result.stderr)["value"] == "-1"


def test_a_target_and_a_plot():
    pytest.importorskip("matplotlib")
    assert summary(run("solve ring --seconds 20 --target 4 --plot ring.png").stdout)["stop"].startswith(
        "target reached"
    )
    assert Path("ring.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "absent: cannot be read"),
        ("ring --format gset", "format must be one of"),
        ("ring --minimize", "cannot be minimised"),
        ("ring --out absent/best", "cannot write absent/best"),
        ("ring --out .", "names a folder"),
        ("ring --out ./ring", "it is the input file"),
        ("ring --out link", "it is the input file"),
        ("ring --out a.png --plot a.png", "two outputs"),
        ("ring --out - --json", "give one of them"),
        ("ring --plot a.doc", "must end in"),
        ("ring --plot absent/a.png", "cannot write"),
    ],
)
def test_mistakes_are_reported_before_the_search(monkeypatch, arguments, message):
    monkeypatch.setattr(lehr, "solve", lambda *_, **__: pytest.fail("the search started"))
    Path("link").symlink_to("ring")
    result = run(f"solve {arguments}")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["link", "ring"]
    assert Path("ring").read_text() == RING


@pytest.mark.parametrize("option", ["--method", "--target"])
def test_a_bad_setting_is_named(option):
    result = run(f"solve ring {option} magic")
    assert result.exit_code == 2
    assert "magic" in result.stderr


def test_a_missing_extra_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = run("solve ring --plot a.png")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "pip install" in result.stderr


@pytest.mark.parametrize("option", ["--out best", "--plot best.svg"])
def test_a_failure_to_write_does_not_lose_the_answer(monkeypatch, option):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = run(f"solve ring {option}")
    assert result.exit_code == 2
    assert "No space left" in result.stderr
    assert lehr.read("ring").evaluate([int(bit) for bit in summary(result.stdout)["solution"]]) == 4


def test_an_interrupted_search_is_written_and_sets_the_status(monkeypatch):
    solve = lehr.solve
    monkeypatch.setattr(lehr, "solve", lambda problem, **_: dataclasses.replace(solve(problem), stop="interrupted"))
    result = run("solve ring --out best")
    assert (result.exit_code, summary(result.stdout)["value"]) == (130, "4")
    assert summary(run("check ring best").stdout)["value"] == "4"


def test_an_interruption_before_any_result(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(lehr, "solve", interrupt)
    assert run("solve ring --out best").exit_code == 130
    assert not Path("best").exists()


def test_a_file_cannot_steer_the_terminal():
    Path("ring").write_text("%%MatrixMarket \x1b[2J\n1 1\n")
    assert "\\x1b[2j" in run("solve ring").stderr


def test_a_file_that_standard_output_goes_to_is_not_replaced():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "lehr", "solve", "ring", "--out", "log"]
        assert subprocess.run(command, stdout=log, stderr=subprocess.PIPE).returncode == 2
    assert Path("log").read_text() == "earlier\n"


def test_help_names_every_format_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lehr", "solve", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in FORMATS)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "scipy", "rich"}


def test_start_clamp_and_top_reach_the_library():
    Path("start").write_text("01011")
    found = json.loads(run("solve ring --method descent --runs 1 --steps 1e0 --start start --json").stdout)
    assert found["solution"] == [0, 1, 0, 1, 1]
    lines = summary(run("solve ring --clamp 1=1 --clamp 2=1 --clamp 3=1 --top 3 --schedule linear").stdout)
    assert (lines["solution"][:3], lines["top"]) == ("111", "2, 2, 2")
    drawn = json.loads(run("sample ring --clamp 5=0 --draws 9 --json").stdout)["draws"]
    assert {state[4] for chain in drawn for state in chain} == {0}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--clamp 1", "LABEL=VALUE"),
        ("--clamp 0=1", "not a variable"),
        ("--clamp 1=2", "must be 0 or 1"),
        ("--clamp 1=0 --clamp 1=1", "two different values"),
        ("--start missing", "missing"),
        ("--target high", "'high' is not a number"),
    ],
)
def test_a_bad_start_clamp_or_target_is_named(options, cause):
    result = run(f"solve ring {options}")
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize("out", ["best.csv", "best.xlsx"])
@pytest.mark.parametrize("names", [["x(1,2)"], ["x(1,2)", "café"]])
def test_a_solution_saved_as_a_table_is_checked(tmp_path, names, out):
    model, out = tmp_path / "model.lp", str(tmp_path / out)
    model.write_text(f"Maximize\n p: {' + '.join(names)}\nBinary\n {' '.join(names)}\nEnd\n", encoding="utf-8")
    assert CliRunner().invoke(main, ["solve", str(model), "--method", "exact", "--out", out]).exit_code == 0
    assert json.loads(CliRunner().invoke(main, ["check", str(model), out, "--json"]).stdout)["value"] == len(names)
