"""Format 1 checkpoints of `solve` for Ising, QUBO, Max-Cut, polynomials, and problems with constraints or integers."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.run.checkpoints.digests import Instance, digest
from lehr.run.checkpoints.identity import Identity, described
from lehr.run.checkpoints.version1 import integers
from lehr.run.checkpoints.version1.nodes import Node
from lehr.run.stages import RunSummary

_NOT_STARTED = np.iinfo(np.int64).max
_MOST_OTHERS = 256
# The places of a focused search's lowest energy and of its flips among its counters.
_BEST, _FLIPS = 3, 8
_OBJECTS = {
    "constraints": ("Constraints", ("matrix", "low", "high", "names", "slack")),
    "products": ("Products", ("size", "starts", "literals", "parity")),
}
# Format 1's slack had no feasibility tolerance in it.
_PRESENT_NAMES = {"slack": "rounding"}


class _SavedRuns(NamedTuple):
    """What a search had.

    Attributes:
        states: Which of all the variables are up, the best state first.
        gaps: The value of each run less that of the best state.
    """

    states: Iterable[NDArray[Any]]
    gaps: Sequence[float]
    evaluations: int


def identity(given: Mapping[str, Any]) -> Identity:
    entries = []
    for name, (kind, fields) in _OBJECTS.items():
        part = getattr(given["problem"], name, None)
        names = {field: _PRESENT_NAMES.get(field, field) for field in fields}
        old = None if part is None else Instance(kind, {field: getattr(part, names[field]) for field in fields})
        entries.append((f"problem.{name}", old))
    return described(entries)


def respelt(saved: Identity, problem: Any) -> Identity:
    """Entries whose digests owe something to the way that a model was put together, in the way that format 1 did."""
    entries = integers.identity(saved, problem) if "problem.kinds" in saved else {}
    options: dict[str, Iterable[Any]] = {"problem.quadratic": _with_any_index_type(problem.quadratic)}
    if (rows := getattr(problem, "constraints", None)) is not None:
        fields = {"low": rows.low, "high": rows.high, "slack": rows.rounding}
        options["problem.constraints"] = (
            Instance("Constraints", fields | {"matrix": matrix, "names": names})
            for matrix in _with_any_index_type(rows.matrix)
            for names in (rows.names, list(rows.names))
        )
    return entries | {name: saved[name] for name, each in options.items() if saved.get(name) in map(digest, each)}


def _with_any_index_type(matrix: sparse.csr_array) -> Iterator[sparse.csr_array]:
    for dtype in np.int32, np.int64:
        copy = matrix.copy()
        copy.indices, copy.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
        yield copy


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    (search, standing), problem, top = state, given["problem"], given["top"]
    if not standing.begun:
        return {}
    in_bits = search.class_ == "_Decoding"
    search, decoded = (search._search, integers.decoder(problem)) if in_bits else (search, None)
    readers = {"Auto": _auto, "Enumeration": _gray_code, "PolynomialSearch": _polynomial}
    readers |= {"Annealing": _constrained, "Listing": _constrained}
    saved = readers.get(search.class_, _batches)(search)

    mirrored = type(problem).__name__ == "MaxCut" and not given["clamp"]
    distinct: dict[bytes, NDArray[Any]] = {}
    for up in itertools.islice(saved.states, max(top, _MOST_OTHERS)):
        solution = decoded(up) if decoded else np.where(up, 1, problem.domain[0]).astype(np.int8)
        distinct.setdefault((solution ^ solution[:1] if mirrored else solution).tobytes(), solution)
    solutions = list(distinct.values())
    worst = -math.inf if problem.maximize else math.inf
    value = problem.evaluate(solutions[0]) if problem.allows(solutions[0]) else worst
    fields = {"solution": solutions[0], "value": value, "evaluations": saved.evaluations}
    fields["others"] = np.array(solutions[:_MOST_OTHERS])
    if top:
        allowed = list(filter(problem.allows, solutions[:top]))
        fields |= {"top": allowed, "top_values": list(map(problem.evaluate, allowed))}
    if standing.over:
        fields["values"] = np.array([worst if value == worst else value + gap for gap in saved.gaps])
    return fields


def _batches(search: Node) -> _SavedRuns:
    energies = _run_energies(search.tasks)
    found = [up for _, up in itertools.islice(_best_runs(search.tasks), _MOST_OTHERS)]
    for task in search.tasks:
        # Until a mean-field anneal ends, its progress is in the means alone.
        if task.class_ == "MeanFieldTask" and task.cooling:
            found[1:1] = task.means[:, : task.replicas.runs].T > 0
    states = (_unclamped(search.encoding, up) for up in found)
    gaps = _spin_gaps(search.encoding, energies[energies != _NOT_STARTED].tolist())
    return _SavedRuns(states, gaps, sum(map(_evaluations, search.tasks)))


def _auto(search: Node) -> _SavedRuns:
    pool, budget = search.findings, search.job.budget
    leaders = sorted([*pool.elites, *itertools.islice(_best_runs(search.tasks), _MOST_OTHERS)], key=lambda one: one[0])
    states = (_unclamped(search.encoding, _unreduced(search.reduction, up)) for _, up in leaders)
    records = dict(pool.records)
    for index, task in enumerate(search.tasks):
        for run, energy in enumerate(_run_energies([task]).tolist()):
            place = index % len(search.islands), run
            records[place] = min(energy, records.get(place, energy))
    energies = [energy for energy in records.values() if energy != _NOT_STARTED]
    energies[int(np.argmin(energies))] = leaders[0][0]
    if budget.seconds is None or search.phase in ("proof", "opening"):
        energies += [leaders[0][0]] * ((budget.runs or 0) - len(energies))
    gaps = _spin_gaps(search.encoding, energies, search.reduction.scale)
    return _SavedRuns(states, gaps, pool.evaluations + sum(map(_evaluations, search.tasks)))


def _gray_code(search: Node) -> _SavedRuns:
    energies, codes = np.concatenate([task.heap[1:] for task in search._tasks]).T
    codes = codes[np.lexsort((codes, energies))[: np.count_nonzero(energies != _NOT_STARTED)]]
    if search._halved and not search._mirrored:
        codes = np.column_stack([codes, ~codes]).ravel()
    size = len(search.encoding.model.fields)
    states = (_unclamped(search.encoding, _bits(code, size)) for code in codes)
    return _SavedRuns(states, [0], sum(task.visited for task in search._tasks) * search._block_states)


def _polynomial(search: Node) -> _SavedRuns:
    encoding, energies = search.encoding, _run_energies(search.tasks)
    states = (_filled(encoding._up, encoding._free, up) for _, up in _best_runs(search.tasks))
    reported = energies[np.sort(np.argsort(energies, kind="stable")[: search.runs])]
    gaps = [
        encoding.unit * (energy - int(energies.min())) if energy < encoding.infeasible else math.inf
        for energy in reported[reported != _NOT_STARTED].tolist()
    ]
    return _SavedRuns(states, gaps, sum(map(_evaluations, search.tasks)))


def _constrained(search: Node) -> _SavedRuns:
    reduced, pool = search._reduction, search._findings
    walkers = {index: run.walker for index, run in enumerate(getattr(search, "_runs", ())) if run.walker}
    found = [np.frombuffer(state, np.int8) for *_, state in pool._kept]
    records = dict(pool._runs)
    for index, walker in walkers.items():
        found += [walker.best, *walker.others[walker.energies < math.inf]]
        records[index] = min(float(walker.tally["best"]), records.get(index, math.inf))
    columns = np.array(found, np.float64).T
    sums = (reduced.matrix @ columns).T
    violations = np.abs(sums - np.clip(sums, reduced.low, reduced.high)) @ (1 / reduced.largest)
    energies = reduced.linear @ columns + (columns * (reduced.couplings @ columns)).sum(axis=0) / 2
    order = sorted(range(len(found)), key=lambda k: (violations[k], energies[k], found[k].tobytes()))
    states = (_filled(reduced._known, reduced.free, found[k]) for k in order)
    best = float(energies[order[0]])
    gaps = [reduced.sign * max(energy - best, 0.0) for energy in records.values()] or [0.0]
    tried = search._listed if search.class_ == "Listing" else search._tried
    return _SavedRuns(states, gaps, tried + sum(int(walker.tally["tried"]) for walker in walkers.values()))


def _run_energies(tasks: Sequence[Node]) -> NDArray[np.int64]:
    parts = [
        task.replicas._best_energies[: task.replicas.runs] if hasattr(task, "replicas") else task.best_energies
        for task in tasks
    ]
    return np.concatenate([np.zeros(0, np.int64), *parts])


def _best_runs(tasks: Sequence[Node]) -> Iterator[tuple[int, NDArray[Any]]]:
    runs = [
        (energy, index, run)
        for index, task in enumerate(tasks)
        for run, energy in enumerate(_run_energies([task]).tolist())
        if energy != _NOT_STARTED
    ]
    return ((energy, _best_state(tasks[index], run)) for energy, index, run in sorted(runs))


def _best_state(task: Node, run: int) -> Any:
    match task.class_:
        case "ProofTask" | "MergeTask":
            return task.state
        case "FocusedTask":
            return task.walker.best > 0
        case "Enumeration":
            return _bits(task._numbers[run], task.model.products.size)
    replicas = task.replicas
    if replicas.class_ == "DenseReplicas":
        return replicas.batch.best_spins[run, : replicas.size] > 0
    up = replicas.best_spins.astype(np.uint64) >> np.uint64(run) & np.uint64(1) == 1
    return up[replicas.layout.places] if replicas.class_ == "LaneReplicas" else up


def _evaluations(task: Node) -> int:
    return int(task.walker.tally[_FLIPS] if task.class_ == "FocusedTask" else getattr(task, "evaluations", 0))


def _spin_gaps(encoding: Node, energies: Sequence[int], scale: int = 1) -> list[float]:
    lowest = min(energies)
    scaled = [encoding.unit * ((energy - lowest) // scale) for energy in energies]
    return [gap // encoding.divisor if isinstance(gap, int) else gap / encoding.divisor for gap in scaled]


def _bits(code: int, size: int) -> Any:
    return code >> np.arange(size) & 1 == 1


def _filled(whole: NDArray[Any], free: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    whole = whole.copy()
    whole[free] = values
    return whole


def _uncontracted(contraction: Node, up: NDArray[Any]) -> Any:
    """A fixed variable is in group −1, which is always up."""
    return np.append(up, True)[contraction.groups] == contraction.reference


def _unclamped(encoding: Node, up: NDArray[Any]) -> Any:
    return _uncontracted(encoding.clamping, up) if encoding.clamping else up


def _unreduced(reduction: Node, up: NDArray[Any]) -> Any:
    """The centre of a star follows the majority of its three couplings."""
    for step in reversed(reduction.rounds):
        up = _uncontracted(step.contraction, up)
        if stars := step.stars:
            pulls = (up[stars.neighbours] | (stars.neighbours < 0)) != (stars.weights > 0)
            up[stars.centres] = pulls.sum(axis=1) >= 2
    return up
