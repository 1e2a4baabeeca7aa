"""The genetic algorithm against DEAP and pymoo, on OneMax."""

import random
import statistics

import numba

import lehr
from benchmarks.harness import benchmark, figure, spread, timed

BITS, POPULATION, GENERATIONS = 1000, 200, 100


def ones(x):
    return x.sum()


def with_deap(seed):
    """Lists with a shallow clone, which is several times faster than DEAP's usual deep copy or than arrays."""
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (1.0,)

    class Individual(list):
        def __init__(self, genes):
            super().__init__(genes)
            self.fitness = Fitness()

    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("clone", Individual)
    toolbox.register("evaluate", lambda individual: (sum(individual),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=1 / BITS)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [Individual(random.choices((0, 1), k=BITS)) for _ in range(POPULATION)]
    population, log = algorithms.eaSimple(population, toolbox, 0.8, 1.0, GENERATIONS, verbose=False)
    return sum(log.select("nevals")), max(map(sum, population))


def with_pymoo(seed):
    """A vectorised problem, and no search for duplicates."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    class OneMax(Problem):
        def _evaluate(self, x, out, *_, **__):
            out["F"] = -x.sum(axis=1)

    operators = {"crossover": TwoPointCrossover(prob=0.8), "mutation": BitflipMutation(prob_var=1 / BITS)}
    algorithm = GA(POPULATION, sampling=BinaryRandomSampling(), eliminate_duplicates=False, **operators)
    result = minimize(OneMax(n_var=BITS, xl=0, xu=1, vtype=bool), algorithm, ("n_gen", GENERATIONS + 1), seed=seed)
    return result.algorithm.evaluator.n_eval, -result.F[0]


def with_lehr(cost, crossover="two-point", *, batch=False):
    problem = lehr.Problem(cost, lehr.Bits(BITS), maximize=True, batch=batch)

    def run(seed):
        method = lehr.Genetic(population=POPULATION, crossover=crossover)
        result = lehr.solve(problem, method=method, steps=GENERATIONS, runs=1, seed=seed)
        return result.evaluations, result.value

    return run


@benchmark(cores=1, peers=["deap", "pymoo"])
def one_max(settings):
    compiled = numba.njit(ones)
    contenders = {
        "DEAP": with_deap,
        "pymoo": with_pymoo,
        "Lehr, compiled": with_lehr(compiled),
        "Lehr, compiled, default crossover": with_lehr(compiled, None),
        "Lehr, plain": with_lehr(ones),
        "Lehr, batch": with_lehr(lambda rows: rows.sum(axis=1), batch=True),
    }
    peer = 0
    for name, run in contenders.items():
        run(0)
        outcomes = [timed(run, seed) for seed in settings.seeds]
        rates = [count / seconds / 1000 for (count, _), seconds in outcomes]
        peer = peer if name.startswith("Lehr") else max(peer, statistics.mean(rates))
        yield {
            "library": name,
            "thousand evaluations/s": spread(rates),
            "over the faster peer": figure(statistics.mean(rates) / peer) if name.startswith("Lehr") else "",
            "best": spread(best for (_, best), _ in outcomes),
        }
