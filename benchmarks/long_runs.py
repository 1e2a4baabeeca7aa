"""What checkpoints cost, what an executor gains and costs, and whether long runs keep their memory flat."""

import contextlib
import multiprocessing
import pickle
import statistics
import tempfile
import threading
import time
import warnings
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numba
import numpy as np
from scipy.optimize import LinearConstraint

import lehr
from benchmarks.binary.instances import cubic_graph_edges, dense_qubo, lattice
from benchmarks.harness import benchmark, figure, spread, timed

SAVED_SECONDS, SCALED_SECONDS, TRAFFIC_SECONDS, LONG_SECONDS = 15, 30, 8, 600
# The longest trip, and the share of it that workers may spend waiting for the coordinator.
TRIP_SECONDS, TOLERATED = 5.0, 0.1


@numba.njit
def tour_length(x, distances):
    total = distances[x[-1], x[0]]
    for k in range(1, len(x)):
        total += distances[x[k - 1], x[k]]
    return total


def glass(side=20):
    return lehr.Ising(lattice(side, 3, lambda edges: np.random.default_rng(0).choice([-1, 1], edges)))


def own_problem(cost):
    points = np.random.default_rng(0).random((200, 2))
    return lehr.Problem(cost, lehr.Permutation(200), np.linalg.norm(points[:, None] - points, axis=2))


def knapsack():
    generator = np.random.default_rng(0)
    weights = generator.integers(1, 50, (5, 500))
    return lehr.Qubo(generator.integers(-99, 100, (500, 500)), constraints=LinearConstraint(weights, ub=3000))


def cubic_terms():
    generator = np.random.default_rng(0)
    return lehr.Polynomial({tuple(generator.choice(3000, 3, replace=False)): generator.normal() for _ in range(9000)})


def large_cut():
    from scipy import sparse

    ends = cubic_graph_edges(200_000)
    return lehr.MaxCut(sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(200_000,) * 2))


def solving(build, **settings):
    return lambda **options: lehr.solve(build(), **settings, **options)


def sampling(build, **settings):
    def sample(seconds, **options):
        with warnings.catch_warnings(action="ignore"):
            return lehr.sample(build(), callback=lambda report: report.seconds > seconds, **settings, **options)

    return sample


def fitting(name, **settings):
    def fit(seconds, seed, threads=None, **options):
        generator = np.random.default_rng(0)
        X = generator.random((2000, 40))
        y = np.sin(9 * X[:, 0] * X[:, 1]) + X[:, 2:9] @ generator.random(7) + generator.normal(0, 0.1, len(X))
        data = (
            (X[:, :9], y)
            if name == "SymbolicRegressor"
            else (X, y)
            if name == "GeneticSelector"
            else (y[:, None] / 5 < X,)
        )
        return getattr(lehr, name)(seconds=seconds, random_state=seed, n_jobs=threads, **settings).fit(*data, **options)

    return fit


SPREAD = {
    "spin glass, 8,000 spins": solving(glass),
    "dense QUBO, 2,000 variables": solving(lambda: dense_qubo(2000)),
    "Max-Cut, 200,000 vertices": solving(large_cut),
    "constrained QUBO, 500 variables": solving(knapsack),
    "polynomial, 3,000 variables": solving(cubic_terms),
    "tour, 10,000 cities": solving(lambda: lehr.Tsp(np.random.default_rng(0).random((10_000, 2)))),
    "plain Python cost": solving(lambda: own_problem(tour_length.py_func)),
    "genetic, compiled cost": solving(lambda: own_problem(tour_length), method="genetic"),
    "Boltzmann samples, 256 chains": sampling(lambda: glass(8), temperature=2, chains=256, draws=200, thin=10**6),
    "MCMC, plain Python": sampling(lambda: lehr.Density(lambda x: (-x @ x / 2, -x), 20, gradient=True), thin=10**5),
    "formula, 2,000 rows": fitting("SymbolicRegressor"),
}
EVERY = SPREAD | {
    "RBM, 2,000 rows": fitting("RBM"),
    "Boltzmann machine, 2,000 rows": fitting("BoltzmannMachine"),
    "feature selection, 2,000 rows": fitting("GeneticSelector"),
}


@contextlib.contextmanager
def stopwatch(owner, name, after=lambda: None):
    """Lists the seconds that each call of a method takes."""
    method, seconds = getattr(owner, name), []

    def watched(*arguments, **options):
        result, taken = timed(method, *arguments, **options)
        seconds.append(taken)
        after()
        return result

    setattr(owner, name, watched)
    try:
        yield seconds
    finally:
        setattr(owner, name, method)


def note_size(path, sizes):
    sizes.append(path.stat().st_size if path.exists() else 0)


@benchmark(cores=2)
def checkpoint_cost(settings):
    from lehr.run.checkpoints.file import Checkpoint

    for name, run in EVERY.items():
        shares = []
        for seed in settings.seeds:
            with tempfile.TemporaryDirectory() as folder, stopwatch(Checkpoint, "__init__") as opening:
                path, sizes = Path(folder) / "run", []
                with stopwatch(Checkpoint, "save", partial(note_size, path, sizes)) as saves:
                    run(seconds=SAVED_SECONDS, seed=seed, checkpoint=path)
                shares.append(100 * sum(opening + saves) / SAVED_SECONDS)
        yield {
            "run": name,
            "share of the time, %": spread(shares),
            "saves": len(saves),
            "a save, ms": figure(1000 * statistics.median(saves)),
            "largest file, MB": figure(max(sizes) / 1e6),
        }


@contextlib.contextmanager
def dask_client(workers):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=workers, scheduler_kwargs={"dashboard": False}, **options)
    with cluster, Client(cluster) as client:
        yield client


@benchmark(cores=2, peers=("distributed",))
def cluster_scaling(settings):
    jobs = {
        "spin glass, 8,000 spins": solving(glass, method="anneal"),
        "plain Python cost, 4 runs": solving(lambda: own_problem(tour_length.py_func), runs=4),
    }
    for name, run in jobs.items():
        steps = 1000
        while (pilot := run(steps=steps, threads=1).seconds) < 1:
            steps *= 4
        steps, times = int(steps * SCALED_SECONDS / pilot), {1: [], 2: []}
        with dask_client(1) as one, dask_client(2) as two:
            for client in one, two:
                run(steps=steps // 30, executor=client, threads=1)
            for seed in settings.seeds:
                for workers, client in (1, one), (2, two):
                    began = time.perf_counter()
                    run(steps=steps, seed=seed, executor=client, threads=1)
                    times[workers].append(time.perf_counter() - began)
        yield {
            "run": name,
            "one worker, s": spread(times[1]),
            "two workers, s": spread(times[2]),
            "ratio": spread(np.divide(times[1], times[2])),
        }


class Metered(Executor):
    """Passes work on, and counts its bytes."""

    _max_workers = 2

    def __init__(self, executor):
        self._executor, self.first, self.out, self.back = executor, 0, [], []

    def submit(self, function, message):
        self.first = max(self.first, len(message) - len(pickle.loads(message)[1]))
        self.out.append(len(message))
        future = self._executor.submit(function, message)
        future.add_done_callback(lambda done: done.cancelled() or self.back.append(len(done.result())))
        return future


@benchmark(cores=2, peers=("distributed",))
def cluster_traffic(settings):
    from lehr.run.cluster.session import ExecutorSession

    trips = []

    def metered(method, *, opens):
        def call(session, requests, *arguments, **options):
            began = np.array([time.thread_time(), time.process_time()])
            result = method(session, requests, *arguments, **options)
            spent = (np.array([time.thread_time(), time.process_time()]) - began) / len(requests)
            trips.append(spent if opens else trips.pop() + spent)
            return result

        return call

    ExecutorSession.send, ExecutorSession.merge = (
        metered(ExecutorSession.send, opens=True),
        metered(ExecutorSession.merge, opens=False),
    )
    warnings.filterwarnings("ignore", "Sending large graph")
    with dask_client(2) as client:
        for name, run in SPREAD.items():
            run(seconds=2, seed=0, executor=client)
            trips.clear()
            run(seconds=TRAFFIC_SECONDS, seed=1, executor=(meter := Metered(client.get_executor(pure=False))))
            own, whole = np.median(trips, axis=0)
            yield {
                "run": name,
                "sent once, MB": figure(meter.first / 1e6),
                "out, MB": figure(statistics.median(meter.out) / 1e6),
                "back, MB": figure(statistics.median(meter.back) / 1e6),
                "Lehr, ms": figure(1000 * own),
                "with Dask, ms": figure(1000 * whole),
                "workers fed": int(TOLERATED * TRIP_SECONDS / whole),
            }


def _resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def _long_run(name, on_executor):
    readings, over = [], threading.Event()

    def watch():
        while not over.wait(1):
            readings.append(_resident_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        options = {"checkpoint": Path(folder) / "run", "threads": 1}
        if on_executor:
            options["executor"] = stack.enter_context(ProcessPoolExecutor(2, multiprocessing.get_context("spawn")))
        result = EVERY[name](seconds=LONG_SECONDS, seed=0, **options)
        over.set()
    rows = next((len(getattr(result, field)) for field in ("trace", "history_") if hasattr(result, field)), "")
    fifths = [figure(max(part)) for part in np.array_split(readings[-LONG_SECONDS:], 5)]
    return {
        "run": name + ", on a process pool" * on_executor,
        "peak MB in each fifth": " → ".join(fifths),
        "trace rows": rows,
    }


@benchmark(cores=2)
def long_memory(settings):
    runs = [*((name, False) for name in EVERY), ("spin glass, 8,000 spins", True), ("genetic, compiled cost", True)]
    for name, _ in runs:
        EVERY[name](seconds=1, seed=0, threads=1)
    with ProcessPoolExecutor(len(runs), multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        yield from pool.map(_long_run, *zip(*runs, strict=True))
