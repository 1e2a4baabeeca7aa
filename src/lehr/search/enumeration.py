"""Trying every state of a small space."""

from collections.abc import Sequence

import numpy as np

from lehr.base.errors import InputError
from lehr.run.stages import Stage
from lehr.search.job import Job
from lehr.search.plan import Plan
from lehr.search.scoring import Scorer

MAX_STATES = 2**32
_BLOCK_NUMBERS = 2**15
_PLAIN_BLOCK, _BATCH_SECONDS = 256, 0.03
_MOST_PARTS = 16


class _Part:
    """A task whose steps are blocks of states. A time limit may stop it, but cannot make it skip any."""

    def __init__(self, job: Job, blocks: range) -> None:
        self.scorer, self._job, self._blocks = Scorer(job, blocks.step), job, blocks

    @property
    def step_seconds(self) -> float:
        return self._job.evaluation_seconds * self._blocks.step

    def nudge(self) -> None:
        self.scorer.nudge()

    def advance(self, first: int, last: int, total: int) -> bool:
        for begin in self._blocks[first:last]:
            if not self.scorer.at_target:
                indices = np.arange(begin, min(begin + self._blocks.step, self._blocks.stop))
                self.scorer.rate(self._job.problem.space.listed(indices))
        return self.scorer.at_target


class Enumeration(Plan):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if (count := job.problem.space.count) > MAX_STATES:
            raise InputError(f"method 'exact' tries at most {MAX_STATES:,} states, and {job.problem.space} has more")
        block = min(max(1, _BLOCK_NUMBERS // job.size) if job.compiled else _PLAIN_BLOCK, count)
        if job.problem.batch and job.budget.seconds:
            # A batch cannot be left halfway.
            block = max(1, min(block, int(_BATCH_SECONDS / job.evaluation_seconds)))
        self._blocks = -(-count // block)
        parts = min(self._blocks, _MOST_PARTS if job.compiled else 1)
        self._blocks = -(-self._blocks // parts)
        length = self._blocks * block
        self._parts = [_Part(job, range(k, min(k + length, count), block)) for k in range(0, count, length)]
        self.keepers += [part.scorer for part in self._parts]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        parts, self._parts = self._parts, []
        return self.stage(parts, self._blocks, None, weight=_BLOCK_NUMBERS) if parts else None

    def values(self) -> Sequence[float]:
        return []
