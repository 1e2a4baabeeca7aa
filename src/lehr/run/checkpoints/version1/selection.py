"""Format 1 checkpoints: selection."""

from collections.abc import Mapping
from typing import Any

from lehr.run.checkpoints.identity import Identity
from lehr.run.stages import RunSummary


def identity(given: Mapping[str, Any]) -> Identity:
    raise NotImplementedError


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    raise NotImplementedError
