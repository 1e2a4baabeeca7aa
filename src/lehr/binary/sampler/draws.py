"""What all samplers of binary problems share: the encoding, and the draws in the problem's own terms."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import ALWAYS_64_BITS, SpinEncoding, encode
from lehr.binary.problems import BinaryProblem
from lehr.run.families import SampleOptions
from lehr.run.stages import Drawn, RunSummary, Status

# Weights are rounded no coarser than this share of the temperature.
_RESOLUTION = 1e-5
# Beyond this a value may not fit in int64.
_LARGEST_WHOLE_OFFSET = 2**62
# A dense product does this many entries in the time that a sparse one does one.
_DENSE_ADVANTAGE = 8
_EVIDENCE = "log_evidence", "log_evidence_error"


class LogPartition(NamedTuple):
    """log Σ exp(−beta × (energy − reference)), where `reference` is the energy of some likely state."""

    reference: int
    log_sum: float
    error: float = 0.0


def model_beta(encoding: SpinEncoding, temperature: float) -> float:
    """The inverse temperature in the model's units. Integer energies cannot tell the bounds from 0 and infinity."""
    return min(max(encoding.energy_unit / temperature, 1e-30), 1000.0 + encoding.model.size)


def encode_for_sampling(problem: BinaryProblem, temperature: float, clamp: Any) -> SpinEncoding:
    if problem.size <= ALWAYS_64_BITS or problem.linear.dtype.kind == "i":
        return encode(problem, clamp)
    largest = max(np.abs(terms).max(initial=0) for terms in (problem.quadratic.data, problem.linear))
    return encode(problem, clamp, _RESOLUTION * min(temperature, largest))


class DrawBuffer:
    """The arrays that tasks fill, each with its own chains. They begin with the draws of an inherited summary."""

    def __init__(self, encoding: SpinEncoding, options: SampleOptions) -> None:
        self.encoding, self.problem = encoding, encoding.problem
        self.temperature = options.temperature
        whole = self.problem.linear.dtype.kind == "i" and isinstance(self.problem.offset, int)
        whole = whole and abs(self.problem.offset) < _LARGEST_WHOLE_OFFSET
        self.states = np.zeros((options.chains, options.draws, self.problem.size), np.int8)
        self.values = np.zeros((options.chains, options.draws), np.int64 if whole else np.float64)
        self.made = np.zeros(options.chains, np.int64)
        earlier = options.inherited or {}
        if earlier:
            self.made[:] = earlier["made"]
            self.states[:, : self.made.max()] = earlier["draws"]
            self.values[:, : self.made.max()] = earlier["values"]
        self._earlier_evaluations: int = earlier.get("evaluations", 0)
        self._earlier_evidence: RunSummary = {name: earlier.get(name) for name in _EVIDENCE}
        # With 64 bits, energies are as good as values computed afresh.
        self._rounded = bool(self.encoding.slack) and self.problem.size > ALWAYS_64_BITS
        self._dense = self.problem.size**2 <= _DENSE_ADVANTAGE * self.problem.quadratic.nnz
        pairs = self.problem.quadratic
        self._terms: Any = self._rounded and (pairs.toarray() if self._dense else pairs, *self.problem.spin_terms())

    @property
    def draw_seconds(self) -> float:
        """The rough time that keeping one draw takes."""
        size = self.problem.size
        pairs = size**2 / _DENSE_ADVANTAGE if self._dense else self.problem.quadratic.nnz + 8 * size
        return 1e-8 + size * (2e-9 if self.encoding.clamping else 5e-10) + 4e-10 * pairs * self._rounded

    def of(self, chains: slice) -> "DrawBuffer":
        """A view of some chains, so that a task which is sent away takes no more than its own."""
        part = copy.copy(self)
        part.states, part.values, part.made = self.states[chains], self.values[chains], self.made[chains]
        return part

    def record(self, first: int, energies: NDArray[np.int64]) -> None:
        """Count as made the states that have been written from draw `first` on, given their energies."""
        last = first + energies.shape[1]
        if self._rounded:
            self.values[:, first:last] = self._evaluate(self.states[:, first:last])
        else:
            origin, encoding = energies[0, 0], self.encoding
            scaled = (energies - origin) * encoding.unit
            changes = scaled // encoding.divisor if scaled.dtype.kind == "i" else scaled / encoding.divisor
            self.values[:, first:last] = changes + np.array(encoding.value(origin), self.values.dtype)
        self.made[:] = last

    def status(self, solution: NDArray[Any], evaluations: int) -> Status:
        return Status(self.problem.evaluate(solution), self.temperature, self._earlier_evaluations + evaluations)

    def drawn(self, method: str, evaluations: int, evidence: LogPartition | None) -> Drawn:
        made = self.made.min()
        states, values = self.states[:, :made], self.values[:, :made]
        evaluations += self._earlier_evaluations
        drawn = Drawn(states, values, self.problem.labels, method, self.temperature, evaluations)
        if evidence is None:
            return drawn._replace(**self._earlier_evidence)
        log_weight = self.encoding.value(evidence.reference) * (1 if self.problem.maximize else -1) / self.temperature
        return drawn._replace(log_evidence=evidence.log_sum + log_weight, log_evidence_error=evidence.error)

    def summary(self, drawn: Drawn) -> RunSummary:
        fields = {name: getattr(drawn, name) for name in ("method", "evaluations", *_EVIDENCE)}
        longest = self.made.max()
        return fields | {"made": self.made, "draws": self.states[:, :longest], "values": self.values[:, :longest]}

    def _evaluate(self, states: NDArray[np.int8]) -> NDArray[np.float64]:
        pairs, fields, divisor, constant = self._terms
        rows = states.reshape(-1, self.problem.size)
        sums = np.zeros(len(rows))
        height = max(1, 2**17 // self.problem.size, 256 * self._dense)
        for first in range(0, len(rows), height):
            spins = (2 * (rows[first : first + height].T > 0).view(np.int8) - 1).astype(np.float64, order="C")
            sums[first : first + height] = np.einsum("ij,ij->j", spins, pairs @ spins) + fields @ spins
        values: NDArray[np.float64] = (sums + constant) / divisor + self.problem.offset
        return values.reshape(states.shape[:2])
