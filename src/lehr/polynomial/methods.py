"""The methods for polynomials, by name. One of degree 2 or less is handed to the binary family."""

from dataclasses import replace

from lehr.binary import methods as quadratic
from lehr.binary.anneal import AnnealTask, acceptance_rule, cooling_ladder
from lehr.binary.search import CLOSING_SWEEPS, RunsTask, batch_starts, make_batches, usual_steps
from lehr.binary.summaries import is_over
from lehr.numerics.random import stream
from lehr.polynomial.clauses import as_clauses
from lehr.polynomial.encoding import PolynomialEncoding, TermModel
from lehr.polynomial.exact import TermEnumerationTask
from lehr.polynomial.focused import FocusedTask
from lehr.polynomial.lanes import TermLayout
from lehr.polynomial.problem import Polynomial
from lehr.polynomial.search import PolynomialSearch
from lehr.run.families import Family, SolveOptions
from lehr.run.restarts import Restarts, with_listed_steps
from lehr.run.stages import Search

# "auto" enumerates when states × terms is at most this, which takes some hundredths of a second.
_ENUMERATED = 2**27


def methods_for(problem: Polynomial) -> list[str]:
    return ["auto", "anneal", "exact"] if problem.as_quadratic is None else quadratic.methods_for(problem.as_quadratic)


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
            tasks.append(
                task := FocusedTask(clauses, step_seconds, stream(options.seed, 3, index), uses_probsat, increment)
            )
            if start is not None:
                task.state.up[:] = start[index % len(start)]
        batches = budget.threads if budget.seconds else 4 - len(tasks)
        annealed = budget.runs or batches * layout.batch_size
    usual = usual_steps(4000 + 20 * model.size, step_seconds)
    planned = budget if budget.steps or budget.seconds else replace(budget, steps=usual)
    ladder = cooling_ladder(options._replace(budget=planned), layout, abs(encoding.unit), warm=start is not None)
    replicas = make_batches(layout, replace(budget, runs=annealed), options.seed)
    for batch, own in zip(replicas, batch_starts(layout.model, start, replicas), strict=True):
        tasks.append(AnnealTask(batch, ladder, acceptance_rule(options), own))
    closing = (2 + -(-len(replicas) // budget.threads) * CLOSING_SWEEPS) * step_seconds
    return PolynomialSearch(encoding, options, tasks, Restarts(budget, usual), closing)


FAMILY = Family(begin_search, methods_for, scheduled=quadratic.FAMILY.scheduled)
