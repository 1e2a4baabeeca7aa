"""The one loop behind every method. It owns time limits, threads, targets, progress and Ctrl-C.

Tasks advance in rounds, and everything else happens between rounds. With no time limit the rounds are planned from
sizes alone, so a search that stops at a target stops at the same step whatever the number of threads.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from lehr.run.budget import Budget, now
from lehr.run.errors import InputError
from lehr.run.interrupt import Interrupt, stoppable
from lehr.run.progress import Bar, Progress
from lehr.run.result import Result, Stop
from lehr.run.samples import Sampler, Samples
from lehr.run.stages import Pace, Problem, Search, Stage, Task, Work
from lehr.run.trace import Trace
from lehr.run.workers import Pulse, Workers

Callback = Callable[[Progress], object]
Method = TypeVar("Method", Search, Work)

# Below this much work in a stage, starting a thread costs more than it saves.
_WORTH_SHARING = 5e-4
_ROWS_PER_STAGE = 64
_SHORTEST_ROW_SECONDS = 3e-4


def check_reporting(progress: object, callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function, not {callback!r}")
    if progress is not None and not isinstance(progress, bool):
        raise InputError(f"progress must be True, False or None, not {progress!r}")


def run_search(
    begin: Callable[[], Search],
    budget: Budget,
    *,
    method: str,
    seed: int,
    progress: bool | None,
    callback: Callback | None,
) -> Result:
    """Set up a search and drive it to its end. Setting up counts against the time limit."""
    began = now()
    with Interrupt() as interrupt, Workers(budget.threads) as workers, Bar(method, progress) as bar:
        search = begin()
        driver = _SearchDriver(search, budget, began, workers, interrupt, bar, callback)
        stop = driver.run()
        with stoppable(driver.stopping):
            solution, values, top, generations, known = search.finish()
        value, allowed = search.problem.evaluate(solution), search.problem.allows(solution)
        if known is None:
            top_values = np.array([search.problem.evaluate(state) for state in top])
        else:
            whole = isinstance(value, int) and all(abs(each) < 2**63 and each % 1 == 0 for each in known)
            top_values = np.array([value, *known][: len(top)], int if whole and abs(value) < 2**63 else float)
        bar.update(now() - began, 1, f"best {value:.12g}")
    if interrupt.requested:
        stop = "interrupted"
    elif budget.target is not None and allowed and _reaches(search.problem, value, budget.target):
        stop = "target"
    status, seconds = search.status(), now() - began
    trace = driver.trace.ending_with(seconds, value if allowed else status.value, status.temperature)
    # Running totals of rounded weights may look a hair better than the recomputed value.
    trace["value"] = (np.minimum if search.problem.maximize else np.maximum)(trace["value"], float(value))
    return Result(
        solution=solution,
        value=value,
        feasible=allowed and abs(value) != np.inf,
        values=values,
        evaluations=status.evaluations,
        seconds=seconds,
        seed=seed,
        method=method,
        stop=stop,
        trace=trace,
        top_solutions=_stacked(top, solution),
        top_values=top_values,
        labels=search.problem.labels,
        generations=generations,
    )


def _stacked(states: Sequence[NDArray[Any]], solution: object) -> NDArray[Any]:
    """A row for each state, or an array of objects if they differ in length."""
    if isinstance(solution, np.ndarray) and all(state.shape == solution.shape for state in states):
        return np.array(states, solution.dtype).reshape(len(states), *solution.shape)
    return np.fromiter(states, object, len(states))


def run_sampler(
    begin: Callable[[], Sampler], *, threads: int, seed: int, progress: bool | None, callback: Callback | None
) -> Samples:
    """Set up a sampler and drive it until it has made its draws."""
    began = now()
    with Interrupt() as interrupt, Workers(threads) as workers, Bar("sample", progress) as bar:
        sampler = begin()
        stop = _WorkDriver(sampler, Budget(threads=threads), began, workers, interrupt, bar, callback).run()
        drawn = sampler.finish()
        bar.update(now() - began, 1, drawn.method)
    stop = "interrupted" if interrupt.requested else stop
    return Samples(**drawn._asdict(), seconds=now() - began, seed=seed, stop=stop)


def run_work(work: Work, budget: Budget, title: str, progress: bool | None = None) -> Stop:
    """Drive work that keeps its own outcome, such as a fit."""
    began = now()
    with Interrupt() as interrupt, Workers(budget.threads) as workers, Bar(title, progress) as bar:
        stop = _WorkDriver(work, budget, began, workers, interrupt, bar, None).run()
    return "interrupted" if interrupt.requested else stop


class _Driver(Generic[Method]):
    def __init__(
        self,
        search: Method,
        budget: Budget,
        began: float,
        workers: Workers,
        interrupt: Interrupt,
        bar: Bar,
        callback: Callback | None,
    ) -> None:
        self.search: Method = search
        self.budget, self.began = budget, began
        self.workers, self.interrupt, self.bar, self.callback = workers, interrupt, bar, callback
        self.trace = Trace()
        self._rounds = 0
        self._finished_share = 0.0
        self._missed_value: float | None = None

    def run(self) -> Stop:
        with Pulse() as pulse:
            return self._run_stages(pulse)

    def _run_stages(self, pulse: Pulse) -> Stop:
        stop: Stop = "done"
        while stage := self.search.next_stage(self._seconds_left()):
            # From here on there is something to return.
            self.interrupt.deferred = True
            if stage.nudge:
                pulse.drive(stage.nudge)
            deadline = None if stage.seconds is None else now() + stage.seconds
            while not all(pace.finished for pace in stage.paces):
                self._advance(stage, deadline)
                if early := self._review(stage):
                    return early
            self._finished_share += stage.share
            stop = "time" if stage.cut_short else stop
        return stop

    def _seconds_left(self) -> float | None:
        return None if self.budget.seconds is None else self.began + self.budget.seconds - now()

    def _out_of_time(self) -> bool:
        left = self._seconds_left()
        return left is not None and left <= 0

    def stopping(self) -> bool:
        return self.interrupt.requested or self._out_of_time()

    def _advance(self, stage: Stage, deadline: float | None) -> None:
        stage.begin_round()
        unfinished = [index for index, pace in enumerate(stage.paces) if not pace.finished]
        turns = -(-len(unfinished) // self.budget.threads)
        seconds_each = None if deadline is None else (deadline - now()) / turns

        @stoppable(self.stopping)
        def advance(index: int) -> None:
            # The very first task always runs, so that there is an answer to return.
            if (self._rounds or index) and self.stopping():
                return
            pace = stage.paces[index]
            last = stage.next_leg(index, seconds_each)
            began = time.perf_counter()
            if index:
                over = stage.tasks[index].advance(pace.position, last, pace.total)
            else:
                over = self._advance_first(stage.tasks[0], pace, last)
            if last > pace.position:
                pace.step_seconds = max(time.perf_counter() - began, 1e-6) / (last - pace.position)
            pace.taken += last - pace.position
            pace.position = last
            if over:
                pace.position, pace.taken = pace.total, stage.steps or pace.taken

        small = stage.steps is not None and stage.steps * stage.tasks[0].step_seconds * len(unfinished) < _WORTH_SHARING
        self.workers.run(advance, unfinished, alone=small)
        self._rounds += 1

    def _review(self, stage: Stage) -> Stop | None:
        seconds = now() - self.began
        fraction = self._finished_share + stage.share * stage.fraction
        if self.budget.seconds is not None:
            fraction = max(seconds / self.budget.seconds, fraction if self.budget.steps else 0)
        fraction = min(fraction, 1.0)
        self.bar.update(seconds, fraction, self._note())
        if self._callback_says_stop(seconds, fraction) or self.interrupt.requested:
            return "interrupted"
        if stage.met and self._at_target():
            return "target"
        return "time" if self._out_of_time() else None

    def _callback_says_stop(self, seconds: float, fraction: float) -> bool:
        if self.callback is None:
            return False
        search = cast("Search | Sampler", self.search)
        report = Progress(solution=search.solution(), seconds=seconds, fraction=fraction, **search.status()._asdict())
        try:
            return bool(self.callback(report))
        except KeyboardInterrupt:
            return True

    def _advance_first(self, task: Task, pace: Pace, last: int) -> bool | None:
        return task.advance(pace.position, last, pace.total)

    def _note(self) -> str:
        raise NotImplementedError

    def _at_target(self) -> bool:
        return False


class _WorkDriver(_Driver[Work]):
    def _note(self) -> str:
        return self.search.activity


class _SearchDriver(_Driver[Search]):
    def _advance_first(self, task: Task, pace: Pace, last: int) -> bool:
        """The first task takes its leg in pieces, so that the trace is finer than the rounds."""
        piece = max(1, pace.total // _ROWS_PER_STAGE, int(_SHORTEST_ROW_SECONDS / task.step_seconds))
        for first in range(pace.position, max(last, pace.position + 1), piece):
            over = task.advance(first, min(first + piece, last), pace.total)
            status = self.search.status()
            self.trace.add(now() - self.began, status.value, status.temperature)
            if over:
                return True
        return False

    def _note(self) -> str:
        return f"best {self.search.status().value:.12g}"

    def _at_target(self) -> bool:
        target, problem = self.budget.target, self.search.problem
        if target is None:
            return False
        value = self.search.status().value
        if value == self._missed_value or not _reaches(problem, value, target, self.search.tolerance):
            return False
        self._missed_value = value
        return not self.search.tolerance or _reaches(problem, problem.evaluate(self.search.solution()), target)


def _reaches(problem: Problem, value: float, target: float, tolerance: float = 0) -> bool:
    """Whether a value is as good as the target. A float may fall short by the rounding of the problem's sums."""
    allowance = tolerance + problem.rounding
    return value + allowance >= target if problem.maximize else value - allowance <= target
