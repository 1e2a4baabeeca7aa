"""Models from modelling libraries: how soon a large one is searched, and the CQMs of D-Wave's example programs."""

import logging
import lzma
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np

from benchmarks.harness import benchmark, figure, spread
from lehr import Model

ROW_LENGTH = 20
# A search makes its first moves even if its time is up.
AT_ONCE = 1e-3
CQM_SECONDS = {
    "employee-40": 2,
    "airline-hubs": 2,
    "tour-soft": 5,
    "portfolio-maxrisk": 2,
    "jobshop-instance10_10-default": 5,
    "jobshop-instance10_10-bigM": 5,
    "3d-bin-packing": 10,
}


def covering(nonzeros):
    """Each bit's cost, and rows that are each some bits and their weights, which must come to 20 or more."""
    rng, size, count = np.random.default_rng(0), nonzeros // 10, nonzeros // ROW_LENGTH
    width = size // ROW_LENGTH
    places = width * np.arange(ROW_LENGTH) + rng.integers(0, width, (count, ROW_LENGTH))
    rows = zip(places, rng.integers(1, 10, places.shape), strict=True)
    return rng.integers(1, 100, size).tolist(), ((columns.tolist(), weights.tolist()) for columns, weights in rows)


def in_pulp(costs, rows):
    import pulp

    from lehr.pulp import LehrSolver

    lp = pulp.LpProblem()
    x = [lp.add_variable(f"x{j}", cat="Binary") for j in range(len(costs))]
    lp += pulp.lpDot(costs, x)
    for places, weights in rows:
        lp += pulp.lpSum(weight * x[j] for j, weight in zip(places, weights, strict=True)) >= 20
    return lambda: lp.solve(LehrSolver(msg=False, timeLimit=AT_ONCE, threads=1))


def in_pyomo(costs, rows):
    import pyomo.environ as pyo

    from lehr.pyomo import LehrSolver

    m = pyo.ConcreteModel()
    m.x, m.rows = pyo.Var(range(len(costs)), domain=pyo.Binary), pyo.ConstraintList()
    m.cost = pyo.Objective(expr=sum(cost * m.x[j] for j, cost in enumerate(costs)))
    for places, weights in rows:
        m.rows.add(sum(weight * m.x[j] for j, weight in zip(places, weights, strict=True)) >= 20)
    return lambda: LehrSolver().solve(m, timelimit=AT_ONCE, threads=1)


def in_cpmpy(costs, rows):
    import cpmpy as cp
    from cpmpy.expressions.core import Operator

    from lehr.cpmpy import LehrSolver

    x = list(cp.boolvar(len(costs)))
    rules = [Operator("wsum", [weights, [x[j] for j in places]]) >= 20 for places, weights in rows]
    model = cp.Model(rules, minimize=Operator("wsum", [costs, x]))
    return lambda: LehrSolver(model).solve(AT_ONCE, threads=1)


def in_dimod(costs, rows):
    import dimod

    from lehr.dimod import LehrSampler

    cqm = dimod.CQM()
    cqm.add_variables("BINARY", len(costs))
    cqm.set_objective(enumerate(costs))
    for number, (places, weights) in enumerate(rows):
        cqm.add_constraint_from_iterable(zip(places, weights, strict=True), ">=", 20, label=number)
    return lambda: LehrSampler().sample_cqm(cqm, AT_ONCE, threads=1)


HOSTS = {"PuLP": in_pulp, "Pyomo": in_pyomo, "CPMpy": in_cpmpy, "dimod": in_dimod}


def measured(host, nonzeros):
    """CPU seconds and peak megabytes, for building the model and then for a call that stops at its first moves."""
    warnings.simplefilter("ignore")
    logging.disable()
    HOSTS[host](*covering(200_000))()  # This compiles or loads the kernels.
    present, moved = Model.present, []

    def timed_present(model, result):
        moved.append(time.process_time())
        return present(model, result)

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    began = time.process_time()
    solve = HOSTS[host](*covering(nonzeros))
    built, hosts_peak = time.process_time(), peak()
    with mock.patch.object(Model, "present", timed_present):
        solve()
    return {
        "building, s": built - began,
        "to the first moves, s": moved[0] - built,
        "whole call, s": time.process_time() - built,
        "peak before, MB": hosts_peak,
        "peak after, MB": peak(),
    }


@benchmark(cores=1, peers=("pulp", "pyomo", "cpmpy", "dimod"))
def host_start_up(settings):
    for host in HOSTS:
        for nonzeros in 10**6, 10**7:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(measured, host, nonzeros).result()
            yield {"library": host, "nonzeros": f"{nonzeros:,}"} | {key: figure(each) for key, each in figures.items()}


@benchmark(cores=2, peers=("dimod",))
def leap_examples(settings):
    import dimod

    from lehr.dimod import LehrSampler

    warnings.filterwarnings("ignore", ".*in the only row")
    for name, seconds in CQM_SECONDS.items():
        cqm = dimod.CQM.from_file(lzma.decompress((settings.data / f"models/cqm/{name}.cqm.xz").read_bytes()))
        # The energies and `is_feasible` of these sample sets are dimod's own.
        found = [LehrSampler().sample_cqm(cqm, seconds, seed=seed) for seed in settings.seeds]
        energies = [each.first.energy for each in found if each.first.is_feasible]
        proof = next((proof for proof in ("optimal", "infeasible") if any(each.info[proof] for each in found)), "")
        yield {
            "model": name,
            "variables": f"{len(cqm.variables):,}",
            "constraints": f"{len(cqm.constraints):,}",
            "seconds": seconds,
            "feasible": f"{len(energies)} of {len(found)}",
            "energy": spread(energies, "{:,.2f}".format) if energies else "",
            "proved": proof,
        }
