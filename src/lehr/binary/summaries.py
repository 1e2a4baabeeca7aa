"""What a search over two-valued variables puts in a checkpoint's summary, and takes back from one."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.best_k import MOST_SEEDS, Scored
from lehr.run.families import SolveOptions
from lehr.run.stages import Evaluable, RunSummary

_USUAL_STATES, _MOST_BYTES = 64, 2**24


def is_over(options: SolveOptions) -> bool:
    """Whether the search had ended, but its checkpoint lacks the result. An enumeration is then not made again."""
    return bool(options.inherited and options.inherited["stop"])


def with_inherited(leaders: Iterable[Scored], energy: Callable[[Any], int], options: SolveOptions) -> Iterator[Scored]:
    """Merge in a summary's states, which the options hold as the model's. There may be more of them than runs."""
    states = options.start if options.inherited and options.start is not None else ()
    saved = sorted(((energy(state), state) for state in states), key=itemgetter(0))
    return heapq.merge(leaders, saved, key=itemgetter(0))


def oriented(cuts: Iterable[NDArray[np.int8]], options: SolveOptions) -> Iterator[NDArray[np.int8]]:
    """A cut that is among a summary's `top` gets the sides that it has there, so that it is listed once."""
    saved = {cut.tobytes() for cut in (options.inherited or {}).get("top", ())}
    return (1 - cut if saved and (1 - cut).tobytes() in saved else cut for cut in cuts)


def summarise(
    problem: Evaluable, solutions: Iterable[NDArray[np.int8]], top: int, *, mirrored: bool = False
) -> RunSummary:
    """From the search's good solutions, the best first. If `mirrored`, opposite ones count once."""
    count = max(2, min(MOST_SEEDS if top else _USUAL_STATES, _MOST_BYTES // max(len(problem.labels), 1)))
    distinct: dict[bytes, NDArray[np.int8]] = {}
    for solution in itertools.islice(solutions, max(count, top)):
        distinct.setdefault((solution ^ solution[:1] if mirrored else solution).tobytes(), solution)
    ranked = list(distinct.values())
    summary: RunSummary = {"others": np.array(ranked[:count])}
    if top:
        allowed = list(filter(problem.allows, ranked[:top]))
        summary |= {"top": np.array(allowed), "top_values": list(map(problem.evaluate, allowed))}
    return summary
