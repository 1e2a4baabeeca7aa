"""Three local searches on one table, which holds what each colour would cost each vertex.

One is TabuCol (Hertz and de Werra, 1987) with Galinier and Hao's tenure, inside the memetic algorithm HEAD (Moalic and
Gondran, 2018). The others move a random clashing vertex, which takes no longer on a large graph than on a small one.
Edge weighting (Morris, 1993) makes a clash heavier where no move gains. Focused Metropolis search (Seitz, Alava and
Orponen, 2005) offers a random colour.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.colouring.clashes import BARRED, CHOSEN, HEAVIEST, LANES, ClashGraph
from lehr.constrained.draws import draw
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, maximum, minimum, widened
from lehr.jit.vectors import load, lowest_bit, smallest, splat, to_bits, where

# `cost` is that of the present colouring, `kept_cost` the least since it was loaded, and `best_cost` the least before.
# Only the first `active` colours may be used. `cursor` counts the vertices of two passes that load the target.
COUNTERS = np.dtype(
    [("energy", np.float64), ("word", np.uint64)]
    + [(name, np.int64) for name in ("cost", "kept_cost", "best_cost", "elite_cost", "best_colours", "active")]
    + [(name, np.int64) for name in ("clashing", "changed", "cursor", "moves", "ends", "length", "children")]
    + [(name, np.int64) for name in ("search", "bumps", "tried", "work", "allowed", "finished")]
)
TABU, WEIGHTING, METROPOLIS = range(3)
STEP_WORK, NEVER = 1 << 15, 1 << 62
# The rows of `population`: two parents, the first child, and the best child of this cycle and of the one before.
_CHILD, _ELITE, _OLD_ELITE, POPULATION = 2, 3, 4, 5
_CHILDREN_PER_CYCLE, _FIRST_MOVES_PER_VERTEX, _LONGEST_RUN = 20, 8, 1 << 28
_TENURES, _TENURE_PER_CLASHING = 10, 0.6
# What an edge has gained in weight is halved once in this many bumps for each edge.
_BUMPS_PER_HALVING = 64
# The probability of accepting one more clash falls between these in each run.
_MOST_NOISE, _LEAST_NOISE = 0.36, 0.08
_MOVE_WORK = 40

Numbers = NDArray[np.int32]


class ColouringState(NamedTuple):
    """One walk's state. A vertex with no colour has −1.

    Attributes:
        table: For each cell, its field and the weights of its chosen neighbours; and `CHOSEN` if it is chosen itself.
        closed: For each lane of a row of the table, `BARRED` unless it is an active colour.
        tabu: For each cell, the move at which it is allowed again. Empty for the other searches.
        weights: The graph's, with what the weighting search has added.
        clashing, positions: The vertices whose colour costs something, and each one's place there, or −1.
        changed, is_changed: The vertices in which `colours` may differ from `kept`.
        gains: The best change of cost for each clashing vertex.
        sizes, heads, links: The colour classes of both parents, as linked lists.
    """

    table: Numbers
    closed: Numbers
    tabu: Numbers
    weights: Numbers
    colours: Numbers
    target: Numbers
    kept: Numbers
    best: Numbers
    clashing: Numbers
    positions: Numbers
    changed: Numbers
    is_changed: NDArray[np.bool_]
    gains: Numbers
    population: Numbers
    sizes: Numbers
    heads: Numbers
    links: Numbers
    counters: Any


@inline
def _copy(source: Numbers, copy: Numbers) -> None:
    copy_range(source, copy, 0, len(source))


@inline
def _set_clashing(state: ColouringState, vertex: Any, clashes: Any) -> None:
    place, counters = state.positions[np.uint64(vertex)], state.counters
    if clashes and place < 0:
        state.positions[np.uint64(vertex)] = counters["clashing"]
        state.clashing[np.uint64(counters["clashing"])] = vertex
        counters["clashing"] += 1
    elif not clashes and place >= 0:
        counters["clashing"] -= 1
        last = state.clashing[np.uint64(counters["clashing"])]
        state.clashing[np.uint64(place)], state.positions[np.uint64(last)] = last, place
        state.positions[np.uint64(vertex)] = -1


@inline
def _edges(graph: ClashGraph, vertex: int, colour: int) -> tuple[Any, Any, Any]:
    """The range of a cell's edges, and what to add to their places."""
    row = np.uint64(vertex if graph.shared else vertex * graph.width + colour)
    return graph.starts[row], graph.starts[row + np.uint64(1)], np.uint64(colour if graph.shared else 0)


@inline
def _spread(graph: ClashGraph, state: ColouringState, vertex: int, colour: int, sign: int) -> None:
    """Choose a cell, or with a sign of −1 give it up."""
    table, cell = state.table, np.uint64(vertex * graph.width + colour)
    first, last, shift = _edges(graph, vertex, colour)
    cost = widened(graph.fields[cell])
    for k in range(first, last):
        other = graph.places[k] + shift
        total = np.int32(table[other] + sign * state.weights[k])
        table[other] = total
        if total >= CHOSEN:
            cost += graph.weights[k]
            _set_clashing(state, np.uint32(other) // np.uint32(graph.width), total > CHOSEN)
    table[cell] += sign * CHOSEN
    state.counters["cost"] += sign * cost
    state.counters["work"] += widened(last - first)


@inline
def _move(graph: ClashGraph, state: ColouringState, vertex: int, colour: int) -> None:
    old = widened(state.colours[vertex])
    if old >= 0:
        _spread(graph, state, vertex, old, -1)
    if colour >= 0:
        _spread(graph, state, vertex, colour, 1)
    state.colours[vertex] = colour
    _set_clashing(state, vertex, colour >= 0 and state.table[vertex * graph.width + colour] > CHOSEN)
    if not state.is_changed[vertex]:
        state.is_changed[vertex], state.changed[state.counters["changed"]] = True, vertex
        state.counters["changed"] += 1


@inline
def _prices(state: ColouringState, row: int, colour: int, aspiration: int) -> Any:
    """What some colours would cost a vertex. One that is tabu is barred, unless it costs less than the aspiration."""
    prices = load(state.table, row + colour, LANES) | load(state.closed, colour, LANES)
    if aspiration >= BARRED:
        return prices
    return where(
        (load(state.tabu, row + colour, LANES) <= state.counters["moves"]) | (prices < aspiration), prices, BARRED
    )


@inline
def _least_price(state: ColouringState, row: int, aspiration: int) -> int:
    least = splat(BARRED, np.int32, LANES)
    for colour in range(0, state.counters["active"], LANES):
        prices = _prices(state, row, colour, aspiration)
        least = where(prices < least, prices, least)
    return widened(smallest(least))


@inline
def _colour_at(state: ColouringState, row: int, aspiration: int, price: int) -> int:
    """A random one of the colours that have this price."""
    chosen = ties = 0
    for colour in range(0, state.counters["active"], LANES):
        bits = to_bits(_prices(state, row, colour, aspiration) == price)
        while bits:
            ties += 1
            chosen = chosen if draw(state.counters, ties) else colour + lowest_bit(bits)
            bits &= bits - np.uint64(1)
    return chosen


@inline
def _own_price(graph: ClashGraph, state: ColouringState, vertex: int) -> int:
    return widened(state.table[np.uint64(vertex * graph.width + state.colours[np.uint64(vertex)])]) - CHOSEN


@inline
def _tabu_move(graph: ClashGraph, state: ColouringState) -> tuple[int, int]:
    """The best move that is allowed, or a vertex of −1."""
    counters, count, best = state.counters, state.counters["clashing"], widened(BARRED // 2)
    record = maximum(counters["kept_cost"] - counters["cost"], -BARRED)
    for place in range(count):
        vertex = widened(state.clashing[place])
        own = _own_price(graph, state, vertex)
        gain = _least_price(state, vertex * graph.width, own + record) - own
        state.gains[place], best = gain, minimum(best, gain)
    counters["work"] += count * (LANES + counters["active"]) // 4
    counters["tried"] += count * (counters["active"] - 1)
    ties = 0
    for place in range(count):
        tied = state.gains[place] == best
        state.gains[np.uint64(ties)] = state.clashing[place]
        ties += tied
    if best == BARRED // 2:
        return -1, -1
    vertex = widened(state.gains[draw(state.counters, ties)])
    own, row = _own_price(graph, state, vertex), vertex * graph.width
    colour = _colour_at(state, row, own + record, own + best)
    tenure = 1 + draw(state.counters, _TENURES) + int(_TENURE_PER_CLASHING * count)
    state.tabu[row + state.colours[vertex]] = counters["moves"] + 1 + tenure
    return vertex, colour


@inline
def _reweigh(graph: ClashGraph, state: ColouringState, edge: Any, change: int) -> None:
    for k in (np.uint32(edge), graph.twins[edge]):
        state.weights[k] += change
        source = graph.places[graph.twins[k]]
        shift = state.colours[source // np.uint32(graph.width)] if graph.shared else 0
        if shift >= 0 and state.table[source + shift] >= CHOSEN:
            state.table[graph.places[k] + shift] += change


@inline
def _weighted_move(graph: ClashGraph, state: ColouringState) -> tuple[int, int]:
    """A random clashing vertex's best move, or else a vertex of −1, once one of its clashes weighs more."""
    counters = state.counters
    vertex = widened(state.clashing[draw(counters, counters["clashing"])])
    row, own = vertex * graph.width, _own_price(graph, state, vertex)
    price = _least_price(state, row, BARRED)
    counters["tried"] += counters["active"] - 1
    if price < own + draw(state.counters, 2):
        return vertex, _colour_at(state, row, BARRED, price)
    first, last, shift = _edges(graph, vertex, widened(state.colours[vertex]))
    edge = ties = 0
    for k in range(first, last):
        if state.table[graph.places[k] + shift] >= CHOSEN:
            ties += 1
            edge = edge if draw(state.counters, ties) else widened(k)
    counters["work"] += widened(last - first)
    _reweigh(graph, state, edge, 1)
    counters["bumps"] += 1
    period = maximum(minimum(_BUMPS_PER_HALVING, HEAVIEST // len(state.weights)), 1)
    if counters["bumps"] % period == 0:
        edge = counters["bumps"] // period % len(state.weights)
        _reweigh(graph, state, edge, -(state.weights[edge] // 2))
    return -1, -1


@inline
def _metropolis_move(graph: ClashGraph, state: ColouringState) -> tuple[int, int]:
    """A random clashing vertex and a random colour, or a vertex of −1 if that is refused. Runs double in length."""
    counters = state.counters
    counters["moves"] += 1
    counters["tried"] += 1
    if counters["moves"] >= counters["ends"]:
        counters["length"] *= 2
        _begin_run(state)
    vertex, colour = (
        widened(state.clashing[draw(counters, counters["clashing"])]),
        draw(counters, counters["active"] - 1),
    )
    colour += colour >= state.colours[vertex]
    if colour == counters["active"]:
        return -1, -1
    loss = state.table[np.uint64(vertex * graph.width + colour)] - _own_price(graph, state, vertex)
    noise = _LEAST_NOISE + (_MOST_NOISE - _LEAST_NOISE) * (counters["ends"] - counters["moves"]) / counters["length"]
    while loss > 0 and draw(state.counters, 1 << 20) < noise * (1 << 20):
        loss -= 1
    return -1 if loss > 0 else vertex, colour


@subroutine
def _cross(graph: ClashGraph, state: ColouringState, side: int) -> int:
    """Greedy partition crossover, into the target. Returns how many vertices are left without a colour.

    The parents take turns to give what is left of their largest class. A colour that is not `free` keeps its number.
    """
    active, size, sizes, left = state.counters["active"], len(state.target), state.sizes, len(state.target)
    for parent in range(2):
        for colour in range(active):
            sizes[parent, colour], state.heads[parent, colour] = 0, -1
        for vertex in range(size):
            colour, state.target[vertex] = state.population[parent, vertex], -1
            state.links[parent, vertex], state.heads[parent, colour] = state.heads[parent, colour], vertex
            sizes[parent, colour] += 1
    next_free = 0
    for _ in range(active):
        while next_free < active and not graph.free[next_free]:
            next_free += 1
        largest, most = 0, -1
        for colour in range(active):
            if sizes[side, colour] >= 0 and (next_free < active or not graph.free[colour]):
                score = widened(sizes[side, colour]) * 1024 + draw(state.counters, 1024)
                if score > most:
                    largest, most = colour, score
        vertex = state.heads[side, largest]
        while vertex >= 0:
            if state.target[vertex] < 0:
                state.target[vertex] = next_free if graph.free[largest] else largest
                sizes[0, state.population[0, vertex]] -= 1
                sizes[1, state.population[1, vertex]] -= 1
                left -= 1
            vertex = state.links[side, vertex]
        if graph.free[largest]:
            next_free += 1
        else:
            sizes[0, largest] = sizes[1, largest] = -1
        side = 1 - side
    return left


@subroutine
def _next_child(graph: ClashGraph, state: ColouringState) -> None:
    """End a run of tabu search, and set the next one's target. The first few begin at random."""
    counters, population, size = state.counters, state.population, len(state.target)
    if counters["kept_cost"] < counters["best_cost"]:
        counters["best_cost"] = counters["kept_cost"]
        _copy(state.kept, state.best)
    if counters["kept_cost"] < counters["elite_cost"]:
        counters["elite_cost"] = counters["kept_cost"]
        _copy(state.kept, population[_ELITE])
    counters["children"] += 1
    children = counters["children"]
    _copy(state.kept, population[_CHILD if children % 2 else 1])
    if children % 2 == 0:
        _copy(population[_CHILD], population[0])
    if children == 1:
        _copy(state.kept, population[_OLD_ELITE])
    if children % _CHILDREN_PER_CYCLE == 0:
        _copy(population[_OLD_ELITE], population[0])
        _copy(population[_ELITE], population[_OLD_ELITE])
        counters["elite_cost"] = NEVER
    if children > 1 and _cross(graph, state, children % 2) == 0:
        # The parents have become one. Longer runs keep the next pair apart for longer.
        counters["length"] = minimum(counters["length"] * 3 // 2, _LONGEST_RUN)
        counters["children"], counters["elite_cost"] = 0, NEVER
    if counters["children"] < 2:
        for vertex in range(size):
            state.target[vertex] = -1
    counters["cursor"], counters["kept_cost"] = 0, NEVER


@subroutine
def _drop_colour(graph: ClashGraph, state: ColouringState) -> None:
    """Record a colouring that costs nothing. If fewer colours may do, aim for it without its smallest class."""
    counters, target, sizes = state.counters, state.target, state.sizes[0]
    _copy(state.colours, target)
    for colour in range(counters["active"]):
        sizes[colour] = 0
    for vertex in range(len(target)):
        sizes[target[vertex]] += 1
    while counters["active"] > graph.fewest:
        last = least = counters["active"] - 1
        for colour in range(last):
            if graph.free[colour] and graph.free[last] and sizes[colour] < sizes[least]:
                least = colour
        if least != last:
            for vertex in range(len(target)):
                target[vertex] = (
                    least if target[vertex] == last else last if target[vertex] == least else target[vertex]
                )
            sizes[least], sizes[last] = sizes[last], sizes[least]
        if sizes[last]:
            break
        counters["active"], state.closed[last] = last, BARRED
    _copy(target, state.best)
    counters["best_cost"], counters["best_colours"] = 0, counters["active"]
    counters["energy"] = graph.energies[counters["active"]]
    counters["finished"] = counters["active"] <= graph.fewest
    if not counters["finished"]:
        counters["active"] -= 1
        state.closed[counters["active"]] = BARRED
        for vertex in range(len(target)):
            target[vertex] = -1 if target[vertex] == counters["active"] else target[vertex]
    counters["cursor"] = counters["children"] = counters["length"] = 0
    counters["kept_cost"] = counters["elite_cost"] = NEVER


@inline
def _loading_move(graph: ClashGraph, state: ColouringState) -> tuple[int, int]:
    """The first pass gives vertices the target's colours, and the second gives the rest their cheapest."""
    counters, size = state.counters, len(state.target)
    placing = counters["cursor"] >= size
    vertex = widened(graph.order[counters["cursor"] - size * placing])
    counters["cursor"] += 1
    if not placing:
        return -1 if state.colours[vertex] == state.target[vertex] else vertex, widened(state.target[vertex])
    if state.colours[vertex] >= 0:
        return -1, -1
    row = vertex * graph.width
    counters["tried"] += counters["active"]
    return vertex, _colour_at(state, row, BARRED, _least_price(state, row, BARRED))


@inline
def _keep(graph: ClashGraph, state: ColouringState) -> None:
    counters = state.counters
    for place in range(counters["changed"]):
        vertex = np.uint64(state.changed[place])
        state.kept[vertex], state.is_changed[vertex] = state.colours[vertex], False
    counters["changed"], counters["kept_cost"] = 0, counters["cost"]
    if counters["cost"]:
        energy = graph.energies[counters["active"]] + graph.unit * counters["cost"]
        counters["energy"] = minimum(counters["energy"], energy)


@inline
def _begin_run(state: ColouringState) -> None:
    counters = state.counters
    if counters["moves"] > _LONGEST_RUN:
        # Times must fit the 32 bits of the tabu list.
        counters["moves"] = 0
        for cell in range(len(state.tabu)):
            state.tabu[cell] = 0
    counters["length"] = counters["length"] or _FIRST_MOVES_PER_VERTEX * len(state.target)
    counters["ends"] = counters["moves"] + counters["length"]


@kernel
def colouring_steps(graph: ClashGraph, state: ColouringState, goal: float, steps: int) -> None:
    counters, loaded = state.counters, 2 * len(state.target)
    counters["allowed"] += steps * STEP_WORK
    while counters["work"] < counters["allowed"] and counters["energy"] > goal and not counters["finished"]:
        counters["work"] += _MOVE_WORK
        vertex = colour = -1
        if counters["cursor"] < loaded:
            vertex, colour = _loading_move(graph, state)
            if counters["cursor"] == loaded:
                _begin_run(state)
        elif counters["search"] == METROPOLIS:
            vertex, colour = _metropolis_move(graph, state)
        elif counters["search"] == WEIGHTING:
            vertex, colour = _weighted_move(graph, state)
        elif counters["moves"] < counters["ends"]:
            vertex, colour = _tabu_move(graph, state)
            counters["moves"] += 1
        else:
            _next_child(graph, state)
        if vertex >= 0:
            _move(graph, state, vertex, colour)
        if counters["cursor"] == loaded and counters["cost"] <= counters["kept_cost"]:
            _keep(graph, state)
            if not counters["cost"]:
                _drop_colour(graph, state)
