"""How the commands describe models with constraints, and show and read their solutions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.base.errors import InputError
from lehr.binary.problems import Qubo
from lehr.cli.binary_adapters import BinaryAdapter
from lehr.cli.report import plural
from lehr.constrained.model import INTEGER, REAL, SEMI_CONTINUOUS, SEMI_INTEGER, SPIN, Model
from lehr.formats import opb, solutions
from lehr.formats.source import Source

if TYPE_CHECKING:
    from lehr.api.result import Result

_KINDS = {"binary": -1, "spin": SPIN, "integer": INTEGER, "real": REAL}
_KINDS |= {"semi-integer": SEMI_INTEGER, "semi-continuous": SEMI_CONTINUOUS}


class ModelAdapter(BinaryAdapter):
    def _size(self) -> str:
        model = self.problem
        if isinstance(model, Qubo):
            return f"{plural(model.size, 'binary variable')}, {plural(len(model.constraints or ()), 'constraint')}"
        rows, kinds = model.constraints, np.where(model.binary, _KINDS["binary"], model.integrality)
        counts = {kind: np.count_nonzero(kinds == code) for kind, code in _KINDS.items()}
        special = {
            "soft": np.count_nonzero(~rows.hard),
            "quadratic": np.count_nonzero(np.diff(rows.matrix[:, model.size :].indptr)),
            "indicator": np.count_nonzero(rows.indicators >= 0),
            "SOS": len(model.sets),
        }
        variables = _counted(model.size, "variable", counts)
        return f"{variables}, {_counted(len(rows) + len(model.sets), 'constraint', special)}"

    def read_solution(self, source: Source) -> Any:
        problem = self.problem
        if self.format in ("opb", "wbo") and (given := solutions.solver_literals(source)):
            with source.blamed():
                return problem.as_state("solution", opb.completed(problem, given))
        values = solutions.read_numbers(source, problem.labels, problem.integer if isinstance(problem, Model) else True)
        with source.blamed():
            return problem.as_state("solution", values)

    def check_sampling(self) -> None:
        if not isinstance(self.problem, Qubo) or self.problem.constraints:
            raise InputError(f"{self.name}: a model with constraints or integers cannot be sampled; use lehr solve")

    def solution_line(self, result: "Result") -> str:
        return solutions.as_line(result)


def _counted(total: int, noun: str, kinds: dict[str, Any]) -> str:
    """As "3 real variables", or "5 variables (2 binary, 3 real)"."""
    present = {kind: count for kind, count in kinds.items() if count}
    if list(present.values()) == [total]:
        return plural(total, f"{next(iter(present))} {noun}")
    details = ", ".join(f"{count:,} {kind}" for kind, count in present.items())
    return plural(total, noun) + f" ({details})" * bool(details)
