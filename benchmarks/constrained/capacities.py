"""Generalised assignment and its kin, beside HiGHS and CP-SAT on the same rows."""

import math

import numpy as np
from scipy.optimize import LinearConstraint, milp

import lehr
from benchmarks.constrained import capacity_models as models
from benchmarks.constrained.solving import FRESH
from benchmarks.harness import benchmark, spread

SECONDS = 5
BEST_KNOWN = {"d20200": 12244, "e20200": 22379}


def checked(model, solution):
    rows, solution = model.constraints, np.asarray(solution)
    sums = rows.matrix @ solution
    return model.linear @ solution if ((rows.low <= sums) & (sums <= rows.high)).all() else math.inf


def by_highs(model):
    rows, options = model.constraints, {"time_limit": SECONDS, "mip_rel_gap": 0}
    rules = LinearConstraint(rows.matrix, rows.low, rows.high)
    return milp(model.linear, constraints=rules, integrality=1, bounds=(0, model.high), options=options).fun


def by_cp_sat(model):
    from ortools.sat.python import cp_model

    peer, rows, solver = cp_model.CpModel(), model.constraints, cp_model.CpSolver()
    variables = [peer.new_int_var(0, int(high), "") for high in model.high]
    for row, low, high in zip(rows.matrix, rows.low, rows.high, strict=True):
        total = cp_model.LinearExpr.weighted_sum([variables[k] for k in row.indices], row.data.astype(int).tolist())
        peer.add_linear_constraint(total, int(max(low, -(2**40))), int(high))
    peer.minimize(cp_model.LinearExpr.weighted_sum(variables, model.linear.astype(int).tolist()))
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SECONDS, 8
    return solver.objective_value if solver.solve(peer) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


@benchmark(cores=2, peers=("scipy", "ortools"))
def capacities(settings):
    problems = {name: models.read_assignment(settings.data / "models" / "gap" / name) for name in BEST_KNOWN} | {
        "multiple knapsacks, 100 × 20": models.multiple_knapsacks(100, 20, FRESH),
        "bin packing, 250": models.bin_packing(250, FRESH),
        "plant location, 100 × 30": models.plant_location(100, 30, FRESH),
        "unrelated machines, 200 × 20": models.unrelated_machines(200, 20, FRESH),
    }
    for name, model in problems.items():
        best = BEST_KNOWN.get(name)
        results = [lehr.solve(model, seconds=SECONDS, target=best, seed=seed) for seed in settings.seeds]
        peers = {"HiGHS": by_highs(model), "CP-SAT": by_cp_sat(model)}
        yield {
            "instance": name,
            "best known": f"{best:,}" if best else "",
            "Lehr": spread([checked(model, each.solution) for each in results]),
        } | {peer: "none feasible" if value is None else f"{value:,.0f}" for peer, value in peers.items()}
