"""How the commands describe a graph to colour or to choose vertices from, and show and read its solutions."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from lehr.base.errors import InputError
from lehr.cli.binary_adapters import BinaryAdapter
from lehr.cli.report import plural
from lehr.formats import solutions
from lehr.formats.source import Source

if TYPE_CHECKING:
    from lehr.api.result import Result


class GraphAdapter(BinaryAdapter):
    def description(self) -> str:
        problem = self.problem
        aim = f"at most {plural(problem.colours, 'colour')}" if problem.colours else "fewest colours"
        if problem.maximize:
            aim = f"{'largest' if (problem.weights == 1).all() else 'heaviest'} {problem.find.replace('-', ' ')}"
        return f"graph, {problem.size:,} vertices, {problem.edges.nnz // 2:,} edges, {aim}"

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"find": self.problem.find, "colours": self.problem.colours}

    def read_solution(self, source: Source) -> Any:
        values = solutions.read_vertices(source, self.problem.labels, chosen=self.problem.maximize)
        with source.blamed():
            return self.problem.as_state("solution", values)

    def check_sampling(self) -> None:
        raise InputError(f"{self.name}: a colouring or a set of vertices can be found, but not sampled")

    def solution_line(self, result: "Result") -> str:
        return solutions.vertex_line(result, chosen=self.problem.maximize)

    def _json_fields(self, result: "Result") -> dict[str, Any]:
        members: list[Hashable] = [label for label, value in result.as_dict().items() if value]
        named = {"vertices": members if result.feasible else None} if self.problem.maximize else {}
        return super()._json_fields(result) | named
