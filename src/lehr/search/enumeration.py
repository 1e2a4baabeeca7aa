"""Trying every state of a small space."""

import numpy as np

from lehr.base.errors import InputError
from lehr.run.stages import Stage
from lehr.search.incumbent import CostTask
from lehr.search.job import Job
from lehr.search.problem_search import ProblemSearch
from lehr.search.scoring import CandidateScorer

MAX_STATES = 2**32
_BLOCK_NUMBERS = 2**15
_PLAIN_BLOCK, _BATCH_SECONDS = 256, 0.03
_MOST_PARTS = 16


class _SpaceEnumerationTask(CostTask[CandidateScorer]):
    """A task whose steps are blocks of states. A time limit may stop it, but cannot make it skip any."""

    def __init__(self, job: Job, blocks: range) -> None:
        self.scorer = CandidateScorer(job, blocks.step)
        self._blocks, self.step_evaluations = blocks, blocks.step

    def advance(self, first: int, last: int, total: int) -> bool:
        for begin in self._blocks[first:last]:
            if not self.scorer.at_target:
                indices = np.arange(begin, min(begin + self._blocks.step, self._blocks.stop))
                self.scorer.score_states(self.scorer.problem.space.listed(indices))
        return self.scorer.at_target


class SpaceEnumerationSearch(ProblemSearch):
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
        self._parts = [
            _SpaceEnumerationTask(job, range(k, min(k + length, count), block)) for k in range(0, count, length)
        ]
        self.incumbents += [part.scorer for part in self._parts]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        parts, self._parts = self._parts, []
        return self.stage(parts, self._blocks, None, weight=_BLOCK_NUMBERS) if parts else None
