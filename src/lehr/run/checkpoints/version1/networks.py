"""Format 1 checkpoints of Boltzmann machines, RBMs, chains, zippers and `lehr complete`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.run.checkpoints.identity import Identity
from lehr.run.checkpoints.version1.nodes import Node
from lehr.run.stages import RunSummary

_HISTORY = np.dtype([(name, np.float64) for name in ("epoch", "seconds", "training", "validation")])
_NO_FANTASIES = {"fantasies": np.zeros((0, 0), np.int8), "least_log_z": -math.inf}


def identity(given: Mapping[str, Any]) -> Identity:
    """Every entry is still spelt as it was."""
    return {}


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    work, standing = state
    return _race(work, standing, given) if work.class_ == "Race" else _course(work, given)


def _course(course: Node, given: Mapping[str, Any]) -> RunSummary:
    learner, rows, method = course.learner, course._rows, given.get("method", "auto")
    if learner.class_ == "WholeLearner":
        own, curve = _climbs(learner)
        own["method"] = "exact" if method == "auto" else method
        rows = rows if course._split is not None else [(*row, math.nan) for row in curve]
    elif learner.class_ == "RbmLearner":
        own = {"current": _tiled(learner), "updates": int(learner.updates)}
    else:
        own = {"current": _tables(learner._network), "restarts": 0}
        own["method"] = "persistent" if method == "auto" else method
    # Each trial left a row of the history, and the present stage began at the last of those.
    stage_start = rows[len(course._scores) - 1][0] if course._scores else 0
    return own | {
        "best_trial": course._best and _tables(course._best),
        "fitted": course._ended and _tables(course._ended),
        "trial_decays": course._decays[: len(course._scores)],
        "trial_scores": np.array(course._scores, float),
        "final_stage": course._final,
        "weight_decay": float(course.decay),
        "epochs": float(learner.epochs),
        "stage_epochs": float(learner.epochs - stage_start),
        "history": np.array(rows, _HISTORY),
    }


def _tables(model: Node) -> RunSummary:
    own = {"fantasies": model.fantasies, "least_log_z": float(model.least_log_z)}
    if model.class_ == "Network":
        return own | {"weights": model.weights, "biases": model.biases}
    biases = {"intercept_visible": model.visible_biases, "intercept_hidden": model.hidden_biases}
    return own | biases | {"components": model.weights}


def _tiled(learner: Node) -> RunSummary:
    """An RBM's weights lay in padded tiles of visible units."""
    (n_hidden, n_visible), down, up = learner._shape, learner._trainer.down, learner._trainer.up
    weights = np.concatenate(down.tiles[:, :n_hidden], axis=1)[:, :n_visible]
    biases = {"intercept_visible": down.biases[:n_visible], "intercept_hidden": up.biases[:n_hidden]}
    return _NO_FANTASIES | biases | {"components": weights}


def _climbs(learner: Node) -> tuple[RunSummary, list[Any]]:
    """The fields and the curve of an L-BFGS fit, whose point listed the links and then the centred biases."""
    if not learner._climbs:
        return {"current": _tables(learner._network), "restarts": 0}, []
    best, last, size = max(learner._climbs, key=_value), learner._climbs[-1], len(learner._centres)
    weights = np.zeros((size, size))
    weights[learner._pairs] = weights.T[learner._pairs] = best.point[:-size]
    current = _NO_FANTASIES | {"weights": weights, "biases": best.point[-size:] - weights @ learner._centres}
    trails = last is not best and not last.done and last.passes < learner._passes
    return {"current": current, "restarts": learner._starts_left + int(trails)}, _rows(best.curve)


def _race(race: Node, standing: Node, given: Mapping[str, Any]) -> RunSummary:
    climbs = sorted(filter(None, [race._winner, *race._climbs]), key=_value, reverse=True)
    best, earlier, length = climbs[0], race._line_passes, len(given["data"][0])
    rows, passes = _rows(race._line), earlier
    if best is not race._winner:
        rows += [(earlier + number, time, value) for number, time, value in _rows(best.curve)]
        passes += best.passes
    # Unless the race had ended by itself, its last heat was not yet counted.
    uncounted = max(climb.passes for climb in race._climbs) - race._taken if standing.stage else 0
    return {
        "weights": _chain_weights(best.point, given),
        "others": [_chain_weights(climb.point, given) for climb in climbs[1:]],
        "n_iter": passes,
        "passes_left": race._left - uncounted,
        "history": np.array([(number, time, value / length, math.nan) for number, time, value in rows], _HISTORY),
    }


def _chain_weights(point: Any, given: Mapping[str, Any]) -> RunSummary:
    """A point held the tables one after the other, and each of their rows was normalised before use."""
    states, (symbols, *slow_symbols) = given.get("n_states") or given["n_fast"], given["symbols"]
    shapes: dict[str, Any] = {"start": (states,), "transitions": (states, states), "emissions": (states, symbols)}
    if slow := given.get("n_slow"):
        shapes |= {"slow_start": (slow,), "slow_transitions": (slow, slow), "cross": (slow, states)}
        if slow_symbols:
            shapes["slow_emissions"] = (slow, *slow_symbols)
    elif not given["normalized"]:
        shapes["ending"] = (states,)
    tables = {}
    for name, shape in shapes.items():
        table, point = point[: math.prod(shape)].reshape(shape), point[math.prod(shape) :]
        tables[name] = table - np.maximum(np.logaddexp.reduce(table, axis=-1, keepdims=True), -1e300)
    if slow:
        factors = np.exp(tables["transitions"] + tables["cross"][:, None, :])
        tables["cross"] -= np.log(np.linalg.eigvals(factors).real.max(axis=1, keepdims=True))
    elif "ending" in tables:
        tables["start"] += tables["ending"]
        tables["transitions"] += tables["ending"] - tables["ending"][:, None]
    return tables


def _rows(curve: Node) -> list[Any]:
    return [*curve._trace._rows, curve._last] if curve._last else []


def _value(climb: Node) -> float:
    return float(climb.value)
