"""Format 1 checkpoints of symbolic regression and classification, whose formulas were arrays of codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.run.checkpoints.identity import Identity
from lehr.run.stages import RunSummary

_UNARY = "inverse", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "abs", "not"
_BINARY = "+", "-", "*", "/", "from", "pow", "min", "max", ">", "and", "or", "xor"
_FIRST_VARIABLE = 64


def identity(given: Mapping[str, Any]) -> Identity:
    return {}


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    words = dict(enumerate(_UNARY, 1)) | dict(enumerate(_BINARY, 32))
    words |= {code: f"@{own.name}" for code, own in given["operators"].own.items()}
    words |= {_FIRST_VARIABLE + k: f"${k}" for k in range(len(given["X"]))}
    searches = [_finished(found, words) for found in state[0].found]
    if state[0].present:
        searches.append(_underway(state[0].present, words))
    classes = int(given["y"].max()) + 1 if given["call"] == "dichotomizers" else 1
    searches += [{} for _ in range(len(searches), classes if classes > 2 else 1)]
    stops = [search.get("stop") for search in searches]
    return {"searches": searches, "stop": min(stops, key=(None, "time", "done", "target").index)}


def _finished(found: Any, words: dict[int, str]) -> RunSummary:
    front = [_text(formula.genes[0], formula.genes[1], words) for formula in found.front]
    scores, best = [formula.score for formula in found.front], found.front.index(found.best)
    spent = {"evaluations": found.evaluations, "seconds": found.seconds, "stop": found.stop}
    return spent | {"front": front, "scores": scores, "best": best, "populations": [front]}


def _underway(evolution: Any, words: dict[int, str]) -> RunSummary:
    frame, exact = evolution._finisher.frame, evolution._finisher.exact
    scales = zip(frame.varying.tolist(), frame._origins.tolist(), frame._units.tolist(), strict=True)
    variables = [f"${k} {origin} - {unit} /" if origin or unit != 1 else f"${k}" for k, origin, unit in scales]
    scaled = words | dict(enumerate(variables, _FIRST_VARIABLE))
    populations, evaluations = [], 0
    for island in evolution._islands:
        colonies = island._settlers, island._scouts
        populations.append([text for colony in colonies for text in _members(colony.pool, scaled)])
        evaluations += island._past_births + sum(int(colony._nursery.births[0]) for colony in colonies)
    spent = {"steps": min((island._steps for island in evolution._islands), default=0), "evaluations": evaluations}
    return spent | {"seconds": None, "exact": exact and _text(exact[0], exact[1], words), "populations": populations}


def _members(pool: Any, words: dict[int, str]) -> list[str]:
    sizes = {place: place // pool.niche + 1 for place in np.flatnonzero(pool.losses < np.inf).tolist()}
    return [_text(pool.codes[place, :size], pool.values[place, :size], words) for place, size in sizes.items()]


def _text(codes: Any, values: Any, words: dict[int, str]) -> str:
    return " ".join(words[code] if code else repr(x) for code, x in zip(codes.tolist(), values.tolist(), strict=True))
