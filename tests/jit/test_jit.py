"""Each known hazard of Numba's cache, reproduced on a small package in fresh processes, on both paths."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from lehr.jit.decorators import _TESTED_RELEASES, kernel

needs_overrides = pytest.mark.skipif(
    numba.version_info.short not in _TESTED_RELEASES, reason="this release of Numba gets no overrides"
)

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
CHOOSER = """
from collections import namedtuple
from lehr.jit.decorators import by_class, inline, kernel

Square = namedtuple("Square", "side")

@inline
def square_area(square):
    return square.side**2

VERSIONS = {Square: square_area}
_area = by_class(VERSIONS)

@kernel
def area(shape):
    return _area(shape)
"""
LATE_VERSION = """
from collections import namedtuple
from lehr.jit.decorators import inline
from toy.chooser import VERSIONS

Disc = namedtuple("Disc", "radius")

@inline
def disc_area(disc):
    return {} * disc.radius**2

VERSIONS[Disc] = disc_area
"""
AREAS = "from toy.chooser import *; from toy.{} import Disc; print(area(Square(2)), area(Disc(2)))"


@pytest.fixture(params=[pytest.param("0", marks=needs_overrides), "1"], ids=["overrides", "plain"])
def toy(request, tmp_path, monkeypatch):
    monkeypatch.setenv("LEHR_PLAIN_JIT", request.param)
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


def test_a_version_that_another_module_adds_follows_its_edits_and_survives_its_move(toy):
    (toy / "chooser.py").write_text(CHOOSER)
    for factor in 3, 4:
        (toy / "discs.py").write_text(LATE_VERSION.format(factor))
        assert run(toy, AREAS.format("discs")) == f"4 {4 * factor}\n"
    # The kernel's own source is unchanged, and its index names a class that can no longer be imported.
    (toy / "discs.py").rename(toy / "circles.py")
    assert run(toy, AREAS.format("circles")) == "4 16\n"


def test_an_index_that_points_to_the_code_of_another_signature_is_not_followed(toy):
    """Two processes that save at once can leave the first signature's code under the number of the second."""
    run(toy)
    (code,) = toy.glob("__pycache__/*.nbc")
    for_integers = code.read_bytes()
    for index in toy.glob("__pycache__/*.nbi"):
        index.unlink()
    run(toy, CALL.replace("add(1)", "add(0.5)"))
    code.write_bytes(for_integers)
    assert run(toy, CALL.replace("add(1)", "add(0.5)")).startswith("10.5 ")


@needs_overrides
def test_the_two_paths_share_no_files(toy, monkeypatch):
    run(toy)
    with monkeypatch.context() as other:
        other.setenv("LEHR_PLAIN_JIT", str(1 - int(os.environ["LEHR_PLAIN_JIT"])))
        assert run(toy) == "11 0\n"
    assert run(toy) == "11 1\n"


def test_an_untested_release_of_numba_gets_none_of_the_overrides(tmp_path, monkeypatch):
    monkeypatch.delenv("LEHR_PLAIN_JIT", raising=False)
    code = """
import sys, numba
numba.version_info = numba.version_info._replace(short=(0, 999))
import lehr.jit.decorators
print([name in sys.modules for name in ("lehr.jit.plain", "lehr.jit.overrides", "lehr.jit.compiler")])
"""
    assert run(tmp_path / "toy", code) == "[True, False, False]\n"


def test_kernels_are_compiled_and_users_functions_are_not_when_the_jit_is_disabled(toy, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    # Numba compiles its own `min` through the decorator that the variable disables.
    (toy / "callee.py").write_text(CALLEE.format("min(10, round(abs(-20.0)))"))
    own = "; import numba; print(len(add.signatures), type(numba.njit(lambda: 0)).__name__)"
    assert run(toy, CALL + own) == "11 0\n1 function\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_thread_compiles_can_compile_and_the_clock_counts(toy):
    code = """
import os, signal, threading, time
import numba
from numba.extending import overload
from lehr.jit.decorators import compile_seconds
from toy.caller import add

compiling = threading.Event()

def slow():
    pass

@overload(slow)
def _():
    compiling.set()
    time.sleep(0.5)
    return lambda: 0

thread = threading.Thread(target=numba.njit(lambda: slow()))
thread.start()
compiling.wait()
if not os.fork():
    signal.alarm(60)
    print(add(1), flush=True)
    os._exit(0)
os.wait()
print(compile_seconds() >= 0.5)
"""
    assert run(toy, code) == "11\nTrue\n"


@needs_overrides
@pytest.mark.parametrize("toy", ["0"], indirect=True)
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
