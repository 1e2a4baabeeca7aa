import json
import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main

STOPS = "Monday;;\nname;x;y\nDepot;0;0\nMill;3;4\n=Farm;0;4\nInn;3;0\nWell;1,5;0\n"
SQUARE = "TYPE: TSP\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n3 0 4\n4 3 0\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stops.csv").write_text(STOPS)
    Path("square.tsp").write_text(SQUARE)
    Path("hours.csv").write_text(",a,b,c\na,0,1,9\nb,9,0,1\nc,1,9,0\n")


def run(command, **options):
    return CliRunner().invoke(main, command, catch_exceptions=False, **options)


def summary(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_the_summary_describes_the_tour_and_gives_the_route():
    lines = summary(run("solve hours.csv --format distances --first b").stdout)
    assert lines["problem"] == "Tsp, 3 cities, asymmetric matrix, closed tour from b"
    assert (lines["value"], lines["solution"]) == ("3", "b -> c -> a")


def test_a_table_comes_back_in_the_order_of_the_path():
    result = run("solve stops.csv --open --first depot --last =Farm --out -")
    assert result.stdout == "Monday;;\nname;x;y\nDepot;0;0\nWell;1,5;0\nInn;3;0\nMill;3;4\n'=Farm;0;4\n"
    assert summary(result.stderr)["format"] == "places (columns name=name, x=x, y=y)"
    assert float(summary(run("check stops.csv - --open", input=result.stdout).stdout)["value"]) == 10


@pytest.mark.parametrize("file", ["stops.csv", "square.tsp"])
@pytest.mark.parametrize("out", ["best.tour", "best.csv.gz", "best.xlsx", "best.json", "best"])
def test_check_and_start_read_what_solve_wrote(file, out):
    if out == "best.xlsx":
        pytest.importorskip("python_calamine")
    assert run(f"solve {file} --out {out}").exit_code == 0
    assert json.loads(run(f"check {file} {out} --json").stdout)["value"] == 14
    assert json.loads(run(f"solve {file} --start {out} --method descent --json").stdout)["value"] == 14


def test_json_names_the_route_and_leaves_out_the_coordinates():
    found = json.loads(run("solve square.tsp --json --open --first 1 --last 3").stdout, parse_constant=pytest.fail)
    assert (found["problem"], found["closed"], found["value"]) == ("Tsp", False, 10)
    assert (found["solution"], found["route"], found["labels"]) == ([0, 3, 1, 2], [1, 4, 2, 3], [1, 2, 3, 4])
    assert "points" not in found


@pytest.mark.parametrize(("name", "start"), [("Anneal", "random"), ("Descent", "nearest"), ("Anneal", "greedy")])
def test_moves_and_named_starts_reach_the_library(monkeypatch, name, start):
    solve, given = lehr.solve, {}
    monkeypatch.setattr(lehr, "solve", lambda problem, **options: given.update(options) or solve(problem, **options))
    assert run(f"solve square.tsp --method {name.lower()} --moves swap,reverse --start {start}").exit_code == 0
    assert (given["method"], given["start"]) == (getattr(lehr, name)(moves=("swap", "reverse")), start)


def test_columns_can_be_named():
    Path("own.csv").write_text("B,L\n0,0\n0,90\n")
    assert "great circles" in run("solve own.csv --column lat=B --column lon=L").stdout


@pytest.mark.parametrize("file", ["stops.csv", "hours.csv --format distances"])
def test_a_plot_is_drawn_with_or_without_coordinates(file):
    pytest.importorskip("matplotlib")
    assert run(f"solve {file} --plot route.png").exit_code == 0
    assert Path("route.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("out", ["best.tour", "best.csv"])
def test_a_failure_to_write_does_not_lose_the_route(monkeypatch, out):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = run(f"solve stops.csv --out {out}")
    assert (result.exit_code, "No space left" in result.stderr) == (2, True)
    assert json.loads(run("check stops.csv - --json", input=summary(result.stdout)["solution"]).stdout)["value"] == 14


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve stops.csv --last Inn", "needs --open"),
        ("solve stops.csv --first Mil", "did you mean 'Mill'"),
        ("solve stops.csv --moves swap", "--moves goes with --method anneal"),
        ("solve stops.csv --clamp Inn=1", "--clamp is for binary problems"),
        ("solve stops.csv --column x", "ROLE=NAME"),
        ("solve stops.csv --column x=a --column x=b", "two different columns"),
        ("solve square.tsp --column x=a", "is for a table of places"),
        ("solve stops.csv --out stops.csv", "it is the input file"),
        ("solve stops.csv --out best.xlsx", "pip install xlsxwriter"),
        ("sample square.tsp", "square.tsp is a tour"),
        ("check stops.csv stops.csv --open --first Inn", "must begin at city 'Inn', not 'Depot'"),
    ],
)
def test_mistakes_are_reported_before_the_search(monkeypatch, command, message):
    monkeypatch.setattr(lehr, "solve", lambda *_, **__: pytest.fail("the search started"))
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    result = run(command)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
