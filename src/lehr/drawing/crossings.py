"""Making a line simple, so that it neither crosses nor touches itself. Points are distinct and arithmetic is exact.

There are two repairs, and each makes the line strictly shorter, so repairing comes to an end.

- Two segments that meet and are not collinear are reconnected by reversing what lies between them (2-opt).
- Where collinear segments overlap, a reversal may gain nothing. But of two overlapping straight stretches, one ends
  inside a segment of the other. That end is a corner or a tip of the line, so moving it into the segment, which costs
  nothing, saves the detour to it.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.drawing.boxes import RUN, Boxes, boxes_around, first_point, next_leaf
from lehr.jit.decorators import inline, kernel, subroutine

Integers = NDArray[np.int64]

_NO_REPAIR, _REVERSAL = -1, -2
_SEGMENTS_PER_CALL = 50_000
_REPAIRS_PER_CALL = 64


def uncrossed(points: Integers, order: Integers) -> Integers:
    """An order like the given one, for an open line through `points` that is no longer and never meets itself."""
    order = order.astype(np.int64)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    # Two segments can need a repair only if one of them ends at a suspect point.
    suspect = np.ones(len(order), np.bool_)
    while True:
        ends = suspect[order]
        boxes, segments = boxes_around(points[order], joined=True), np.flatnonzero(ends[:-1] | ends[1:])
        others = np.empty_like(segments)
        for first in range(0, len(segments), _SEGMENTS_PER_CALL):
            part = slice(first, first + _SEGMENTS_PER_CALL)
            _find_meetings(points, order, boxes, segments[part], others[part])
        segments, others = segments[others >= 0], others[others >= 0]
        if not len(segments):
            return order
        meetings = order[np.stack([segments, segments + 1, others, others + 1], axis=1)]
        suspect[:] = False
        suspect[meetings] = True
        for first in range(0, len(meetings), _REPAIRS_PER_CALL):
            _repair(points, meetings[first : first + _REPAIRS_PER_CALL], order, places, suspect)


@kernel
def _find_meetings(points: Integers, order: Integers, boxes: Boxes, segments: Integers, others: Integers) -> None:
    for index in range(len(segments)):
        others[index] = _first_meeting(points, order, boxes, segments[index])


@inline
def _first_meeting(points: Integers, order: Integers, boxes: Boxes, segment: int) -> int:
    """A segment that calls for a repair with this one, or -1. Segment k joins points k and k + 1 of the line."""
    start, end = order[segment], order[segment + 1]
    left, right = min(points[start, 0], points[end, 0]), max(points[start, 0], points[end, 0])
    top, bottom = min(points[start, 1], points[end, 1]), max(points[start, 1], points[end, 1])
    leaf = 0
    while True:
        leaf = next_leaf(boxes, leaf, float(left), float(top), float(right), float(bottom))
        if not leaf:
            return -1
        first = first_point(boxes, leaf)
        for other in range(first, min(first + RUN, len(order) - 1)):
            if other != segment and _repair_for(points, order, min(segment, other), max(segment, other)) != _NO_REPAIR:
                return other


@kernel
def _repair(
    points: Integers, meetings: Integers, order: Integers, places: Integers, suspect: NDArray[np.bool_]
) -> None:
    """Repair those meetings, given by their four ends, that the repairs before them have left as they were."""
    for index in range(len(meetings)):
        a, b = places[meetings[index, 0]], places[meetings[index, 1]]
        c, d = places[meetings[index, 2]], places[meetings[index, 3]]
        if abs(a - b) != 1 or abs(c - d) != 1:
            continue
        early, late = min(min(a, b), min(c, d)), max(min(a, b), min(c, d))
        repair = _repair_for(points, order, early, late)
        if repair == _REVERSAL:
            _reverse(order, places, early + 1, late)
        elif repair != _NO_REPAIR:
            suspect[order[max(repair - 1, 0)]] = suspect[order[min(repair + 1, len(order) - 1)]] = True
            # Two reversals carry one point from an end of a stretch to the other.
            if repair <= early + 1:
                _reverse(order, places, repair, late)
                _reverse(order, places, repair, late - 1)
            else:
                _reverse(order, places, early + 1, repair)
                _reverse(order, places, early + 2, repair)


@subroutine
def _reverse(order: Integers, places: Integers, first: int, last: int) -> None:
    while first < last:
        order[first], order[last] = order[last], order[first]
        places[order[first]], places[order[last]] = first, last
        first, last = first + 1, last - 1


@subroutine
def _repair_for(points: Integers, order: Integers, early: int, late: int) -> int:
    """What two segments call for: `_NO_REPAIR`, `_REVERSAL`, or the place of an end to move into the other segment."""
    a, b, c, d = order[early], order[early + 1], order[late], order[late + 1]
    side_c, side_d = _side(points, a, b, c), _side(points, a, b, d)
    if side_c or side_d:
        meet = side_c != side_d and late > early + 1 and _side(points, c, d, a) != _side(points, c, d, b)
        return _REVERSAL if meet else _NO_REPAIR
    for place, start, end in (early, c, d), (early + 1, c, d), (late, a, b), (late + 1, a, b):
        if _inside(points, start, end, order[place]) and not (
            0 < place < len(order) - 1 and _inside(points, order[place - 1], order[place + 1], order[place])
        ):
            return place
    return _NO_REPAIR


@inline
def _side(points: Integers, start: int, end: int, point: int) -> int:
    """1 or -1 for the two sides of the straight line from `start` to `end`, and 0 on it."""
    x, y = points[start, 0], points[start, 1]
    area = (points[end, 0] - x) * (points[point, 1] - y) - (points[end, 1] - y) * (points[point, 0] - x)
    return 1 if area > 0 else -1 if area < 0 else 0


@inline
def _inside(points: Integers, start: int, end: int, point: int) -> bool:
    """Whether a point lies on a segment, and is not one of its ends."""
    x, y = points[point, 0], points[point, 1]
    facing = (points[start, 0] - x) * (points[end, 0] - x) + (points[start, 1] - y) * (points[end, 1] - y)
    return bool(facing < 0) and _side(points, start, end, point) == 0
