"""The checkpoint file: what it refuses, and what it survives. That every method resumes is in `test_resuming`."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
import zipfile
from collections import namedtuple
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

import lehr
from lehr.run import driver
from lehr.run.checkpoints import file as checkpoints
from tests.instances import spin_glass
from tests.run.test_conformance import outcome
from tests.search import problems as own

GLASS = spin_glass(7, 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@pytest.fixture
def every_round(monkeypatch):
    monkeypatch.setattr(checkpoints, "_INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)


def solve(problem=GLASS, **options):
    return lehr.solve(problem, **{"method": "anneal", "steps": 300, "seed": 1} | options)


def refused(path, message, call):
    before = path.read_bytes()
    with pytest.raises(lehr.InputError, match=f"{path.name} {message}"):
        call(checkpoint=path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_the_same_call_resumes_without_a_seed(path):
    first = solve(seed=None, steps=30_000, checkpoint=path, callback=lambda _: True)
    second = solve(seed=None, steps=30_000, checkpoint=path, threads=1)
    assert (first.stop, second.stop, second.seed) == ("interrupted", "done", first.seed)
    assert outcome(second) == outcome(solve(seed=first.seed, steps=30_000))
    assert second.seconds > first.trace["seconds"][-2]
    assert (np.diff(second.trace["seconds"]) >= 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": spin_glass(7, 1)}, "another problem: problem.quadratic is not the same"),
        ({"problem": GLASS.to_qubo()}, "another problem: problem was 'Ising' and is now 'Qubo'"),
        ({"steps": 301}, "other settings: steps was 300 and is now 301"),
        ({"seed": 2}, "other settings: seed was 1 and is now 2"),
        ({"method": "tabu"}, "other settings: method was 'anneal' and is now 'tabu'"),
        ({"method": lehr.Anneal(rule="heat-bath")}, "other settings: method"),
        ({"schedule": "geometric"}, "other settings: schedule.shape"),
        ({"seconds": 5}, "other settings: seconds was None and is now 5.0"),
        ({"clamp": {0: 1}}, "other settings: clamp is not the same"),
        ({"start": np.ones(343)}, "other settings: start is not the same"),
    ],
)
def test_another_problem_or_other_settings_are_refused_by_name(path, options, message):
    solve(checkpoint=path)
    refused(path, f"is a checkpoint of {message}", partial(solve, **options))


def test_a_search_is_not_resumed_as_sampling(path):
    solve(checkpoint=path)
    refused(path, "is a checkpoint of other settings: call was 'solve'", partial(lehr.sample, GLASS))


def test_damage_anywhere_is_refused_or_harmless(path):
    call = partial(solve, spin_glass(3, 0), runs=1)
    expected, whole = outcome(call(checkpoint=path)), path.read_bytes()
    rng, refusals = random.Random(0), 0
    for place in [*rng.sample(range(len(whole)), 60), *range(0, 60, 2), *range(len(whole) - 200, len(whole), 3)]:
        path.write_bytes(damaged := whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert outcome(call(checkpoint=path)) == expected
        except lehr.InputError as error:
            assert "damaged" in str(error)
            refusals += 1
        assert path.read_bytes() == damaged
    assert refusals >= 60
    for contents in b"", whole[: len(whole) // 2], whole[:-1], b"my notes\n":
        path.write_bytes(contents)
        refused(path, "is not a checkpoint, or is damaged", call)


def rewritten(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member].decode()).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def test_a_later_format_is_named(path):
    solve(checkpoint=path)
    rewritten(path, "heading.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    refused(path, "has format version 99, and needs a newer Lehr", solve)


@pytest.mark.parametrize(
    "value",
    [
        ["global", "os:getcwd"],
        ["global", "lehr.base.files:write_file"],
        ["global", "lehr.run.budget:os.getcwd"],
        ["made", ["global", "lehr.run.budget:now"]],
        ["method", ["@", 0], "__reduce__"],
        ["scalar", '"|O"', "00" * 8],
    ],
)
def test_a_file_can_name_nothing_but_the_parts_of_a_search(path, value):
    solve(checkpoint=path, callback=lambda _: True)
    rewritten(path, "state.json", lambda text: json.dumps(json.loads(text) | {"root": ["tuple", value, None]}))
    refused(path, "is not a checkpoint, or is damaged", solve)


class Rota:
    hours = 0


def test_a_state_that_needs_pickle_is_refused_before_any_step(path):
    def longer(x, rng):
        x.hours += 1

    with pytest.raises(lehr.InputError, match="holds no pickle, so it cannot hold a Rota"):
        solve(lehr.Problem(lambda x: x.hours, Rota(), move=longer), checkpoint=path, callback=pytest.fail)
    assert not list(path.parent.iterdir())


Point = namedtuple("Point", ["x", "y"])


def nested(x, rng):
    x["left"].append(x["right"].pop()) if x["right"] and rng.random() < 0.5 else x["right"].append(rng.random())
    x["names"] ^= {(rng.randrange(3), "é")}


@pytest.mark.parametrize(
    "problem",
    [
        lehr.Problem(lambda x: abs(sum(x["left"]) - 9), {"left": [], "right": [], "names": set()}, move=nested),
        lehr.Problem(lambda p: abs(p.x - 99), Point(0, b"\0"), move=lambda p, rng: p._replace(x=p.x + rng.gauss(0, 1))),
        lehr.Problem(lambda n: -n % 1009, 10**30, move=lambda n, rng: n + rng.randrange(9)),
    ],
)
def test_states_of_plain_containers_resume(problem, path):
    assert solve(problem, checkpoint=path, callback=lambda _: True).stop == "interrupted"
    assert solve(problem, checkpoint=path).solution == solve(problem).solution


@numba.njit
def with_scratch(x, data):
    weights, scratch = data
    scratch[:] = x * weights
    return scratch.sum()


def test_scratch_in_the_data_stays_private_when_more_threads_resume(path):
    call = partial(
        solve, lehr.Problem(with_scratch, lehr.Bits(900), (np.arange(900) - 400.0, np.zeros(900))), steps=3000
    )
    call(checkpoint=path, threads=1, callback=lambda _: True)
    assert outcome(call(checkpoint=path, threads=4)) == outcome(call(threads=1))


def test_a_large_table_is_not_copied_into_the_file(path):
    solve(lehr.Problem(own.length, lehr.Permutation(700), own.distances(700), move=own.TWO_OPT), checkpoint=path)
    assert path.stat().st_size < 700**2 * 8 / 5


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing/run", "cannot write .*No such file"), (".", "is not a file"), ("", "must be the path"), (3, "the path")],
)
def test_a_path_that_cannot_serve_is_refused_at_once(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lehr.InputError, match=message):
        solve(checkpoint=name, callback=pytest.fail)


@pytest.mark.parametrize("good_saves", [0, 2])
def test_a_full_disk_loses_neither_the_run_nor_the_last_checkpoint(good_saves, path, every_round, monkeypatch):
    room, kept = iter(range(good_saves)), []

    def sync(_):
        if next(room, None) is None:
            kept.append(path.exists() and path.read_bytes())
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    expected = outcome(solve(steps=20_000))
    with monkeypatch.context() as patch, pytest.warns(lehr.RunWarning, match="No space left") as warned:
        patch.setattr(os, "fsync", sync)
        assert outcome(solve(steps=20_000, checkpoint=path)) == expected
    assert len(warned) == len(set(kept)) == 1 < len(kept)
    assert list(path.parent.iterdir()) == [path] * bool(good_saves)
    assert outcome(solve(steps=20_000, checkpoint=path)) == expected


@pytest.mark.parametrize("pause", [0, 0.25])
def test_ctrl_c_within_a_step_never_saves_half_of_it(pause, path):
    calls = []

    def cost(x):
        calls.append(None)
        if len(calls) == presses_at:
            signal.raise_signal(signal.SIGINT)
            time.sleep(pause)
        return float(x @ np.arange(30))

    call, presses_at = partial(solve, lehr.Problem(cost, lehr.Permutation(30)), method="genetic", steps=40), 555
    assert call(checkpoint=path).stop == "interrupted"
    assert outcome(call(checkpoint=path)) == outcome(call())


def test_sigterm_saves_and_then_ends_the_program(path):
    with pytest.raises(SystemExit, match="143"):
        solve(steps=30_000, checkpoint=path, callback=lambda _: signal.raise_signal(signal.SIGTERM))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    seen = []
    assert outcome(solve(steps=30_000, checkpoint=path, callback=seen.append)) == outcome(solve(steps=30_000))
    assert seen[0].evaluations > solve(steps=30_000, callback=lambda _: True).evaluations


# It saves after every round, so that a kill is likely to land in the middle of a save.
RESTLESS = (
    "from lehr.run.checkpoints import file as c; c._INTERVAL = c._WORK_PER_SAVE = 0; from lehr.cli import main; main()"
)
EXAMPLE = Path(__file__).parents[2] / "examples/spin_glass.mc"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    "words", ["solve --steps 40000", "sample --temperature 3 --draws 40 --thin 3000 --warmup 10 --chains 20"]
)
def test_the_command_killed_at_random_moments_ends_with_the_unbroken_result(words, path):
    def untimed(text):
        return {name: value for name, value in json.loads(text).items() if name not in ("seconds", "trace")}

    command = [sys.executable, "-c", RESTLESS, *words.split(), EXAMPLE, "--seed", "5", "--json"]
    expected, rng = untimed(subprocess.check_output(command)), random.Random(0)
    for number in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL:
        before = path.exists() and path.stat().st_mtime_ns
        with subprocess.Popen([*command, "--checkpoint", path], stdout=subprocess.PIPE) as process:
            for _ in range(2):
                while process.poll() is None and (path.exists() and path.stat().st_mtime_ns) == before:
                    time.sleep(0.002)
                before = path.stat().st_mtime_ns
            time.sleep(rng.uniform(0, 0.05))
            process.send_signal(number)
            printed = process.communicate()[0]
        if number == signal.SIGTERM:
            assert (process.returncode, json.loads(printed)["stop"]) == (130, "interrupted")
    assert untimed(subprocess.check_output([*command, "--checkpoint", path])) == expected
    assert list(path.parent.iterdir()) == [path]


def test_slow_costs_are_kept_within_a_step_that_never_ends_in_one_call(path, monkeypatch):
    monkeypatch.setattr(driver, "_SAVING_GRACE", 0)
    # Probes would use up the calls between two presses.
    monkeypatch.setattr("lehr.search.probes.SLOW_SECONDS", 0)
    monkeypatch.setattr(lehr.Problem, "rescore", lambda *_: None)
    calls = []

    def cost(x):
        calls.append(None)
        time.sleep(0.002)
        if len(calls) % 30 == 0 and len(calls) < 1000:
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.1)
        return float(x @ np.arange(30))

    call = partial(solve, lehr.Problem(cost, lehr.Permutation(30)), method=lehr.Genetic(population=60), steps=1)
    attempts = [call(checkpoint=path)]
    while attempts[-1].stop == "interrupted" and len(attempts) < 12:
        attempts.append(call(checkpoint=path))
    calls += [None] * 1000
    assert len(attempts) > 2
    assert outcome(attempts[-1]) == outcome(call())
