"""How the commands describe binary problems and clauses, and show, save and read their solutions."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.base.errors import InputError
from lehr.binary.problems import MaxCut
from lehr.cli.adapter import ProblemAdapter
from lehr.formats import solutions
from lehr.formats.source import Source
from lehr.formats.tables.cells import as_written, float_or_nan

if TYPE_CHECKING:
    from lehr.api.result import Result


class BinaryAdapter(ProblemAdapter):
    def description(self) -> str:
        return f"{self._size()}, {'maximize' if self.problem.maximize else 'minimize'}"

    def _size(self) -> str:
        problem = self.problem
        nodes, links = ("vertices", "edges") if isinstance(problem, MaxCut) else ("variables", "couplings")
        return f"{type(problem).__name__}, {problem.size:,} {nodes}, {problem.quadratic.nnz:,} {links}"

    def read_solution(self, source: Source) -> Any:
        return solutions.read_solution(source, self.problem, self.notes)

    def read_clamp(self, assignments: Sequence[str]) -> dict[Hashable, Any]:
        labels = {solutions.label_text(label): label for label in self.problem.labels}
        clamp: dict[Hashable, Any] = {}
        for assignment in assignments:
            name, equals, text = assignment.rpartition("=")
            if not equals or not np.isfinite(value := float_or_nan(text)):
                raise InputError(f"--clamp takes LABEL=VALUE, such as 7=1, not {assignment!r}")
            if name not in labels:
                raise InputError(f"--clamp names {name!r}, which is not a variable of the problem")
            if clamp.setdefault(labels[name], as_written(value)) != value:
                raise InputError(f"--clamp gives {name!r} two different values")
        return clamp

    def solution_line(self, result: "Result") -> str:
        low, high = b"01" if self.problem.domain == (0, 1) else b"-+"
        return np.where(result.solution > 0, high, low).astype(np.uint8).tobytes().decode()

    def _file_contents(self, result: "Result", suffix: str) -> bytes:
        return solutions.as_file(result, suffix)


class ClauseAdapter(BinaryAdapter):
    def _size(self) -> str:
        hard = self.problem.hard
        return f"MaxSat, {self.problem.size:,} variables, {len(hard):,} clauses, {hard.sum():,} hard"

    def read_solution(self, source: Source) -> Any:
        return super().read_solution(solutions.without_solver_lines(source))

    def check_sampling(self) -> None:
        raise InputError(f"{self.name}: clauses can be solved, but not sampled")
