import runpy
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import lehr
from lehr.drawing import art as module
from lehr.drawing.tone import BLACK_COVERAGE, Tone
from tests.drawing.twins import meetings

RAMP = np.tile(np.linspace(0, 1, 120), (80, 1))


def written_line(drawing):
    """In micrometres, from the text of the file."""
    ((line,),) = ElementTree.fromstring(drawing.svg())
    return np.array([pair.split(",") for pair in line.get("points").replace(".", "").split()], int)


@pytest.mark.parametrize("dots", [False, True])
def test_the_ink_on_the_page_follows_the_greys(dots):
    darkness = np.array([0.2, 0.4, 0.6, 0.8, 1])
    steps = np.kron(1 - darkness, np.ones((60, 60)))
    drawing = lehr.art(steps, page=(150, 30), margin=0, dots=dots, white=1, gamma=1, pen=0.5, seed=0)
    ink = 1 - np.asarray(drawing.preview(1500)) / 255
    coverage = ink.reshape(300, 5, 300)[15:-15, :, 15:-15].mean(axis=(0, 2))
    np.testing.assert_allclose(coverage, BLACK_COVERAGE * darkness, atol=0.03)


@pytest.mark.parametrize(
    ("image", "page"),
    [(RAMP, "A4"), (np.zeros((1, 1)), "A4"), (np.zeros((1, 3000)), "A6"), (np.zeros((40_000, 1)), (31.5, 40))],
    ids=["ramp", "pixel", "thin", "thinner than the grid"],
)
@pytest.mark.parametrize("points", [1, 2, 3, 4, 300])
def test_the_written_line_never_meets_itself_or_the_margin(image, page, points):
    drawing = lehr.art(image, points=points, page=page, pen=0.5, seed=points)
    assert drawing.points.shape == (points, 2)
    assert (drawing.points >= 15.25).all() and (drawing.points <= np.array(drawing.page) - 15.25).all()
    if points > 1:
        assert np.array_equal(written_line(drawing) / 1000, drawing.points)
        assert meetings(written_line(drawing)) == []


def test_points_that_round_to_one_place_are_merged():
    speck = np.ones((200, 200))
    speck[7, 9] = 0
    drawing = lehr.art(speck, points=1000, page="2x2", margin=0, pen=0.1, seed=0)
    assert 50 < len(drawing.points) == len(np.unique(drawing.points, axis=0)) <= 121
    assert meetings(written_line(drawing)) == []


def test_two_islands_are_joined_by_one_jump():
    islands = np.ones((10, 50))
    islands[:, :10] = islands[:, -10:] = 0
    x = lehr.art(islands, points=400, seed=0).points[:, 0]
    assert (abs(np.diff(x)) > 100).sum() == 1


@pytest.mark.parametrize(
    ("image", "page", "size"),
    [(RAMP, "a3", (420, 297)), (RAMP.T, "letter", (215.9, 279.4)), (RAMP, "100x200.5", (100, 200.5))],
)
def test_a_named_page_turns_and_the_image_keeps_its_shape(image, page, size):
    drawing = lehr.art(image < 0, page=page, points=1000, seed=0)
    width, height = np.ptp(drawing.points, axis=0)
    assert drawing.page == size
    assert width / height == pytest.approx(image.shape[1] / image.shape[0], rel=0.03)


def test_the_default_number_of_points_follows_the_pen_and_the_tone():
    def count(**options):
        return len(lehr.art(RAMP, page="A6", steps=1, seed=0, **{"pen": 1} | options).points)

    assert count(pen=2) == pytest.approx(count() / 4, rel=0.05)
    assert count(gamma=2) < count() < count(gamma=0.5)
    assert count(white=0.5) < count()


def portrait(lightening):
    """A pale face with two eyes, on a pale ground, above a dark coat."""
    y, x = np.mgrid[:256, :256]
    greys = np.where(np.hypot(x - 128, y - 90) < 40, 0.8, 0.7) + 0.03 * np.sin(x / 2) * np.sin(y / 2)
    greys[y > 200] = 0.05
    greys[np.hypot(abs(x - 128) - 15, y - 82) < 4] = 0.55
    return greys**lightening


@pytest.mark.parametrize("lightening", [1, 0.6])
def test_the_eyes_of_a_light_portrait_get_enough_points_to_show(lightening):
    drawing = lehr.art(portrait(lightening), steps=1, seed=0)
    x, y = ((drawing.points - np.array(drawing.page) / 2) * 256 / 180 + 128).T
    eyes, cheeks = ((np.hypot(abs(x - 128) - 15, y - row) < 4).sum() for row in (82, 102))
    assert eyes > 100 and eyes > 3 * cheeks > 30


@pytest.mark.parametrize("ink", [0, 150])
def test_line_art_is_drawn_in_full_black_on_blank_paper(ink):
    greys = np.full((300, 300), 250, np.uint8)
    greys[100:103] = greys[150:250, 50:200] = ink
    np.testing.assert_allclose(Tone.of(greys, white=0.96, gamma=None, dots=False).darkness, greys == ink, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "pen"),
    [({}, 0.3), ({"page": "A2"}, 0.5), ({"page": "A6"}, 0.2), ({"pen": 0.7}, 0.7), ({"points": 50}, 0.5)],
)
def test_the_pen_is_the_one_given_or_else_suits_the_page(options, pen):
    ring = abs(np.hypot(*np.mgrid[-100:100, -100:100]) - 50) > 1
    drawing = lehr.art(ring, steps=1, seed=0, **options)
    assert drawing.pen == pen and f'stroke-width="{pen}"' in drawing.svg()


def test_a_seed_gives_one_drawing_whatever_the_threads():
    image = RAMP.copy()
    drawn = lehr.art(image, points=5000, threads=1)
    assert lehr.art(image, points=5000, seed=drawn.seed, threads=3).svg() == drawn.svg()
    assert lehr.art(image, points=5000, seed=drawn.seed + 1, steps=1).svg() != drawn.svg()
    assert np.array_equal(image, RAMP)


def test_a_time_limit_too_short_for_anything_still_gives_a_simple_line():
    drawing = lehr.art(RAMP, points=400, seconds=1e-6, seed=0)
    assert len(drawing.points) == 400 and meetings(written_line(drawing)) == []


def test_ctrl_c_during_the_search_keeps_a_simple_line(monkeypatch):
    def interrupted(*arguments, **options):
        return lehr.solve(*arguments, **options, callback=lambda _: signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(module, "solve", interrupted)
    drawing = lehr.art(RAMP, points=400, steps=10**9, seed=0)
    assert drawing.stop == "interrupted" and meetings(written_line(drawing)) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": np.ones((5, 5))}, "blank.*drawn$"),
        ({"image": np.zeros((5, 5, 4))}, "blank"),
        ({"image": np.full((5, 5), 0.98)}, "blank.*raise white"),
        ({"points": 0}, "points must"),
        ({"points": 10**7}, "1,000,000"),
        ({"page": "B4"}, "page must.*'B4'"),
        ({"page": 4}, "page must"),
        ({"page": "nanx100"}, "each side"),
        ({"margin": -1}, "margin must"),
        ({"margin": 105}, "no room"),
        ({"pen": 0}, "pen must"),
        ({"split": 0}, "split must"),
        ({"white": 255}, "white must"),
        ({"gamma": np.nan}, "gamma must"),
        ({"dots": "yes"}, "dots must"),
        ({"seconds": 0}, "seconds must"),
    ],
)
def test_bad_input_is_explained(options, cause):
    with pytest.raises(lehr.InputError, match=cause):
        lehr.art(**{"image": RAMP} | options)


def test_the_example_shades_a_knot_on_white_paper():
    knot = np.asarray(runpy.run_path(str(Path(__file__).parents[2] / "examples/knot_art.py"))["knot_image"](200))
    assert knot.min() == 0 and knot[0].min() > 250 and 0.2 < (knot < 200).mean() < 0.7
