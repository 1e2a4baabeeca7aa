"""Format 1 checkpoints: tours.

Their tours are orders of nodes. An asymmetric city is two nodes, an open path has a dummy node, and cities that
coincide or lie within a chain of fixed edges have none.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.checkpoints.digests import digest
from lehr.run.checkpoints.identity import Identity
from lehr.run.checkpoints.version1.nodes import Node
from lehr.run.stages import RunSummary
from lehr.run.trace import ROW

Order = NDArray[Any]


def identity(given: Mapping[str, Any]) -> Identity:
    """A matrix was known as a field of a tuple. Points and their metric have entries of their own."""
    matrix, blank = given["problem"].matrix, np.zeros((0, 0))
    if matrix is None:
        return {}
    kind, narrow, wide = (1, matrix, blank) if matrix.dtype == np.float32 else (2, blank.astype(np.float32), matrix)
    return {
        "problem.geometry": digest((kind, 0, 1.0, 1.0, blank, narrow, wide, np.arange(len(matrix), dtype=np.int32)))
    }


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    search, standing = state
    job, problem = search._job, given["problem"]
    pending, evaluations, fields = _pending(search._plan, job, problem)
    tours = [_cities(job, problem, record.order) for record in job.records if record.length < np.inf]
    if pending is not None:
        tours[-1] = min(_cities(job, problem, pending), tours[-1], key=problem.evaluate)
    values = np.array([problem.evaluate(tour) for tour in tours])
    tours = [tours[run] for run in np.argsort(values, kind="stable")]
    found = [*tours[:1], search._first] if job.starts or not tours else tours[:1]
    solution = problem.canonical(min(found, key=problem.evaluate))
    value = problem.evaluate(solution)
    if "population" in fields:
        fields["population"] = np.array([_cities(job, problem, member) for member in fields["population"]], np.int32)
    best = {"solution": solution, "value": value, "evaluations": evaluations}
    fields |= best | {"others": np.array(tours + job.starts[len(tours) :], np.int32), "start": job._start_name}
    if standing.over:
        fields["result"] = best | _ending(standing, given, value, values, job.temperature)
    return fields


def _ending(standing: Node, given: Mapping[str, Any], value: float, values: Order, temperature: float) -> RunSummary:
    """The rest of the result. Finishing a tour searched no further."""
    values = values if len(values) > 1 else np.array([value])
    values[values.argmin()] = value
    rows = standing.trace._rows
    trace = np.array([*rows, (rows[-1][0] if rows else 0, value, temperature)], ROW)
    trace["value"] = np.maximum(trace["value"], float(value))
    reached = given["target"] is not None and value <= given["target"]
    return {
        "feasible": True,
        "values": values,
        "method": getattr(given["method"], "name", given["method"]),
        "stop": "target" if reached else standing.stop,
        "trace": trace,
        "top_solutions": [],
        "top_values": np.zeros(0),
    }


def _pending(plan: Node | None, job: Node, problem: Any) -> tuple[Order | None, int, RunSummary]:
    """The present run's tour if its tasks still hold it, all the evaluations, and the fields of a population."""
    if plan and plan.class_ == "Walks":
        return None, sum(walker.moves for walker in plan._walkers), {}
    if plan and plan.class_ == "Guesses":
        return None, sum(guesser.tours for guesser in plan._guessers), {}
    if not plan or plan.class_ != "Runs" or not plan._run:
        return None, job.evaluations, {}
    part = plan._run.part
    if part.class_ == "Iteration":
        regions = [region for region in part._regions if region.improver]
        improvers = [part._whole] if part._whole else [region.improver for region in regions]
        tour = part._whole and part._whole._ring.order
        if part._division:
            tour = _merged(job, problem, part._division.order, regions)
        return tour, job.evaluations + sum(improver.searches for improver in improvers), {}
    lengths = part._herd.lengths
    members = part._herd.orders[np.argsort(lengths)[: np.count_nonzero(lengths < np.inf)]]
    fields = {"population": members, "population_size": len(part._members)} if len(members) else {}
    if generations := plan._run._generations:
        # The stages' shares took no account of a count of generations.
        fields["fraction"] = (len(job.records) - part._generations / generations) / plan._count
    children = sum(group.children for group in part._breeding)
    return members[0] if len(members) else None, job.evaluations + children, fields


def _merged(job: Node, problem: Any, order: Order, regions: list[Node]) -> Order:
    """The tour with every region's changes. Any subtours that these leave are joined, the smallest first."""
    from scipy.sparse import csgraph, csr_array

    owners, edges = np.full(len(order), -1), []
    for number, region in enumerate(regions):
        owners[region.nodes] = number
        inner = _edges(region.improver._ring.order)
        edges.append(region.nodes[inner[(region.outside[inner[:, 0]] != inner[:, 1:]).all(axis=1)]])
    tails, heads = owners[_edges(order).T]
    pairs = np.concatenate([*edges, _edges(order)[(tails != heads) | (tails < 0)]])
    links = pairs[:, ::-1].ravel()[np.argsort(pairs.ravel())].reshape(-1, 2)

    def graph() -> Any:
        return csr_array((np.ones(links.size), links.flatten(), np.arange(0, links.size + 1, 2)))

    count, subtours = csgraph.connected_components(graph())
    for _ in range(count - 1):
        numbers, sizes = np.unique(subtours, return_counts=True)
        inside = subtours == numbers[sizes.argmin()]
        if not (exchange := _cheapest_exchange(job, problem, links, inside)):
            return order
        a, b, c, d = exchange
        for node, old, new in (a, b, c), (b, a, d), (c, d, a), (d, c, b):
            links[node, int(links[node, 0] != old)] = new
        subtours[inside] = subtours[c]
    return np.asarray(csgraph.depth_first_order(graph(), 0, return_predecessors=False))


def _cheapest_exchange(job: Node, problem: Any, links: Order, inside: Order) -> list[int] | None:
    """The edges (a, b) inside a subtour and (c, d) outside it that are best replaced by (a, c) and (b, d)."""
    circuit = job.circuit

    def weights(a: Order, b: Order) -> Order:
        # An asymmetric edge leads from an odd node to an even one.
        ends = np.where(a & circuit.doubled, [a, b], [b, a])
        cities = job.reduction.cities.take(ends >> circuit.doubled, mode="clip")
        lengths = np.where((ends < circuit.hub).all(axis=0), problem.geometry.between(*cities), 0)
        return np.where(circuit.doubled & ~(a ^ b), np.inf, lengths)

    nodes, ranks = np.nonzero(inside[:, None] & ~inside[circuit.near] & (circuit.near_lengths < np.inf))
    a, c = np.repeat([nodes, circuit.near[nodes, ranks]], 4, axis=1)
    b, d = links[a, np.arange(len(a)) % 2], links[c, np.arange(len(a)) // 2 % 2]
    costs = weights(a, c) + weights(b, d) - weights(a, b) - weights(c, d)
    costs[((b == circuit.fixed[a].T) | (d == circuit.fixed[c].T)).any(axis=0)] = np.inf
    return [each[costs.argmin()] for each in (a, b, c, d)] if (costs < np.inf).any() else None


def _edges(order: Order) -> Order:
    return np.column_stack([order, np.roll(order, -1)])


def _cities(job: Node, problem: Any, nodes: Order) -> Order:
    reduction = job.reduction
    if not problem.symmetric:
        forwards = (nodes[0] ^ nodes[1] == 1) == (nodes[0] % 2 == 0)
        nodes = (nodes[nodes % 2 == 0] // 2)[:: 1 if forwards else -1]
    kept = reduction.cities[nodes if problem.closed else np.roll(nodes, -nodes.argmax())[1:]]
    places, ranks = np.zeros((2, problem.size), np.intp)
    places[kept] = np.arange(len(kept))
    places = places[reduction._proxy]
    inner, heads, tails = reduction._inner, reduction._heads, reduction._tails
    steps = places[tails] - places[heads]
    forwards = (steps % len(kept) if problem.closed else steps) == 1
    places[inner] = places[np.where(forwards, heads, tails)]
    ranks[inner] = np.where(forwards, 1 + np.arange(len(inner)), len(inner) - np.arange(len(inner)))
    tour = np.lexsort((ranks, places))
    turned = problem.symmetric and not problem.closed and (tour[-1] == problem.first or tour[0] == problem.last)
    return tour[::-1] if turned else tour
