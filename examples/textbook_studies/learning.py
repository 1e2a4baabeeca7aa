"""Networks that learn: Boltzmann machines, a Hopfield memory and a Boltzmann chain."""

from itertools import product

import numpy as np

import lehr

from .figures import exact, in_kind, wrong
from .networks import every_state, log_z, network

TRIPLES = np.array(list(product((-1, 1), repeat=3)))
PARITY = np.where(TRIPLES.prod(axis=1) == 1, 0.23, 0.02)
PAIRS = np.array(list(product((-1, 1), repeat=2)))
AGREE = PAIRS.prod(axis=1)


def untrained(units, seed):
    return network(np.random.default_rng(seed).uniform(-np.sqrt(3 / units), np.sqrt(3 / units), (units, units)))


def clamped(*values):
    """Unit 0 is the bias, which is always +1. The values go to the units after it."""
    return dict(enumerate([1, *map(int, values)]))


def correlations(problem, *values):
    states, _, probabilities = every_state(problem, clamp=clamped(*values))
    return (states.T * probabilities) @ states


def exclusive_or_rule(problem, x, y):
    """The correlations with the inputs and both outputs clamped, minus those with only the inputs."""
    return correlations(problem, x, y, x * y, -x * y) - correlations(problem, x, y)


def parity_divergence(log_probabilities):
    return PARITY @ (np.log(PARITY) - log_probabilities)


def parity_machine(hidden, seed=0, **options):
    return lehr.BoltzmannMachine(hidden, random_state=seed, **options).fit(TRIPLES, sample_weight=PARITY)


def learning_rule():
    """The Kullback-Leibler divergence's derivative by a weight is the free correlation of its two units, minus their
    correlation with the data clamped. These are networks of N units before any learning, with weights from ±√(3/N).
    In noisy parity, each triple of ±1 has the probability 0.23 if its product is +1, and otherwise 0.02.
    Exclusive-or has two inputs, an output for "agree" and one for "differ", and is judged given its inputs."""
    for hidden, printed in enumerate(["1.1827", "1.0051", "1.0198"]):
        problem = untrained(4 + hidden, seed=0)
        sums = np.array([log_z(problem, clamp=clamped(*triple)) for triple in TRIPLES])
        divergence = parity_divergence(sums - log_z(problem, clamp=clamped()))
        yield exact(f"parity, {hidden} hidden: divergence", printed, divergence)

    problem = untrained(6, seed=1)
    gradient = correlations(problem) - np.tensordot(PARITY, [correlations(problem, *triple) for triple in TRIPLES], 1)
    for link, printed in {(0, 2): "-0.421877", (1, 3): "-0.224823", (3, 5): "0.040745"}.items():
        yield exact(f"parity, 2 hidden: derivative by weight {link}", printed, gradient[link])

    for hidden, printed in (0, "2.0446"), (2, "1.7754"):
        problem = untrained(5 + hidden, seed=0)
        losses = [
            log_z(problem, clamp=clamped(x, y)) - log_z(problem, clamp=clamped(x, y, x * y, -x * y)) for x, y in PAIRS
        ]
        yield exact(f"exclusive-or, {hidden} hidden: divergence", printed, np.mean(losses))

    problem = untrained(7, seed=3)
    gradient = -np.mean([exclusive_or_rule(problem, x, y) for x, y in PAIRS], axis=0)
    yield exact("exclusive-or, 2 hidden: derivative by weight (1, 4)", "-0.029306", gradient[1, 4])
    rule = exclusive_or_rule(problem, 1, -1)
    for unit, printed in enumerate(
        [
            "0.00 0.00 -0.95 1.71 0.77 -0.56",
            "0.00 -0.95 1.71 0.77 -0.56",
            "0.95 -1.71 -0.77 0.56",
            "-1.05 -0.61 -0.25",
            "0.25 0.68",
            "0.28",
        ]
    ):
        yield exact(f"update for (+1, -1), unit {unit} to later ones", printed, rule[unit, unit + 1 :])


def noisy_parity():
    """A Boltzmann machine learns noisy parity. No pair of bits is correlated, so with no hidden unit it can only be
    uniform. The notes take 2,000 fixed steps, where Lehr uses L-BFGS for exact gradients and Adam for sampled ones.
    Sampled gradients come from chains that are annealed afresh for each step, which is biased, or that persist, which
    is Lehr's default. The bias shows in the notes' short anneals, and in Lehr's only from some seeds."""
    machines = [parity_machine(hidden) for hidden in range(3)]
    none, one, two = (parity_divergence(machine.score_samples(TRIPLES)) for machine in machines)
    yield exact("divergence, 0 hidden", "0.4144", none)
    yield in_kind("divergence, 1 hidden", "0.0003", one)
    yield in_kind("divergence, 2 hidden", "0.0000", two)
    probabilities = np.exp(machines[2].score_samples(TRIPLES))
    yield in_kind("probabilities of the even triples", "0.2296 0.2296 0.2296 0.2296", probabilities[PARITY > 0.1])
    yield in_kind("probabilities of the odd triples", "0.0203 0.0205 0.0203 0.0203", probabilities[PARITY < 0.1])
    third = machines[2].complete_proba(np.c_[PAIRS, np.full(4, np.nan)])[:, 2]
    yield in_kind("third bit is +1, given the others", "0.919 0.082 0.081 0.919", third)
    for method, printed in ("annealed", "0.0778"), ("persistent", "0.0126"):
        machine = parity_machine(2, method=method)
        yield in_kind(f"divergence, 2 hidden, {method}", printed, parity_divergence(machine.score_samples(TRIPLES)))


def exclusive_or():
    """A Boltzmann classifier learns whether two bits agree. Conditional training models only the class, and joint
    training the inputs too. Lehr keeps exactly one class unit on, where the notes' network must learn to.

    One input alone says nothing about the class. Conditional training answers with confidence all the same, as the
    notes point out, so Lehr refuses the question."""

    def trained(hidden, seed=0, **options):
        return lehr.BoltzmannClassifier(hidden, random_state=seed, **options).fit(PAIRS, AGREE)

    def right(model):
        return model.predict_proba(PAIRS)[range(4), (AGREE + 1) // 2]

    conditional, joint, gapped = trained(2, training="conditional"), trained(2), [[-1, np.nan], [1, np.nan]]
    blind = trained(0, training="conditional")
    yield in_kind("conditional, 0 hidden: probability of the right class", "0.499 0.499 0.499 0.499", right(blind))
    yield in_kind("conditional, 0 hidden: divergence", "0.6948", -np.log(right(blind)).mean())
    yield in_kind(
        "conditional, 2 hidden: probability of the right class", "0.987 0.987 0.985 0.985", right(conditional)
    )
    yield in_kind("conditional, 2 hidden: divergence", "0.0137", -np.log(right(conditional)).mean())
    yield in_kind("joint, 2 hidden: probability of the right class", "0.994 0.994 0.991 0.991", right(joint))
    yield in_kind(
        "joint, an input missing: probability that they agree", "0.500 0.500", joint.predict_proba(gapped)[:, 1]
    )
    try:
        guess = conditional.predict_proba(gapped)[:, 1]
    except lehr.InputError:
        guess = "refused"
    yield wrong("conditional, an input missing: probability that they agree", "0.903 0.518", guess)
    options = {"training": "conditional", "method": "mean-field", "batch_size": 16, "epochs": 300}
    counts = [4 * trained(2, seed, **options).score(PAIRS, AGREE) for seed in range(4)]
    yield in_kind("mean field, 2 hidden: right of 4, from four starts", "4 4 4 4", counts)


def hopfield_memory():
    """Random patterns of 20 bits are stored by Hebb's rule, and each is completed with six of its bits hidden.
    The rule holds about 0.14 patterns a bit. The projection rule, Lehr's default, holds more."""
    generator = np.random.default_rng(5)
    hidden = np.isin(np.arange(20), generator.choice(20, 6, replace=False))
    for count, printed in (2, "2"), (3, "3"), (5, "4"), (8, "3"):
        patterns = generator.choice([-1, 1], (count, 20))
        for rule, kind, figure in ("hebb", exact, printed), ("projection", in_kind, "-"):
            recalled = lehr.Hopfield(patterns, rule=rule).recall(np.where(hidden, np.nan, patterns))
            yield kind(f"completed of {count}, {rule}", figure, (recalled == patterns).all(axis=1).sum())


def boltzmann_chain():
    """A hidden Markov model of two states and three symbols becomes a network whose weights are the logarithms of its
    probabilities. It starts from state 0, and shows the symbols 0 2 1 2."""
    transitions, emissions = [[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
    chain, symbols = lehr.BoltzmannChain.from_hmm(transitions, emissions, initial_state=0), [0, 2, 1, 2]
    yield exact("probability of the symbols", "0.010990", np.exp(chain.score(symbols)))
    yield exact("Viterbi path", "0 1 1 1", chain.predict(symbols))


STUDIES = [learning_rule, noisy_parity, exclusive_or, hopfield_memory, boltzmann_chain]
