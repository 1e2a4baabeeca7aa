"""Models that a release saved must open in every later one. `answers.json` holds what that release's models said."""

import json
from pathlib import Path

import numpy as np
import pytest

import lehr

STORED = Path(__file__).with_name("stored")
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.mark.parametrize(
    "kind", ["BoltzmannMachine", "BoltzmannClassifier", "RBM", "BoltzmannChain", "BoltzmannZipper", "Hopfield"]
)
def test_a_model_of_version_1_gives_its_answers_and_is_saved_again_whole(kind, tmp_path):
    path, case = STORED / f"{kind}.v1.npz", ANSWERS[kind]
    model = getattr(lehr, kind).load(path)
    assert getattr(model, case["call"])(case["given"]) == pytest.approx(np.array(case["answer"]), abs=1e-5)
    model.save(tmp_path / "again.npz")
    with np.load(path) as old, np.load(tmp_path / "again.npz") as new:
        assert set(old) == set(new)
        assert json.loads(old["heading"].tobytes()) == json.loads(new["heading"].tobytes())
        assert all(old[name].tobytes() == new[name].tobytes() for name in set(old) - {"heading"})
