"""The default method: exact reduction, then generations of episodes whose results are recombined.

A generation has up to three stages. Each island plays an episode of some tactic; the runs of each episode are bred
into one state; and those states are crossed with the elites of earlier generations.
"""

import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import usual_sweeps
from lehr.binary.auto.coach import Coach
from lehr.binary.auto.findings import Finder, Findings, lowest
from lehr.binary.auto.generations import Generation, Generations
from lehr.binary.auto.merging import MergeTask, ProofTask
from lehr.binary.auto.recombination import merge_seconds, might_recombine_well
from lehr.binary.auto.reduction import Reduction, reduce
from lehr.binary.auto.tactics import ANNEAL, Tactics
from lehr.binary.job import Job
from lehr.binary.search import CLOSING_SWEEPS, NOT_STARTED, BinarySearch, batch_sizes
from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.run.stages import Stage, Status

ENUMERATED = 26

_ELITES = 24
# The runners-up of a problem this small are mostly other local minima, which reduction would hide.
_SMALL = 1000
_TRIAL_PARENTS = 4
_OPENING_FLIPS_PER_VARIABLE = 100
# A stage shorter than this is planned in steps even under a time limit, so that it can do without threads.
_WORTH_TIMING = 0.005


class Auto(BinarySearch):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        whole = job.encoding.model
        self.reduction = Reduction(whole) if job.top > 1 and whole.size <= _SMALL else reduce(whole)
        self.model = self.reduction.model
        self.tactics = Tactics(job, self.model, job.encoding.energy_unit / self.reduction.scale)
        self.coach = Coach(tabu=self.tactics.allows_tabu, warm=job.start is not None)
        self.findings = Findings(min(_ELITES + 4 * job.top, 8 * _ELITES))
        for state in () if job.start is None else self.reduction.shrink(job.start):
            self.findings.add(self.model.energy(state), state)
        self.phase, self.stages, self.temperature = "set-up", 0, math.nan
        self.tasks: Sequence[Finder] = ()
        self.islands = [1]
        self.generations: Generations | None = None
        self.generation = Generation(0, 0, last=False)
        self.played: list[str] = []
        # The time left when breeding began, and how long it then took.
        self.breeding_from, self.breeding_seconds = 0.0, 0.0
        self.spread = 0.0

    def plan(self, seconds_left: float | None) -> Stage | None:
        finished, record = self.tasks, self.findings.lowest
        self._absorb()
        self.stages += 1
        if self.model.size <= ENUMERATED:
            return self._enter("proof", Stage([ProofTask(self.model)], 1)) if self.phase == "set-up" else None
        if self.phase == "set-up" and (opening := self._opening(seconds_left)):
            return self._enter("opening", opening)
        if seconds_left is not None:
            seconds_left -= 2 * CLOSING_SWEEPS * self.tactics.sweep_seconds(1)
        if self.phase == "episodes":
            self.coach.judge(self.played, [lowest(task) for task in finished], record)
            if breeding := self._breeding(finished, seconds_left):
                return self._enter("breeding", breeding)
        elif self.phase == "breeding" and (crossing := self._crossing(finished, seconds_left)):
            return self._enter("crossing", crossing)
        episodes = self._episodes(seconds_left)
        return episodes and self._enter("episodes", episodes)

    def status(self) -> Status:
        energy = min([self.findings.lowest, *map(lowest, self.tasks)])
        temperature = self.tasks[0].temperature * self.tactics.unit if self.tasks else self.temperature
        evaluations = self.findings.evaluations + sum(task.evaluations for task in self.tasks)
        return Status(self.encoding.value(self.reduction.energy(energy)), temperature, evaluations)

    def leaders(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        leaders = self.findings.elites
        if self.tasks and lowest(task := min(self.tasks, key=lowest)) < self.findings.lowest:
            leaders = [(lowest(task), task.best_states(1)[0]), *leaders]
        for energy, state in leaders:
            yield self.reduction.energy(energy), self.reduction.expand(state[None])[0]

    def close(self) -> NDArray[np.int64]:
        if self.tasks and lowest(task := min(self.tasks, key=lowest)) != NOT_STARTED:
            task.polish()
        self._absorb()
        records = list(self.findings.records.values())
        # A warm start may have beaten every run, and a proof or an early hit makes the remaining runs needless.
        records[int(np.argmin(records))] = self.findings.lowest
        if self.job.budget.seconds is None or self.phase in ("proof", "opening"):
            records += [self.findings.lowest] * ((self.job.budget.runs or 0) - len(records))
        return np.array([self.reduction.energy(energy) for energy in records])

    def _enter(self, phase: str, stage: Stage) -> Stage:
        self.phase, self.tasks = phase, cast(Sequence[Finder], stage.tasks)
        return stage

    def _absorb(self) -> None:
        for index, task in enumerate(self.tasks):
            self.findings.absorb(task, index % len(self.islands), min(max(self.job.top, 1), _ELITES))
        self.temperature = self.tasks[0].temperature * self.tactics.unit if self.tasks else self.temperature
        self.tasks = ()

    def _generator(self, index: int) -> np.random.Generator:
        return stream(self.job.seed, 1, self.stages, index)

    def _opening(self, seconds_left: float | None) -> Stage | None:
        """On dense models with fields, tabu search often hits a target before annealing could even be set up."""
        budget = self.job.budget
        if budget.target is None or budget.steps or not self.tactics.favours_tabu:
            return None
        count = 2 if seconds_left is None else budget.threads
        walks = [self.tactics.walk(self._generator(k), None if k else self.findings.best) for k in range(count)]
        return Stage(
            walks, _OPENING_FLIPS_PER_VARIABLE * self.model.size, seconds_left and seconds_left / 8, 0, eager=True
        )

    def _episodes(self, seconds_left: float | None) -> Stage | None:
        budget = self.job.budget
        if self.generations is None:
            began = now()
            layout = self.tactics.prepare()
            seconds_left = seconds_left and seconds_left - (now() - began)
            self.islands = batch_sizes(layout, budget, layout.batch_size)
            self.coach.recombines_well = might_recombine_well(self.model)
            trial = self.coach.recombines_well or self.job.start is not None
            self.generations = Generations(budget, self.model.size, usual_sweeps(layout), trial=trial)
        if seconds_left is not None and not self.generation.last:
            eager = 8 * max(self.breeding_seconds, merge_seconds(self.model) / 2)
            seconds_left -= min(
                eager if self.coach.recombines_well else 1.5 * self.breeding_seconds, 0.4 * seconds_left
            )
        affordable = seconds_left and seconds_left / self._sweep_seconds(len(self.islands))
        generation = self.generations.next(affordable, recombining=self.coach.recombines_well)
        if generation is None:
            return None
        self.generation = generation
        self.played = self.coach.choose(generation, len(self.islands), whole_batches=bool(budget.runs or budget.steps))
        tasks = [
            self.tactics.episode(
                tactic, self.islands[k % len(self.islands)], generation, self._generator(k), self.findings.best
            )
            for k, tactic in enumerate(self.played)
        ]
        seconds = generation.sweeps * self._sweep_seconds(len(tasks))
        if seconds_left is None or budget.steps or (seconds < _WORTH_TIMING and not generation.last):
            return Stage(tasks, generation.sweeps, seconds_left, generation.share)
        return Stage(tasks, None, seconds_left if generation.last else min(seconds, seconds_left))

    def _sweep_seconds(self, tasks: int) -> float:
        return self.tactics.sweep_seconds(self.islands[0]) * -(-tasks // self.job.budget.threads)

    @property
    def _rehearsing(self) -> bool:
        return not (self.generation.last or self.generation.saturated or self.job.budget.target is not None)

    def _breeding(self, episodes: Sequence[Finder], seconds_left: float | None) -> Stage | None:
        """Recombine the runs of each episode, if that is cheap or may pay well. A rehearsal only tries it once."""
        cheap = merge_seconds(self.model) < 0.25 * self.generation.sweeps * self._sweep_seconds(1)
        if not (cheap or self.coach.recombines_well):
            return None
        started = [task for task in episodes[: 1 if self._rehearsing else None] if lowest(task) != NOT_STARTED]
        families = [
            task.best_states(_TRIAL_PARENTS if self._rehearsing else len(task.best_energies)) for task in started
        ]
        self.spread, self.breeding_from = float(episodes[0].best_energies.std()), seconds_left or 0
        return self._merges(families, seconds_left)

    def _crossing(self, children: Sequence[Finder], seconds_left: float | None) -> Stage | None:
        self.breeding_seconds = self.breeding_from - (seconds_left or 0)
        if self.played[0] == ANNEAL and (gain := cast(MergeTask, children[0]).first_gain) is not None:
            self.coach.recombines_well = gain > 1.5 * self.spread
        if self._rehearsing or not (self.generation.last or self.generation.saturated or self.coach.recombines_well):
            return None
        generator = self._generator(len(children))
        families = [np.array([*child.best_states(1), *self.findings.mates(generator)]) for child in children]
        return self._merges(families, seconds_left)

    def _merges(self, families: list[NDArray[np.bool_]], seconds_left: float | None) -> Stage | None:
        if not families or (seconds_left is not None and seconds_left < merge_seconds(self.model) / 2):
            return None
        merges = [MergeTask(self.model, family, self._generator(k)) for k, family in enumerate(families)]
        return Stage(merges, max(1, *(merge.steps for merge in merges)), seconds_left, share=0)
