"""Job shops as big-M models, against CP-SAT on its own, far more compact, model with intervals."""

import numpy as np

import lehr
from benchmarks.constrained.shop_models import shop_model
from benchmarks.harness import benchmark, spread

SECONDS = 5
# Taillard's jobs, machines and two seeds, and the optimum.
TAILLARD = {
    "ta01": (15, 15, 840612802, 398197754, 1231),
    "ta11": (20, 15, 533484900, 317419073, 1357),
    "ta31": (30, 15, 98640593, 1981283465, 1764),
}


def taillard(jobs, machines, time_seed, machine_seed):
    """The routes and durations that his published generator gives."""

    def shares(seed):
        return np.reshape([seed := seed * 16807 % (2**31 - 1) for _ in range(jobs * machines)], (jobs, -1)) / (
            2**31 - 1
        )

    routes, swaps = np.tile(np.arange(machines), (jobs, 1)), shares(machine_seed)
    for job, step in np.ndindex(jobs, machines):
        other = step + int(swaps[job, step] * (machines - step))
        routes[job, [step, other]] = routes[job, [other, step]]
    return routes, 1 + (99 * shares(time_seed)).astype(int)


def by_cp_sat(routes, durations):
    from ortools.sat.python import cp_model

    model, horizon, machines = cp_model.CpModel(), int(durations.sum()), [[] for _ in routes[0]]
    makespan = model.new_int_var(0, horizon, "")
    for route, times in zip(routes.tolist(), durations.tolist(), strict=True):
        end = 0
        for machine, time in zip(route, times, strict=True):
            start = model.new_int_var(0, horizon, "")
            machines[machine].append(model.new_fixed_size_interval_var(start, time, ""))
            model.add(start >= end)
            end = start + time
        model.add(makespan >= end)
    for intervals in machines:
        model.add_no_overlap(intervals)
    model.minimize(makespan)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SECONDS, 8
    proved = solver.solve(model) == cp_model.OPTIMAL
    return f"{solver.objective_value:,.0f}" + f", proved in {solver.wall_time:.1f} s" * proved


@benchmark(cores=2, peers=("ortools",))
def job_shops(settings):
    for name, (*shape, optimum) in TAILLARD.items():
        model = shop_model(*taillard(*shape))
        values = [lehr.solve(model, seconds=SECONDS, target=optimum, seed=seed).value for seed in settings.seeds]
        yield {
            "instance": f"{name}, {shape[0]} × {shape[1]}",
            "optimum": f"{optimum:,}",
            f"Lehr, {SECONDS} s": spread(values),
            f"CP-SAT, {SECONDS} s": by_cp_sat(*taillard(*shape)),
        }
