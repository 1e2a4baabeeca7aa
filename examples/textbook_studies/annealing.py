"""Searching one frustrated network of twelve units, which is small enough to enumerate."""

import dimod
import numpy as np

import lehr
from lehr.dimod import SimulatedAnnealingSampler

from .figures import exact, in_kind, sampled, wrong
from .networks import every_state, network

RUNS = 2000


def twelve_units(seed=12):
    return network(np.random.default_rng(seed).normal(size=(12, 12)).round(1))


def cooling(rate):
    """From 10, by this factor a sweep, until the temperature is below 0.02."""
    return 10 * rate ** np.arange(np.ceil(np.log(0.002) / np.log(rate)) + 1)


def is_lowest(problem, energies):
    return np.isclose(energies, lehr.solve(problem, method="exact").value)


def metropolis_energies(problem, temperatures, runs=RUNS, seed=0):
    """The energy of each run after each sweep. The sampler goes by the order of labels, so new labels shuffle it."""
    generator, sampler, couplings = (
        np.random.default_rng(seed),
        SimulatedAnnealingSampler(),
        problem.quadratic.toarray(),
    )
    states, energies = generator.choice(np.int8([-1, 1]), (runs, problem.size)), []
    for temperature in temperatures:
        order = generator.permutation(problem.size)
        reads = sampler.sample(
            dimod.BQM(couplings[order][:, order], "SPIN"),
            initial_states=(states[:, order], range(problem.size)),
            beta_schedule_type="custom",
            beta_schedule=[1 / temperature],
            seed=int(generator.integers(2**31)),
        )
        states[:, order] = reads.record.sample
        energies.append(reads.record.energy)
    return np.array(energies)


def success(problem, method, rate, runs=RUNS):
    values = lehr.solve(problem, method=method, schedule=cooling(rate), runs=runs, seed=0).values
    return is_lowest(problem, values).mean()


def energy_landscape():
    """Twelve units of ±1 are all linked, by normal weights rounded to one decimal, and have the energy −½ sᵀWs.
    All 4,096 states are enumerated. A local minimum is a state that no single flip improves."""
    states, energies, _ = every_state(twelve_units())
    energy_of = dict(zip(map(tuple, states), energies, strict=True))
    flips = 1 - 2 * np.eye(12, dtype=int)
    minima = [
        energy for state, energy in energy_of.items() if all(energy <= energy_of[tuple(each)] for each in flips * state)
    ]
    yield exact("lowest and highest energy", "-22.50 27.10", energies[[0, -1]])
    yield exact("lowest state, up to its sign", "1 1 1 1 1 -1 1 -1 1 1 -1 1", states[0] * states[0, 0])
    yield exact("local minima", "12", len(minima))
    yield exact("their energies, in mirror pairs", "-22.5 -21.3 -20.7 -16.7 -14.5 -13.7", minima[::2])


def greedy_descent():
    """From a random state of the twelve units, each in turn flips if that lowers the energy, until none does.
    Most starts miss the lowest energy, −22.5."""
    ends = lehr.solve(twelve_units(), method="descent", runs=RUNS, seed=0).values
    shares = {-22.5: "0.179", -21.3: "0.334", -20.7: "0.284", -16.7: "0.096", -14.5: "0.033", -13.7: "0.074"}
    for energy, share in shares.items():
        yield sampled(f"share that ends at {energy}", share, np.isclose(ends, energy), 1000)
    yield sampled("mean energy at the end", "-20.116", ends, 1000)


def boltzmann_distribution():
    """A state of the twelve units has the probability exp(−E / T) / Z, which gathers on the two lowest as T falls.
    Metropolis chains at T = 2 should agree with the exact distribution."""
    problem = twelve_units()
    for temperature, lowest, mean in [
        (10, "0.0035", "-5.399"),
        (3, "0.0555", "-15.146"),
        (2, "0.1356", "-18.6781"),
        (1, "0.3844", "-21.282"),
        (0.3, "0.9572", "-22.440"),
    ]:
        _, energies, probabilities = every_state(problem, temperature)
        yield exact(f"T = {temperature}: probability of the lowest energy", lowest, probabilities[:2].sum())
        yield exact(f"T = {temperature}: mean energy", mean, probabilities @ energies)
    ends = metropolis_energies(problem, np.full(60, 2.0))[-1]
    # The printed figures average many sweeps of 400 chains, and only the chains are independent.
    yield sampled("Metropolis: probability of the lowest energy", "0.1348", is_lowest(problem, ends), 400)
    yield sampled("Metropolis: mean energy", "-18.6922", ends, 400)


def cooling_rates():
    """The twelve units are annealed from T = 10 to 0.02, with one sweep at each temperature and the factor c between
    them. Slower cooling ends at the lowest energy more often, and keeping the best state seen helps more still.
    Each sweep visits the units in a new order. `solve` keeps one order, and ends with a descent."""
    problem = twelve_units()
    for rate, sweeps, last, seen in [
        (0.8, "29", "0.566", "0.720"),
        (0.9, "60", "0.668", "0.930"),
        (0.95, "123", "0.718", "0.988"),
        (0.98, "309", "0.820", "1.000"),
        (0.99, "620", "0.850", "1.000"),
    ]:
        energies = metropolis_energies(problem, cooling(rate), runs=500)
        yield exact(f"c = {rate}: sweeps", sweeps, len(cooling(rate)))
        yield sampled(f"c = {rate}: ends at the lowest", last, is_lowest(problem, energies[-1]), 500)
        yield sampled(f"c = {rate}: sees the lowest", seen, is_lowest(problem, energies.min(axis=0)), 500)
        yield in_kind(f"c = {rate}: the same by solve", seen, success(problem, "anneal", rate))
        if rate == 0.95:
            yield sampled(f"c = {rate}: mean energy at the end", "-22.124", energies[-1], 500)


def mean_field_annealing():
    """Each of the twelve units is replaced by its mean, tanh(field / T), and cooled by the factor c a sweep. Nothing
    happens above the largest eigenvalue of W, so Lehr's own schedule starts there.

    The notes find that this always succeeds, and beats stochastic annealing. But their 500 runs share one sequence of
    update orders, which makes them a single trial; here the orders vary. Nor does it carry over to other networks."""
    problem, classic = twelve_units(), lehr.MeanField(momentum=0)
    trace = lehr.solve(problem, method=classic, steps=10**6, runs=1, seed=0).trace
    yield in_kind("largest eigenvalue, or hottest T reported", "5.122", np.nanmax(trace["temperature"]))
    for rate, kind in (0.8, wrong), (0.9, wrong), (0.95, in_kind):
        yield kind(f"c = {rate}: ends at the lowest", "1.000", success(problem, classic, rate))
    others = [twelve_units(seed) for seed in range(100, 140)]
    for name, method in ("mean field", classic), ("annealing", "anneal"):
        worst = min(success(other, method, 0.95, runs=256) for other in others)
        yield in_kind(f"c = 0.95, the worst of 40 other networks: {name}", "-", worst, 3)


def first_temperature():
    """Annealing of the twelve units is to start where nine flips in ten are accepted. The notes' formula has no value
    for a target below the share of downhill flips. Lehr counts uphill flips alone, so any target has one; half of the
    flips from a random state go downhill, so the same target is 0.8."""
    schedule = lehr.Schedule("geometric", acceptance=0.8, hold=10**5)
    trace = lehr.solve(twelve_units(), method="anneal", schedule=schedule, steps=2 * 10**5, runs=1, seed=0).trace
    yield in_kind("first temperature", "26.5", np.nanmax(trace["temperature"]))


STUDIES = [
    energy_landscape,
    greedy_descent,
    boltzmann_distribution,
    cooling_rates,
    mean_field_annealing,
    first_temperature,
]
