import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from lehr import GeneticSelector
from tests.cli.test_crack import lehr
from tests.selection.test_selection import people

SELECT = "select", "people.csv", "--predict", "Spend", "--seed", "0"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = people()
    frame.assign(spend=y).to_csv("people.csv", index=False)
    return frame.assign(spend=y)


def test_the_command_gives_the_estimators_result_however_the_table_is_saved(table):
    expected = GeneticSelector(random_state=0).fit(*people())
    for options in {}, {"sep": ";", "decimal": ",", "encoding": "utf-16", "index": False}:
        table.to_csv("people.csv", **options)
        found = json.loads(lehr(*SELECT, "--json", "--out", "few.csv").stdout)
        assert (found["features"], found["score"]) == (["age", "$debt_$", "town"], pytest.approx(expected.score_))
        assert pd.read_csv("few.csv").equals(table[["age", "$debt_$", "town", "spend"]])


def test_options_shape_the_choice_and_the_saved_table_keeps_every_row(table):
    table.assign(home=table.index // 5, luck=table["luck"].shift()).to_csv("people.csv", index=False)
    options = "--drop-incomplete", "--ignore", "town", "--require", "LUCK", "--groups", "home", "--max-features", "3"
    summary = lehr(*SELECT, *options, "--out", "few.csv", "--plot", "few.svg").stdout
    assert "199 (1 incomplete ones left out)" in summary
    assert "3 of 5: age, $debt_$, luck" in summary
    saved = pd.read_csv("few.csv")
    assert (list(saved), len(saved)) == (["age", "$debt_$", "luck", "spend", "home"], 200)
    assert "$debt_$" in Path("few.svg").read_text(encoding="utf-8")


def test_it_needs_no_scikit_learn():
    script = "import sys; sys.modules['sklearn'] = None; from lehr.cli import main; main()"
    assert b"never saw" in subprocess.run([sys.executable, "-c", script, *SELECT], capture_output=True).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--scoring", "f1"), "scoring must be one of"),
        (("--require", "spend"), "not one of the features"),
        (("--groups", "spend"), "neither predicted nor ignored"),
        (("--predict", "same"), "only one class or value"),
        (("--out", "people.csv"), "it is the input file"),
    ],
)
def test_bad_input_is_one_message(options, message):
    result = lehr(*SELECT, *options, status=2)
    assert message in result.stderr
