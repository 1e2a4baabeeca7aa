"""From a format 1 file to the identity and the summary that format 2 would have given it."""

import zipfile
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from lehr.run.checkpoints.digests import digest
from lehr.run.checkpoints.identity import DATA, Identity
from lehr.run.checkpoints.version1 import binary, networks, own_problems, samplers, selection, symbolic, tours
from lehr.run.checkpoints.version1.nodes import Node, read_state
from lehr.run.stages import RunSummary
from lehr.run.trace import ROW


class Extractor(Protocol):
    def identity(self, given: Mapping[str, Any]) -> Identity:
        """The call's entries that format 1 spelt otherwise than today's identity does, spelt as it did."""

    def summary(self, state: Any, given: Mapping[str, Any]) -> RunSummary:
        """The family's fields, from the search, sampler or fit and the driver's state."""


def renamed(saved: Identity) -> Identity:
    """With the problem's class as it is called today."""
    return saved | {"problem": "Model"} if saved.get("problem") == "IntegerProblem" else saved


def identity_of(saved: Identity, given: Mapping[str, Any]) -> Identity:
    problem, extractor = given.get("problem"), _extractor(saved)
    identity = {DATA: digest(getattr(problem, "data", None))} | extractor.identity(given)
    return (
        identity | binary.respelt(saved, problem) if extractor is binary and hasattr(problem, "quadratic") else identity
    )


def summary_of(
    archive: zipfile.ZipFile, heading: Mapping[str, Any], given: Mapping[str, Any], parts: Mapping[str, Any]
) -> RunSummary:
    state, saved = read_state(archive, parts), heading["identity"]
    # A selection did not run under the driver.
    common = {} if saved["call"] == "select" else _driver_fields(state[1])
    summary = common | _extractor(saved).summary(state, given)
    if "result" in summary:
        summary["result"] |= {"seconds": heading["clock"], "seed": heading["seed"]}
    return summary


def _driver_fields(standing: Node) -> RunSummary:
    fraction = standing.finished_share
    if stage := standing.stage:
        fraction += stage.share * sum(pace.position / pace.total for pace in stage.paces) / len(stage.paces)
    return {
        "stop": standing.stop if standing.over else None,
        "fraction": min(fraction, 1.0),
        "trace": np.array(standing.trace._rows, ROW),
    }


def _extractor(saved: Identity) -> Extractor:
    by_problem: dict[str, Extractor] = {"Tsp": tours, "Problem": own_problems}
    match saved["call"]:
        case "solve":
            return by_problem.get(saved["problem"], binary)
        case "sample":
            return samplers
        case "select":
            return selection
        case "formula" | "dichotomizers":
            return symbolic
    return networks
