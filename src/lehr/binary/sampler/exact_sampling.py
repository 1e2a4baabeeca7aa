"""Exact sampling of a small problem: enumerate the weights of all states, then draw by inverse transform."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import SpinEncoding
from lehr.binary.exact import decode
from lehr.binary.sampler.draws import DrawBuffer, model_beta
from lehr.binary.sampler.partition import BLOCK_SECONDS, BlockWeights, LogPartition
from lehr.numerics.random import stream
from lehr.run.draws import begun_at
from lehr.run.families import SampleOptions
from lehr.run.stages import Drawn, RunSummary, Stage, Status

_MAX_TASKS = 8
_MIN_BLOCKS_IN_A_TASK = 256
_CHAINS_PER_TASK = 64


class _WeighTask:
    """One step weighs one block."""

    step_seconds = BLOCK_SECONDS

    def __init__(self, block_weights: BlockWeights, origin: int) -> None:
        self.block_weights, self.origin = block_weights, origin
        self.weighed = 0

    def advance(self, first: int, last: int, total: int) -> None:
        self.block_weights.weigh(self.origin + first, self.origin + last)
        self.weighed = last


class _ExactDrawTask:
    """One step makes a draw for each of a few chains."""

    def __init__(self, block_weights: BlockWeights, draws: DrawBuffer, first_chain: int, seed: int) -> None:
        self.block_weights = block_weights
        self.draws = draws.of(slice(first_chain, first_chain + _CHAINS_PER_TASK))
        self.count = len(self.draws.made)
        self.generator = stream(seed, first_chain)
        search_seconds = 2e-7 + BLOCK_SECONDS * min(block_weights.blocks.total / 4096, 1)
        self.step_seconds = self.count * (search_seconds + draws.draw_seconds)

    def advance(self, first: int, last: int, total: int) -> None:
        encoding, shape = self.draws.encoding, (last - first, self.count)
        codes, energies = self.block_weights.draw(self.generator.random(((last - first) * self.count, 2)))
        states = encoding.solution(decode(codes, encoding.model.size))
        self.draws.states[:, first:last] = states.reshape(*shape, encoding.problem.size).swapaxes(0, 1)
        self.draws.record(first, energies.reshape(shape).T)


class ExactSampler:
    def __init__(self, encoding: SpinEncoding, options: SampleOptions) -> None:
        self._options = options._replace(inherited=None)
        self._block_weights = BlockWeights(encoding.model, model_beta(encoding, options.temperature))
        self._draws = DrawBuffer(encoding, options)
        self._weighers: list[_WeighTask] = []
        self._evidence: LogPartition | None = None
        self.activity = "weighing"

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._draws.made.min() == self._options.draws:
            return None
        blocks = self._block_weights.blocks.total
        if not self._weighers:
            length = blocks // min(max(blocks // _MIN_BLOCKS_IN_A_TASK, 1), _MAX_TASKS)
            self._weighers = [_WeighTask(self._block_weights, origin) for origin in range(0, blocks, length)]
            return Stage(self._weighers, length, share=self._weighing_share)
        self._evidence = self._block_weights.add_up()
        self.activity = "drawing"
        firsts = range(0, self._options.chains, _CHAINS_PER_TASK)
        tasks = [_ExactDrawTask(self._block_weights, self._draws, first, self._options.seed) for first in firsts]
        stage = Stage(tasks, self._options.draws, share=1 - self._weighing_share)
        return begun_at(stage, [int(task.draws.made.min()) for task in tasks])

    def status(self) -> Status:
        return self._draws.status(self.solution(), self._visited)

    def solution(self) -> NDArray[Any]:
        """The latest draw; before the first, every free variable is down."""
        if made := self._draws.made[0]:
            return np.array(self._draws.states[0, made - 1])
        return self._draws.encoding.solution(np.zeros(self._draws.encoding.model.size, bool))

    def summary(self) -> RunSummary:
        return self._draws.summary(self.finish())

    def finish(self) -> Drawn:
        return self._draws.drawn("exact", self._visited, self._evidence)

    @property
    def _weighing_share(self) -> float:
        blocks = self._block_weights.blocks.total
        return blocks / (blocks + self._draws.values.size)

    @property
    def _visited(self) -> int:
        blocks = sum(task.weighed for task in self._weighers)
        return (blocks << self._draws.encoding.model.size) // self._block_weights.blocks.total
