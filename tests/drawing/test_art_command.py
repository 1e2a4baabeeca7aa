import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import lehr
from lehr.cli import main
from lehr.drawing import art as module


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.radial_gradient("L").save("in.png")
    Image.new("L", (9, 9), 255).save("blank.png")


def art(arguments, **options):
    return CliRunner().invoke(main, ["art", "--points", "200", "--seed", "1", *arguments.split()], **options)


def test_the_command_saves_what_the_library_draws():
    run = art("in.png --out a.svg --plot a.png --page 90x80 --margin 0 --pen 1 --split 300 --gamma 2 --white 0.9")
    drawing = lehr.art("in.png", points=200, seed=1, page=(90, 80), margin=0, pen=1, split=300, gamma=2, white=0.9)
    assert run.exit_code == 0 and Path("a.svg").read_text() == drawing.svg()
    assert f"{drawing.length / 1000:.2f} m drawn, in {len(drawing.parts)} layers" in run.stdout
    with Image.open("a.png") as preview:
        assert np.array_equal(preview, drawing.preview())


def test_it_works_in_a_pipe():
    run = art("- --out - --dots", input=Path("in.png").read_bytes())
    assert run.stdout == lehr.art("in.png", points=200, seed=1, dots=True).svg()
    assert "between dots" in run.stderr


def test_json_holds_the_drawing():
    fields, drawing = json.loads(art("in.png --json").stdout), lehr.art("in.png", points=200, seed=1)
    assert (fields["points"], fields["length"], fields["seed"]) == (drawing.points.tolist(), drawing.length, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.png", "--out drawing.svg"),
        ("blank.png --out a.svg", "blank"),
        ("missing.png --out a.svg", "cannot be read"),
        ("missing.png --out a.pdf", "must end in"),
        ("missing.png --out no/a.svg", "cannot write"),
        ("in.png --plot in.png", "it is the input file"),
        ("in.png --out - --json", "give one of them"),
        ("in.png --out a.svg --page huge", "page must"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(arguments, cause):
    run = art(arguments)
    assert (run.exit_code, run.stdout, run.stderr.count("\n")) == (2, "", 1) and cause in run.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["blank.png", "in.png"]


def test_a_drawing_that_cannot_be_saved_is_printed(monkeypatch):
    def block_the_output(*arguments, **options):
        Path("a.svg").mkdir()
        return lehr.solve(*arguments, **options)

    monkeypatch.setattr(module, "solve", block_the_output)
    run = art("in.png --out a.svg")
    assert run.exit_code == 2 and run.stdout.startswith("<svg") and "on standard output" in run.stderr


def test_ctrl_c_saves_the_line_so_far(monkeypatch):
    def interrupted(*arguments, **options):
        return lehr.solve(*arguments, **options, callback=lambda _: signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(module, "solve", interrupted)
    assert art("in.png --out a.svg --steps 1000000000").exit_code == 130
    assert Path("a.svg").read_text().count(",") == 200


def test_ctrl_c_before_there_is_a_line_keeps_an_earlier_file(monkeypatch):
    monkeypatch.setattr(module.Stipples, "relax", lambda *_: signal.raise_signal(signal.SIGINT))
    Path("a.svg").write_text("earlier")
    assert art("in.png --out a.svg").exit_code == 130
    assert Path("a.svg").read_text() == "earlier"


def test_help_loads_nothing_heavy():
    code = "import sys, lehr.cli; lehr.cli.main(['art', '-h'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--pen" in words and not {"numpy", "PIL"} & set(words)
