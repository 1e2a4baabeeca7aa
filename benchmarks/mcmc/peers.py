"""The same densities for nutpie (through PyMC), NumPyro and emcee.

Each sampler is a function of a seed that returns draws by chain, draw and parameter, with compilation already done.
"""

import itertools

import numpy as np

CHAINS, DRAWS = 4, 1000


def written_with(xp, posterior, recur):
    """A posterior's log density in an array library. `recur(step, first, inputs)` lists the values of a recurrence."""
    name, data = posterior.name, posterior.data

    def normal(y, mean, sd):
        return -xp.log(sd) - ((y - mean) / sd) ** 2 / 2

    def log_prob(x):
        if name == "eight_schools_noncentered":
            prior = -xp.sum(x[:8] ** 2) / 2 - x[8] ** 2 / 50 - xp.log1p((x[9] / 5) ** 2)
            return prior + xp.sum(normal(data[0], x[8] + x[9] * x[:8], data[1]))
        if name == "garch11":
            shocks = x[1] + x[2] * (data[0][:-1] - x[0]) ** 2
            later = recur(
                lambda shock, variance, beta: shock + beta * variance, data[1] ** 2, shocks, x[3] * (1 - x[2])
            )
            return (
                xp.log(1 - x[2]) + normal(data[0][0], x[0], data[1]) + xp.sum(normal(data[0][1:], x[0], xp.sqrt(later)))
            )
        if name == "low_dim_gauss_mix":
            prior = 4 * xp.log(x[4] * (1 - x[4])) - (x[0] ** 2 + (x[0] + x[1]) ** 2 + x[2] ** 2 + x[3] ** 2) / 8
            parts = xp.log(x[4]) + normal(data, x[0], x[2]), xp.log(1 - x[4]) + normal(data, x[0] + x[1], x[3])
            return prior + xp.sum(xp.logaddexp(*parts))
        prior = -data[2] * xp.sum(x[:-1] ** 2) / 2 - xp.log1p((x[-1] / 2.5) ** 2)
        return prior + xp.sum(normal(data[1], xp.dot(x[:-1], data[0]), x[-1]))

    return log_prob


def _runs_of(bounds):
    """The kinds of bound in order, each with how many parameters in a row have it."""
    return [(pair, len(list(same))) for pair, same in itertools.groupby(bounds)]


def nutpie_sampler(posterior=None, signed=None, prior_scale=None):
    """With `signed` rows it samples a probit regression."""
    import nutpie
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    def recur(step, first, inputs, constant):
        return pytensor.scan(step, inputs, pt.as_tensor(np.float64(first)), constant, return_updates=False)

    with pm.Model() as model:
        if signed is None:
            kinds = {(None, None): pm.Flat, (0, None): pm.HalfFlat, (0, 1): pm.Uniform}
            parts = [kinds[pair](f"x{k}", shape=count) for k, (pair, count) in enumerate(_runs_of(posterior.bounds))]
            pm.Potential("log_prob", written_with(pt, posterior, recur)(pt.concatenate(parts)))
        else:
            parts = [pm.Normal("x0", 0, prior_scale, shape=signed.shape[1])]
            pm.Potential("log_prob", pm.logcdf(pm.Normal.dist(), pt.dot(signed, parts[0])).sum())
    compiled = nutpie.compile_pymc_model(model)

    def draw(seed, adaptation="low_rank"):
        trace = nutpie.sample(
            compiled, draws=DRAWS, chains=CHAINS, cores=1, seed=seed, adaptation=adaptation, progress_bar=False
        )
        return np.concatenate([trace.posterior[part.name].values for part in parts], axis=2)

    return draw


def numpyro_sampler(posterior=None, signed=None, prior_scale=None):
    """NUTS with a dense metric. The whole of a chain is one compiled function, so that no later seed compiles again."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    def recur(step, first, inputs, constant):
        return jax.lax.scan(lambda last, each: (step(each, last, constant),) * 2, jnp.float64(first), inputs)[1]

    bounds = posterior.bounds if signed is None else [(None, None)] * signed.shape[1]
    positive, unit = (np.array([pair == kind for pair in bounds]) for kind in ((0, None), (0, 1)))

    def bound(y):
        return jnp.where(positive, jnp.exp(y * positive), jnp.where(unit, jax.nn.sigmoid(y), y))

    def potential(y):
        if signed is not None:
            return y @ y / (2 * prior_scale**2) - jax.scipy.special.log_ndtr(signed @ y).sum()
        jacobian = jnp.sum(y * positive + unit * (jax.nn.log_sigmoid(y) + jax.nn.log_sigmoid(-y)))
        return -written_with(jnp, posterior, recur)(bound(y)) - jacobian

    @jax.jit
    def chain(key):
        begin, step = hmc(potential, algo="NUTS")
        start = jax.random.uniform(key, (len(bounds),), minval=-2, maxval=2)
        state = begin(start, DRAWS // 2, dense_mass=True, rng_key=jax.random.fold_in(key, 1))
        return jax.lax.scan(lambda state, _: (after := step(state), bound(after.z)), state, length=DRAWS // 2 + DRAWS)[
            1
        ][-DRAWS:]

    return lambda seed: np.array([chain(key) for key in jax.random.split(jax.random.key(seed), CHAINS)])


def emcee_draws(log_prob, posterior, start, seed, steps=3000):
    """Walkers count as chains. They begin in a ball at the answer, and the first sixth of their steps is discarded."""
    import emcee

    low, high = np.array([[-np.inf if a is None else a, np.inf if b is None else b] for a, b in posterior.bounds]).T

    def bounded(x):
        return log_prob(x, posterior.data) if ((low < x) & (x < high)).all() else -np.inf

    walkers, generator = 4 * len(start), np.random.default_rng(seed)
    sampler = emcee.EnsembleSampler(
        walkers, len(start), bounded, moves=[(emcee.moves.DEMove(), 0.8), (emcee.moves.DESnookerMove(), 0.2)]
    )
    sampler.random_state = np.random.RandomState(seed).get_state()
    sampler.run_mcmc(start * (1 + 0.01 * generator.normal(size=(walkers, len(start)))), steps)
    return sampler.get_chain(discard=steps // 6).swapaxes(0, 1)
