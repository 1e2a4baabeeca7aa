"""The one loop behind every method. It owns time limits, threads, targets, progress and Ctrl-C.

Tasks advance in rounds, and everything else happens between rounds. With no time limit the rounds are planned from
sizes alone, so a search that stops at a target stops at the same step whatever the number of threads.
"""

import time
from collections.abc import Callable

import numpy as np

from lehr.run.budget import Budget, now, reaches
from lehr.run.interrupt import Interrupt
from lehr.run.progress import Bar, Progress
from lehr.run.result import Result, Stop
from lehr.run.stages import Pace, Search, Stage, Status, Task
from lehr.run.trace import Trace
from lehr.run.workers import Workers

Callback = Callable[[Progress], object]

# Below this much work in a stage, starting a thread costs more than it saves.
_WORTH_SHARING = 5e-4
_ROWS_PER_STAGE = 64
_SHORTEST_ROW_SECONDS = 3e-4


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
        interrupt.deferred = True
        driver = _Driver(search, budget, began, workers, interrupt, bar, callback)
        stop = driver.run()
        solution, values, top = search.finish()
        value = search.problem.evaluate(solution)
        top_values = np.array([search.problem.evaluate(state) for state in top])
        bar.update(now() - began, 1, f"best {value:.12g}")
    if interrupt.requested:
        stop = "interrupted"
    elif budget.target is not None and reaches(value, budget.target, search.problem.maximize):
        stop = "target"
    status, seconds = search.status(), now() - began
    trace = driver.trace.ending_with(seconds, value, status.temperature)
    # Running totals of rounded weights may look a hair better than the recomputed value.
    trace["value"] = (np.minimum if search.problem.maximize else np.maximum)(trace["value"], float(value))
    return Result(
        solution=solution,
        value=value,
        feasible=True,
        values=values,
        evaluations=status.evaluations,
        seconds=seconds,
        seed=seed,
        method=method,
        stop=stop,
        trace=trace,
        top_solutions=np.array(top, solution.dtype).reshape(len(top), *solution.shape),
        top_values=top_values,
        labels=search.problem.labels,
    )


class _Driver:
    def __init__(
        self,
        search: Search,
        budget: Budget,
        began: float,
        workers: Workers,
        interrupt: Interrupt,
        bar: Bar,
        callback: Callback | None,
    ) -> None:
        self.search, self.budget, self.began = search, budget, began
        self.workers, self.interrupt, self.bar, self.callback = workers, interrupt, bar, callback
        self.trace = Trace()
        self._rounds = 0
        self._finished_share = 0.0
        self._missed_value: float | None = None

    def run(self) -> Stop:
        stop: Stop = "done"
        while stage := self.search.next_stage(self._seconds_left()):
            deadline = None if stage.seconds is None else now() + stage.seconds
            while not all(pace.finished for pace in stage.paces):
                self._advance(stage, deadline)
                if early := self._review(stage):
                    return early
            self._finished_share += stage.share
            stop = "time" if stage.cut_short else "done"
        return stop

    def _seconds_left(self) -> float | None:
        return None if self.budget.seconds is None else self.began + self.budget.seconds - now()

    def _out_of_time(self) -> bool:
        left = self._seconds_left()
        return left is not None and left <= 0

    def _advance(self, stage: Stage, deadline: float | None) -> None:
        unfinished = [index for index, pace in enumerate(stage.paces) if not pace.finished]
        turns = -(-len(unfinished) // self.budget.threads)
        seconds_each = None if deadline is None else (deadline - now()) / turns

        def advance(index: int) -> None:
            # The very first task always runs, so that there is an answer to return.
            if (self._rounds or index) and (self.interrupt.requested or self._out_of_time()):
                return
            pace = stage.paces[index]
            last = stage.next_leg(index, seconds_each)
            began = time.perf_counter()
            if index:
                stage.tasks[index].advance(pace.position, last, pace.total)
            else:
                self._advance_and_trace(stage.tasks[0], pace, last)
            if last > pace.position:
                pace.step_seconds = max(time.perf_counter() - began, 1e-6) / (last - pace.position)
            pace.taken += last - pace.position
            pace.position = last

        small = stage.steps is not None and stage.steps * stage.tasks[0].step_seconds * len(unfinished) < _WORTH_SHARING
        self.workers.run(advance, unfinished, alone=small)
        self._rounds += 1

    def _advance_and_trace(self, task: Task, pace: Pace, last: int) -> None:
        """The first task takes its leg in pieces, so that the trace is finer than the rounds."""
        piece = max(1, pace.total // _ROWS_PER_STAGE, int(_SHORTEST_ROW_SECONDS / task.step_seconds))
        for first in range(pace.position, max(last, pace.position + 1), piece):
            task.advance(first, min(first + piece, last), pace.total)
            status = self.search.status()
            self.trace.add(now() - self.began, status.value, status.temperature)

    def _review(self, stage: Stage) -> Stop | None:
        status, seconds = self.search.status(), now() - self.began
        fraction = self._finished_share + stage.share * stage.fraction
        if self.budget.seconds is not None:
            fraction = max(seconds / self.budget.seconds, fraction if self.budget.steps else 0)
        fraction = min(fraction, 1.0)
        self.bar.update(seconds, fraction, f"best {status.value:.12g}")
        if self._callback_says_stop(status, seconds, fraction) or self.interrupt.requested:
            return "interrupted"
        if self._at_target(status.value):
            return "target"
        return "time" if self._out_of_time() else None

    def _callback_says_stop(self, status: Status, seconds: float, fraction: float) -> bool:
        if self.callback is None:
            return False
        report = Progress(solution=self.search.solution(), seconds=seconds, fraction=fraction, **status._asdict())
        try:
            return bool(self.callback(report))
        except KeyboardInterrupt:
            return True

    def _at_target(self, value: float) -> bool:
        target, problem = self.budget.target, self.search.problem
        hopeful = value + self.search.tolerance if problem.maximize else value - self.search.tolerance
        if target is None or value == self._missed_value or not reaches(hopeful, target, problem.maximize):
            return False
        self._missed_value = value
        return reaches(problem.evaluate(self.search.solution()), target, problem.maximize)
