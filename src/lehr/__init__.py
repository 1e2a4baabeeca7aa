"""Fast stochastic search and sampling.

Public names load on first use, so that importing Lehr costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lehr.binary.problems import Ising, MaxCut, Qubo
    from lehr.formats import read
    from lehr.run.errors import InputError
    from lehr.run.progress import Progress
    from lehr.run.result import Result
    from lehr.run.schedules import Schedule
    from lehr.solving import solve

__all__ = ["InputError", "Ising", "MaxCut", "Progress", "Qubo", "Result", "Schedule", "read", "solve"]

_HOMES = {
    "InputError": "lehr.run.errors",
    "Ising": "lehr.binary.problems",
    "MaxCut": "lehr.binary.problems",
    "Progress": "lehr.run.progress",
    "Qubo": "lehr.binary.problems",
    "Result": "lehr.run.result",
    "Schedule": "lehr.run.schedules",
    "read": "lehr.formats",
    "solve": "lehr.solving",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("lehr")
    if name == "dimod":
        return importlib.import_module("lehr.dimod")
    if name not in _HOMES:
        raise AttributeError(f"module 'lehr' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
