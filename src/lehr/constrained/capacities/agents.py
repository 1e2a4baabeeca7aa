"""Finding jobs and agents in a standard form, whatever the order of its variables and rows."""

import dataclasses
import functools
import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.groups import CountingRows
from lehr.constrained.reductions.terms import marked
from lehr.constrained.rows import Indices, Vector

_MOST_RESOURCES, _MOST_CELLS, _MOST_CELLS_PER_TERM = 16, 2_000_000, 30


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Agents:
    """Each job goes to one agent, and needs some of its resources. The last agent has no limits.

    The other variables are `levers`, which give room: either bits, such as "this bin is used", or one makespan.

    Attributes:
        variables: For each job and agent, the form's variable, or −1.
        costs: Likewise, and ∞ if the job cannot go there.
        needs: For each job, agent and resource. Each resource of an agent is scaled so that its needs are near 1.
        room: For each agent and resource, with the levers at 0.
        gains: What a unit of each lever adds to `room`, flattened.
        gates, gate_limits, gated: Rows over the levers. One that is broken shuts a place of `costs`, flattened, or
            rules out the levers' setting if its place is −1.
        elastic: Whether the lever is a makespan.
    """

    variables: Indices
    costs: Vector
    needs: Vector
    room: Vector
    levers: Indices
    gains: sparse.csr_array
    gates: sparse.csr_array
    gate_limits: Vector
    gated: Indices
    elastic: bool

    def capacities(self, setting: Vector) -> Vector:
        return self.room + (self.gains @ setting).reshape(self.room.shape)  # type: ignore[no-any-return]

    def open_costs(self, setting: Vector) -> Vector | None:
        """The costs under a setting of the levers, or `None` if that is ruled out."""
        shut, costs = self.gated[self.gates @ setting > self.gate_limits], self.costs.copy()
        costs.flat[shut] = np.inf
        costs[(self.needs > self.capacities(setting) - self.relief).any(axis=2)] = np.inf
        return None if (shut < 0).any() or np.isinf(costs.min(axis=1)).any() else costs

    @functools.cached_property
    def relief(self) -> Vector:
        """The least that a load can be. Needs are negative where a row asks for a least load."""
        return np.minimum(self.needs, 0).sum(axis=0)  # type: ignore[no-any-return]

    def state(self, size: int, places: Indices, setting: Vector) -> Vector:
        state, chosen = np.zeros(size), self.variables[np.arange(len(places)), places]
        state[chosen[chosen >= 0]], state[self.levers] = 1, setting
        return state

    def places(self, state: Vector) -> Indices:
        """Each job's agent."""
        chosen = (self.variables >= 0) & (state[self.variables] > 0)
        return np.where(chosen.any(axis=1), chosen.argmax(axis=1), chosen.shape[1] - 1)  # type: ignore[no-any-return]


def _levers(form: StandardForm) -> NDArray[np.bool_]:
    """The variables that are not bits, or that make room in a row with terms of both signs."""
    rows, columns = form.matrix.tocoo().coords
    negative = form.matrix.data < 0
    mixed = marked(rows[negative], len(form.low)) & marked(rows[~negative], len(form.low))
    return ~form.binary | marked(columns[mixed[rows] & (negative == np.isfinite(form.high)[rows])], form.size)


def _jobs(form: StandardForm, levers: NDArray[np.bool_]) -> tuple[Indices, NDArray[np.bool_], Indices] | None:
    """Each variable's job or −1, which jobs may be left out, and the rows that say so."""
    counts = CountingRows(form)
    if counts.counting.all():
        return None
    usable = counts.counting & ~counts.touching(levers)
    needed = counts.packing(usable & counts.one_hot)
    if not len(needed.rows):
        # Where a job may have several agents, one is enough.
        needed = counts.packing(usable & (counts.fewest == 1))
    optional = counts.packing(usable & (counts.fewest == 0) & (counts.most == 1) & ~counts.touching(needed.owners >= 0))
    rows = np.r_[needed.rows, optional.rows]
    jobs = np.where(optional.owners >= 0, len(needed.rows) + optional.owners, needed.owners).astype(np.int64)
    alone = np.flatnonzero((jobs < 0) & ~levers)
    if len(alone) >= len(rows):
        return None
    jobs[alone] = len(rows) + np.arange(len(alone))
    return jobs, np.arange(len(rows) + len(alone)) >= len(needed.rows), rows


def _owners(terms: sparse.coo_array) -> tuple[Indices, Indices] | None:
    """The agent of each row, and of each variable, which is one more than any row's if it is in none.

    Rows that share a variable are one agent's. There must be several agents, with few rows each.
    """
    (rows, columns), (count, size) = terms.coords, terms.shape
    if not len(rows) or np.bincount(columns).max() > _MOST_RESOURCES:
        return None
    names = np.arange(count)
    for _ in range(_MOST_RESOURCES):
        firsts = np.full(size, count)
        np.minimum.at(firsts, columns, names[rows])
        if (firsts[columns] == names[rows]).all():
            names, owners, counts = np.unique(names, return_inverse=True, return_counts=True)
            fitting = len(names) > 1 and counts.max() <= _MOST_RESOURCES
            return (owners, np.searchsorted(names, firsts)) if fitting else None
        np.minimum.at(names, rows, firsts[columns])
    return None


def _upper_limits(form: StandardForm, left_out: Indices) -> tuple[sparse.csr_array, Vector]:
    """The other rows, as matrix @ x ≤ limits."""
    others = ~marked(left_out, len(form.low))
    above, below = (np.flatnonzero(others & np.isfinite(ends)) for ends in (form.high, form.low))
    limits = np.r_[form.high[above], -form.low[below]] + form.tolerance[np.r_[above, below]] / 2
    return sparse.vstack([form.matrix[above], -form.matrix[below]], format="csr"), limits


def find_agents(form: StandardForm) -> Agents | None:
    if form.couplings.nnz or len(form.pairs) or form.soft.any() or len(form.low) < 4:
        return None
    is_lever, elastic = _levers(form), not form.binary.all()
    levers, choices = np.flatnonzero(is_lever), np.flatnonzero(~is_lever)
    if elastic and (len(levers) > 1 or form.linear[levers[0]] <= 0 or form.linear[choices].any()):
        return None
    if not (found := _jobs(form, is_lever)):
        return None
    jobs, optional, job_rows = found
    matrix, limits = _upper_limits(form, job_rows)
    loads, pulls, jobs = matrix[:, choices], matrix[:, levers], jobs[choices]
    lengths = np.diff(loads.indptr)
    is_gate = (lengths == 0) | ((lengths == 1) & (loads.sum(axis=1) > 0) & (np.diff(pulls.indptr) > 0) & (not elastic))
    resources, gates = np.flatnonzero(~is_gate), np.flatnonzero(is_gate)
    terms = loads[resources].tocoo()
    if not (owned := _owners(terms)):
        return None
    (owners, agents), (rows, columns) = owned, terms.coords
    counts = np.bincount(owners)
    shape = len(optional), len(counts) + 1, int(counts.max())
    places = jobs * shape[1] + agents
    too_large = math.prod(shape) > min(_MOST_CELLS, _MOST_CELLS_PER_TERM * len(rows))
    if too_large or np.bincount(places[agents < len(counts)]).max() > 1:
        return None

    slots = np.zeros(len(resources), np.int64)
    slots[np.argsort(owners, kind="stable")] = np.arange(len(slots)) - np.repeat(np.cumsum(counts) - counts, counts)
    # Powers of two keep whole loads exact.
    scales = 2.0 ** -np.rint(np.log2(np.bincount(rows, np.abs(terms.data)) / lengths[resources]))
    spread = sparse.csr_array(
        (scales, (owners * shape[2] + slots, resources)), shape=(shape[1] * shape[2], len(limits))
    )
    variables, costs, needs = np.full(shape[:2], -1), np.full(shape[:2], np.inf), np.zeros(shape)
    needs[jobs[columns], owners[rows], slots[rows]] = terms.data * scales[rows]
    costs[optional, -1] = 0
    # Of a job's choices that need nothing, only the cheapest matters.
    order = np.argsort(form.linear[choices], kind="stable")
    kept = order[np.unique(places[order], return_index=True)[1]]
    kept = kept[form.linear[choices[kept]] < costs.flat[places[kept]]]
    variables.flat[places[kept]], costs.flat[places[kept]] = choices[kept], form.linear[choices[kept]]

    gating, gated, gate_limits = loads[gates].tocoo(), np.full(len(gates), -1), limits[gates]
    gated[gating.row] = places[gating.col]
    gate_limits[gating.row] -= gating.data
    gains = -spread @ pulls
    if elastic and (not gains.nnz or gains.min() < 0):
        return None
    return Agents(
        variables=variables,
        costs=costs,
        needs=needs,
        room=(spread @ limits).reshape(shape[1:]),
        levers=levers,
        gains=gains,
        gates=pulls[gates],
        gate_limits=gate_limits,
        gated=gated,
        elastic=elastic,
    )
