"""dimod's files, and the commands on models that have soft rules, reals and labels of any kind."""

import json
import lzma
from pathlib import Path

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main

dimod = pytest.importorskip("dimod")
SHIFT, FLOW = ("ann", "mon day"), "flow = 1"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shifts, flow = dimod.Integer(SHIFT, upper_bound=3), dimod.Real(FLOW, upper_bound=9)
    cqm = dimod.CQM()
    cqm.set_objective(shifts - flow)
    cqm.add_constraint(4 * flow - shifts <= 2, "pipe\x1b[2J")
    cqm.add_constraint(shifts >= 5, ("cover", 1), weight=10, penalty="linear")
    Path("rota.cqm.xz").write_bytes(lzma.compress(cqm.to_file().read()))
    cqm.add_constraint(flow >= 2, "demand")
    Path("impossible.cqm").write_bytes(cqm.to_file().read())
    return lambda *words, **options: CliRunner().invoke(main, words, **options)


def summary(result):
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


def test_constraints_keep_the_order_in_which_they_were_saved(read):
    cqm = dimod.CQM()
    labels = [cqm.add_constraint(dimod.Integer("n") <= row, ("row", row)) for row in range(20)]
    assert list(read(cqm.to_file().read()).constraints.names) == labels


def test_quadratic_and_discrete_models(read):
    n, spin = dimod.Integer("n", upper_bound=5), dimod.Spin("s")
    assert read((n * n - 3 * n * spin + 1).to_file().read()).evaluate({"n": 4, "s": -1}) == 29
    dqm = dimod.DQM()
    for name in "ab":
        dqm.add_variable(2, name)
    dqm.set_quadratic_case("a", 1, "b", 0, -4)
    result = lehr.solve(read(dqm.to_file().read()), seed=0)
    assert (result.value, [label for label, bit in result.as_dict().items() if bit]) == (-4, [("a", 1), ("b", 0)])


def test_what_is_paid_for_is_named(run):
    lines = summary(run("solve", "rota.cqm.xz", "--seed", "0"))
    assert lines["problem"] == "2 variables (1 integer, 1 real), 2 constraints (1 soft), minimize"
    assert (lines["value"], lines["paid"]) == ("21.75", "20 for ('cover', 1)")
    checked = run("check", "rota.cqm.xz", "-", "--json", input=lines["solution"])
    assert json.loads(checked.stdout).items() >= {"value": 21.75, "penalties": {"('cover', 1)": 20}}.items()


@pytest.mark.parametrize("name", ["best.txt", "best.json", "best.csv", "best.xlsx"])
def test_reals_are_clamped_saved_and_started_from_to_the_last_digit(run, name):
    assert run("solve", "rota.cqm.xz", "--clamp", f"{FLOW}=1e-7", "--out", name).exit_code == 0
    assert float(summary(run("check", "rota.cqm.xz", name))["value"]) == 3 - 1e-7 + 20
    assert summary(run("solve", "rota.cqm.xz", "--start", name))["value"] == "21.75"


def test_broken_constraints_are_named_as_text(run):
    result = run("check", "rota.cqm.xz", "-", input="0 1.5")
    assert (result.exit_code, summary(result)["broken"]) == (3, r"pipe\x1b[2J is 4 too high")
    assert "\x1b" not in result.output


def test_infeasibility_is_proved(run):
    result = run("solve", "impossible.cqm")
    assert (result.exit_code, summary(result)["solution"]) == (3, "none exists")
    assert {"broken", "hardest"} <= summary(result).keys() and "proved" in result.stderr
    saved = json.loads(run("solve", "impossible.cqm", "--json").stdout)
    assert (saved["problem"], saved["infeasible"], saved["solution"]) == ("Model", True, None) and saved["hardest"]


def test_unboundedness_is_proved(run):
    Path("endless.lp").write_text("Maximize\n x + y\nSubject To\n x - y <= 1\nEnd\n")
    result = run("solve", "endless.lp", "--json")
    assert (result.exit_code, json.loads(result.stdout)["unbounded"]) == (2, True) and "unbounded" in result.stderr
    assert "proved unbounded" in run("solve", "endless.lp").stdout
