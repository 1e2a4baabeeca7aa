"""dimod's constrained and discrete models as a `Model`, and their solutions as the sample sets of Leap's solvers."""

from collections.abc import Hashable
from typing import Any

import dimod
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.constrained.model import Model
from lehr.constrained.rows import Rows
from lehr.formats import cqm as conversion


def as_problem(cqm: Any, *, numbered: bool = False) -> Model:
    """With `numbered`, constraints go by their places, as the labels that dimod makes up differ from run to run."""
    if not isinstance(cqm, dimod.ConstrainedQuadraticModel):
        raise TypeError(f"cqm must be a dimod.ConstrainedQuadraticModel, not {type(cqm).__name__}")
    return conversion.as_problem(cqm, numbered=numbered)


def violations(cqm: Any, problem: Model, state: Any) -> dict[Hashable, float]:
    """By the model's own labels."""
    labels = dict(zip(problem.constraints.names, cqm.constraints, strict=True))
    return {labels[name]: excess for name, excess in problem.violations(state).items()}


def cqm_sample_set(cqm: Any, states: Any, info: dict[str, Any]) -> Any:
    """dimod itself works out the energies, and which constraints are met."""
    samples = np.asarray(states, np.float64), cqm.variables
    return dimod.SampleSet.from_samples_cqm(samples, cqm, info=info, sort_labels=False)


class OneHotCases:
    """A DiscreteQuadraticModel as a `problem` with a bit for each case, of which each variable has one set."""

    def __init__(self, dqm: Any) -> None:
        if not isinstance(dqm, dimod.DiscreteQuadraticModel):
            raise TypeError(f"dqm must be a dimod.DiscreteQuadraticModel, not {type(dqm).__name__}")
        starts, linear, (first, second, biases), labels, offset = dqm.to_numpy_vectors(return_offset=True)
        self._dqm, self._starts = dqm, np.append(starts, len(linear)).astype(np.int64)
        self.labels, size, count = list(labels), len(linear), len(starts)
        groups = sparse.csr_array((np.ones(size), np.arange(size), self._starts), (count, size))
        self.problem = Model(
            linear,
            Q=sparse.coo_array((biases, (first, second)), (size, size)),
            integrality=1,
            bounds=(0, 1),
            constraints=Rows(groups, np.ones(count), np.ones(count), range(count)),
            offset=float(offset),
        )

    def bits(self, cases: NDArray[Any]) -> NDArray[np.int64]:
        """From a row of cases for each state."""
        if len(faults := np.argwhere((cases < 0) | (cases >= np.diff(self._starts)) | (cases % 1 != 0))):
            row, column = faults[0]
            raise InputError(f"in initial_states, {self.labels[column]!r} has no case {cases[row, column]}")
        bits = np.zeros((len(cases), self.problem.size), np.int64)
        np.put_along_axis(bits, self._starts[:-1] + cases.astype(np.int64), 1, axis=1)
        return bits

    def sample_set(self, states: NDArray[Any], info: dict[str, Any]) -> Any:
        """A search that was stopped at once may have left a variable with no case set, which then takes its first."""
        numbers = np.arange(self.problem.size) - np.repeat(self._starts[:-1], np.diff(self._starts))
        samples = np.maximum.reduceat(states * numbers, self._starts[:-1], axis=1).astype(np.int32), self.labels
        return dimod.SampleSet.from_samples(samples, "DISCRETE", self._dqm.energies(samples), info, sort_labels=False)
