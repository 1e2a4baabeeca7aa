"""The project as a newcomer meets it: the wheel, the examples and the manual."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["cli", "__main__"],
    ["formats", "plots", "dimod", "drawing", "estimators"],
    ["probit", "boltzmann", "evolve"],
    ["solving", "sampling"],
    ["polynomial"],
    ["binary", "search", "tours", "ciphers"],
    ["mcmc"],
    ["run"],
]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, **options).stdout


def test_the_wheel_installs_outside_the_checkout_and_solves_a_file(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import lehr; print(lehr.__file__)", **outside).startswith(str(site))
    assert (site / "lehr/py.typed").exists()
    (tmp_path / "square").write_text("4 5\n1 2 1\n2 3 1\n3 4 1\n4 1 1\n1 3 1\n")
    assert json.loads(python(site / "bin/lehr", "solve", "square", "--json", **outside))["value"] == 4


def test_importing_lehr_loads_nothing_heavy():
    assert python("-c", "import sys, lehr; print({'numpy', 'numba', 'rich'} & set(sys.modules))") == "set()\n"


def test_imports_point_one_way():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    for file in (ROOT / "src/lehr").rglob("*.py"):
        home = file.relative_to(ROOT / "src/lehr").parts[0].removesuffix(".py")
        for imported in re.findall(r"^from lehr\.(\w+)", file.read_text(encoding="utf-8"), re.MULTILINE):
            assert depth[imported] >= depth[home], f"{file} imports lehr.{imported}"


def test_the_example_file_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "examples/make_spin_glass.py"))["spin_glass_file"]()
    assert (ROOT / "examples/spin_glass.mc").read_text() == made


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("rota", 0),
        ("quadratic_assignment", "least"),
        ("queens", 0),
        ("rastrigin", 0),
        ("knapsack", "most"),
        ("colouring", "clashes"),
        ("portfolio", "least"),
        ("assignment", "least"),
    ],
)
def test_the_example_scripts_reach_their_known_optima(name, best):
    names = runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert names["result"].feasible
    assert names["result"].value == pytest.approx(names.get(best, best), abs=1e-8)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(example, names)
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists()
