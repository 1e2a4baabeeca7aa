"""The annealing runs of one form: a pilot that finds the temperatures, and independent runs down a ladder."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import acceptance_rule
from lehr.constrained.annealing.spelling import Spelling
from lehr.constrained.annealing.state import AnnealState, Style, best_found, new_state
from lehr.constrained.annealing.structure import AnnealStructure
from lehr.constrained.annealing.sweeps import anneal_sweeps
from lehr.constrained.annealing.temperatures import natural_ladder, pilot_ladder, uphill_costs
from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Turn, Walk
from lehr.constrained.rows import Vector
from lehr.constrained.search import MOST_KEPT, USUAL_RUNS
from lehr.numerics.acceptance import variates
from lehr.numerics.random import stream
from lehr.numerics.schedules import quench, temperature_after
from lehr.run.families import SolveOptions

FEWEST_PILOT_SWEEPS, MOST_PILOT_SWEEPS = 64, 4096
_QUENCH = 0.005
# Passing through infeasible states suits loose rows, such as capacities and covers. Where a few broken rows can buy a
# great deal, as in flows and orderings, a run must stay feasible and move by chains. Its wall is given here in
# units of the dearest flip.
LAX, STRICT = Style(1.0, 0.75), Style(0.1, 3.0, wall=1e3)
# One row is mended well enough by the sweep's own pairs of flips.
_PLAIN = Style(1.0, 0.0)


class StageParameters(NamedTuple):
    """What the runs of a stage are to do. They stop at a feasible state whose energy is down to the `goal`."""

    spelling: Spelling
    structure: AnnealStructure
    style: Style
    ladder: Vector
    variates: NDArray[np.float32]
    goal: float
    top: int = 0


class AnnealWalk(Walk):
    """Its steps are sweeps. It sets out from `start`, or from a random state, when it is first advanced."""

    def __init__(self, parameters: StageParameters, generator: np.random.Generator, start: NDArray[Any] | None) -> None:
        self.parameters, self._generator, self._start = parameters, generator, start
        self.state: AnnealState | None = None

    @property
    def step_seconds(self) -> float:
        return float(self.parameters.structure.sweep_seconds * (1 + self.parameters.style.chaining))

    @property
    def best(self) -> float:
        return float(self.state.counters["best"] + self.parameters.spelling.constant) if self.state else math.inf

    @property
    def evaluations(self) -> int:
        return int(self.state.counters["tried"]) if self.state else 0

    def advance(self, first: int, last: int, total: int) -> bool:
        spelling, structure, style, ladder, variates, goal, top = self.parameters
        if not self.state:
            bits = structure.initial_state(self._generator, None if self._start is None else spelling.bits(self._start))
            self.state = new_state(structure, bits, self._generator, ladder[0] or 1.0, top)
        aim = goal - spelling.constant
        anneal_sweeps(structure.layout, self.state, style, variates, ladder, aim, first, last, total)
        self.temperature = temperature_after(ladder, last, total)
        return self.best <= goal

    def found(self) -> NDArray[Any]:
        size = self.parameters.structure.form.size
        return self.parameters.spelling.states(best_found(self.state) if self.state else np.zeros((0, size)))


class AnnealRuns:
    """Makes the walks of each stage, in one style.

    Attributes:
        has_objective: Whether the energy differs from state to state.
        needs_pilot: Whether the schedule leaves a temperature to be found.
    """

    def __init__(self, spelling: Spelling, structure: AnnealStructure, style: Style, options: SolveOptions) -> None:
        self._spelling, self.structure = spelling, structure
        self._schedule, self._rule = options.schedule, acceptance_rule(options)
        self.sweep_seconds = structure.sweep_seconds * (1 + style.chaining)
        self._uphill = uphill_costs(self.structure, stream(options.seed, 0))
        self._style = style._replace(wall=style.wall * float(self._uphill.max(initial=0)))
        self.has_objective, schedule = len(self._uphill) > 0, options.schedule
        self.needs_pilot = self.has_objective and not schedule.own_steps and None in (schedule.hot, schedule.cold)
        self._natural = np.ones(1)
        self._pilots: Sequence[AnnealWalk] = ()

    @classmethod
    def in_each_style(cls, form: StandardForm, options: SolveOptions) -> list["AnnealRuns"]:
        """Those that may suit the form, the strictest last."""
        spelling = Spelling(form)
        structure = AnnealStructure(spelling.form)
        layout = structure.layout
        plain = layout.hard == 0 or (layout.hard == 1 and not len(layout.groups.places))
        return [cls(spelling, structure, style, options) for style in ([_PLAIN] if plain else [LAX, STRICT])]

    @property
    def pilot_score(self) -> tuple[float, float]:
        """The total violation of the pilots that found nothing feasible, and the total energy of all."""
        counters = [walk.state.counters for walk in self._pilots if walk.state]
        missed = [each["nearest"] for each in counters if each["best"] == math.inf]
        return sum(missed), sum(each["best"] for each in counters)

    def pilots(self, turn: Turn, key: int) -> Sequence[AnnealWalk]:
        self._pilots = self._walks(turn, key, pilot_ladder(self._uphill), min(turn.runs, USUAL_RUNS))
        return self._pilots

    def cooling(self, turn: Turn, key: int) -> Sequence[AnnealWalk]:
        """From a warm start, the temperatures that the pilot found are halved."""
        if self._pilots:
            states, self._pilots = [walk.state for walk in self._pilots if walk.state], ()
            self._natural = natural_ladder(states, self._uphill) / (2 if turn.pool.warm else 1)
        return self._walks(turn, key, self.ladder(None), turn.runs)

    def ladder(self, steps: int | None) -> Vector:
        ladder = self._schedule.ladder(self._natural, self._uphill, steps)
        if self._schedule.is_default and self.has_objective:
            quench(ladder, _QUENCH)
        return ladder

    def _walks(self, turn: Turn, key: int, ladder: Vector, count: int) -> Sequence[AnnealWalk]:
        top, table = min(turn.top, MOST_KEPT), variates(self._rule)
        parameters = StageParameters(self._spelling, self.structure, self._style, ladder, table, turn.goal, top)
        # Walls cut a tight packing into islands, so every second run does without them.
        plans = parameters, parameters._replace(style=self._style._replace(wall=0.0))
        starts = turn.pool.elites(count) if turn.pool.warm else [None]
        return [AnnealWalk(plans[k % 2], turn.generator(key, k), starts[k % len(starts)]) for k in range(count)]
