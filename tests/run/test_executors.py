"""Real workers in other processes, all on this machine's loopback. Every method's equality is in `test_resuming`."""

import json
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.run.cluster import dispatch, session
from lehr.run.cluster.executors import Backend
from tests.instances import random_problem, spin_glass
from tests.run.test_conformance import outcome

GLASS = spin_glass(10, 0)
anneal = partial(lehr.solve, GLASS, method="anneal", steps=8000, seed=0)


@pytest.fixture(autouse=True)
def always_sent(monkeypatch):
    """On a busy machine, work this short would rightly stay at home."""
    monkeypatch.setattr(session, "_WORTH_SENDING", 0)


@pytest.fixture(scope="module")
def dask():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        # Despite its name, the second keeps Ray on loopback on Linux too.
        for name in "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER":
            patch.setenv(name, "0")
        ray = pytest.importorskip("ray")
        # Even with reporting and the dashboard off, this server would ask the clouds' metadata addresses where it is.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, log_to_driver=False)
        signal.signal(signal.SIGTERM, on_sigterm)
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module", params=["processes", "dask", "ray"])
def executor(request):
    return request.getfixturevalue(request.param)


def leaving_marks(folder, dying_at=0):
    """A plain cost that notes which processes ran it. The first worker to make so many calls kills itself."""
    home, calls = os.getpid(), []

    def cost(x):
        calls.append(None)
        if len(calls) % 10 == 0:
            (folder / str(os.getpid())).touch()
        if len(calls) == dying_at and os.getpid() != home and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return float(np.abs(np.diff(x)).sum())

    return lehr.Problem(cost, lehr.Permutation(50))


def workers_of(folder):
    return {path.name for path in folder.iterdir()} - {str(os.getpid()), "died"}


def test_runs_chains_and_islands_give_the_local_result(executor, tmp_path):
    seen = []
    assert outcome(anneal(executor=executor, callback=seen.append)) == outcome(anneal())
    assert seen[-1].fraction == 1
    aimed = partial(anneal, target=np.median(anneal().values))
    assert outcome(aimed(executor=executor)) == outcome(aimed())
    islands = lehr.Genetic(population=30, islands=4, migration=10)
    evolve = partial(lehr.solve, leaving_marks(tmp_path), method=islands, steps=40, seed=0)
    assert outcome(evolve(executor=executor)) == outcome(evolve())
    assert workers_of(tmp_path)
    sample = partial(lehr.sample, lehr.Density(lambda x: (-x @ x / 2, -x), 2, gradient=True), draws=400, seed=0)
    assert np.array_equal(sample(executor=executor).draws, sample().draws)


def test_a_time_limit_gives_each_worker_a_run_and_a_target_ends_it(executor, tmp_path):
    result = lehr.solve(leaving_marks(tmp_path), seconds=1, executor=executor)
    assert (result.stop, len(result.values)) == ("time", 2)
    assert workers_of(tmp_path)
    assert anneal(steps=None, seconds=1000, target=np.median(anneal().values), executor=executor).stop == "target"


def test_even_one_population_is_scored_by_the_workers(processes, tmp_path):
    evolve = partial(lehr.solve, leaving_marks(tmp_path), method="genetic", steps=15, seed=0)
    assert outcome(evolve(executor=processes)) == outcome(evolve())
    assert workers_of(tmp_path)


@pytest.mark.parametrize("name", ["dask", "ray"])
def test_a_killed_worker_changes_nothing(name, request, tmp_path):
    solve = partial(lehr.solve, leaving_marks(tmp_path, 6000), method="anneal", steps=15_000, runs=2, seed=0)
    assert outcome(solve(executor=request.getfixturevalue(name))) == outcome(solve())
    assert (tmp_path / "died").exists()
    if name == "dask":
        request.getfixturevalue(name).wait_for_workers(2)


def test_a_pool_that_a_death_has_broken_is_left_with_a_warning(tmp_path):
    solve = partial(lehr.solve, leaving_marks(tmp_path, 6000), method="anneal", steps=15_000, runs=2, seed=0)
    with ProcessPoolExecutor(2) as pool, pytest.warns(lehr.RunWarning, match="BrokenProcessPool"):
        assert outcome(solve(executor=pool)) == outcome(solve())
    assert (tmp_path / "died").exists()


def test_the_users_exception_comes_back_as_it_is(executor):
    home = os.getpid()
    problem = lehr.Problem(lambda x: 1 / (os.getpid() == home), lehr.Bits(40))
    with pytest.raises(ZeroDivisionError) as caught:
        lehr.solve(problem, runs=2, executor=executor)
    assert "On a worker" in caught.value.__notes__[0]


def test_the_command_takes_a_schedulers_address(dask):
    def run(*more):
        example = str(Path(__file__).parents[2] / "examples/spin_glass.mc")
        result = CliRunner().invoke(main, ["solve", example, "--steps", "3000", "--seed", "0", "--json", *more])
        return {name: value for name, value in json.loads(result.stdout).items() if name not in ("seconds", "trace")}

    before = dask.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    assert run("--cluster", dask.scheduler.address) == run()
    assert dask.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    refusal = CliRunner().invoke(main, ["solve", "-", "--cluster", "pigeon://loft"])
    assert (refusal.exit_code, "cannot reach a Dask scheduler" in refusal.stderr) == (2, True)


class Watched(ThreadPoolExecutor):
    """Keeps what it is sent. With `stalls_after`, later requests are never answered."""

    def __init__(self, stalls_after=None):
        super().__init__(2)
        self.messages, self._stalls_after = [], stalls_after

    def submit(self, function, message):
        self.messages.append(message)
        stalled = self._stalls_after is not None and len(self.messages) > self._stalls_after
        return Future() if stalled else super().submit(function, message)


def test_the_problem_is_sent_once_to_each_worker():
    problem = random_problem(900, 0, form="qubo", density=1)
    with Watched() as pool:
        lehr.solve(problem, steps=10**6, method="anneal", executor=pool, callback=lambda _: len(pool.messages) > 5)
    sizes = [len(message) for message in pool.messages]
    assert len(sizes) > 2
    assert [bool(pickle.loads(message)[2]) for message in pool.messages] == [True] * 2 + [False] * (len(sizes) - 2)
    assert max(sizes[2:]) < sizes[0] / 10


def test_workers_that_never_answer_hold_up_neither_a_time_limit_nor_ctrl_c():
    with Watched(stalls_after=4) as pool:
        assert anneal(steps=None, seconds=0.5, executor=pool).stop == "time"
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        result = anneal(executor=pool)
    assert (result.stop, result.value) == ("interrupted", GLASS.evaluate(result.solution))


class Forgetful(Executor):
    """Each call goes to a new worker, and every fourth is lost."""

    _max_workers, calls = 2, 0

    def submit(self, function, message):
        from lehr.run.cluster import messages

        messages._caches.clear()
        self.calls, future = self.calls + 1, Future()
        future.set_exception(OSError("lost")) if self.calls % 4 == 0 else future.set_result(function(message))
        return future


def test_lost_requests_and_new_workers_get_the_broadcasts_again():
    assert outcome(anneal(executor=(pool := Forgetful()))) == outcome(anneal())
    assert pool.calls > 4


class Walk:
    def __init__(self, data):
        self.place, self.data = 0.0, data


def test_a_state_of_any_class_travels_and_keeps_sharing_the_data():
    def stride(x, rng, data):
        assert x.data is data
        x.place += rng.gauss(0, 1)

    goal = [40.0]
    problem = lehr.Problem(lambda x, data: abs(x.place - data[0]), Walk(goal), goal, move=stride)
    solve = partial(lehr.solve, problem, runs=2, steps=500, seed=0)
    with ThreadPoolExecutor(2) as pool:
        found = solve(executor=pool).solution
    assert (found.place, found.data is goal) == (solve().solution.place, True)


def test_what_cannot_serve_is_refused_by_name():
    with pytest.raises(lehr.InputError, match=r"executor must be a concurrent.futures.Executor.* not 4"):
        anneal(executor=4)
    with ThreadPoolExecutor(2) as pool, pytest.raises(lehr.InputError, match=r"can be pickled.*lock"):
        lehr.solve(lehr.Problem(lambda x, lock: 0, lehr.Bits(3), threading.Lock()), executor=pool)
    with pytest.raises(lehr.InputError, match=r"takes no work.*shutdown"):
        anneal(executor=pool)


def test_a_slow_worker_does_not_move_the_meeting_at_which_a_target_counts(monkeypatch):
    monkeypatch.setattr(dispatch, "_LONGEST", 0.01)

    def cost(x):
        if threading.current_thread().name == "worker_1":
            time.sleep(2e-4)
        return float(np.abs(np.diff(x)).sum())

    solve = partial(lehr.solve, lehr.Problem(cost, lehr.Permutation(40)), method="descent", runs=2, steps=9000, seed=0)
    with ThreadPoolExecutor(2, "worker") as pool:
        assert outcome(solve(target=130, executor=pool)) == outcome(solve(target=130))


def test_a_time_limit_within_a_slow_generation_keeps_the_costs_that_came_back():
    problem = lehr.Problem(lambda x: time.sleep(0.05) or x.sum(), lehr.Bits(30))
    with ThreadPoolExecutor(2) as pool:
        result = lehr.solve(problem, method=lehr.Genetic(population=1000), runs=1, seconds=1, executor=pool)
    assert (result.stop, result.evaluations > 0) == ("time", True)


def test_an_executor_that_loses_all_its_workers_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(session, "_COUNTING_SECONDS", 0.01)
    pool = Watched(stalls_after=2)

    def size():
        return 2 * (len(pool.messages) <= 2)

    monkeypatch.setattr(session, "backend_of", lambda _, serve, __: Backend(partial(pool.submit, serve), size))
    with pool, pytest.warns(lehr.RunWarning, match="no workers"):
        assert outcome(anneal(steps=20_000, executor=pool)) == outcome(anneal(steps=20_000))
