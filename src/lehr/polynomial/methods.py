"""The methods for polynomials, by name. One of degree 2 or less is handed to the binary family."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary import methods as quadratic
from lehr.binary.anneal import AnnealTask, cooling_ladder
from lehr.binary.job import Job
from lehr.binary.search import CLOSING_SWEEPS, make_batches, usual_steps
from lehr.numerics.random import stream
from lehr.polynomial.clauses import as_clauses
from lehr.polynomial.encoding import Encoding, Model
from lehr.polynomial.exact import Enumeration
from lehr.polynomial.focused import FocusedTask
from lehr.polynomial.lanes import TermLayout
from lehr.polynomial.problem import Polynomial
from lehr.polynomial.search import PolynomialSearch, Runs
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import Restarts, with_listed_steps
from lehr.run.stages import Search, Stage

# "auto" enumerates when states × terms is at most this, which takes some hundredths of a second.
_ENUMERATED = 2**27


class _Annealing(AnnealTask):
    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.replicas.states(runs)


def methods_for(problem: Polynomial) -> list[str]:
    return ["auto", "anneal", "exact"] if problem.as_quadratic is None else quadratic.methods_for(problem.as_quadratic)


def begin_search(problem: Polynomial, options: SolveOptions) -> Search:
    if problem.as_quadratic is not None:
        return quadratic.begin_search(problem.as_quadratic, options)
    encoding = Encoding(problem, options.clamp, keep_idle=options.top > 1)
    model, start = encoding.model, None if options.start is None else encoding.states(options.start)
    free_choice = options.method == "auto" and options.schedule.is_default
    small = model.size <= 24 and len(model.weights) << model.size <= _ENUMERATED
    if options.method == "exact" or not model.size or (free_choice and small):
        task = Enumeration(model, max(options.top, 8), None if start is None else start[0])
        plan = partial(_one_by_one, [Stage([task], task.steps)])
        return PolynomialSearch(encoding, [task], plan, options.top, 1, exhaustive=True)
    return _local_search(encoding, options, start, free_choice and model.is_clauses and len(model.weights) > 0)


def _one_by_one(stages: list[Stage], _: float | None) -> Stage | None:
    return stages.pop(0) if stages else None


def _focused_runs(model: Model) -> list[tuple[bool, int]]:
    """Whether each walks first, and its increment. No one setting suits all kinds of clauses."""
    if model.hard.all():
        return [(True, 1), (False, 1), (True, 1)]
    if model.hard.any():
        return [(True, 30), (False, 2)]
    return [(True, 1), (False, 1)]


def _local_search(encoding: Encoding, options: SolveOptions, start: NDArray[np.bool_] | None, focus: bool) -> Search:
    model, layout = encoding.model, TermLayout(encoding.model)
    budget = with_listed_steps(options.budget, options.schedule)
    step_seconds = layout.sweep_seconds(layout.batch_size)
    tasks: list[Runs] = []
    annealed = budget.runs
    if focus:
        clauses = as_clauses(model)
        copies = max(1, budget.threads // 2) if budget.seconds else 1
        for index, (walks, increment) in enumerate(_focused_runs(model) * copies):
            tasks.append(task := FocusedTask(clauses, step_seconds, stream(options.seed, 3, index), walks, increment))
            if start is not None:
                task.walker.up[:] = start[index % len(start)]
        batches = budget.threads if budget.seconds else 4 - len(tasks)
        annealed = budget.runs or batches * layout.batch_size
    usual = usual_steps(4000 + 20 * model.size, step_seconds)
    planned = budget if budget.steps or budget.seconds else replace(budget, steps=usual)
    job = Job(cast(Any, encoding), planned, options.seed, options.schedule, start)
    ladder = cooling_ladder(job, layout, abs(encoding.unit), warm=start is not None)
    replicas = make_batches(layout, replace(budget, runs=annealed), options.seed)
    rule = getattr(options.settings, "rule", "metropolis")
    tasks += [_Annealing(batch, ladder, rule, own) for batch, own in zip(replicas, job.starts(replicas), strict=True)]
    restarts = Restarts(budget, usual)
    closing = (2 + -(-len(replicas) // budget.threads) * CLOSING_SWEEPS) * step_seconds
    return PolynomialSearch(encoding, tasks, partial(_restarting, restarts, tasks, closing), options.top, budget.runs)


def _restarting(restarts: Restarts, tasks: list[Runs], closing: float, seconds_left: float | None) -> Stage | None:
    return restarts.next_stage(tasks, None if seconds_left is None else seconds_left - closing)


FAMILY = Family(begin_search, methods_for, scheduled=quadratic.FAMILY.scheduled)
