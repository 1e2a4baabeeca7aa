"""What holds for every family: stored results, more `seconds`, upgrades, and saves that fail or are slow."""

import dataclasses
import errno
import json
import os
import time
import zipfile
from functools import partial

import numpy as np
import pytest

import lehr
from lehr.run.calls import calling
from lehr.run.checkpoints import file as checkpoints
from lehr.run.checkpoints import identity
from tests.checkpoints import test_binary, test_own_problems, test_tours
from tests.checkpoints.storing import STORED, numbers, opened, summary_in
from tests.instances import spin_glass

RUNS = test_binary.RUNS | test_own_problems.RUNS | test_tours.RUNS
PROBLEMS = {
    "spins": spin_glass(5, 0),
    "tour": lehr.Tsp(numbers(300, 2)),
    "own": lehr.Problem(lambda x: float(x @ numbers(40) % 997), lehr.Permutation(40)),
}
every_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.lehr"


def spelt(result):
    """Every field, with its types."""
    with np.printoptions(threshold=10**9, floatmode="unique"):
        fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
        return {name: (repr(each), getattr(each, "dtype", None)) for name, each in fields.items()}


def heading_in(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("heading.json"))


def no_room(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_result_comes_back_equal_in_every_field(name, path, upgraded):
    call = partial(RUNS[name].call, checkpoint=path)
    assert spelt(call()) == spelt(call(callback=pytest.fail))


@every_problem
@pytest.mark.parametrize("finished", [False, True])
def test_more_seconds_go_on_time_after_time(problem, finished, path):
    call = partial(lehr.solve, problem, method="anneal", seed=0, checkpoint=path)
    before = call(seconds=0.1, callback=lambda _: not finished)
    for seconds in 0.3, 0.5:
        spent, after = heading_in(path)["clock"], call(seconds=seconds, callback=lambda _: not finished)
        assert after.seconds > spent
        assert after.value <= before.value
        assert after.evaluations >= before.evaluations
        assert (np.diff(after.trace["seconds"]) >= 0).all()
        before = after
    with pytest.raises(lehr.InputError, match=r"seconds was 0\.5 and is now 0\.3"):
        call(seconds=0.3)


@pytest.mark.parametrize("name", ["spins", "own"])
def test_the_top_stays_the_best_distinct_states_through_many_upgrades(name, path, upgraded):
    call = partial(lehr.solve, PROBLEMS[name], method="anneal", steps=10**6, top=3, seed=0, checkpoint=path)
    before = np.full(3, np.inf)
    for _ in range(4):
        result, summary = call(callback=lambda _: True), summary_in(path)
        assert len({tuple(state) for state in summary["top"]}) == len(summary["top"]) <= 3
        assert list(summary["top_values"]) == sorted(summary["top_values"])
        assert (result.top_values <= before).all()
        before = result.top_values


@pytest.mark.parametrize("room_for_costs", [False, True])
def test_a_format_1_file_outlives_a_disk_too_full_to_convert_it(room_for_costs, tmp_path, monkeypatch):
    name, run = next(iter(test_own_problems.RUNS.items()))
    path, record = opened(STORED / f"{name}.midway.v1.lehr", tmp_path)
    save, sync = checkpoints.Checkpoint.save, os.fsync

    def failing(self, *arguments, **options):
        patch.setattr(os, "fsync", no_room)
        save(self, *arguments, **options)
        patch.setattr(os, "fsync", sync if room_for_costs else no_room)
        self.note_cost("0" * 32, 1.0)
        self.save_costs()

    with monkeypatch.context() as patch, pytest.warns(lehr.RunWarning, match="No space left"):
        patch.setattr(checkpoints.Checkpoint, "save", failing)
        run.call(checkpoint=path, callback=lambda _: True)
    assert heading_in(path)["version"] == 1
    assert ("0" * 32 in heading_in(path)["costs"]) == room_for_costs
    assert run.call(checkpoint=path).evaluations >= record["evaluations"]
    assert heading_in(path)["version"] == 2


def test_data_that_is_slow_to_digest_is_read_twice_and_puts_no_save_off(path, monkeypatch):
    table, readings, digest = np.arange(5), [], identity.digest

    def slowly(thing, **options):
        if thing is table:
            readings.append(end := time.thread_time() + 0.02)
            while time.thread_time() < end:
                pass
        return digest(thing, **options)

    monkeypatch.setattr(identity, "digest", slowly)
    # Each reading seems to take an hour, which no busy machine adds to a save.
    monkeypatch.setattr(time, "perf_counter", lambda clock=time.perf_counter: clock() + 3600 * len(readings))
    given = {"problem": lehr.Problem(lambda x, data: x @ data, lehr.Bits(5), table)}
    with calling(given, seed=0, threads=1, checkpoint=path) as call:
        for blank in True, False, False:
            call.checkpoint.save(None, dict, blank=blank)
            assert call.checkpoint._save_seconds < 3600
    assert len(readings) == 2


def test_a_cache_that_one_call_filled_does_not_count_after_the_next(path):
    def cost(x, data):
        data["cache"].setdefault("weights", np.arange(30.0))
        return x @ data["cache"]["weights"]

    def problem():
        return lehr.Problem(cost, lehr.Permutation(30), {"cache": {}})

    call, first = partial(lehr.solve, method="anneal", steps=10**6, checkpoint=path, callback=lambda _: True), problem()
    assert call(first).evaluations < call(first).evaluations < call(problem()).evaluations
