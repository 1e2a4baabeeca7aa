"""The default method: exact reduction, then generations of episodes whose results are recombined.

A generation has three stages. Each island runs an episode of some tactic; the runs of each episode are recombined;
and the outcomes are recombined with the best states of earlier generations.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import usual_sweeps
from lehr.binary.elites import Elites, MergeTask
from lehr.binary.exact import ground_state
from lehr.binary.generations import Generation, Generations
from lehr.binary.job import Job
from lehr.binary.model import SpinModel
from lehr.binary.recombination import components, merge_seconds
from lehr.binary.reduction import Reduction, reduce
from lehr.binary.search import CLOSING_SWEEPS, NOT_STARTED, BatchTask, BinarySearch, batch_sizes
from lehr.binary.tactics import ANNEAL, REHEAT, SELECT, TABU, Bandit, Tactics
from lehr.run.random import stream
from lehr.run.stages import Stage, Status

ENUMERATED = 26

_ELITES = 24
# The runners-up of a small problem are mostly other local minima, which reduction would hide.
_SMALL = 1000
# Models with so few couplings per variable may be lattices, and get one trial of recombination whatever it costs.
_LATTICE_LIKE = 6
# Walks of these many steps per variable open the search for a target in a dense model with fields.
_OPENING_WALKS = (4, 16, 64)
_OPENING_FILL = 64
# A stage shorter than this is planned in steps even under a time limit, so it can skip the threads.
_WORTH_TIMING = 0.005


class _Proof:
    """Enumerates a model that has become small enough."""

    temperature = math.nan

    def __init__(self, model: SpinModel) -> None:
        self.model, self.step_seconds, self.evaluations = model, 3e-11 * 2**model.size + 1e-5, 0

    def advance(self, first: int, last: int, total: int) -> None:
        self.state, self.evaluations = ground_state(self.model), 2**self.model.size
        self.energy = self.model.energy(self.state)


class Auto(BinarySearch):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        whole = job.encoding.model
        self.reduction = Reduction(whole) if job.top > 1 and whole.size <= _SMALL else reduce(whole)
        self.model = model = self.reduction.model
        self.tactics = Tactics(job, model, job.encoding.energy_unit / self.reduction.scale)
        self.elites = Elites(max(_ELITES, 4 * job.top))
        if job.start is not None:
            for state in self.reduction.shrink(job.start):
                self.elites.add(model.energy(state), state)
        self.records: dict[int, NDArray[np.int64]] = {}
        self.tasks: Sequence[Any] = ()
        self.phase, self.stages, self.evaluations, self.temperature = "begin", 0, 0, math.nan
        dense = model.size**2 <= _OPENING_FILL * len(model.weights) and model.fields.any() and self.tactics.allows_tabu
        self.opening = list(_OPENING_WALKS) if dense and job.budget.target is not None and not job.budget.steps else []
        self.generations: Generations | None = None
        self.played: list[str] = []
        # Tactics that race the main one while generations grow, with how many more defeats each may take.
        self.rivals = {TABU: 2} if self.tactics.allows_tabu else {}
        if job.start is not None:
            self.rivals[REHEAT] = 2
        self.winner: str | None = None if job.start is None else REHEAT
        self.bandit: Bandit | None = None
        self.recombines_well = False
        self.spread = 0.0
        self.merge_seconds, self.merge_began = 0.0, 0.0

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        finished, record = self.tasks, self._lowest_elite()
        self._absorb()
        self.stages += 1
        if self.model.size <= ENUMERATED:
            return self._stage("proof", [_Proof(self.model)], 1, None) if self.stages == 1 else None
        if self.opening:
            return self._open(seconds_left)
        if seconds_left is not None:
            seconds_left -= 2 * CLOSING_SWEEPS * self.tactics.layout.sweep_seconds(1)
        if self.phase == "episodes":
            self._judge([_lowest(task) for task in finished], record)
            if self._merging_pays() and (stage := self._breed(finished, seconds_left)):
                return stage
        elif self.phase == "breed":
            if self.played[0] == ANNEAL:
                self.recombines_well = finished[0].first_gain > 1.5 * self.spread
            self.merge_seconds = self.merge_began - (seconds_left or 0)
            if stage := self._cross(finished, seconds_left):
                return stage
        return self._episodes(seconds_left)

    def status(self) -> Status:
        energy = min([self._lowest_elite(), *map(_lowest, self.tasks)])
        temperature = self.tasks[0].temperature * self.tactics.unit if self.tasks else self.temperature
        evaluations = self.evaluations + sum(task.evaluations for task in self.tasks)
        return Status(self.encoding.value(self.reduction.energy(energy)), temperature, evaluations)

    def leaders(self) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        members = self.elites.members
        if self.tasks and _lowest(task := min(self.tasks, key=_lowest)) < self._lowest_elite():
            members = [(_lowest(task), _best_states(task, 1)[0]), *members]
        for energy, state in members:
            yield self.reduction.energy(energy), self.reduction.expand(state[None])[0]

    def close(self) -> NDArray[np.int64]:
        if self.tasks and isinstance(task := min(self.tasks, key=_lowest), BatchTask):
            task.polish()
        self._absorb()
        records = np.concatenate([self.records[island] for island in sorted(self.records)])
        # Enumeration and opening walks do the work of all the runs that were asked for.
        missing = (self.job.budget.runs or 0) - len(records) if self.generations is None else 0
        records = np.r_[records[records != NOT_STARTED], np.full(max(missing, 0), records.min())]
        records[records.argmin()] = self._lowest_elite()
        return np.asarray((records + self.reduction.constant) // self.reduction.scale)

    def _lowest_elite(self) -> int:
        return self.elites.members[0][0] if self.elites.members else NOT_STARTED

    def _absorb(self) -> None:
        """Move what the tasks found into the elites and the records of the runs."""
        for index, task in enumerate(self.tasks):
            if _lowest(task) == NOT_STARTED:
                continue
            energies = task.replicas.best_energies if isinstance(task, BatchTask) else np.array([task.energy])
            count = min(max(self.job.top, 1), len(energies))
            for energy, state in zip(np.sort(energies).tolist(), _best_states(task, count), strict=False):
                self.elites.add(energy, state)
            island = index % len(self.islands) if self.generations else 0
            old = self.records.get(island, energies[:0])
            self.records[island] = np.full(max(len(old), len(energies)), NOT_STARTED)
            for found in old, energies:
                np.minimum(self.records[island][: len(found)], found, out=self.records[island][: len(found)])
            self.evaluations += task.evaluations
        if self.tasks:
            self.temperature = self.tasks[0].temperature * self.tactics.unit
        self.tasks = ()

    def _stage(
        self, phase: str, tasks: Sequence[Any], steps: int | None, seconds: float | None, share: float = 0
    ) -> Stage:
        self.phase, self.tasks = phase, tasks
        return Stage(tasks, steps, seconds, share)

    def _generator(self, index: int) -> np.random.Generator:
        return stream(self.job.seed, 1, self.stages, index)

    def _best_state(self) -> NDArray[np.bool_] | None:
        return self.elites.members[0][1][None] if self.elites.members else None

    def _open(self, seconds_left: float | None) -> Stage:
        """Tabu search often hits a target here before annealing could even be set up."""
        steps = self.opening.pop(0) * self.model.size
        count = self.job.budget.threads if seconds_left is not None else 2
        walks = [self.tactics.walk(self._generator(k), None if k else self._best_state()) for k in range(count)]
        return self._stage("opening", walks, steps, seconds_left and seconds_left / 8)

    def _episodes(self, seconds_left: float | None) -> Stage | None:
        layout, budget = self.tactics.layout, self.job.budget
        if self.generations is None:
            self.islands = batch_sizes(layout, budget, layout.batch_size)
            self.generations = Generations(budget, self.model.size, usual_sweeps(layout))
            self.sweep_seconds = layout.sweep_seconds(self.islands[0])
        turns = -(-len(self.islands) // budget.threads)
        if seconds_left is not None:
            seconds_left -= min(self._merge_reserve(), 0.4 * seconds_left)
        after_last = self.generations.previous is not None and self.generations.previous.last
        if after_last and seconds_left is not None and seconds_left < 0.02 * (budget.seconds or 0):
            return None
        generation = self.generations.next(
            None if seconds_left is None else seconds_left / (turns * self.sweep_seconds)
        )
        if generation is None:
            return None
        self.played = [REHEAT] * len(self.islands) if after_last else self._choose(generation)
        tasks = [
            self.tactics.episode(
                tactic,
                self.islands[k % len(self.islands)],
                generation.sweeps,
                self._generator(k),
                self._best_state(),
                varied=generation.saturated,
            )
            for k, tactic in enumerate(self.played)
        ]
        seconds = generation.sweeps * self.sweep_seconds * -(-len(tasks) // budget.threads)
        if seconds_left is None or budget.steps or (seconds < _WORTH_TIMING and not generation.last):
            return self._stage("episodes", tasks, generation.sweeps, seconds_left, generation.share)
        # Finding the temperatures took some of the time.
        return self._stage("episodes", tasks, None, seconds_left if generation.last else min(seconds, seconds_left))

    def _choose(self, generation: Generation) -> list[str]:
        """A tactic for each episode."""
        assert self.generations is not None
        count, first = len(self.islands), self.generations.spent == generation.sweeps
        main = ANNEAL if self.recombines_well or (first and not generation.last) else SELECT
        if generation.saturated:
            if self.bandit is None:
                weights = {ANNEAL: 0.5, SELECT: 0.5, REHEAT: 0.25} | dict.fromkeys(
                    [TABU] * self.tactics.allows_tabu, 0.1
                )
                self.bandit = Bandit(weights | dict.fromkeys(self.rivals, 0.5) | {main: 1})
            return [self.bandit.pick() for _ in range(count)]
        if not generation.last:
            return [main] * max(1, count - len(self.rivals)) + list(self.rivals)
        if self.job.budget.runs or self.job.budget.steps:
            return [REHEAT if self.winner == REHEAT else main] * count
        return [self.winner if self.winner and k % 2 == 0 else main for k in range(count)]

    def _judge(self, energies: list[int], record: int) -> None:
        if self.bandit:
            for tactic, energy in zip(self.played, energies, strict=True):
                self.bandit.judge(tactic, energy, record)
            return
        results = dict(sorted(zip(self.played, energies, strict=True), key=lambda pair: -pair[1]))
        leader = min(self.played, key=results.__getitem__)
        self.winner = leader if leader in self.rivals else None
        for tactic in list(self.rivals):
            self.rivals[tactic] = 2 if results.get(tactic) == results[leader] else self.rivals[tactic] - 1
            if not self.rivals[tactic]:
                del self.rivals[tactic]

    def _merging_pays(self) -> bool:
        assert self.generations is not None and self.generations.previous is not None
        sweeps = self.generations.previous.sweeps
        if self.recombines_well or merge_seconds(self.model) < 0.25 * sweeps * self.sweep_seconds:
            return True
        first, model = self.generations.spent == sweeps, self.model
        return first and (len(model.weights) <= _LATTICE_LIKE * model.size or components(model).any())

    def _merge_reserve(self) -> float:
        return 0 if not self.merge_seconds else self.merge_seconds * (6 if self.recombines_well else 1.5)

    def _breed(self, episodes: Sequence[BatchTask], seconds_left: float | None) -> Stage | None:
        """Recombine the runs of each episode. A rehearsal only tries it."""
        assert self.generations is not None and self.generations.previous is not None
        generation = self.generations.previous
        rehearsal = not (generation.last or generation.saturated or self.job.budget.target is not None)
        chosen = [task for task in episodes[: 1 if rehearsal else None] if _lowest(task) != NOT_STARTED]
        merges = [
            MergeTask(self.model, _best_states(task, 8 if rehearsal else task.replicas.runs), self._generator(k))
            for k, task in enumerate(chosen)
        ]
        self.spread = float(np.std(chosen[0].replicas.best_energies))
        self.merge_began = seconds_left or 0
        return self._merge_stage("breed", merges, seconds_left)

    def _cross(self, children: Sequence[MergeTask], seconds_left: float | None) -> Stage | None:
        assert self.generations is not None and self.generations.previous is not None
        generation = self.generations.previous
        if not (generation.last or generation.saturated or self.recombines_well and self.job.budget.target is not None):
            return None
        merges = []
        for k, child in enumerate(children):
            generator = self._generator(k)
            merges.append(MergeTask(self.model, np.array([child.state, *self.elites.mates(generator)]), generator))
        return self._merge_stage("cross", merges, seconds_left)

    def _merge_stage(self, phase: str, merges: list[MergeTask], seconds_left: float | None) -> Stage | None:
        if seconds_left is not None and seconds_left < merges[0].step_seconds / 2:
            return None
        return self._stage(phase, merges, max(1, *(merge.steps for merge in merges)), seconds_left)


def _lowest(task: Any) -> int:
    return int(task.replicas.best_energies.min() if isinstance(task, BatchTask) else task.energy)


def _best_states(task: Any, count: int) -> NDArray[np.bool_]:
    if not isinstance(task, BatchTask):
        return np.asarray(task.state[None])
    return task.replicas.states(np.argsort(task.replicas.best_energies, kind="stable")[:count])
