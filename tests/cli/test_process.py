"""Signals and standard output, which only a real process shows."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

COMMAND = sys.executable, "-m", "lehr"
PLACES = "name,x,y\nŁódź,0,0\nGdańsk,3,4\nKraków,0,4\nPoznań,3,0\n"


@pytest.fixture
def places(tmp_path):
    (tmp_path / "places.csv").write_text(PLACES, encoding="utf-8")
    return tmp_path / "places.csv"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process outright")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_best_so_far(name, tmp_path):
    np.save(tmp_path / "q.npy", np.random.default_rng(0).integers(-9, 10, (80, 80)))
    script = (
        "import functools, signal, lehr, lehr.cli;"
        f"signal.signal(signal.{name}, signal.SIG_DFL);"
        f"lehr.solve = functools.partial(lehr.solve, callback=lambda _: signal.raise_signal(signal.{name}));"
        "lehr.cli.main()"
    )
    arguments = "solve", "q.npy", "--format", "matrix", "--seconds", "100", "--out", "best.txt"
    ended = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 130, ended.stderr
    assert len((tmp_path / "best.txt").read_text().splitlines()) == 80


def test_an_encoding_that_lacks_a_name_escapes_it(places):
    ended = subprocess.run(
        [*COMMAND, "solve", places], env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert ended.returncode == 0
    assert r"\u0141ód\u017a" in ended.stdout.decode("cp1252") and b"proved optimal" in ended.stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("option", "answer"), [("--json", '"value": 14'), ("--out=-", "Kraków,0,4"), ("-h", "Usage")])
def test_a_full_disk_sends_the_answer_to_standard_error(places, option, answer):
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*COMMAND, "solve", places, option], stdout=full, stderr=subprocess.PIPE)
    message = ended.stderr.decode()
    assert ended.returncode == 2 and "No space left" in message and answer in message
    assert "Traceback" not in message and "Exception" not in message
