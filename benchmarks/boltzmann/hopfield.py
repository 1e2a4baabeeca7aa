"""How many patterns a Hopfield memory holds, and how fast it recalls them beside plain NumPy."""

import numpy as np

import lehr
from benchmarks.harness import benchmark, spread, timed

BITS = 784


@benchmark(cores=1)
def hopfield_capacity(settings):
    """The share of stored patterns that come back without a wrong bit."""
    for kind, counts in ("random", (40, 100, 200, 300, 400)), ("digits", (5, 50, 100, 150, 200)):
        for count in counts:
            shares = {}
            for seed in settings.seeds:
                generator = np.random.default_rng(seed)
                patterns = _patterns(settings, kind, count, generator)
                probes = {
                    "10% flipped": _flipped(patterns, generator),
                    "half hidden": np.where(generator.random(patterns.shape) < 0.5, np.nan, patterns),
                }
                for rule in "projection", "hebb":
                    memory = lehr.Hopfield(patterns, rule=rule)
                    for damage, damaged in probes.items():
                        shares.setdefault(f"{rule}, {damage}", []).append(_exact(memory.recall(damaged), patterns))
            yield {"patterns": f"{count} {kind}"} | {name: f"{np.mean(each):.0%}" for name, each in shares.items()}


@benchmark(cores=1, peers=("numpy",))
def hopfield_speed(settings):
    """Milliseconds to recall copies with 10% of their bits flipped, from the same weights, and the share right."""
    cases = [("random", 10, 100, 1), ("random", 10, 100, 1000), ("digits", 100, BITS, 1), ("digits", 100, BITS, 1000)]
    for kind, count, bits, copies in [*cases, ("random", 200, BITS, 1000), ("random", 500, 4096, 100)]:
        runs = {}
        for seed in settings.seeds:
            generator = np.random.default_rng(seed)
            patterns = _patterns(settings, kind, count, generator, bits)
            memory, wanted = lehr.Hopfield(patterns), patterns[generator.integers(count, size=copies)]
            weights, probes = memory.weights.astype(np.float32), _flipped(wanted, generator)
            for name, *call in (
                ("Lehr", memory.recall, probes),
                ("NumPy, bit by bit", _bit_by_bit, weights, probes),
                ("NumPy, all bits at once", _all_at_once, weights, probes),
            ):
                found, seconds = min((timed(*call) for _ in range(3)), key=lambda run: run[1])
                runs.setdefault(name, []).append((1000 * seconds, _exact(found, wanted)))
        row = {"stored": f"{count} {kind}, {bits:,} bits", "copies": f"{copies:,}"}
        for name, each in runs.items():
            times, shares = zip(*each, strict=True)
            row[name] = f"{spread(times)} ({np.mean(shares):.0%})"
        yield row


def _patterns(settings, kind, count, generator, bits=BITS):
    if kind == "random":
        return generator.choice(np.int8([-1, 1]), (count, bits))
    packed = np.load(settings.data / "bits/mnist_bin_12k.npz")["test_bits"]
    return 2 * np.unpackbits(generator.choice(packed, count, replace=False), axis=1).view(np.int8) - 1


def _flipped(patterns, generator):
    return np.where(generator.random(patterns.shape) < 0.1, -patterns, patterns)


def _exact(found, wanted):
    return (found == wanted).all(axis=1).mean()


def _bit_by_bit(weights, probes):
    """The same descent, on all the copies together."""
    states, moving = probes.T.astype(np.float32, order="C"), np.arange(len(probes))
    while len(moving):
        block = np.ascontiguousarray(states[:, moving])
        for i, row in enumerate(weights):
            np.copysign(1, row @ block, out=block[i])
        moved = (block != states[:, moving]).any(axis=0)
        states[:, moving], moving = block, moving[moved]
    return states.T


def _all_at_once(weights, probes):
    """Synchronous updates are matrix products. They are no descent, and may cycle."""
    states, moving = probes.astype(np.float32), np.arange(len(probes))
    for _ in range(30):
        updated = np.copysign(np.float32(1), (block := states[moving]) @ weights)
        states[moving], moving = updated, moving[(updated != block).any(axis=1)]
        if not len(moving):
            break
    return states
