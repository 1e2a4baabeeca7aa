"""Other annealers, given every advantage: models are built beforehand, and their set-up time is not counted."""

import dimod
import numpy as np

from lehr.binary.encoding import encode
from lehr.binary.freezing import find_freezing
from lehr.binary.layouts import choose_layout
from lehr.numerics.random import stream


def as_bqm(problem):
    """The problem as a dimod model whose energy is `value_of`'s argument."""
    ising = problem.to_ising()
    pairs = ising.quadratic.tocoo()
    return dimod.BQM.from_numpy_vectors(ising.linear, (pairs.row, pairs.col, pairs.data), ising.offset, "SPIN")


def value_of(problem, energy):
    return -energy if problem.maximize else energy


def lehr_ladder(problem):
    """The temperatures that Lehr picks, in the objective's units."""
    encoding = encode(problem)
    return find_freezing(choose_layout(encoding.model), stream(0), 10**4).ladder * encoding.energy_unit


def dwave(bqm, sweeps, ladder, seed):
    """The lowest energy of one read, and the seconds in its annealing loop. No ladder means the default schedule."""
    from dwave.samplers import SimulatedAnnealingSampler

    options = {"num_sweeps": sweeps}
    if ladder is not None:
        options = {
            "beta_schedule_type": "custom",
            "beta_schedule": 1 / ladder[np.arange(sweeps) * len(ladder) // sweeps],
        }
    samples = SimulatedAnnealingSampler().sample(bqm, seed=seed, **options)
    return samples.first.energy, samples.info["timing"]["sampling_ns"] / 1e9


def openjij(bqm, sweeps, ladder, seed):
    from openjij import SASampler

    options = {"num_sweeps": sweeps}
    if ladder is not None:
        rungs = ladder[:: -(-len(ladder) // sweeps)]
        options = {"schedule": [[1 / temperature, sweeps // len(rungs)] for temperature in rungs]}
    samples = SASampler().sample(bqm, seed=seed, sparse=True, **options)
    return bqm.energy(samples.first.sample), samples.info["execution_time"] / 1e6


def energies_within(peer, bqm, seconds, ladder, seeds):
    """A peer's energy for each seed, from one anneal with as many sweeps as fit in the time."""
    sweeps = 512
    while (taken := peer(bqm, sweeps, ladder, 0)[1]) < seconds / 25:
        sweeps *= 2
    return [peer(bqm, int(sweeps * seconds / taken), ladder, seed)[0] for seed in seeds]
