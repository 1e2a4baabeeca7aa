import dataclasses
import gzip
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from lehr.base.errors import InputError
from lehr.drawing.drawing import Drawing

STEPS = Drawing(
    points=np.array([(10, 10), (20, 10), (20, 20.125), (70, 20.125), (70, 30), (80, 30)]),
    page=(100.0, 50.5),
    pen=0.4,
    dots=False,
    split=None,
    seconds=0,
    seed=0,
    stop="done",
)


def changed(**fields):
    return dataclasses.replace(STEPS, **fields)


def numbers(text):
    return np.array(re.findall(r"[\d.]+", text), float)


def ink(drawing, pixels):
    """In square millimetres."""
    return (1 - np.asarray(drawing.preview(pixels)) / 255).sum() * (100 / pixels) ** 2


def test_the_svg_is_one_polyline_in_millimetres():
    root = ElementTree.fromstring(STEPS.svg())
    assert [root.get(name) for name in ("width", "height", "viewBox")] == ["100mm", "50.5mm", "0 0 100 50.5"]
    ((line,),) = root
    assert line.tag == "{http://www.w3.org/2000/svg}polyline"
    assert np.array_equal(numbers(line.get("points")), STEPS.points.ravel())
    assert (root[0].get("stroke-width"), root[0].get("fill")) == ("0.4", "none")
    assert STEPS.length == 90


@pytest.mark.parametrize("segments", [1, 2, 4])
def test_a_long_line_goes_on_in_further_polylines(segments, monkeypatch):
    monkeypatch.setattr("lehr.drawing.drawing._POLYLINE_SEGMENTS", segments)
    (layer,) = ElementTree.fromstring(STEPS.svg())
    pieces = [numbers(line.get("points")).reshape(-1, 2) for line in layer]
    assert max(map(len, pieces)) == segments + 1
    assert np.array_equal(np.vstack([piece[:-1] for piece in pieces]), STEPS.points[:-1])
    assert np.array_equal(np.vstack([piece[1:] for piece in pieces]), STEPS.points[1:])


def test_dots_are_in_the_order_of_the_line():
    (layer,) = ElementTree.fromstring(changed(dots=True).svg())
    assert np.array_equal([numbers(dot.get("d"))[:2] for dot in layer], STEPS.points)


@pytest.mark.parametrize(
    ("dots", "split", "sizes"),
    [(False, 25, [3, 2, 3]), (False, 90, [6]), (False, 1, [2] * 5), (True, 25, [3, 3]), (True, 1, [1] * 6)],
)
def test_splitting_loses_nothing_and_cuts_no_segment(dots, split, sizes):
    drawing = changed(dots=dots, split=split)
    first, *rest = drawing.parts
    assert [len(part) for part in drawing.parts] == sizes
    assert np.array_equal(np.vstack([first, *(part[int(not dots) :] for part in rest)]), STEPS.points)
    labels = [
        layer.get("{http://www.inkscape.org/namespaces/inkscape}label") for layer in ElementTree.XML(drawing.svg())
    ]
    assert labels == [str(number + 1) for number in range(len(sizes))]


def test_a_single_point_is_a_dot():
    drawing = changed(points=STEPS.points[:1], split=5, pen=2)
    assert drawing.length == 0 and drawing.svg().count("<path") == 1
    assert ink(drawing, 1000) == pytest.approx(np.pi, rel=0.02)


@pytest.mark.parametrize("pixels", [120, 777, 2000])
def test_the_preview_holds_as_much_ink_as_the_pen_leaves(pixels):
    slope = changed(points=np.array([(5, 5), (93, 44.0)]))
    assert ink(slope, pixels) == pytest.approx(slope.length * slope.pen, rel=0.02)


def test_the_extension_chooses_what_is_saved(tmp_path):
    for name in "a.SVG", "a.svg.gz", "a.csv", "a.png":
        STEPS.save(tmp_path / name)
    assert (tmp_path / "a.SVG").read_text() == gzip.decompress((tmp_path / "a.svg.gz").read_bytes()).decode()
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1), STEPS.points)
    with Image.open(tmp_path / "a.png") as preview:
        assert preview.size == (2400, 1212)
        assert (preview.getpixel((15 * 24, 10 * 24)), preview.getpixel((10 * 24, 15 * 24))) == (0, 255)
    assert Image.open(io.BytesIO(STEPS._repr_png_())).width == 1200
    with pytest.raises(InputError, match=r"must end in one of \.svg"):
        STEPS.save(tmp_path / "a.pdf")
