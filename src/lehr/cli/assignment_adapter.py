"""How the commands describe a quadratic assignment, and show, save and read its solutions, which count from 1."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

from lehr.api.result import Result
from lehr.base.errors import InputError
from lehr.cli.adapter import ProblemAdapter
from lehr.cli.report import plural
from lehr.formats import qaplib
from lehr.formats.source import Source


class AssignmentAdapter(ProblemAdapter):
    def description(self) -> str:
        sense = "maximize" if self.problem.maximize else "minimize"
        return f"QuadraticAssignment, {plural(self.problem.size, 'item')}, {sense}"

    def read_solution(self, source: Source) -> Any:
        return qaplib.read_places(source, self.problem, self.notes)

    def read_clamp(self, assignments: Sequence[str]) -> dict[Hashable, Any]:
        pairs, size = set(), self.problem.size
        for assignment in assignments:
            match = re.fullmatch(r"(\d{1,9})=(\d{1,9})", assignment)
            if not match or not all(1 <= int(number) <= size for number in match.groups()):
                raise InputError(f"--clamp takes ITEM=PLACE, each from 1 to {size:,}, not {assignment!r}")
            pairs.add((int(match[1]) - 1, int(match[2]) - 1))
        if any(len({*side}) < len(pairs) for side in zip(*pairs, strict=True)):
            raise InputError("--clamp gives an item two places, or a place two items")
        return dict(sorted(pairs))

    def check_sampling(self) -> None:
        raise InputError(f"{self.name}: an assignment can be solved, but not sampled")

    def solution_line(self, result: Result) -> str:
        return qaplib.as_line(result.solution)

    def _file_contents(self, result: Result, suffix: str) -> bytes:
        return qaplib.as_file(result.solution, result.value, suffix)
