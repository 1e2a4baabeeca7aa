"""QUBOs with their constraints baked in as penalties, against dwave-samplers."""

import lehr
from benchmarks.constrained import instances
from benchmarks.constrained.penalty_models import shuffled, tour, with_penalties
from benchmarks.harness import benchmark, spread, timed

SECONDS = 2
_TRIAL_SWEEPS = 200


def _cases():
    """A name, the problem with constraints, the penalties' weight if not dimod's default, and the optimum if known."""
    cities, distances = tour(50, 1)
    yield "tour of 50 cities", cities, distances.max(), lehr.solve(lehr.Tsp.from_matrix(distances), seed=0).value
    yield "quadratic assignment of 25", instances.quadratic_assignment(25, 1), None, None
    items, best = instances.knapsack(100, 1)
    yield "knapsack of 100", items, items.linear.max(), best
    yield "knapsack of 100 with 5 rows", instances.multiple_knapsack(100, 1, rows=5), None, None
    yield "60 jobs on 5 agents", instances.generalised_assignment(60, 1, agents=5), None, None
    yield "portfolio of 50 from 500", instances.portfolio(500, 1), None, None
    yield "bisection of 500 vertices", instances.bisection(500, 1), 2, None
    yield "3-colouring of 500 vertices", instances.colouring(500, 1, degree=5), 1, 0


def _shown(energy):
    return f"{round(energy, 2):,.9g}"


def _by_peers(bqm):
    from dwave.samplers import SimulatedAnnealingSampler, TabuSampler

    annealer = SimulatedAnnealingSampler()
    short, long = (timed(annealer.sample, bqm, num_sweeps=k * _TRIAL_SWEEPS, seed=0)[1] for k in (1, 6))
    sweeps = max(round(5 * _TRIAL_SWEEPS * (SECONDS - short) / max(long - short, long / 10)), _TRIAL_SWEEPS)
    return {
        "TabuSampler": TabuSampler().sample(bqm, timeout=1000 * SECONDS, seed=0).first.energy,
        "SimulatedAnnealingSampler": annealer.sample(bqm, num_sweeps=sweeps, seed=0).first.energy,
    }


@benchmark(cores=1, peers=("dwave-samplers",))
def penalty_qubos(settings):
    for name, original, weight, best in _cases():
        bqm, sign = with_penalties(original, weight), -1 if original.maximize else 1
        results = [lehr.solve(shuffled(bqm, seed), seconds=SECONDS, seed=seed) for seed in settings.seeds]
        yield {
            "problem": name,
            "bits": f"{bqm.num_variables:,}",
            "best known": "" if best is None else f"{sign * best:,}",
            "Lehr, with constraints": _shown(sign * lehr.solve(original, seconds=SECONDS, seed=0).value),
            "Lehr, with penalties": spread((bqm.energy(result.as_dict()) for result in results), _shown),
            **{peer: _shown(energy) for peer, energy in _by_peers(bqm).items()},
        }
