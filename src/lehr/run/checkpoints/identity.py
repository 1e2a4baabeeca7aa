"""What tells one call from another, so that a checkpoint is resumed only by the call that made it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lehr.run.budget import now
from lehr.run.checkpoints.digests import PREFIX, summary
from lehr.run.checkpoints.variables import variables_of
from lehr.run.snapshots.names import is_ours, own_attributes

# Names, and what JSON can hold of the things so named. Whatever one of two identities lacks is not compared.
Identity = dict[str, Any]

# Another processor or library may add up a user's function in another order.
_ROUNDING = 1e-6
_SLOW_SECONDS = 0.02
# An array of more bytes than this is not read again at every save.
_LARGE = 2**20


class Recognition:
    """A call's identity, from which whatever the run itself alters drops out: a counter, a cache, or scratch."""

    def __init__(self, given: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self._parts, self._checks = parts, 0
        self._variables = described(variables_of(parts).items())
        self._fixed: Identity = {}
        for name, thing in given.items():
            if is_ours(type(thing)) and not isinstance(thing, tuple):
                own = thing.identity(given) if hasattr(thing, "identity") else described(own_attributes(thing))
                self._fixed |= {name: type(thing).__name__} | {f"{name}.{part}": each for part, each in own.items()}
            else:
                self._fixed[name] = summary(thing)

    @property
    def identity(self) -> Identity:
        return self._fixed | self._variables

    def review(self) -> None:
        self._checks += 1
        for name, thing in variables_of(self._parts).items():
            settled = self._checks > 2 and getattr(thing, "nbytes", 0) > _LARGE
            if name in self._variables and not settled and not _same(summary(thing), self._variables[name]):
                del self._variables[name]

    def difference(self, saved: Identity) -> tuple[str, str] | None:
        """The name of the first thing that differs, and a few words on how."""
        present = self.identity
        for name in (name for name in saved if name in present and not _same(saved[name], present[name])):
            old, new = saved[name], present[name]
            hidden = any(isinstance(each, list) or str(each).startswith(PREFIX) for each in (old, new))
            words = f"{name} is not the same" if hidden else f"{name} was {old!r} and is now {new!r}"
            optional = "'s " in name and "'s code " not in name
            return name, words + " (if it has no bearing, begin its name with an underscore)" * optional
        return None


def described(parts: Iterable[tuple[str, Any]]) -> Identity:
    return {name.lstrip("_"): summary(thing) for name, thing in parts}


def settings_of(problem: object) -> Identity:
    """A problem's attributes but for the user's data, which the run may alter."""
    return described((name, each) for name, each in own_attributes(problem) if name not in ("data", "extra"))


def probed(evaluate: Callable[[Any], float], points: Sequence[Any]) -> Identity:
    """A function's values, which show changes in what else it depends on. There are none if it is slow or noisy."""
    began = now()
    values = [float(evaluate(points[0]))]
    if now() - began > _SLOW_SECONDS:
        return {}
    values += [float(evaluate(point)) for point in (*points[1:], points[0])]
    return {"values": values[:-1]} if _same(values[:1], values[-1:]) else {}


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return all(math.isclose(a, b, rel_tol=_ROUNDING) for a, b in zip(first, second, strict=True))
    return bool(first == second or (first != first and second != second))
