"""The "genetic" method, on the island model: each run is a ring of populations that exchange migrants."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import USUAL_MIGRATION, Genetic
from lehr.base.errors import InputError
from lehr.run.calls import barrier_seconds, present_call
from lehr.run.restarts import unbroken_length
from lehr.run.stages import RunSummary, Stage
from lehr.search.genetic.cache import fill
from lehr.search.genetic.island import MAX_LOGGED, GeneticIslandTask, migrate
from lehr.search.job import ProblemJob
from lehr.search.problem_search import ProblemSearch

_FEWEST_GENERATIONS = 50


def new_rings(job: ProblemJob, settings: Genetic, runs: int, islands: int) -> list[list[GeneticIslandTask]]:
    count = runs * islands
    job.check_memory("the populations", count * (2 * settings.population + 128), 8)
    return [[GeneticIslandTask(job, settings, run * islands + k, count) for k in range(islands)] for run in range(runs)]


class GeneticSearch(ProblemSearch):
    def __init__(self, job: ProblemJob) -> None:
        super().__init__(job)
        budget, given = job.budget, job.options.settings
        self._settings = settings = given if isinstance(given, Genetic) else Genetic()
        # Under a time limit the threads serve one run as islands, and otherwise separate runs.
        shared = budget.seconds is not None and budget.runs is None
        islands = settings.islands or (budget.threads if shared else 1)
        runs = budget.runs or (1 if shared or settings.islands else job.runs)
        islands = max(islands, len(job.inherited.get("populations", ())) // runs)
        self._rings = new_rings(job, settings, runs, islands)
        self._islands = [island for ring in self._rings for island in ring]
        self.incumbents += [island.scorer for island in self._islands]
        default = job.default_moves // settings.population // (10 if job.problem.incremental else 1)
        generations = unbroken_length(budget, job.rest_of(max(default, _FEWEST_GENERATIONS)))
        # The random population is scored too.
        self._steps = generations and generations + 1
        self._ladder = job.rest_of_ladder(self._selection_ladder(generations))
        self._done, self._over = 0, False
        self._earlier_log = job.inherited.get("generations", self._islands[0].log)
        self._earlier_generations = job.inherited.get("generation", 0)
        if "populations" in job.inherited:
            self._restore(job.inherited)
        self._islands[0].advance(0, 0, 1)

    def _restore(self, summary: RunSummary) -> None:
        for k, island in enumerate(self._islands):
            source = k % len(summary["populations"])
            island.scorer.write(self.job.inherited_states(summary["populations"][source]))
            island.state.rates[: island.size] = summary["rates"][source]
            if island.cache and "fingerprints" in summary:
                fill(island.cache, summary["fingerprints"], self.problem.sign * summary["fingerprint_values"])

    def summary(self) -> RunSummary:
        """The populations are those that await their scores, so the costs found since this save apply to them."""
        islands = self._islands
        fields = {
            "populations": [self.job.summarised_states(each.scorer.states(each.children)) for each in islands],
            "rates": np.array([each.state.rates[each.children] for each in islands]),
            "generation": self._earlier_generations + islands[0].scored,
            "generations": self.generations(),
        }
        if caches := [
            (each.cache, (each.cache.keys > 0) & (each.cache.sources == 0)) for each in islands if each.cache
        ]:
            keys, first = np.unique(np.concatenate([cache.keys[used] for cache, used in caches]), return_index=True)
            costs = np.concatenate([cache.costs[used] for cache, used in caches])[first]
            fields |= {"fingerprints": keys, "fingerprint_values": self.problem.sign * costs}
        return super().summary() | fields

    def _selection_ladder(self, generations: int | None) -> NDArray[np.float64]:
        schedule, settings = self.job.options.schedule, self._settings
        if schedule.is_default:
            return self._islands[0].temperatures
        if settings.selection != "boltzmann" or settings.temperature is not None:
            raise InputError("method 'genetic' takes a schedule only with selection='boltzmann' and no temperature")
        if not schedule.own_steps and (schedule.hot is None or schedule.cold is None):
            raise InputError("a schedule for Boltzmann selection must list its temperatures, or give hot and cold")
        return schedule.ladder(np.ones(1), np.zeros(0), generations)

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        limit = self.job.budget.seconds
        if self._over:
            return None
        if self._done and seconds_left == 0:
            # Only the polish's time is left. An empty stage tells the driver that time ended the evolution.
            self._over = self.polish_next = True
            return self.stage(self._islands, None, 0, share=0)
        steps, share, ladder = self._steps, 1.0, self._ladder
        if len(self._rings[0]) > 1:
            for ring in self._rings if self._done else ():
                migrate(ring, self._settings.migrants)
            total = self._steps or math.inf
            steps = int(min(self._settings.migration or USUAL_MIGRATION, total - self._done))
            share, along = steps / total, np.arange(self._done, self._done + steps) / total
            along = np.maximum(along, 1 - seconds_left / limit) if seconds_left is not None and limit else along
            ladder = ladder[np.minimum(along * len(ladder), len(ladder) - 1).astype(int)]
        self._done += steps or 0
        self._over = self.polish_next = self._done == (self._steps or 0)
        for island in self._islands:
            island.temperatures = ladder
        if steps and seconds_left and self._migrates_by_the_clock(steps):
            steps, seconds_left = None, min(seconds_left, barrier_seconds())
        return self.stage(self._islands, steps, seconds_left, share, self._settings.population)

    def _migrates_by_the_clock(self, steps: int) -> bool:
        """Whether the usual generations between migrations would be too short to send to an executor."""
        free = (call := present_call()) and call.session and not (self._steps or self._settings.migration)
        return bool(free) and steps * self._islands[0].step_seconds < barrier_seconds()

    def values(self) -> Sequence[float]:
        return [min(island.scorer.best for island in ring) for ring in self._rings if ring[0].scorer.evaluations]

    def generations(self) -> NDArray[np.void]:
        log = self._islands[0].log
        log["generation"] += self._earlier_generations
        log = np.concatenate([self._earlier_log, log])
        return log[::2] if len(log) > MAX_LOGGED else log
