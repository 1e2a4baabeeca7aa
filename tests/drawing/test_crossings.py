import itertools

import numpy as np
import pytest

from lehr.drawing.boxes import RUN, boxes_around, first_point, next_leaf
from lehr.drawing.crossings import uncrossed
from lehr.drawing.page import MAX_SIDE, PER_MILLIMETRE
from lehr.jit.decorators import kernel
from tests.drawing.twins import length, meetings


def check(points, order):
    mended = uncrossed(points, order)
    assert sorted(mended) == list(range(len(points)))
    assert meetings(points[mended]) == []
    if meetings(points[order]):
        assert length(points[mended]) < length(points[order])
    else:
        assert mended.tolist() == order.tolist()


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ([(0, 0), (2, 2), (2, 0), (0, 2)], [(0, 2)]),
        ([(0, 0), (2, 0), (2, 2), (1, 0)], [(0, 2)]),
        ([(0, 0), (2, 0), (1, 0)], [(0, 1)]),
        ([(0, 0), (1, 0), (2, 0), (3, 0), (3, 1)], []),
    ],
    ids=["crossing", "touching", "folded", "straight"],
)
def test_the_twin_knows_what_a_meeting_is(line, found):
    assert meetings(line) == found


@pytest.mark.parametrize(
    "points",
    [[(x, 2 * x) for x in range(6)], [(0, 0), (1, 0), (2, 0), (3, 0), (1, 1), (1, -1)], [(0, 0)], [(0, 0), (1, 1)]],
    ids=["collinear", "cross", "one", "two"],
)
def test_every_order_of_a_few_awkward_points_becomes_simple(points):
    for order in itertools.permutations(range(len(points))):
        check(np.array(points), np.array(order))


@pytest.mark.parametrize(("width", "height"), [(1, 60), (2, 30), (3, 20), (8, 8), (1000, 1000)])
def test_shuffled_points_of_a_grid_become_simple(width, height):
    rng = np.random.default_rng(0)
    for _ in range(60):
        count = rng.integers(3, 60)
        check(np.stack(np.divmod(rng.choice(width * height, count, replace=False), width), axis=1), np.arange(count))


@pytest.mark.parametrize(("offset", "mended"), [(-1, True), (0, True), (1, False)])
def test_one_micrometre_decides_on_the_largest_page(offset, mended):
    side = MAX_SIDE * PER_MILLIMETRE
    points = np.array([(0, 0), (side, side), (0, side), (side // 2, side // 2 + offset)])
    assert (uncrossed(points, np.arange(4)).tolist() != [0, 1, 2, 3]) == mended


@kernel
def _mark_leaves(boxes, left, top, right, bottom, marks):
    leaf = next_leaf(boxes, 0, left, top, right, bottom)
    while leaf:
        marks[first_point(boxes, leaf) // RUN] += 1
        leaf = next_leaf(boxes, leaf, left, top, right, bottom)


@pytest.mark.parametrize("count", [1, 8, 9, 64, 65, 300])
def test_the_tree_gives_each_run_that_meets_a_rectangle_once(count):
    rng = np.random.default_rng(count)
    walk = rng.normal(size=(count, 2)).cumsum(axis=0)
    runs, boxes = [walk[first : first + RUN + 1] for first in range(0, count, RUN)], boxes_around(walk, joined=True)
    for centre in walk[rng.integers(count, size=20)] + rng.normal(size=(20, 2)):
        low, high, marks = centre - 1, centre + 1, np.zeros(len(runs), np.int64)
        _mark_leaves(boxes, *low, *high, marks)
        assert marks.tolist() == [(run.min(0) <= high).all() and (run.max(0) >= low).all() for run in runs]
