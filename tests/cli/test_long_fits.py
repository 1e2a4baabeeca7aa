"""`--checkpoint` and `--cluster` on the commands that fit a table."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from lehr.cli import options
from lehr.run.cluster import session
from tests.cli.test_crack import lehr
from tests.long_runs import CountingPool
from tests.probit.test_probit import examples

every_command = pytest.mark.parametrize("command", [("formula", "--steps", "2"), ("select",), ("probit",)], ids=str)


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = examples(60)
    frame.round(2).assign(buys=y).to_csv("people.csv", index=False)


def fit(command, *options, status=0):
    done = lehr(*command, "people.csv", "--predict", "buys", "--json", *options, status=status)
    return done.stderr if status else json.loads(done.stdout) | {"seconds": None}


@every_command
def test_a_checkpoint_keeps_the_seed_and_the_result_and_refuses_another_table(command):
    first = fit(command, "--checkpoint", "run")
    assert fit(command, "--checkpoint", "run") == fit(command, "--seed", str(first["seed"])) == first
    saved = Path("run").read_bytes()
    assert "run is a checkpoint of another problem" in fit(command, "--checkpoint", "run", "--ignore", "town", status=2)
    assert Path("run").read_bytes() == saved


@every_command
def test_the_cluster_gets_the_work(command, monkeypatch):
    with CountingPool(2) as pool:
        pool.close = pool.shutdown
        monkeypatch.setattr(options, "require", lambda *_: SimpleNamespace(Client=lambda *_, **__: pool))
        monkeypatch.setattr(session, "_WORTH_SENDING", 0)
        assert fit(command, "--seed", "0", "--cluster", "stand-in") == fit(command, "--seed", "0")
    assert pool.requests
