"""The dimod drop-in against dwave-samplers: whole calls to `sample`, with the same arguments."""

from statistics import mean

import dimod
import numpy as np

import lehr
from benchmarks.binary import instances, peers
from benchmarks.harness import benchmark, figure, spread, timed


def _compare(name, bqm, seeds, *, calls=1, peer_seeds=None, **options):
    from dwave.samplers import SimulatedAnnealingSampler as Peer

    def measure(sampler, seed):
        results, seconds = timed(lambda: [sampler.sample(bqm, seed=seed * calls + k, **options) for k in range(calls)])
        return 1e3 * seconds / calls, np.concatenate([samples.record.energy for samples in results])

    ours, theirs = [], []
    for seed in seeds:
        ours.append(measure(lehr.dimod.SimulatedAnnealingSampler(), seed))
        if seed in (peer_seeds or seeds):
            theirs.append(measure(Peer(), seed))
    times = [[milliseconds for milliseconds, _ in runs] for runs in (ours, theirs)]
    energies = [np.concatenate([energies for _, energies in runs]) for runs in (ours, theirs)]
    return {
        "model": name,
        "arguments": ", ".join(f"`{key}={value}`" for key, value in options.items()) or "none",
        "Lehr, ms": spread(times[0]),
        "dwave-samplers, ms": spread(times[1]) if len(theirs) > 1 else figure(times[1][0]),
        "ratio": figure(mean(times[1]) / mean(times[0])),
        "energy of a read, Lehr": spread(energies[0]),
        "dwave-samplers": spread(energies[1]),
    }


def _complete(size):
    generator = np.random.default_rng(size)
    return dimod.BQM(generator.normal(size=size), np.triu(generator.normal(size=(size, size)), 1), 0, "SPIN")


@benchmark(cores=1, peers=("dwave-samplers",))
def drop_in(settings):
    """Where a call takes dwave-samplers seconds, it is timed on the first seed only."""
    seeds = settings.seeds
    gset = {name: peers.as_bqm(instances.public(settings, name)) for name in instances.GSET}
    for name, bqm in gset.items():
        yield _compare(name, bqm, seeds, peer_seeds=seeds[:1], num_reads=100)
    for name in "G1", "G11", "G81":
        yield _compare(name, gset[name], seeds)
    yield _compare("G11", gset["G11"], seeds, num_reads=20, proposal_acceptance_criteria="Gibbs")
    yield _compare("G11", gset["G11"], seeds, num_reads=20, randomize_order=True)
    yield _compare("K2000", peers.as_bqm(instances.public(settings, "K2000")), seeds, peer_seeds=seeds[:1])
    normal = np.random.default_rng(0).normal
    floats = {
        "3D lattice of 1,728, normal weights": peers.as_bqm(
            lehr.Ising(instances.lattice(12, 3, lambda edges: normal(size=edges)))
        ),
        "complete graph of 300, normal weights": _complete(300),
    }
    for name, bqm in floats.items():
        yield _compare(name, bqm, seeds)
        yield _compare(name, bqm, seeds, num_reads=100)
    small, name = _complete(10), "complete graph of 10, normal weights"
    yield _compare(name, small, seeds, calls=300)
    yield _compare(name, small, seeds, calls=300, num_sweeps=1)
    yield _compare(name, small, seeds, num_reads=10_000, num_sweeps=100, beta_range=(0.5, 0.5))
