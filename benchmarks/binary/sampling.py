"""The heat bath against THRML's block Gibbs sampler, on models with two colours.

Both make 200 warm-up sweeps and 1,000 more, of which they keep every state or every tenth. Lehr's time is the whole
call. THRML's is only its compiled program, with all chains in one `vmap`.
"""

import warnings
from statistics import mean

import numpy as np
from scipy import sparse

import lehr
from benchmarks.harness import benchmark, figure, spread, timed

WARMUP, SWEEPS, TEMPERATURE = 200, 1000, 3.0
SIDE = 64


def _models():
    """Each as its edges, their weights and the variables' colours."""
    generator, sites = np.random.default_rng(0), np.arange(SIDE**2).reshape(SIDE, SIDE)
    edges = np.hstack([[sites.ravel(), np.roll(sites, 1, axis).ravel()] for axis in (0, 1)])
    colours = np.add(*np.indices(sites.shape)).ravel() % 2
    yield "64 × 64 ferromagnet", edges, -np.ones(edges.shape[1]), colours
    yield "64 × 64, normal weights", edges, generator.normal(size=edges.shape[1]), colours
    half = SIDE**2 // 2
    edges = np.hstack([[np.arange(half), half + generator.permutation(half)] for _ in range(4)])
    yield "random bipartite, degree 4, ±1", edges, generator.choice([-1.0, 1.0], 4 * half), sites.ravel() // half


def _thrml(edges, weights, colours, chains, thin):
    """A compiled function from a seed to the draws, as booleans."""
    import jax
    import thrml
    from thrml import models

    nodes = [thrml.SpinNode() for _ in colours]
    pairs, array = [(nodes[i], nodes[j]) for i, j in edges.T], jax.numpy.array
    model = models.IsingEBM(nodes, pairs, array(np.zeros(len(nodes))), array(-weights), array(1 / TEMPERATURE))
    blocks = [thrml.Block([nodes[i] for i in np.flatnonzero(colours == colour)]) for colour in (0, 1)]
    program, everything = models.IsingSamplingProgram(model, blocks, []), [thrml.Block(nodes)]

    schedule = thrml.SamplingSchedule(WARMUP, SWEEPS // thin, thin)

    def chain(key):
        first, rest = jax.random.split(key)
        start = models.hinton_init(first, model, blocks, ())
        return thrml.sample_states(rest, program, schedule, start, [], everything)[0]

    compiled = jax.jit(jax.vmap(chain)).lower(jax.random.split(jax.random.key(0), chains)).compile()
    return lambda seed: compiled(jax.random.split(jax.random.key(seed), chains)).block_until_ready()


@benchmark(cores=1, peers=("thrml", "jax"))
def sampling(settings):
    warnings.simplefilter("ignore", lehr.ConvergenceWarning)
    for index, (name, edges, weights, colours) in enumerate(_models()):
        problem = lehr.Ising(sparse.coo_array((weights, tuple(edges)), shape=(len(colours),) * 2))
        for chains, thin in [(4, 10)] if index else [(4, 1), (4, 10), (16, 10)]:
            options = {
                "method": "gibbs",
                "temperature": TEMPERATURE,
                "warmup": WARMUP,
                "draws": SWEEPS // thin,
                "thin": thin,
            }
            peer, millions = (
                _thrml(edges, weights, colours, chains, thin),
                chains * (WARMUP + SWEEPS) * problem.size / 1e6,
            )
            lehr.sample(problem, seed=0, **options)
            ours = [timed(lehr.sample, problem, chains=chains, seed=seed, **options) for seed in settings.seeds]
            theirs = [timed(peer, seed) for seed in settings.seeds]
            our_rates, their_rates = ([millions / seconds for _, seconds in runs] for runs in (ours, theirs))
            spins = [
                2 * np.asarray(draws)[:, :: 10 // thin].reshape(-1, problem.size).astype(int) - 1 for draws, _ in theirs
            ]
            their_energy = mean(problem.evaluate(state) for rows in spins for state in rows)
            yield {
                "model": name,
                "chains": chains,
                "thin": thin,
                "Lehr, M updates/s": spread(our_rates),
                "THRML, M updates/s": spread(their_rates),
                "ratio": figure(mean(our_rates) / mean(their_rates)),
                "energy per spin, Lehr": figure(mean(samples.values.mean() for samples, _ in ours) / problem.size),
                "THRML": figure(their_energy / problem.size),
            }
