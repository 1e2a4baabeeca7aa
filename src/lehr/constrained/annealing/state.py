"""One annealing run's state, and how it keeps the best that it meets."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.annealing.structure import LANES, AnnealStructure
from lehr.constrained.rows import Vector
from lehr.jit.decorators import inline
from lehr.jit.scalars import copy_range, maximum
from lehr.jit.vectors import aligned_zeros

PILOT_RUNGS = 32
LONGEST_CHAIN = 128
LEAST_WEIGHT = 0.01
_STEP = 0.2

# `gain_temperature` is that of the last gain, `broken` counts hard rows, `flips` the moves that changed the energy, and
# `noted` the flips since the best state was last saved. `quota` is how many more may join the k best in this sweep.
# `credit` is the work that is left for chains, in moves tried.
_COUNTERS = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "nearest", "gain_temperature", "cutoff", "credit")]
    + [(name, np.int64) for name in ("broken", "noted", "flips", "tried", "sweeps", "quota", "chains", "walled")]
    + [("word", np.uint64)]
)
# `pending` is a move's change in the sum. The multiplier is `rho` times `shift`, and any violation costs `step`.
_ROW = np.dtype(
    [(name, np.float64) for name in ("sum", "pending", "low", "high", "unit", "weight", "rho", "shift", "step", "cost")]
)


class Style(NamedTuple):
    """How a run deals with hard rows.

    Attributes:
        laxity: A factor on the number of rows that it aims to have broken.
        chaining: The work of chains after each sweep, as a multiple of the sweep's.
        wall: If not 0, what breaking a row costs from the first sweep that ends feasible, so that the run stays so.
    """

    laxity: float
    chaining: float
    wall: float = 0.0


class AnnealState(NamedTuple):
    """The energy includes what is paid for soft rows.

    Attributes:
        fields: What turning each variable on adds to the objective.
        slopes: What turning each entry's variable on adds to its row.
        chosen, holders: The variable that is on in each group, and one that is on in each slot, or −1.
        best: The best feasible state, or until there is one the nearest to being so.
        others, energies: The best distinct feasible states, if wanted. One must be below `cutoff` to join them.
        move: The variables of the move that is being tried.
        trail, stamps, fresh: The flips of the present chain, the last chain to flip each variable, and rows to mend.
        activity: For each rung, the flips and the sweeps made, and the total energy and number of those within walls.
    """

    bits: NDArray[np.int8]
    fields: Vector
    slopes: Vector
    rows: NDArray[np.void]
    chosen: NDArray[np.int32]
    holders: NDArray[np.int32]
    best: NDArray[np.int8]
    others: NDArray[np.int8]
    energies: Vector
    journal: NDArray[np.uint32]
    move: NDArray[np.int64]
    trail: NDArray[np.int64]
    stamps: NDArray[np.int64]
    fresh: NDArray[np.uint32]
    activity: Vector
    counters: Any


def new_state(
    structure: AnnealStructure, bits: NDArray[np.int8], generator: np.random.Generator, temperature: float, top: int
) -> AnnealState:
    """The kernel adds up the rows when it begins."""
    form, layout, on = structure.form, structure.layout, np.flatnonzero(bits)
    fields = aligned_zeros((form.size + LANES,), np.float64)
    fields[: form.size] = form.linear + structure.couplings @ bits
    slopes, partners = layout.entries.columns.values, layout.entries.partners
    if len(partners.places):
        slopes = slopes + bits @ sparse.csr_array(partners[::-1], (form.size, len(slopes)))
    chosen, holders = np.zeros(len(layout.groups.starts), np.int32), np.full(structure.n_slots + 1, -1, np.int32)
    # Variables in no group or slot write to the spare last place.
    chosen[layout.group_of[on]] = holders[layout.slots[on]] = on
    counters = aligned_zeros((1,), _COUNTERS)[0]
    (violation,), (counters["energy"],) = form.scores(bits[None])
    counters["best"], counters["nearest"] = math.inf if violation else counters["energy"], math.inf
    counters["cutoff"] = math.inf if top else -math.inf
    counters["word"] = generator.bit_generator.random_raw()
    return AnnealState(
        bits=bits,
        fields=fields,
        slopes=slopes,
        rows=_new_rows(structure, temperature),
        chosen=chosen,
        holders=holders,
        best=bits.copy(),
        others=np.zeros((top, form.size), np.int8),
        energies=np.full(top, math.inf),
        journal=np.zeros(form.size // 8 + 1, np.uint32),
        move=aligned_zeros((4,), np.int64),
        trail=np.zeros(LONGEST_CHAIN, np.int64),
        stamps=np.zeros(form.size, np.int64),
        fresh=np.zeros(2 * LONGEST_CHAIN, np.uint32),
        activity=np.zeros((PILOT_RUNGS, 4)),
        counters=counters,
    )


def _new_rows(structure: AnnealStructure, temperature: float) -> NDArray[np.void]:
    """A soft side's penalty is its price, and never changes."""
    layout, rows = structure.layout, np.zeros(len(structure.rows), _ROW)
    hard, soft = rows[: layout.hard], rows[layout.hard :]
    rows["low"], rows["high"] = structure.low, structure.high
    hard["unit"], hard["step"], hard["weight"] = structure.units, _STEP * ~layout.tight, 2 * temperature
    hard["weight"][layout.wide], hard["rho"][layout.wide] = LEAST_WEIGHT * temperature, temperature
    squared = structure.form.squared[structure.rows[layout.hard :]]
    soft["unit"], soft["weight"], soft["rho"] = 1, structure.prices * ~squared, 2 * structure.prices * squared
    return rows


def best_found(state: AnnealState) -> NDArray[np.int8]:
    return np.vstack([state.best, state.others[state.energies < np.inf]])


@inline
def note_state(state: AnnealState) -> None:
    counters = state.counters
    if not counters["broken"] and counters["energy"] < counters["best"]:
        counters["best"] = counters["energy"]
        save_best(state)
    if not counters["broken"] and counters["energy"] < counters["cutoff"] and counters["quota"] > 0:
        _add_to_best_k(state)


@inline
def save_best(state: AnnealState) -> None:
    """Copying only what changed keeps a long run of improvements from costing the square of the size."""
    if state.counters["noted"] > len(state.journal):
        copy_range(state.bits, state.best, 0, len(state.bits))
    else:
        for k in range(state.counters["noted"]):
            state.best[state.journal[k]] = state.bits[state.journal[k]]
    state.counters["noted"] = 0


@inline
def _add_to_best_k(state: AnnealState) -> None:
    energy, worst = state.counters["energy"], 0
    for k in range(len(state.energies)):
        # The running total of fractions is not quite the same on each visit to a state.
        same = abs(state.energies[k] - energy) <= 1e-6 * abs(energy) + 1e-6 * abs(state.counters["best"])
        for i in range(len(state.bits) * same):
            same &= state.others[k, i] == state.bits[i]
        if same:
            return
        worst = k if state.energies[k] > state.energies[worst] else worst
    state.counters["quota"] -= 1
    copy_range(state.bits, state.others[worst], 0, len(state.bits))
    state.energies[worst] = state.counters["cutoff"] = energy
    for other in state.energies:
        state.counters["cutoff"] = maximum(state.counters["cutoff"], other)
