"""Exact sampling of a small model, and its partition function: enumerate every state, then draw by inverse transform.

States are visited in the blocks of `exact`. A draw picks a block by its weight, then a row of it, then a column.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import SpinEncoding
from lehr.binary.exact import (
    SIDE,
    SIDE_BITS,
    Blocks,
    column_minima,
    decode,
    enter_block,
    gray_code,
    next_block,
    split_into_blocks,
)
from lehr.binary.model import SpinModel
from lehr.binary.sampler.draws import DrawBuffer, LogPartition, model_beta
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes, decay
from lehr.jit.vectors import convert, load, smallest, splat, store
from lehr.numerics.random import stream
from lehr.run.draws import begun_at
from lehr.run.families import SampleOptions
from lehr.run.stages import Drawn, RunSummary, Stage, Status

# The rough seconds that weighing a block takes.
_BLOCK_SECONDS = 2e-6
_MAX_TASKS = 8
_MIN_BLOCKS_IN_A_TASK = 256
_CHAINS_PER_TASK = 64


class _BlockWeights:
    """For each block, its lowest energy and the sum of its states' weights relative to that."""

    def __init__(self, model: SpinModel, beta: float) -> None:
        self.blocks, self.beta = split_into_blocks(model), beta
        self.lowest, self.sums = np.zeros(self.blocks.total, np.int64), np.zeros(self.blocks.total)
        self._repeats = SIDE >> min(model.size, SIDE_BITS)

    def weigh(self, first: int, last: int) -> None:
        """Weigh a range of blocks. Threads may share the work."""
        _weigh(self.blocks, self._margin(), self.beta, first, last, self.lowest, self.sums)

    def add_up(self) -> LogPartition:
        """Once all blocks are weighed, turn their sums into running totals on one scale."""
        ground = int(self.lowest.min())
        _accumulate(self.lowest, ground, self.beta, self.sums)
        return LogPartition(ground, math.log(self.sums[-1] / self._repeats))

    def draw(self, uniforms: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """After `add_up`, the codes and energies of the states that pairs of uniform numbers pick."""
        indices = np.searchsorted(self.sums, (1 - uniforms[:, 0]) * self.sums[-1])
        found = np.zeros((2, len(indices)), np.int64)
        picks = np.argsort(indices), indices, np.ascontiguousarray(uniforms[:, 1])
        _draw(self.blocks, self._margin(), self.beta, self.lowest, picks, np.zeros((SIDE + 1, SIDE)), found)
        return found[0], found[1]

    def _margin(self) -> NDArray[Any]:
        return np.zeros(2 * SIDE, self.blocks.table.dtype)


def log_partition(model: SpinModel, beta: float) -> LogPartition:
    """The exact sum, in one call that cannot be interrupted. The work doubles with each variable."""
    weights = _BlockWeights(model, beta)
    weights.weigh(0, weights.blocks.total)
    return weights.add_up()


@inline
def _state_weights(table: NDArray[Any], margin: NDArray[Any], row: int, column: int, lowest: int, beta: float) -> Any:
    """The weights of sixteen states of a row."""
    excess = load(table, row * SIDE + column, 16) + load(margin, column, 16) + (margin[SIDE + row] - lowest)
    return decay(convert(excess, np.float64) * -beta)


@kernel
def _weigh(
    blocks: Blocks,
    margin: NDArray[Any],
    beta: float,
    first: int,
    last: int,
    lowest: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> None:
    couplings, table, margins = blocks
    base = enter_block(couplings, margins, margin, gray_code(first))
    for index in range(first, last):
        if index > first:
            base += next_block(couplings, margins, margin, index)
        low, total = smallest(column_minima(table, margin)), splat(0, sums, 16)
        for row in range(len(table)):
            for column in range(0, SIDE, 16):
                total += _state_weights(table, margin, row, column, low, beta)
        lowest[index], sums[index] = base + low, add_lanes(total)


@kernel
def _accumulate(lowest: NDArray[np.int64], ground: int, beta: float, sums: NDArray[np.float64]) -> None:
    total = 0.0
    for index in range(len(sums)):
        total += sums[index] * math.exp(-beta * (lowest[index] - ground))
        sums[index] = total


@inline
def _pick(weights: NDArray[np.float64], count: int, mark: float) -> tuple[int, float]:
    """The entry in which the running total passes `mark`, and how far into it. Rounding cannot pick a zero."""
    picked = 0
    for k in range(count):
        if weights[k] > 0:
            picked = k
            if mark < weights[k]:
                break
            mark -= weights[k]
    return picked, mark


@kernel
def _draw(
    blocks: Blocks,
    margin: NDArray[Any],
    beta: float,
    lowest: NDArray[np.int64],
    picks: tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]],
    weights: NDArray[np.float64],
    found: NDArray[np.int64],
) -> None:
    """Draws come sorted by block, so that each is weighed once. The last row of `weights` holds the rows' sums."""
    couplings, table, margins = blocks
    order, indices, uniforms = picks
    index, base, total = -1, 0, 0.0
    for draw in order:
        if indices[draw] != index:
            index, total = indices[draw], 0.0
            base = enter_block(couplings, margins, margin, gray_code(index))
            for row in range(len(table)):
                for column in range(0, SIDE, 16):
                    some = _state_weights(table, margin, row, column, lowest[index] - base, beta)
                    store(weights, row * SIDE + column, some)
                weights[SIDE, row] = add_lanes(load(weights, row * SIDE, SIDE))
                total += weights[SIDE, row]
        row, mark = _pick(weights[SIDE], len(table), uniforms[draw] * total)
        column, _ = _pick(weights[row], SIDE, mark)
        found[0, draw] = gray_code(index) | row << SIDE_BITS | column
        found[1, draw] = base + table[row, column] + margin[column] + margin[SIDE + row]


class _WeighTask:
    """One step weighs one block."""

    step_seconds = _BLOCK_SECONDS

    def __init__(self, weights: _BlockWeights, origin: int) -> None:
        self.weights, self.origin = weights, origin
        self.weighed = 0

    def advance(self, first: int, last: int, total: int) -> None:
        self.weights.weigh(self.origin + first, self.origin + last)
        self.weighed = last


class _ExactDrawTask:
    """One step makes a draw for each of a few chains."""

    def __init__(self, weights: _BlockWeights, draws: DrawBuffer, first_chain: int, seed: int) -> None:
        self.weights = weights
        self.draws = draws.of(slice(first_chain, first_chain + _CHAINS_PER_TASK))
        self.count = len(self.draws.made)
        self.generator = stream(seed, first_chain)
        search_seconds = 2e-7 + _BLOCK_SECONDS * min(weights.blocks.total / 4096, 1)
        self.step_seconds = self.count * (search_seconds + draws.draw_seconds)

    def advance(self, first: int, last: int, total: int) -> None:
        encoding, shape = self.draws.encoding, (last - first, self.count)
        codes, energies = self.weights.draw(self.generator.random(((last - first) * self.count, 2)))
        states = encoding.solution(decode(codes, encoding.model.size))
        self.draws.states[:, first:last] = states.reshape(*shape, encoding.problem.size).swapaxes(0, 1)
        self.draws.record(first, energies.reshape(shape).T)


class ExactSampler:
    def __init__(self, encoding: SpinEncoding, options: SampleOptions) -> None:
        self._options = options._replace(inherited=None)
        self._weights = _BlockWeights(encoding.model, model_beta(encoding, options.temperature))
        self._draws = DrawBuffer(encoding, options)
        self._weighers: list[_WeighTask] = []
        self._evidence: LogPartition | None = None
        self.activity = "weighing"

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._draws.made.min() == self._options.draws:
            return None
        blocks = self._weights.blocks.total
        if not self._weighers:
            length = blocks // min(max(blocks // _MIN_BLOCKS_IN_A_TASK, 1), _MAX_TASKS)
            self._weighers = [_WeighTask(self._weights, origin) for origin in range(0, blocks, length)]
            return Stage(self._weighers, length, share=self._weighing_share)
        self._evidence = self._weights.add_up()
        self.activity = "drawing"
        firsts = range(0, self._options.chains, _CHAINS_PER_TASK)
        tasks = [_ExactDrawTask(self._weights, self._draws, first, self._options.seed) for first in firsts]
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
        blocks = self._weights.blocks.total
        return blocks / (blocks + self._draws.values.size)

    @property
    def _visited(self) -> int:
        blocks = sum(task.weighed for task in self._weighers)
        return (blocks << self._draws.encoding.model.size) // self._weights.blocks.total
