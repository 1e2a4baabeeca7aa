"""Colourings whose colours are integer variables, with x ≠ y written as an either-or of x < y and y < x."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.colouring.clashes import BARRED, MAX_CELLS, ClashGraph
from lehr.constrained.colouring.kernel import Numbers
from lehr.constrained.form import StandardForm
from lehr.constrained.graphs.cores import clique_size
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.scheduling.graph import ConditionalArcs, conditional_arcs


class OwnSwitches(NamedTuple):
    """Switches that each serve one vertex, and for each colour of it whether they must be on."""

    switches: Indices
    vertices: Indices
    on: NDArray[np.bool_]


class IntegerCoding(NamedTuple):
    """A `ColourCoding`.

    Attributes:
        vertices, base: The variables that are colours, and the value of the first colour.
        rising: For each edge, the arc between vertices that holds when its switch is on.
        highest, reached: The variable that no colour may exceed, if any, and its value for each number of colours.
    """

    size: int
    vertices: Indices
    base: float
    rising: ConditionalArcs
    own: OwnSwitches
    highest: Indices
    reached: Vector

    def state_of(self, colours: Numbers, count: int) -> NDArray[Any]:
        state = np.zeros(self.size)
        state[self.vertices], state[self.highest] = self.base + colours, self.reached[count]
        state[self.rising.switch] = colours[self.rising.head] > colours[self.rising.tail]
        state[self.own.switches] = self.own.on[np.arange(len(self.own.on)), colours[self.own.vertices]]
        return state

    def colours_of(self, state: NDArray[Any]) -> Numbers:
        colours = state[self.vertices] - self.base
        return np.where(colours < len(self.reached) - 1, colours, -1).astype(np.int32)


def in_integers(form: StandardForm) -> tuple[ClashGraph, IntegerCoding, float] | None:
    """The graph, the way back and a bound on the energy. The only objective that is taken is the highest colour."""
    binary, highest = form.binary, np.flatnonzero(form.linear)
    if len(highest) > 1 or binary[highest].any() or (form.linear < 0).any() or not binary.any() or form.couplings.nnz:
        return None
    if len(form.pairs) or form.soft.any() or np.diff(form.matrix.indptr).max(initial=0) != 3:
        return None
    vertices = np.flatnonzero(~binary & (form.linear == 0))
    if len(vertices) < 2 or not form.integer[vertices].all() or not np.isfinite(form.lower[vertices]).all():
        return None
    numbers, size = np.r_[vertices, highest], len(vertices)
    unary = (np.diff(form.matrix.indptr) == 2) & (form.matrix.astype(bool) @ (binary * 1) == 1)
    arcs = conditional_arcs(form, numbers, np.flatnonzero(~unary))
    if arcs is None:
        return None
    # An arc with a negative lag only limits how far apart two colours may be.
    caps, idle = arcs.chosen(arcs.switch < 0), (arcs.switch >= 0) & (arcs.lag < 0)
    either = arcs.chosen((arcs.switch >= 0) & ~idle)
    rising, falling = (either.chosen(either.value == value) for value in (1, 0))
    rising, falling = (each.chosen(np.argsort(each.switch)) for each in (rising, falling))
    alone = np.isin(np.arange(form.size), form.matrix[unary].indices)
    paired = all(np.array_equal(each.switch, np.flatnonzero(binary & ~alone)) for each in (rising, falling))
    paired &= not alone[np.r_[highest, arcs.switch[arcs.switch >= 0]]].any()
    if (
        not paired
        or (either.lag != 1).any()
        or (rising.tail != falling.head).any()
        or (rising.head != falling.tail).any()
    ):
        return None
    capped = np.array_equal(np.unique(caps.tail), np.arange(size * len(highest))) and (caps.head == size).all()
    if not capped or len(np.unique(caps.lag)) > 1 or (np.r_[arcs.head, arcs.tail] == size).sum() > len(caps.head):
        return None
    edges = sparse.csr_array((np.ones(len(either.lag), bool), (either.tail, either.head)), (size, size))
    lag, lower, upper = caps.lag.max(initial=-math.inf), form.lower[vertices], form.upper[vertices]
    base = lower.min()
    # One colour more than a vertex has neighbours is enough, unless its own rows rule some out.
    enough = math.inf if unary.any() else lower.max() + np.diff(edges.indptr).max()
    top = min(upper.max(), enough, *(form.upper[highest] - lag), base - arcs.lag[idle].max(initial=-math.inf))
    if (
        not edges.nnz
        or top < lower.max()
        or (size + unary.sum()) * (top - base + 1) > min(MAX_CELLS, 64 * form.nonzeros)
    ):
        return None
    values = np.arange(base - 1, math.floor(top) + 1)
    reached = np.maximum(values + lag, form.lower[highest[0]]) if len(highest) else np.zeros(len(values))
    allowed = (values[1:] >= lower[:, None]) & (values[1:] <= upper[:, None])
    own = _own_switches(form, unary, vertices, values[1:], allowed)
    if own is None or not allowed.any(axis=1).all():
        return None
    width, clique = len(values) - 1, clique_size(edges)
    # Colours that add nothing to the objective are all used from the start.
    fewest = min(max(clique, int((reached[1:] <= reached[1]).sum())), width)
    graph = ClashGraph.of(edges, ~allowed * np.int32(BARRED), fewest, form.linear.sum() * reached)
    bound = math.inf if clique > upper.max() - base + 1 else graph.energies[graph.fewest]
    return graph, IntegerCoding(form.size, vertices, base, rising, own, highest, reached), bound


def _own_switches(
    form: StandardForm, rows: NDArray[np.bool_], vertices: Indices, values: Vector, allowed: NDArray[np.bool_]
) -> OwnSwitches | None:
    """Read rows of one vertex and a switch, such as x ≠ 3, and strike the values that they forbid from `allowed`."""
    matrix, low, high = form.matrix[rows], (form.low - form.tolerance)[rows], (form.high + form.tolerance)[rows]
    is_switch = form.binary[matrix.indices]
    switches, places = np.unique(matrix.indices[is_switch], return_inverse=True)
    subjects, owners = np.searchsorted(vertices, matrix.indices[~is_switch]), np.zeros(len(switches), np.int64)
    owners[places] = subjects
    if (owners[places] != subjects).any():
        return None
    holds = np.ones((2, len(switches), len(values)), bool)
    for on in 0, 1:
        sums = np.outer(matrix.data[~is_switch], values) + on * matrix.data[is_switch, None]
        np.logical_and.at(holds[on], places, (low[:, None] <= sums) & (sums <= high[:, None]))
    np.logical_and.at(allowed, owners, holds.any(axis=0))
    return OwnSwitches(switches, owners, ~holds[0])
