"""Independent draws from a small problem: weigh every state, then pick."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.exact import decode
from lehr.binary.sampler.draws import Draws, Request
from lehr.binary.sampler.partition import BLOCK_SECONDS, Evidence, Weighing
from lehr.numerics.random import stream
from lehr.run.stages import Drawn, Stage, Status

_MOST_TASKS = 8
_FEWEST_BLOCKS_IN_A_TASK = 256
_CHAINS_PER_TASK = 64


class _Weigh:
    """One step weighs one block."""

    step_seconds = BLOCK_SECONDS

    def __init__(self, weighing: Weighing, origin: int) -> None:
        self.weighing, self.origin = weighing, origin
        self.weighed = 0

    def advance(self, first: int, last: int, total: int) -> None:
        self.weighing.weigh(self.origin + first, self.origin + last)
        self.weighed = last


class _Pick:
    """One step makes a draw for each of a few chains."""

    def __init__(self, weighing: Weighing, draws: Draws, first_chain: int) -> None:
        self.weighing, self.draws = weighing, draws.of(slice(first_chain, first_chain + _CHAINS_PER_TASK))
        self.count = len(self.draws.made)
        self.generator = stream(draws.request.seed, first_chain)
        self.step_seconds = self.count * (
            2e-7 + BLOCK_SECONDS * min(weighing.blocks.total / 4096, 1) + draws.draw_seconds
        )

    def advance(self, first: int, last: int, total: int) -> None:
        encoding, shape = self.draws.encoding, (last - first, self.count)
        codes, energies = self.weighing.draw(self.generator.random(((last - first) * self.count, 2)))
        states = encoding.solution(decode(codes, encoding.model.size))
        self.draws.states[:, first:last] = states.reshape(*shape, encoding.problem.size).swapaxes(0, 1)
        self.draws.note(first, energies.reshape(shape).T)


class ExactSampler:
    def __init__(self, request: Request) -> None:
        self._weighing = Weighing(request.encoding.model, request.beta)
        self._draws = Draws(request)
        self._weighers: list[_Weigh] = []
        self._evidence: Evidence | None = None
        self.activity = "weighing"

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        request, blocks = self._draws.request, self._weighing.blocks.total
        if not self._weighers:
            length = blocks // min(max(blocks // _FEWEST_BLOCKS_IN_A_TASK, 1), _MOST_TASKS)
            self._weighers = [_Weigh(self._weighing, origin) for origin in range(0, blocks, length)]
            return Stage(self._weighers, length, share=self._weighing_share)
        if self._evidence is not None:
            return None
        self._evidence, self.activity = self._weighing.add_up(), "drawing"
        tasks = [_Pick(self._weighing, self._draws, first) for first in range(0, request.chains, _CHAINS_PER_TASK)]
        return Stage(tasks, request.draws, share=1 - self._weighing_share)

    def status(self) -> Status:
        return self._draws.status(self.solution(), self._visited)

    def solution(self) -> NDArray[Any]:
        """The latest draw; before the first, every free variable is down."""
        encoding, made = self._draws.encoding, self._draws.made[0]
        return np.array(
            self._draws.states[0, made - 1] if made else encoding.solution(np.zeros(encoding.model.size, bool))
        )

    def finish(self) -> Drawn:
        return self._draws.drawn("exact", self._visited, self._evidence)

    @property
    def _weighing_share(self) -> float:
        blocks = self._weighing.blocks.total
        return blocks / (blocks + self._draws.values.size)

    @property
    def _visited(self) -> int:
        return (
            sum(task.weighed for task in self._weighers) << self._draws.encoding.model.size
        ) // self._weighing.blocks.total
