import os
from types import SimpleNamespace

import numpy as np
import pytest

import lehr
from lehr.base.files import write_file
from lehr.formats.solutions import as_file, read_solution
from lehr.formats.source import Source

BITS = lehr.Qubo(np.eye(4), labels=range(1, 5))


def solution(text, problem=BITS):
    return read_solution(Source("saved", text if isinstance(text, bytes) else text.encode()), problem, []).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "0110\n",
        "01\n10",
        "-++-",
        "0 1 1 0",
        "0,1,1,0\r\n".encode("utf-16"),
        "# best\n0\n1\n\n1\n0\n",
        "[0. 1. 1. 0.]",
        "[-1, +1, 1, −1]",
        "x\n0.0e+00\n1.0e+00\n1\n0",
        "1 0\n2 1\n3 1\n4 0\n",
        "vertex,side\n4,0\n3,1\n2,1\n1,0\n",
        "1.0 0.0\n2.0 1.0\n3e0 1\n4 0\n",
        "1: -1\n2: 1\n3 = 1\n4\t-1",
        '{"solution": [0, 1, 1, 0]}',
        '{"solution": [1, 1, 0, 0], "labels": [2, 3, 1, 4]}',
        '{"4": 0, "3": 1, "2": 1, "1": 0}',
    ],
)
def test_forms_that_people_have(text):
    assert solution(text) == [0, 1, 1, 0]
    assert solution(text, BITS.to_ising()) == [-1, 1, 1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("011", "3 values, but the problem has 4"),
        ("", "0 values"),
        ("0\n1\n2\n0", "line 3: '2' is not 0, 1 or -1"),
        ("0 1 -1 0", "mix 0 and -1"),
        ("0 0\n1 1\n2 1\n3 0", "line 1: 0 is not a variable of the problem, whose labels run from 1 to 4"),
        ("1 0\n2 1\n2 1\n4 0", "line 3: variable 2 is given twice"),
        ("1 0\n2 1\n3 1", "no value for variable 4"),
        ('{"solution": [0, 1', "JSON is damaged"),
    ],
)
def test_bad_solutions(text, message):
    with pytest.raises(lehr.InputError, match=f"saved[,:] .*{message}"):
        solution(text)


def test_any_labels_survive_the_saved_form():
    labels = [1, "1", "two words", "#é\n", 'a"b', "", ("x", 2), "=SUM(A1)", "a−b", -2.5]
    state = np.arange(len(labels)) % 2
    text = as_file(SimpleNamespace(labels=labels, solution=state), ".txt").decode()
    assert text.startswith('1 0\n"1" 1\n"two words" 0\n')
    assert '"=' not in text
    assert solution(text, lehr.Qubo(np.eye(len(labels)), labels=labels)) == state.tolist()


def test_writing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_file(link, b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    target = tmp_path / "target"
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lehr.InputError, match="No space left"):
        write_file(target, b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
