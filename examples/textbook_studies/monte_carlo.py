"""Sampling, tours and ciphers. These notes print no data and no tables, so their claims are tried on our own cases."""

import string
import warnings

import numpy as np
from scipy.special import ndtr

import lehr

from .figures import in_kind, wrong

MESSAGE = (
    "the ferry leaves the harbour an hour before dawn. bring warm clothes and enough food for three days. if the "
    "weather turns we shall wait in the old boat house until the wind has dropped and cross on the evening tide."
)


def langevin_steps():
    """A Langevin step is x + τ ∇log p + √(2τ) ξ, here on a standard normal with τ = 0.5. The notes offer these steps as
    a sampler, but their variance is 1 / (1 − τ/2), and Lehr warns of it. Accepting or rejecting each step (MALA) mends
    that, if the proposal's density is exp(−‖y − x − τ ∇log p‖² / 4τ). The notes misprint that density."""
    normal = lehr.Density(lambda x: (-(x[0] ** 2) / 2, -x), 1, gradient=True)
    options = {"draws": 10_000, "warmup": 100, "thin": 1, "seed": 0}
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning):
        plain = lehr.sample(normal, method=lehr.Langevin(step=0.5), **options)
    yield wrong("variance, Langevin", "1.00", plain.draws.var())
    yield in_kind("variance, MALA", "1.00", lehr.sample(normal, method=lehr.Mala(step=0.5), **options).draws.var())


def tempering():
    """A narrow peak holds 0.8 of a density, and a wide one far from it the rest. The notes would cool chains to T = 1
    and take them as samples. But chains stop crossing while it is still hot, when the wide peak weighs more than it
    should. Parallel tempering keeps swapping states between temperatures, and so finds the true weights."""

    def log_density(x):
        return np.logaddexp(np.log(0.8 / 0.2) - ((x[0] + 10) / 0.2) ** 2 / 2, np.log(0.2) - (x[0] - 10) ** 2 / 2)

    def propose(x, rng):
        return x + rng.gauss(0, 2)

    density, states = lehr.Density(log_density, 1), np.zeros((100, 1))
    options = {"method": lehr.Metropolis(propose=propose), "chains": len(states), "draws": 1, "warmup": 40, "thin": 1}
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning):
        for seed, temperature in enumerate(np.geomspace(100, 1, 12)):
            states = lehr.sample(density, temperature=temperature, start=states, seed=seed, **options).draws[:, -1]
    yield wrong("share in the narrow peak, cooled", "0.80", (states < 0).mean())
    swapped = lehr.sample(density, method="tempering", chains=2, seed=0)
    yield in_kind("share in the narrow peak, with swaps", "0.80", (swapped.draws < 0).mean())


def probit_regression():
    """An outcome has the probability Φ(x), and 30 rows are seen. The notes predict with Φ at the posterior mean, which
    is overconfident: Lehr averages Φ over the draws. They also hold the model good only for linearly separable classes.
    These classes overlap, as most do, and the slope is found all the same."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2000, 1))
    y = x[:, 0] + generator.normal(size=len(x)) > 0
    few, many = (lehr.ProbitClassifier(random_state=0).fit(x[:rows], y[:rows]) for rows in (30, len(x)))
    at_the_mean = ndtr(few.intercept_[0] - 2 * few.coef_[0, 0])
    yield wrong("probability at x = -2, at the mean", "-", at_the_mean, 3)
    yield in_kind("probability at x = -2, averaged", "-", few.predict_proba([[-2]])[0, 1], 3)
    yield wrong("slope from 2,000 rows, truly 1", "no good", many.coef_[0, 0], 2)


def travelling_salesman():
    """Six maps have 100 random cities each. The figures are mean lengths, over that of the best tour that Lehr finds.
    Descent and annealing swap two cities or cycle three, from a nearest-neighbour tour or from a random one."""
    maps = [lehr.Tsp(points) for points in np.random.default_rng(0).random((6, 100, 2))]
    shortest = np.array([lehr.solve(each, seed=0).value for each in maps])

    def excess(**options):
        return np.mean([lehr.solve(each, runs=1, seed=k, **options).value for k, each in enumerate(maps)] / shortest)

    yield in_kind("a random tour", "-", excess(method="random", steps=1), 2)
    yield in_kind("nearest neighbour", "mostly under 1.25", excess(method="nearest", steps=1), 2)
    for start in "nearest", "random":
        for kind, claim in (lehr.Descent, "works well"), (lehr.Anneal, "a bit better"):
            method = kind(moves=["swap", "cycle"])
            yield in_kind(f"{method.name} from {start}", claim, excess(method=method, start=start, steps=100_000), 2)


def substitution_cipher():
    """The 26 letters, the space and the full stop of a message of some 200 characters are shuffled, by one of about
    10²⁹ keys. Swaps of two symbols climb or anneal a score of how much the reading looks like English."""
    key = "".join(np.random.default_rng(0).permutation(list(string.ascii_lowercase + " .")))
    for method in "descent", "anneal":
        reading = lehr.crack(lehr.encipher(MESSAGE, key), method=method, seed=0).plaintext.lower()
        right = sum(ours == true for ours, true in zip(reading, MESSAGE, strict=False)) / len(MESSAGE)
        yield in_kind(f"share of characters right, {method}", "cracked", right, 2)


STUDIES = [langevin_steps, tempering, probit_regression, travelling_salesman, substitution_cipher]
