"""Parallel tempering (Hukushima and Nemoto, 1996) as an optimiser. A run is one ladder, and a step sweeps each rung."""

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.anneal import cooling_ladder
from lehr.binary.encoding import SpinEncoding
from lehr.binary.layouts import choose_layout
from lehr.binary.replicas import SpinReplicas
from lehr.binary.sampler.gibbs_batches import GibbsBatch, GibbsLayoutCache
from lehr.binary.search import NOT_STARTED, BatchSearch, BatchTask, batch_sizes, make_batches, usual_steps
from lehr.numerics.acceptance import variates
from lehr.numerics.tempering import distances, new_ladder, spaced
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, unbroken_length
from lehr.run.stages import Stage

_FEWEST_RUNGS, _MOST_RUNGS = 8, 32
_MOST_SPINS = 2**31
# The ladder is first spaced anew after so many steps, and again whenever their number has doubled.
_FIRST_TUNING = 64
# Rungs stay partly even in log T, because replicas that have not yet settled make the cold end look long.
_EVEN_SHARE = 1.0
# A schedule may end at zero, but a ladder cannot.
_WIDEST_RANGE = 1e12


class SpinTemperingTask(BatchTask):
    """One ladder. `replicas` is a single run that holds the best state that any rung has seen."""

    def __init__(
        self, replicas: SpinReplicas, chains: GibbsBatch, betas: NDArray[np.float64], start: NDArray[np.bool_] | None
    ) -> None:
        super().__init__(replicas, chains.step_seconds, start)
        self.chains, self.swept = chains, 0
        self.temperature = 1 / betas[-1]
        chains.ladder = new_ladder(betas)
        chains.best = chains.new_log(1, 1, np.arange(replicas.size))._replace(energies=np.full((1, 1), NOT_STARTED))

    def advance(self, first: int, last: int, total: int) -> None:
        chains, end = self.chains, self.swept + last - first
        if not self.restarts:
            self.restart()
        while self.swept < end:
            tuning = max(_FIRST_TUNING, 1 << self.swept.bit_length())
            steps = min(tuning, end) - self.swept
            chains.advance(0, steps, steps)
            self.swept += steps
            if self.swept == tuning:
                betas = spaced(chains.ladder.betas, distances([chains.ladder]), chains.count, _EVEN_SHARE)
                chains.ladder = new_ladder(betas, chains.ladder)
        self.evaluations = chains.evaluations
        if chains.best.energies[0, 0] < self.replicas.best_energies[0]:
            self.replicas.restart(chains.best.states[0] > 0)
        if last == total:
            self.polish()


class SpinTemperingSearch(BatchSearch):
    """The search behind `method="tempering"`. It never restarts: the hot end of each ladder does that."""

    def __init__(self, encoding: SpinEncoding, options: SolveOptions) -> None:
        model, budget = encoding.model, options.budget
        layout, layouts = choose_layout(model, 1), GibbsLayoutCache(model)
        temperatures = cooling_ladder(options, layout, encoding.energy_unit)
        hot = max(float(temperatures.max()), 1e-3)
        # The energy's spread, and with it the number of rungs needed, grows as the root of the size.
        rungs = min(max(8 * round(model.size**0.5 / 8), _FEWEST_RUNGS), _MOST_RUNGS)
        betas = np.geomspace(1 / hot, 1 / max(float(temperatures.min()), hot / _WIDEST_RANGE), rungs)
        runs, seconds = len(batch_sizes(layout, budget, 1)), layouts.sweep_seconds(rungs)
        if runs * rungs * model.size > _MOST_SPINS:
            raise InputError(f"runs × rungs × variables is {runs * rungs * model.size:,}; the limit is {_MOST_SPINS:,}")
        tasks = []
        for best, start in make_batches(layout, options, size=1):
            chains = GibbsBatch(layouts.suited_to(rungs), rungs, seconds, best.generator, start, variates("metropolis"))
            tasks.append(SpinTemperingTask(best, chains, betas, start))
        super().__init__(encoding, options, tasks)
        self._steps = unbroken_length(budget, usual_steps(300 + 8 * model.size, seconds), 2 * PERSISTENCE)
        self._begun = False

    def plan(self, seconds_left: float | None) -> Stage | None:
        if self._begun:
            return None
        self._begun = True
        return Stage(self.tasks, self._steps, self.before_closing(seconds_left))
