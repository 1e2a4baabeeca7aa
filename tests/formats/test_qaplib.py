import json

import numpy as np
import pytest
from click.testing import CliRunner

import lehr
from lehr.cli.check import check
from lehr.cli.solve import solve
from tests.constrained.assignments import matrices

FLOW, DISTANCE, _ = matrices(6, 6, 0)
PROBLEM = lehr.QuadraticAssignment(FLOW, DISTANCE)


def written(path, header="6", width=6):
    rows = np.r_[FLOW, DISTANCE].reshape(-1, width).tolist()
    path.write_text(f"{header}\n\n" + "".join(f" {' '.join(map(str, row))}\n" for row in rows))
    return str(path)


@pytest.mark.parametrize(("name", "header", "width"), [("a.dat", "6", 6), ("a.dat", " 6  578", 4), ("a.txt", "6", 12)])
def test_a_problem_is_recognised_however_its_lines_are_broken(tmp_path, name, header, width):
    problem = lehr.read(written(tmp_path / name, header, width))
    assert (problem.flow.tolist(), problem.distance.tolist()) == (FLOW.tolist(), DISTANCE.tolist())


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    written(path := tmp_path / "a.dat")
    path.write_text(path.read_text()[:-9])
    with pytest.raises(lehr.InputError, match="two matrices of 6 × 6 have 72 numbers, but"):
        lehr.read(path)


@pytest.mark.parametrize("suffix", [".sln", ".csv", ".json"])
def test_a_saved_solution_is_read_back(tmp_path, suffix):
    file, out = written(tmp_path / "a.dat"), str(tmp_path / f"out{suffix}")
    CliRunner().invoke(solve, [file, "--out", out, "--clamp", "1=6"], catch_exceptions=False)
    checked = CliRunner().invoke(check, [file, out, "--json"], catch_exceptions=False)
    assert json.loads(checked.stdout)["value"] == lehr.solve(PROBLEM, clamp={0: 5}).value


@pytest.mark.parametrize("listed", ["2 3 4 5 6 1", "6,1,2,3,\n4,5", "1 2 3 4 5 0"])
def test_a_published_solution_may_be_inverted_or_count_from_0(tmp_path, listed):
    value = PROBLEM.evaluate([1, 2, 3, 4, 5, 0])
    (tmp_path / "a.sln").write_text(f"6 {value}\n{listed}\n")
    checked = CliRunner().invoke(check, [written(tmp_path / "a.dat"), str(tmp_path / "a.sln"), "--json"])
    assert json.loads(checked.stdout)["value"] == value
