"""Format 1 checkpoints of models that are now read or converted otherwise. Lehr 0.1 wrote them by these calls."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr
from lehr.base.errors import FileError
from lehr.run.checkpoints.version1 import migration
from tests.checkpoints.storing import STORED
from tests.checkpoints.test_binary import from_text


def binary_lp(limit=1.1):
    objective = "Maximize\n o: 3 a + 2 b + 4 c + [ 2 a * b - 4 b * c ] / 2\n"
    rows = f"Subject To\n r: 0.5 a + 0.3 b + 0.7 c <= {limit}\n a + b >= 0\n"
    return from_text("a.lp", f"{objective}{rows}Binary\n a b c\nEnd\n")


def open_bounds(least=-1.5):
    """One integer has fractional bounds, one is bounded by a row alone, and a row fixes the real."""
    rows = "Subject To\n r: 0.5 a + 0.3 b <= 4.1\n p: 2 f = 3\n q: a - b >= -3\n"
    return from_text(
        "a.lp", f"Maximize\n o: 3 a + 2 b + f + 7\n{rows}Bounds\n {least} <= b <= 40.5\nGeneral\n a b\nEnd\n"
    )


def fractional_rows(limit=0.6):
    row = LinearConstraint(np.array([[0.1, 0.2, 0.3, 0.4, 0.7]]), 0, limit)
    return lehr.Qubo(-np.arange(25.0).reshape(5, 5), constraints=row)


def cqm(limit=9.5):
    dimod = pytest.importorskip("dimod")
    i, s, j, x = (
        dimod.Integer("i"),
        dimod.Spin("s"),
        dimod.Integer("j", lower_bound=-2, upper_bound=3),
        dimod.Binary("x3"),
    )
    model = dimod.ConstrainedQuadraticModel()
    model.add_constraint(x + 0.3 * j + 2 * i <= limit)
    model.add_constraint(s + j >= 1, label="b")
    model.set_objective(-3 * i + s * j + 2 * x * i - j * j + 1.5)
    return model


def copied(name, folder):
    return shutil.copy(STORED / f"{name}.finished.v1.lehr", folder)


@pytest.mark.parametrize(
    ("name", "build", "solution"),
    [
        ("lp-binary", binary_lp, [1, 1, 0]),
        ("lp-open-bounds", open_bounds, [4, 7, 1.5]),
        ("fractional-rows", fractional_rows, [1, 1, 1, 0, 0]),
    ],
)
def test_the_same_model_opens_its_checkpoint_and_another_does_not(name, build, solution, tmp_path):
    path = copied(name, tmp_path)
    with zipfile.ZipFile(path) as archive:
        heading, given = json.loads(archive.read("heading.json")), {"problem": build(), "top": 0, "clamp": None}
        assert migration.summary_of(archive, heading, given, {})["solution"].tolist() == solution
    with pytest.raises(FileError, match="another problem"):
        lehr.solve(build(1), seed=1, checkpoint=path)
    assert lehr.solve(build(), seed=1, checkpoint=path).solution.tolist() == solution


def test_a_cqm_opens_its_checkpoint(tmp_path):
    path, changed = copied("cqm", tmp_path), cqm(8)
    from lehr.dimod import LehrSampler

    with pytest.raises(FileError, match="another problem"):
        LehrSampler().sample_cqm(changed, seed=1, checkpoint=path)
    assert LehrSampler().sample_cqm(cqm(), seed=1, checkpoint=path).first.sample == {"x3": 0, "j": 3, "i": 4, "s": -1}
