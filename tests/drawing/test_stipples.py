import numpy as np
import pytest
from scipy.spatial import KDTree

from lehr.drawing.boxes import boxes_around
from lehr.drawing.stipples import MAX_CORNERS, ROUNDS, Stipples, find_centroids, sum_rows
from lehr.drawing.tone import Tone
from lehr.run.workers import Workers
from tests.drawing import twins


def stipple(darkness, count, *, dots=False, rounds=ROUNDS, threads=1):
    stipples = Stipples(Tone(np.asarray(darkness, np.float32), dots), count, np.random.default_rng(0))
    with Workers(threads) as workers:
        for _ in range(rounds):
            stipples.relax(workers)
    return stipples.points


def exact_centroids(points, weight):
    sums, found = np.empty((len(weight), weight.shape[1] + 1, 2)), np.empty_like(points)
    sum_rows(weight, sums)
    boxes, reaches = boxes_around(points, joined=False), np.full(len(points), 100.0)
    find_centroids(points, reaches, boxes, sums, 0, found, np.empty((2, MAX_CORNERS, 2)))
    return found


def test_centroids_match_those_of_the_nearest_pixels():
    rng = np.random.default_rng(0)
    points = rng.random((40, 2)) * (60, 45)
    weight = (1.2 + np.sin(np.arange(60) / 4) * np.cos(np.arange(45) / 5)[:, None]).astype(np.float32)
    # Cells are about 8 pixels wide, and their points a few pixels from the centroids.
    np.testing.assert_allclose(exact_centroids(points, weight), twins.centroids(points, weight), atol=0.15)


def test_a_lattice_with_repeated_points_is_at_rest():
    lattice = np.indices((5, 5)).reshape(2, -1).T * 2.0 + 1
    points = np.repeat(lattice, 2, axis=0)
    np.testing.assert_allclose(exact_centroids(points, np.ones((10, 10), np.float32)), points, atol=1e-9)


@pytest.mark.parametrize(("dots", "power"), [(True, 1), (False, 2)])
@pytest.mark.parametrize("rounds", [0, ROUNDS, 60])
def test_density_follows_darkness_however_long_the_points_relax(dots, power, rounds):
    ramp = np.linspace(0.2, 1, 300)
    counts = np.histogram(stipple(np.tile(ramp, (150, 1)), 4000, dots=dots, rounds=rounds)[:, 0], 4, (0, 300))[0]
    ink = (ramp**power).reshape(4, -1).sum(axis=1)
    # About 40 points lie along a border between bands, and a part of them may fall on either side.
    np.testing.assert_allclose(counts, 4000 * ink / ink.sum(), atol=30)


def test_relaxing_evens_out_the_spacing():
    before, after = (stipple(np.ones((50, 50)), 2500, rounds=rounds) for rounds in (0, ROUNDS))
    before, after = (KDTree(points).query(points, 2)[0][:, 1] for points in (before, after))
    assert before.min() < 0.5 and after.min() > 0.7
    assert after.std() < before.std() / 2


def test_fine_hatching_counts_as_its_grey():
    darkness = np.full((400, 800), 0.5)
    darkness[:, :400] = np.indices((400, 400)).sum(axis=0) % 2
    assert (stipple(darkness, 1000)[:, 0] < 400).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("count", [1, 2, 3, 30, 3000])
def test_no_point_lies_on_the_paper_around_a_thin_ring_and_specks(count):
    darkness = abs(np.hypot(*(np.indices((200, 300)) - 100)) - 80) < 1
    darkness[::37, ::41] = True
    x, y = stipple(darkness, count).astype(int).T
    assert len(x) == count and darkness[y, x].all()


def test_points_spread_out_inside_a_single_pixel():
    darkness = np.zeros((500, 500))
    darkness[123, 456] = 1
    points = stipple(darkness, 400)
    assert (points.astype(int) == (456, 123)).all()
    assert KDTree(points).query(points, 2)[0][:, 1].min() > 0.5 / 20


def test_threads_do_not_change_the_points():
    darkness = np.random.default_rng(0).random((30, 40))
    assert np.array_equal(*(stipple(darkness, 10_000, rounds=2, threads=threads) for threads in (1, 3)))


@pytest.mark.parametrize("count", [4096, 8192, 9200])
def test_a_flat_tone_shows_no_plaid(count):
    # A plaid is a spike in the spectrum, at a wavelength that divides the curve's squares.
    points = stipple(np.ones((64, 64)), count)
    inner = points[(abs(points - 32) < 24).all(axis=1)]
    waves = np.exp(2j * np.pi * np.arange(1, 40)[:, None, None] / 16 * inner)
    # Relaxed points have a power of about 3 at their own spacing, so 50 lies 17 means into an exponential tail.
    assert (abs(waves.sum(axis=1)) ** 2 / len(inner)).max() < 50
