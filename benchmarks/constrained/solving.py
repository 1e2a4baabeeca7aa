"""Constraints: knapsacks against their optima, and quadratic problems against CP-SAT and penalties."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import lehr
from benchmarks.constrained import instances
from benchmarks.harness import benchmark, figure, spread, timed

PEER_SECONDS = 30
# Seeds that no constant was chosen on.
FRESH = 100


@benchmark(cores=2)
def knapsacks(settings):
    for size, seconds, count in (100, 0.2, 10), (1000, 1, 2):
        for kind in instances.KNAPSACKS:
            cases = [instances.knapsack(size, FRESH + seed, kind) for seed in range(count)]
            gaps = [1 - lehr.solve(problem, seconds=seconds, seed=0).value / best for problem, best in cases]
            found = {"optimal": f"{gaps.count(0)} of {count}", "largest gap": f"{max(gaps):.4%}"}
            yield {"items": f"{size:,}", "kind": kind, "seconds": seconds} | found


@benchmark(cores=2)
def colourings(settings):
    for form, as_constraints in ("counted in the objective", False), ("forbidden by constraints", True):
        problems = [instances.colouring(1000, FRESH + seed, as_constraints=as_constraints) for seed in range(10)]
        results = [lehr.solve(problem, seconds=2, seed=0) for problem in problems]
        solved, times = sum(each.feasible and each.value == 0 for each in results), [each.seconds for each in results]
        yield {
            "clashes are": form,
            "solved": f"{solved} of 10",
            "median seconds": figure(np.median(times)),
            "longest": figure(max(times)),
        }


def by_cp_sat(problem):
    """Each product is a variable of its own, tied in the one direction that its cost needs. Costs get six digits."""
    from ortools.sat.python import cp_model

    model, rules, pairs = cp_model.CpModel(), problem.constraints, problem.quadratic.tocoo()
    bits = [model.new_bool_var("") for _ in range(problem.size)]
    for row, low, high in zip(rules.matrix, rules.low, rules.high, strict=True):
        total = cp_model.LinearExpr.weighted_sum([bits[i] for i in row.indices], row.data.astype(int).tolist())
        model.add_linear_constraint(total, int(max(low, 0)), int(high))
    costs = np.r_[problem.linear, pairs.data] * (-1 if problem.maximize else 1)
    costs = costs if costs.dtype.kind == "i" else np.rint(costs * 1e6 / np.abs(costs).max()).astype(int)
    products = [model.new_bool_var("") for _ in range(pairs.nnz)]
    for both, i, j, cost in zip(products, *pairs.coords, costs[problem.size :], strict=True):
        model.add_bool_or(both, ~bits[i], ~bits[j]) if cost > 0 else model.add_bool_and(
            bits[i], bits[j]
        ).only_enforce_if(both)
    model.minimize(cp_model.LinearExpr.weighted_sum(bits + products, costs.tolist()))
    solver = cp_model.CpSolver()
    # Its portfolio of searches needs eight workers, even on two cores.
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = PEER_SECONDS, 8
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return problem.evaluate([solver.value(bit) for bit in bits]) if found else None


def by_penalties(problem):
    """The best feasible value, from long anneals at the penalty whose short ones did best."""
    from concurrent.futures import ThreadPoolExecutor

    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    sign, rules = -1 if problem.maximize else 1, problem.constraints
    objective = dimod.BQM(
        sign * (problem.quadratic + sparse.diags_array(problem.linear, dtype=float)).toarray(), "BINARY"
    )
    model = dimod.CQM()
    model.add_variables("BINARY", problem.size)
    for row, low, high in zip(rules.matrix, rules.low, rules.high, strict=True):
        model.add_constraint_from_iterable(
            zip(row.indices.tolist(), row.data, strict=True), "==" if low == high else "<=", high
        )
    penalties = dimod.cqm_to_bqm(model, 1.0)[0]
    typical = np.abs(problem.linear + (problem.quadratic + problem.quadratic.T) @ np.full(problem.size, 0.1)).mean()

    def best(weight, sweeps, reads):
        penalised = objective + weight * penalties
        with ThreadPoolExecutor(2) as pool:
            runs = pool.map(
                lambda seed: SimulatedAnnealingSampler().sample(
                    penalised, num_sweeps=sweeps, num_reads=reads, seed=seed
                ),
                (1, 2),
            )
            states = [each.record.sample[:, [each.variables.index(i) for i in range(problem.size)]] for each in runs]
        return min(
            (sign * problem.evaluate(state) for state in np.concatenate(states) if problem.allows(state)),
            default=np.inf,
        )

    scan = {
        weight: timed(best, weight, 200, 2)
        for weight in typical / rules.matrix.data.mean() ** 2 * 4.0 ** np.arange(-4, 3)
    }
    weight = min(scan, key=lambda weight: scan[weight][0])
    sweeps = int(2000 * PEER_SECONDS / timed(best, weight, 2000, 1)[1] / 4)
    found, seconds = timed(best, weight, sweeps, 4)
    while seconds < 0.8 * PEER_SECONDS:
        more, spent = timed(best, weight, int(sweeps * min((PEER_SECONDS - seconds) / seconds, 3)), 4)
        found, seconds = min(found, more), seconds + spent
    found = min(found, scan[weight][0])
    return sign * found if found < np.inf else None


@benchmark(cores=2, peers=("ortools", "dimod", "dwave-samplers"))
def constrained_peers(settings):
    problems = {
        "quadratic knapsack, 400 items (most)": instances.quadratic_knapsack(400, FRESH, 0.25),
        "portfolio, 50 of 500": instances.portfolio(500, FRESH),
        "bisection, 2,000 vertices": instances.bisection(2000, FRESH),
        "quadratic assignment, 30": instances.quadratic_assignment(30, FRESH),
    }
    for name, problem in problems.items():
        values = [lehr.solve(problem, seconds=1, seed=seed).value for seed in settings.seeds]
        peers = {"CP-SAT, 30 s": by_cp_sat(problem), "penalties, 30 s": by_penalties(problem)}
        show = "{:,.0f}".format if problem.rounding == 0 else "{:.2f}".format
        yield {"problem": name, "Lehr, 1 s": spread(values, show)} | {
            peer: "none feasible" if value is None else show(value) for peer, value in peers.items()
        }


@benchmark(cores=2, peers=("scipy",))
def linear_problems(settings):
    problems = {
        "set cover, 200 × 1,000": instances.set_cover(1000, FRESH),
        "facility location, 50 × 20": instances.facility_location(50, FRESH),
        "knapsack, 10 × 100 (most)": instances.multiple_knapsack(100, FRESH),
        "independent set, 500 (most)": instances.independent_set(500, FRESH),
    }
    for name, problem in problems.items():
        rules, costs = problem.constraints, problem.linear * (-1 if problem.maximize else 1)
        model = {
            "constraints": LinearConstraint(rules.matrix, rules.low, rules.high),
            "bounds": Bounds(0, 1),
            "integrality": 1,
        }
        found, seconds = timed(milp, costs, options={"time_limit": 5}, **model)
        values = [lehr.solve(problem, seconds=1, seed=seed).value for seed in settings.seeds]
        proof = f"proved in {figure(seconds)} s" if found.status == 0 else "not proved"
        yield {"problem": name, "Lehr, 1 s": spread(values), "HiGHS, up to 5 s": f"{abs(found.fun):,.0f}, {proof}"}
