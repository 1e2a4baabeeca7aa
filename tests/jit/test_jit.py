"""Each known hazard of Numba's cache, reproduced on a small package in fresh processes."""

import os
import subprocess
import sys

import numpy as np
import pytest

from lehr.jit.decorators import kernel

CALLER = """
from lehr.jit.decorators import kernel
from toy.callee import constant

@kernel
def add(x):
    return x + constant()

@kernel
def apply(function, x):
    return function(x)
"""
CALLEE = """
from lehr.jit.decorators import inline

@inline
def constant():
    return {}
"""
CALL = "from toy.caller import add; print(add(1), sum(add.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(10))
    return package


def run(toy, code=CALL):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(toy.parent / "user"), "HOME": str(toy.parent / "user")}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, cwd=toy.parent, env=environment, capture_output=True, text=True, check=True).stdout


def test_the_cache_is_hit_until_a_callee_in_another_file_changes(toy):
    assert [run(toy), run(toy)] == ["11 0\n", "11 1\n"]
    (toy / "callee.py").write_text(CALLEE.format(20))
    assert run(toy) == "21 0\n"


def test_an_unwritable_package_uses_the_users_cache_and_then_none(toy):
    # A file in the folder's place blocks even root.
    (toy / "__pycache__").touch()
    assert [run(toy), run(toy)] == ["11 0\n", "11 1\n"]
    (toy.parent / "user").rename(toy.parent / "moved")
    (toy.parent / "user").touch()
    assert run(toy) == "11 0\n"


def test_a_damaged_cache_is_replaced(toy):
    run(toy)
    for file in toy.glob("__pycache__/*.nb?"):
        file.write_bytes(file.read_bytes()[:30])
    assert [run(toy), run(toy)] == ["11 0\n", "11 1\n"]


def test_a_function_argument_leaves_no_file_behind(toy):
    assert run(toy, "from toy.caller import add, apply; print(apply(add, 1))") == "11\n"
    assert not list(toy.glob("__pycache__/*apply*"))


def test_importing_compiles_nothing_and_a_fresh_process_finds_every_kernel_cached(tmp_path):
    code = """
import numba.core.event, lehr
with numba.core.event.install_recorder("numba:compile") as compiled:
    solve, problem = lehr.solve, lehr.MaxCut({(i, j): 1 for i in range(40) for j in range(i) if (i * j) % 3})
    print(len(compiled.buffer))
    solve(problem)
    print(len(compiled.buffer))
"""
    command = [sys.executable, "-c", code]
    outputs = [subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split() for _ in range(2)]
    assert outputs[0][0] == "0"
    assert outputs[1] == ["0", "0"]


def test_nan_is_still_nan():
    @kernel
    def is_nan(x):
        return np.isnan(x * 2)

    assert is_nan(np.nan)
