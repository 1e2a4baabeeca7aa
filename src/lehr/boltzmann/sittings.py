"""One sitting of a fit, which may go on from a checkpoint."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lehr.run.budget import now
from lehr.run.calls import Call, CheckpointPath, calling


class Remade:
    """What each sitting makes anew before it begins. A checkpoint neither holds nor compares it."""

    def __init__(self, *things: object) -> None:
        self.things = things

    def identity(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}


def existing(checkpoint: CheckpointPath) -> str | None:
    """The file's real path, if it is there."""
    if not isinstance(checkpoint, str | os.PathLike) or not Path(checkpoint).exists():
        return None
    return os.path.realpath(checkpoint)


@contextmanager
def sitting(given: Mapping[str, Any], remade: Remade, began: float, **options: Any) -> Iterator[tuple[Call, float]]:
    """The call, for the options of `calling`, and the moment `began` on the call's own clock."""
    spent = now() - began
    with calling({**given, "remade": remade}, **options) as call:
        yield call, now() - spent
