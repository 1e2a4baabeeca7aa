"""Curtois and Qu's rosters as their published integer program, shuffled, against CP-SAT and HiGHS on the same rows."""

import numpy as np
from scipy import optimize

import lehr
from benchmarks.constrained.roster_models import read_ward, roster_cost, roster_model
from benchmarks.harness import benchmark, spread

SECONDS = 5
BEST_KNOWN = {1: 607, 2: 828, 4: 1716, 7: 1056, 10: 4631}


def by_cp_sat(problem):
    from ortools.sat.python import cp_model

    model, rows, weighted = cp_model.CpModel(), problem.constraints, cp_model.LinearExpr.weighted_sum
    variables = [model.new_int_var(0, int(min(high, 1000)), "") for high in problem.high]
    for row, *bounds in zip(rows.matrix, rows.low, rows.high, strict=True):
        total = weighted([variables[k] for k in row.indices], row.data.astype(int).tolist())
        model.add_linear_constraint(total, *np.clip(bounds, -1e9, 1e9).astype(int).tolist())
    model.minimize(weighted(variables, problem.linear.astype(int).tolist()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SECONDS, 8
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return np.array([solver.value(each) for each in variables]) if found else None


def by_highs(problem):
    rows, options = problem.constraints, {"time_limit": SECONDS}
    constraints, bounds = (rows.matrix, rows.low, rows.high), (problem.low, problem.high)
    found = optimize.milp(problem.linear, integrality=1, bounds=bounds, constraints=constraints, options=options).x
    return None if found is None else np.rint(found).astype(int)


@benchmark(cores=2, peers=("ortools", "scipy"))
def rosters(settings):
    for number, best in BEST_KNOWN.items():
        ward = read_ward(settings.data / f"models/rosters/Instance{number}.txt")
        model, on = roster_model(ward)
        results = [lehr.solve(model, seconds=SECONDS, target=best, seed=seed) for seed in settings.seeds]
        peers = {f"CP-SAT, {SECONDS} s": by_cp_sat(model), f"HiGHS, {SECONDS} s": by_highs(model)}
        yield {
            "instance": number,
            "people × days × shifts": " × ".join(map(str, on.shape)),
            "best known": f"{best:,}",
            f"Lehr, up to {SECONDS} s": spread(roster_cost(ward, each.solution[on]) for each in results),
            "its seconds": spread(each.seconds for each in results),
        } | {peer: "none" if found is None else f"{roster_cost(ward, found[on]):,}" for peer, found in peers.items()}
