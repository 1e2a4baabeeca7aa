"""The pieces of the run layer, each on its own."""

import copy
import pickle

import numpy as np
import pytest

import lehr
from lehr.binary.anneal import annealing
from lehr.binary.encoding import encode
from lehr.jit.decorators import kernel
from lehr.jit.vectors import aligned_zeros, convert, from_bits, lane, load, lowest_bit, store, to_bits, where, widen
from lehr.numerics.schedules import Schedule, temperature_accepting
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.restarts import Restarts
from lehr.run.stages import Stage
from lehr.run.trace import MAX_ROWS, Trace
from lehr.run.workers import Workers
from tests.instances import random_problem, spin_glass

NATURAL = np.linspace(4, 1, 16)


class Idle:
    step_seconds = 1e-4


@kernel
def exercise_vectors(a, b, narrow, wide, floats):
    x, y = load(a, 1, 16), load(b, 1, 16)
    store(narrow, 0, where(from_bits(to_bits(x < y), 16), x * y + 100, (x ^ y) >> 1))
    store(wide, 0, widen(x) - widen(y))
    store(floats, 0, convert(x, floats) * 0.5)
    return lane(x, lowest_bit(to_bits(x > 0)))


def test_vectors_agree_with_numpy():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 17), np.int8)
    narrow, wide, floats = (aligned_zeros((16,), dtype) for dtype in (np.int8, np.int16, np.float32))
    first_positive = exercise_vectors(a, b, narrow, wide, floats)
    x, y = a[1:], b[1:]
    assert np.array_equal(narrow, np.where(x < y, x * y + 100, (x ^ y) >> 1))
    assert np.array_equal(wide, x.astype(int) - y)
    assert np.array_equal(floats, x / 2)
    assert first_positive == x[x > 0][0]
    assert narrow.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    ("schedule", "steps", "expected"),
    [
        (Schedule("linear", hot=3, cold=0), 4, [3, 2, 1, 0]),
        (Schedule("geometric", hot=8), 4, [8, 4, 2, 1]),
        (Schedule("geometric", hold=10), 30, [4, 2, 1]),
        (Schedule("logarithmic", hot=3, cold=1), 4, 3 / (1 + np.log2([1, 2, 3, 4]))),
        (Schedule(), 16, NATURAL),
        (Schedule(hot=8, cold=2), 16, 2 * NATURAL),
        (Schedule([5, 7, 0]), None, [5, 7, 0]),
    ],
)
def test_ladders(schedule, steps, expected):
    assert schedule.ladder(NATURAL, np.ones(1), steps) == pytest.approx(expected)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.8, 0.99])
def test_the_temperature_for_an_acceptance_rate_gives_that_rate(share):
    uphill = np.random.default_rng(0).lognormal(0, 3, 500)
    assert np.exp(-uphill / temperature_accepting(share, uphill)).mean() == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize(
    "settings",
    [{"hot": 1, "cold": 2}, {"hot": 0}, {"cold": 0}, {"acceptance": 1}, {"hot": 1, "acceptance": 0.5}, {"hold": 0}],
)
def test_bad_schedules_are_refused(settings):
    with pytest.raises(lehr.InputError, match=next(iter(settings))):
        Schedule(**settings)


def test_the_trace_stays_bounded_and_even():
    trace = Trace()
    for tick in range(20 * MAX_ROWS):
        trace.add(tick, 0, 0)
    seconds = trace.ending_with(1e9, 0, 0)["seconds"]
    assert MAX_ROWS // 2 <= len(seconds) <= MAX_ROWS
    assert len(set(np.diff(seconds[:-1]))) == 1


@pytest.mark.parametrize("slowdown", [0.3, 1, 3])
def test_a_timed_stage_ends_on_time_whatever_the_true_speed(slowdown):
    """On a simulated clock, so that the machine's load plays no part."""
    stage, clock = Stage([Idle()], seconds=1.0), 0.0
    pace, fractions = stage.progress[0], []
    while not pace.finished:
        last = stage.plan_chunk(0, 1.0 - clock)
        pace.step_seconds = slowdown * Idle.step_seconds
        clock += (last - pace.position) * pace.step_seconds
        pace.position, pace.taken = last, pace.taken + last - pace.position
        fractions.append((stage.fraction, clock))
    assert clock == pytest.approx(1.0, abs=0.002)
    assert max(abs(fraction - clock) for fraction, clock in fractions) < 0.02


def test_restarts_double_toward_a_target_and_then_give_up():
    restarts, lengths = Restarts(Budget(target=0), 100), []
    while stage := restarts.next_stage([Idle()], None):
        lengths.append(stage.steps)
    assert lengths == [32, 64, 128, 256, 512]


def test_a_workers_error_reaches_the_caller():
    with Workers(3) as workers, pytest.raises(ZeroDivisionError):
        workers.run(lambda index: 1 / (index - 7), range(20))


@pytest.mark.parametrize("problem", [spin_glass(5, 0), random_problem(500, 0, density=1)], ids=["lanes", "dense"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda task: pickle.loads(pickle.dumps(task))], ids=["copy", "sent"])
def test_a_task_copied_halfway_ends_as_one_that_never_stopped(problem, clone):
    whole, halted = (annealing(encode(problem), SolveOptions(Budget(steps=50), 0)).tasks[0] for _ in range(2))
    whole.advance(0, 50, 50)
    halted.advance(0, 21, 50)
    resumed = clone(halted)
    resumed.advance(21, 50, 50)
    assert np.array_equal(resumed.replicas.best_energies, whole.replicas.best_energies)
    assert np.array_equal(resumed.replicas.states([0, 1]), whole.replicas.states([0, 1]))
