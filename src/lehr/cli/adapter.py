"""What commands need of a problem that came from a file. Each family of problems answers in its own subclass."""

import dataclasses
import json
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lehr.formats.request import ProblemFile
from lehr.formats.source import Source, suffix_of

if TYPE_CHECKING:
    from lehr.api.result import Result


class ProblemAdapter(ProblemFile):
    """A problem file as the commands use it. Reading a solution may add to `notes`."""

    def description(self) -> str:
        """The problem's kind, size and sense, in one line."""
        raise NotImplementedError

    def fields(self) -> dict[str, Any]:
        """What every JSON object says of the file and the problem."""
        return {
            "file": self.name,
            "format": self.format,
            "notes": self.notes,
            "problem": type(self.problem).__name__,
            "maximize": self.problem.maximize,
        }

    def read_solution(self, source: Source) -> Any:
        """Read a solution, in the problem's own terms."""
        raise NotImplementedError

    def read_start(self, argument: str) -> Any:
        """Turn the argument of `--start` into the library's."""
        return self.read_solution(Source.open(argument))

    def read_clamp(self, assignments: Sequence[str]) -> dict[Hashable, Any]:
        """Turn the arguments of `--clamp` into the library's."""
        raise NotImplementedError

    def check_sampling(self) -> None:
        """Refuse a problem that cannot be sampled."""

    def solution_line(self, result: "Result") -> str:
        """The solution in one line that `read_solution` takes."""
        raise NotImplementedError

    def solution_file(self, result: "Result", name: str) -> bytes:
        """The contents of the file of this name."""
        suffix = suffix_of(name)
        return f"{self.as_json(result)}\n".encode() if suffix == ".json" else self._file_contents(result, suffix)

    def as_json(self, result: "Result") -> str:
        """One object with `fields` and the result's own, but for those that only serve its plot.

        A state that is not feasible is no answer, so it has no `solution` or `value`.
        """
        fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result) if field.repr}
        fields["labels"] = list(result.labels)
        fields["values"] = _finite(result.values)
        fields["trace"] = {name: _finite(result.trace[name]) for name in result.trace.dtype.names or ()}
        fields |= {name: json_keys(fields[name]) for name in ("violated", "hardest", "penalties") if name in fields}
        fields |= self._json_fields(result)
        if not result.feasible:
            fields |= {"solution": None, "value": None, "nearest": result.solution}
        return json.dumps(self.fields() | fields, default=lambda value: value.tolist())

    def _json_fields(self, result: "Result") -> dict[str, Any]:
        return {}

    def _file_contents(self, result: "Result", suffix: str) -> bytes:
        raise NotImplementedError


def json_keys(by_constraint: Mapping[Hashable, float]) -> dict[str, float]:
    """JSON's keys are text, but dimod's labels may be tuples."""
    return {str(name): value for name, value in by_constraint.items()}


def _finite(values: Any) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
