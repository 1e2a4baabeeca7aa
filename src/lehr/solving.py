"""`solve`: check the options, pick the search for the problem and method, and hand it to the driver."""

from typing import Any

from lehr.binary.encoding import encode
from lehr.binary.job import Job
from lehr.binary.methods import METHODS, SCHEDULED, begin_search
from lehr.binary.problems import BinaryProblem
from lehr.run.budget import Budget
from lehr.run.driver import Callback, check_reporting, run_search
from lehr.run.errors import InputError
from lehr.run.methods import Method
from lehr.run.options import one_of, whole_number
from lehr.run.random import checked_seed
from lehr.run.result import Result
from lehr.run.schedules import as_schedule
from lehr.run.stages import Search

MAX_TOP = 100_000
_MOST_TOP_VALUES = 10**9


def solve(
    problem: BinaryProblem,
    *,
    method: str | Method = "auto",
    seconds: float | None = None,
    steps: int | None = None,
    runs: int | None = None,
    target: float | None = None,
    start: Any = None,
    schedule: Any = None,
    clamp: Any = None,
    top: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Result:
    """Search for the best state of a problem.

    Args:
        problem: An `Ising`, `Qubo` or `MaxCut`.
        method: "auto", "anneal", "descent", "mean-field", "tempering", "tabu" or "exact", or an `Anneal`, `MeanField`
            or `Tabu` with settings.
        seconds: A limit on the whole call, less compilation. Schedules are fitted to it.
        steps: Sweeps, flips or descents per run. With no limit given, the work is chosen from the problem's size.
        runs: How many runs to make.
        target: Stop at this value or a better one.
        start: A solution to begin from, or several. The result is never worse than the best of them.
        schedule: How to cool: a shape's name, a list of temperatures or a `Schedule`.
        clamp: `{label: value}` for variables that are held fixed.
        top: Also report this many of the best distinct solutions.
        seed: Without `seconds`, a seed gives the same result whatever the threads. By default one is drawn.
        threads: How many threads to use; by default, one for each core.
        progress: Whether to draw a bar on standard error; by default, only on a terminal.
        callback: Called with a `Progress` after every round. A true result stops the search.

    Returns:
        The best state seen. Ctrl-C returns it too, with `stop == "interrupted"`.

    >>> import lehr
    >>> lehr.solve(lehr.MaxCut({(0, 1): 2, (1, 2): 1, (0, 2): 1})).value
    3
    """
    if not isinstance(problem, BinaryProblem):
        raise InputError(
            f"problem must be a lehr.Ising, lehr.Qubo or lehr.MaxCut, not {type(problem).__name__}; "
            "wrap a matrix or graph in one of those, or load a file with lehr.read"
        )
    settings = method if isinstance(method, Method) else None
    name = one_of("method", settings.name if settings else method, METHODS)
    if schedule is not None and name not in SCHEDULED:
        raise InputError(f"method {name!r} takes no schedule; those that do are {', '.join(map(repr, SCHEDULED))}")
    count = 0 if top is None else whole_number("top", top, 1, min(MAX_TOP, _MOST_TOP_VALUES // max(problem.size, 1)))
    budget = Budget.checked(seconds=seconds, steps=steps, runs=runs, target=target, threads=threads)
    chosen_seed, cooling = checked_seed(seed), as_schedule(schedule)
    check_reporting(progress, callback)

    def begin() -> Search:
        encoding = encode(problem, clamp)
        states = None if start is None else encoding.states("start", start)
        return begin_search(Job(encoding, budget, chosen_seed, cooling, states, count), name, settings)

    return run_search(begin, budget, method=name, seed=chosen_seed, progress=progress, callback=callback)
