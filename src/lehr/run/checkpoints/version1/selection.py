"""Format 1 checkpoints of feature selection, which held the races as turns, and the last one's cached scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.run.checkpoints.identity import Identity
from lehr.run.stages import RunSummary


def identity(given: Mapping[str, Any]) -> Identity:
    return {}


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    turns, remembered = state
    races = []
    for turn in turns:
        searches = [_search(record) for record in turn.records]
        for search, cache in zip(searches, remembered if turn.unseen is None else (), strict=False):
            search |= {"subsets": cache.genes, "values": cache.fitness}
        fields = {"began": None, "folds": None, "unseen": turn.unseen}
        races.append({"searches": searches, "rng": turn.generator.state[0]} | fields)
    over = all(turn.unseen is not None for turn in turns)
    timed_out = any(record.cut_short for turn in turns for record in turn.records)
    return {"races": races, "stop": "time" if over and timed_out else None}


def _search(record: Any) -> RunSummary:
    kept = "support", "fitness", "score", "evaluations", "cut_short", "trace", "runs"
    opening = (len(record.openings) - 1, *record.openings[-1]) if record.openings else None
    cache = {"subsets": np.zeros((0, 1), np.uint8), "values": np.zeros(0)}
    return (
        {name: getattr(record, name) for name in kept} | cache | {"opening": opening, "rng": record.generator.state[0]}
    )
