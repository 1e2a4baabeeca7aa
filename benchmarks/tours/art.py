"""`lehr art` on the README's knot: the whole command, and how much a far longer search would shorten the line."""

import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import benchmark, command, figure, spread
from examples.knot_art import knot_image
from lehr.drawing.art import POINTS_PER_KICK

_TIMES_THE_SEARCH = 10


@benchmark(cores=2)
def art(settings):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        knot_image(2000).save(folder / "knot.png")
        draw = "art", folder / "knot.png", "--out", folder / "knot.svg", "--plot", folder / "preview.png", "--json"
        for points, cached in (20_000, False), (20_000, True), (100_000, True):
            commands = [(*draw, "--points", points, "--seed", seed) for seed in settings.seeds]
            outputs, seconds, peaks = zip(*(command(*each) for each in commands[: None if cached else 1]), strict=True)
            lengths = [json.loads(output)["length"] for output in outputs]
            row = {
                "points": f"{points:,}" + ", first time" * (not cached),
                "seconds": spread(seconds) if cached else figure(seconds[0]),
                "peak MB": figure(max(peaks)),
                "metres": figure(statistics.mean(lengths) / 1000),
            }
            if cached:
                # The same seed places the same points, so the two lines differ only in their order.
                kicks = _TIMES_THE_SEARCH * points // POINTS_PER_KICK
                shorter = [json.loads(command(*each, "--steps", kicks)[0])["length"] for each in commands]
                gaps = (100 * (length / best - 1) for length, best in zip(lengths, shorter, strict=True))
                row[f"% longer than after {_TIMES_THE_SEARCH} times the search"] = spread(gaps)
            yield row
