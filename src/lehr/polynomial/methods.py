"""The methods for polynomials, by name. One of degree 2 or less is handed to the binary family."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lehr.binary import methods as quadratic
from lehr.binary.anneal import AnnealTask, acceptance_rule, cooling_ladder
from lehr.binary.best_k import Moves, best_first
from lehr.binary.encoding import NEAR_TIES
from lehr.binary.search import (
    CLOSING_SWEEPS,
    NOT_STARTED,
    RunsTask,
    best_runs,
    is_over,
    lowest,
    make_batches,
    run_energies,
    summarise,
    usual_steps,
    with_inherited,
)
from lehr.numerics.random import stream
from lehr.polynomial.encoding import PolynomialEncoding, TermModel
from lehr.polynomial.exact import TermEnumerationTask
from lehr.polynomial.focused import FocusedTask, as_clauses
from lehr.polynomial.lanes import TermLayout
from lehr.polynomial.problem import Polynomial
from lehr.run.families import Family, SolveOptions
from lehr.run.optimality import resolves
from lehr.run.restarts import Restarts, with_listed_steps
from lehr.run.stages import Outcome, RunSummary, Search, Stage, Status

# "auto" enumerates when states × terms is at most this, which takes some hundredths of a second.
_ENUMERATED = 2**27

# The k best states are sought among the neighbours of this many of the best states, or more if those are too few.
_EXPANDED = 32


def methods_for(problem: Polynomial) -> list[str]:
    return ["auto", "anneal", "exact"] if problem.as_quadratic is None else list(quadratic.METHODS)


def begin_search(problem: Polynomial, options: SolveOptions) -> Search:
    if problem.as_quadratic is not None:
        return quadratic.begin_search(problem.as_quadratic, options)
    encoding = PolynomialEncoding(problem, options.clamp, keep_idle=options.top > 1)
    model = encoding.model
    start = None if options.start is None else encoding.states(options.start)
    options = options._replace(start=start)
    free_choice = options.method == "auto" and options.schedule.is_default
    small = model.size <= 24 and len(model.weights) << model.size <= _ENUMERATED
    if (options.method == "exact" and not is_over(options)) or not model.size or (free_choice and small):
        task = TermEnumerationTask(model, max(options.top, 8), None if start is None else start[0])
        return PolynomialSearch(encoding, options, [task])
    return _local_search(encoding, options, free_choice and model.is_clauses and len(model.weights) > 0)


def _focused_runs(model: TermModel) -> list[tuple[bool, int]]:
    """Whether each begins with probSAT, and its increment. No one setting suits all kinds of clauses."""
    if model.hard.all():
        return [(True, 1), (False, 1), (True, 1)]
    if model.hard.any():
        return [(True, 30), (False, 2)]
    return [(True, 1), (False, 1)]


def _local_search(encoding: PolynomialEncoding, options: SolveOptions, focus: bool) -> Search:
    model, layout, start = encoding.model, TermLayout(encoding.model), options.start
    budget = with_listed_steps(options.budget, options.schedule)
    step_seconds = layout.sweep_seconds(layout.batch_size)
    tasks: list[RunsTask] = []
    annealed = budget.runs
    if focus:
        clauses = as_clauses(model)
        copies = max(1, budget.threads // 2) if budget.seconds else 1
        for index, (uses_probsat, increment) in enumerate(_focused_runs(model) * copies):
            task = FocusedTask(clauses, step_seconds, stream(options.seed, 3, index), uses_probsat, increment)
            if start is not None:
                task.state.up[:] = start[index % len(start)]
            tasks.append(task)
        count = budget.threads if budget.seconds else 4 - len(tasks)
        annealed = budget.runs or count * layout.batch_size
    usual = usual_steps(4000 + 20 * model.size, step_seconds)
    planned = budget if budget.steps or budget.seconds else replace(budget, steps=usual)
    ladder = cooling_ladder(options._replace(budget=planned), layout, abs(encoding.unit), warm=start is not None)
    batches = make_batches(layout, options._replace(budget=replace(budget, runs=annealed)))
    tasks += [AnnealTask(batch, ladder, acceptance_rule(options), own) for batch, own in batches]
    closing = (2 + -(-len(batches) // budget.threads) * CLOSING_SWEEPS) * step_seconds
    return PolynomialSearch(encoding, options, tasks, Restarts(budget, usual), closing)


class PolynomialSearch:
    """Runs its tasks in the stages of `restarts`, less `closing_seconds`. Without those, its one task enumerates."""

    def __init__(
        self,
        encoding: PolynomialEncoding,
        options: SolveOptions,
        tasks: Sequence[RunsTask],
        restarts: Restarts | None = None,
        closing_seconds: float = 0,
    ) -> None:
        self.encoding, self.problem, self.tolerance = encoding, encoding.problem, encoding.tolerance
        self.options, self.tasks = options, tasks
        self._restarts, self._closing_seconds = restarts, closing_seconds
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        begun, self._begun = self._begun, True
        if self._restarts is None:
            return None if begun else Stage(self.tasks, cast(TermEnumerationTask, self.tasks[0]).steps)
        if begun and self._solved():
            return None
        sweeping = None if seconds_left is None else seconds_left - self._closing_seconds
        stage = self._restarts.next_stage(self.tasks, sweeping)
        return stage and replace(stage, eager=self.encoding.model.is_clauses, settled=self._solved)

    def status(self) -> Status:
        temperature = self.tasks[-1].temperature * abs(self.encoding.unit)
        return Status(self.encoding.value(self._lowest()), temperature, sum(task.evaluations for task in self.tasks))

    def solution(self) -> NDArray[np.int8]:
        return self.encoding.solution(next(best_runs(self.tasks))[1])

    def summary(self) -> RunSummary:
        known = with_inherited(best_runs(self.tasks), self.encoding.model.energy, self.options)
        return summarise(self.problem, (self.encoding.solution(state) for _, state in known), self.options.top)

    def finish(self) -> Outcome:
        count = max(self.options.top, NEAR_TIES if self.tolerance else 1)
        leaders = best_runs(self.tasks)
        if self.options.top and self._restarts:
            leaders = best_first(with_inherited(leaders, self.encoding.model.energy, self.options), self._single_flips)
        found = sorted(itertools.islice(leaders, count), key=lambda pair: pair[0])
        allowed = [state for energy, state in found if energy < self.encoding.infeasible]
        solutions = [self.encoding.solution(state) for state in allowed or [found[0][1]]]
        if self.tolerance:
            solutions.sort(key=self.problem.evaluate, reverse=self.problem.maximize)
        energies = run_energies(self.tasks)
        # Focused searches come on top of the runs asked for, and replace the worst.
        runs = self.options.budget.runs if self._restarts else 1
        energies = energies[np.sort(np.argsort(energies, kind="stable")[:runs])]
        values = [self.encoding.value(energy) for energy in energies[energies != NOT_STARTED].tolist()]
        if allowed:
            best, worse = self.problem.evaluate(solutions[0]), min if self.problem.maximize else max
            rounded = self.encoding.value(self._lowest())
            values = [best if value == rounded else worse(value, best) for value in values]
        enumerated = self._restarts is None and self.tasks[0].evaluations == 2**self.encoding.model.size
        optimal = (enumerated or self._solved()) and resolves(self.tolerance, self.problem.coefficients)
        return Outcome(
            solutions[0], np.array(values), solutions[: self.options.top] if allowed else [], optimal=optimal
        )

    def _lowest(self) -> int:
        return min(map(lowest, self.tasks))

    def _solved(self) -> bool:
        return self._lowest() <= self.encoding.model.bound

    def _single_flips(self, energy: int, state: NDArray[np.bool_], closed: int, waiting: int) -> list[Moves]:
        if closed > _EXPANDED and waiting >= self.options.top:
            return []
        costs = self.encoding.model.flip_costs(state)
        cheapest = np.argsort(costs, kind="stable")[: self.options.top + 1].tolist()
        return [iter([(energy + int(costs[i]), slice(i, i + 1))]) for i in cheapest]


FAMILY = Family(begin_search, methods_for, scheduled=quadratic.FAMILY.scheduled)
