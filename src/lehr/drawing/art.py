"""`art`: check the options, stipple the image, and join the points by a short line."""

import math
import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.api.result import Stop
from lehr.base.options import flag, positive_number, share, whole_number
from lehr.drawing.crossings import uncrossed
from lehr.drawing.drawing import Drawing
from lehr.drawing.images import read_greys
from lehr.drawing.page import PER_MILLIMETRE, Paper
from lehr.drawing.stipples import ROUNDS, Stipples
from lehr.drawing.tone import Tone
from lehr.numerics.random import checked_seed, stream
from lehr.run.budget import Budget, now
from lehr.run.driver import check_reporting
from lehr.run.interrupt import Interrupt
from lehr.run.progress_bar import Bar
from lehr.run.workers import Workers
from lehr.solving import solve
from lehr.tours.problem import Tsp

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_POINTS = 1_000_000
_MIN_DEFAULT_POINTS, _MAX_DEFAULT_POINTS = 100, 200_000
# Common fineliners. A face in a half-length portrait is clear once the picture is about this many lines wide.
_PENS, _LINES_ACROSS = (0.5, 0.4, 0.3, 0.2), 560
# Evenly spaced points are easy: more kicks change nothing that the eye can see.
POINTS_PER_KICK = 4
_STIPPLING_SHARE = 0.4
_UNCROSSING_SECONDS_PER_POINT = 1e-6
_MIN_SECONDS = 1e-3


def art(
    image: "str | os.PathLike[str] | Image | ArrayLike",
    *,
    points: int | None = None,
    page: str | tuple[float, float] = "A4",
    margin: float = 15,
    pen: float | None = None,
    dots: bool = False,
    split: float | None = None,
    white: float = 0.96,
    gamma: float | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Drawing:
    """Draw an image with one line that never meets itself (Kaplan and Bosch, 2005). Lengths are in millimetres.

    Args:
        image: The path of an image file, a Pillow image, or an array of greys or colours. Transparency is paper.
        points: How many points the line visits, up to 1,000,000. By default, as many as give the greys
            with this pen, from 100 to 200,000.
        page: "A0" to "A6", "letter", "legal" or "tabloid", turned to suit the image; or a width and a height, as
            `(300, 200)` or "300x200".
        margin: The least distance from the ink to the edge of the page.
        pen: The width of the line. By default the widest of 0.5, 0.4, 0.3 and 0.2 that shows fine detail at this size,
            which is 0.3 for most pictures on A4, or that has room for the `points` given. For dots it is 0.5.
        dots: Draw only the points, in the order of the line, at a density that suits dots.
        split: Divide the drawing into layers of at most this length, so that the pen can be changed between them.
        white: The lightness, from 0 to 1, at and above which the image is blank paper.
        gamma: The power to which darkness is raised. Above 1 it lightens the middle greys, and below 1 it darkens them.
            By default it is chosen for the image, whose contrast is raised too. 1 keeps the image's own greys.
        seconds: A limit on the whole call, less compilation. What stippling leaves is spent on shortening the line.
        steps: How many kicks the search for a short line makes. With no limit given, one for every four points.
        seed: Without `seconds`, a seed gives the same drawing whatever the threads. By default one is drawn.
        threads: How many threads to use; by default, one for each core.
        progress: Whether to draw a bar on standard error; by default, only on a terminal.

    Returns:
        The drawing. Once there is a line, Ctrl-C returns it too, with `stop == "interrupted"`.

    >>> import lehr
    >>> drawing = lehr.art([[0.0, 0.5, 1.0]], points=300, seed=0)
    >>> drawing.points.shape, drawing.page
    ((300, 2), (297.0, 210.0))
    """
    began = now()
    count = None if points is None else whole_number("points", points, 1, MAX_POINTS)
    paper, dots = Paper.checked(page, margin, _PENS[0] if pen is None else pen), flag("dots", dots)
    split = None if split is None else positive_number("split", split)
    white = share("white", positive_number("white", white))
    gamma = None if gamma is None else positive_number("gamma", gamma)
    budget = Budget.checked(seconds=seconds, steps=steps, runs=None, target=None, threads=threads)
    seed = checked_seed(seed)
    check_reporting(progress, None)

    tone = Tone.of(read_greys(image), white=white, gamma=gamma, dots=dots)
    if pen is None and not dots:
        paper = replace(paper, pen=_default_pen(tone, paper, count))
    placement = paper.fit(*tone.darkness.shape)
    if count is None:
        count = round(min(max(tone.points_for(paper.pen / placement.scale), _MIN_DEFAULT_POINTS), _MAX_DEFAULT_POINTS))
    places = placement.on_grid(_stipple(tone, count, seed, budget, began, progress))
    order, stop = _join(places, seed, budget, began, progress)
    return Drawing(
        points=places[order] / PER_MILLIMETRE,
        page=placement.size,
        pen=paper.pen,
        dots=dots,
        split=split,
        seconds=now() - began,
        seed=seed,
        stop=stop,
    )


def _default_pen(tone: Tone, paper: Paper, count: int | None) -> float:
    scale = paper.fit(*tone.darkness.shape).scale
    if count is None:
        widest = scale * math.sqrt(tone.darkness.size) / _LINES_ACROSS
    else:
        widest = paper.pen * math.sqrt(tone.points_for(paper.pen / scale) / count)
    return next((pen for pen in _PENS if pen <= widest), _PENS[-1])


def _stipple(
    tone: Tone, count: int, seed: int, budget: Budget, began: float, progress: bool | None
) -> NDArray[np.float64]:
    with Interrupt() as interrupt, Workers(budget.threads) as workers, Bar("stipple", progress) as bar:
        stipples = Stipples(tone, count, stream(seed))
        for done in range(1, ROUNDS + 1):
            if interrupt.requested or (budget.seconds and now() - began > _STIPPLING_SHARE * budget.seconds):
                break
            stipples.relax(workers)
            bar.update(now() - began, done / ROUNDS, f"{count:,} points")
        # Compiling this now spares the wait for it after Ctrl-C has ended the search.
        uncrossed(np.array([[0, 0], [1, 1], [1, 0], [0, 1]]), np.arange(4))
    if interrupt.requested:
        raise KeyboardInterrupt
    return stipples.points


def _join(
    places: NDArray[np.int64], seed: int, budget: Budget, began: float, progress: bool | None
) -> tuple[NDArray[np.int64], Stop]:
    """The order of a short, open, simple line, and why the search for it ended."""
    problem, seconds, steps = Tsp(places, closed=True), budget.seconds, budget.steps
    if seconds is not None:
        seconds = max(began + seconds - now() - _UNCROSSING_SECONDS_PER_POINT * len(places), _MIN_SECONDS)
    elif steps is None:
        steps = math.ceil(len(places) / POINTS_PER_KICK)
    threads, method = budget.threads, "lin-kernighan"
    result = solve(problem, method=method, seconds=seconds, steps=steps, seed=seed, threads=threads, progress=progress)
    with Interrupt() as interrupt:
        interrupt.deferred = True
        tour = places[result.solution]
        # The longest segment is the likeliest to be a jump over blank paper, so the line starts and ends there.
        longest = ((tour - np.roll(tour, 1, axis=0)) ** 2).sum(axis=1).argmax()
        order = uncrossed(places, np.roll(result.solution, -longest))
    return order, "interrupted" if interrupt.requested else result.stop
