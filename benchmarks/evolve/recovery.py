"""Laws to recover, and SymPy's judgement of whether one was."""

import csv
import signal

import numpy as np
import sympy

_SIMPLIFYING_SECONDS = 5


def feynman_laws(data):
    """Each law's name, expression and the range of each variable."""
    with (data / "tables/feynman.csv").open() as file:
        for row in csv.DictReader(file):
            ranges = {
                name: (float(low), float(high))
                for name, low, high in (each.split(":") for each in row["variables"].split(";"))
            }
            yield row["name"], sympy.sympify(row["formula"], {name: sympy.Symbol(name) for name in ranges}), ranges


def random_laws(count, seed):
    """Trees of 4 to 7 leaves over 2 to 5 variables, which are finite on their ranges and use at least two of them."""
    rng = np.random.default_rng(seed)

    def tree(leaves, symbols):
        if leaves == 1:
            part = rng.choice(symbols) if rng.random() < 0.85 else sympy.Integer(rng.integers(1, 5))
        else:
            left, right = tree(split := rng.integers(1, leaves), symbols), tree(leaves - split, symbols)
            part = rng.choice([left + right, left - right, left * right, left / right])
        wraps = [sympy.sin, sympy.cos, sympy.exp, sympy.log, sympy.sqrt, lambda part: part**2]
        return rng.choice(wraps)(part) if part.free_symbols and rng.random() < 0.18 else part

    while count:
        ranges = {f"x{k}": [(1, 5), (0.5, 2), (-2, 2)][rng.integers(3)] for k in range(rng.integers(2, 6))}
        law = tree(rng.integers(4, 8), sympy.symbols(list(ranges)))
        if len(law.free_symbols) > 1 and not law.has(sympy.zoo, sympy.nan, sympy.I):
            values = examples(law, ranges, 20_000, 0)[1]
            if np.isfinite(values).all() and np.abs(values - np.median(values)).max() < 100 * np.subtract(
                *np.quantile(values, [0.9, 0.1])
            ):
                count -= 1
                yield str(law), law, ranges


def examples(law, ranges, rows, seed, noise=0.0, *, relative=False):
    """The noise is normal, and a share of the target's root mean square as in SRBench, or else of each value."""
    rng = np.random.default_rng(seed)
    columns = np.array([rng.uniform(low, high, rows) for low, high in ranges.values()])
    with np.errstate(all="ignore"):
        values = sympy.lambdify(list(map(sympy.Symbol, ranges)), law)(*columns)
        return columns.T, values + noise * rng.normal(size=rows) * (values if relative else np.sqrt(np.mean(values**2)))


def is_recovered(found, law, ranges):
    """Whether they differ by a constant term or factor. A judgement that takes too long counts as no."""
    points = examples(law, ranges, 20, 1)[0].T
    ours, true = (
        sympy.lambdify(list(map(sympy.Symbol, ranges)), each)(*points) + 0 * points[0] for each in (found, law)
    )
    signs = {
        sympy.Symbol(name): sympy.Symbol(name, real=True, positive=low > 0 or None) for name, (low, _) in ranges.items()
    }
    found, law = (sympy.nsimplify(each.subs(signs), rational=True) for each in (found, law))

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_SIMPLIFYING_SECONDS)
    try:
        # SymPy is slow to say no, so the numbers are asked first.
        tests = (
            (np.ptp(ours / true) < 1e-8 * abs(ours[0] / true[0]), found / law),
            (np.ptp(ours - true) < 1e-8 * true.std(), found - law),
        )
        return any(close and not sympy.simplify(rest).free_symbols for close, rest in tests)
    except TimeoutError:
        return False
    finally:
        signal.alarm(0)
