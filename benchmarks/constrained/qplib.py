"""Binary quadratic models from QPLIB, against CP-SAT. Every answer is judged from the file's own text."""

import csv
import lzma
import math
import re
import statistics

import lehr
from benchmarks.harness import benchmark, figure

SECONDS, LONGER = 2, 5
# QPLIB lists its best known values to ten digits.
_DIGITS = 1e-9


def terms_of(text):
    return [(int(factor), names.split()) for factor, names in re.findall(r"([-+]?\d+)((?: x\d+)+)", text)]


def parsed(path):
    """The objective's terms, and each row's terms, relation and bound."""
    objective, *rows = (line for line in lzma.decompress(path.read_bytes()).decode().splitlines() if line[0] != "*")
    sides = (re.split(r"(>?=)", row.rstrip("; ")) for row in rows)
    return terms_of(objective), [(terms_of(left), relation, int(right)) for left, relation, right in sides]


def gap(objective, rows, values, best):
    """In per cent of the best known value, or of 1 if that is 0. It is infinite if a row is broken."""

    def total(terms):
        return sum(factor for factor, names in terms if all(values[name] for name in names))

    if not all(total(terms) == bound if relation == "=" else total(terms) >= bound for terms, relation, bound in rows):
        return math.inf
    excess = (total(objective) - best) / max(abs(best), 1)
    return 100 * excess if abs(excess) > _DIGITS else 0.0


def by_cp_sat(objective, rows):
    """Each product is a variable of its own. One in the objective is tied only in the direction that its cost needs."""
    from ortools.sat.python import cp_model

    model, bits = cp_model.CpModel(), {}

    def product(names, *, at_least, at_most):
        factors = [bits[name] if name in bits else bits.setdefault(name, model.new_bool_var("")) for name in names]
        if len(set(names)) == 1:
            return factors[0]
        both = model.new_bool_var("")
        if at_least:
            model.add_bool_or(both, *(~each for each in factors))
        if at_most:
            model.add_bool_and(factors).only_enforce_if(both)
        return both

    def total(terms, *, exact):
        parts = [product(names, at_least=exact or factor > 0, at_most=exact or factor < 0) for factor, names in terms]
        return cp_model.LinearExpr.weighted_sum(parts, [factor for factor, _ in terms])

    for terms, relation, bound in rows:
        model.add(total(terms, exact=True) == bound if relation == "=" else total(terms, exact=True) >= bound)
    model.minimize(total(objective, exact=False))
    solver = cp_model.CpSolver()
    # Its portfolio of searches needs eight workers, even on two cores.
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SECONDS, 8
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return {name: solver.value(bit) for name, bit in bits.items()} if found else None


def by_lehr(model, seconds, seed, best):
    """It is not told the best known value, which as a target would change its plan, but is stopped on reaching it."""
    enough = best + _DIGITS * abs(best)
    return lehr.solve(model, seconds=seconds, seed=seed, callback=lambda progress: progress.value <= enough)


def shown(gap):
    return "none feasible" if gap == math.inf else f"{gap:.2f}%" if gap else "0"


@benchmark(cores=2, peers=("ortools",))
def qplib(settings):
    with (settings.data / "models/best_known.csv").open() as file:
        known = {row[0]: row[2] for row in csv.reader(file)}
    for path in sorted(settings.data.glob("models/qplib/*.opb.xz")):
        model, text, best = lehr.read(path), parsed(path), float(known[f"qplib/{path.name}"])
        results = [by_lehr(model, SECONDS, seed, best) for seed in settings.seeds]
        gaps = [gap(*text, result.as_dict(), best) for result in results]
        missed = [seed for seed, each in zip(settings.seeds, gaps, strict=True) if each > 0]
        later = [gap(*text, by_lehr(model, LONGER, seed, best).as_dict(), best) for seed in missed]
        peer = by_cp_sat(*text)
        yield {
            "instance": path.name.removeprefix("QPLIB_").removesuffix(".opb.xz"),
            "variables": f"{model.size:,}",
            f"Lehr at the best known, {SECONDS} s": f"{len(gaps) - len(missed)} of {len(gaps)}",
            "median seconds": figure(statistics.median(result.seconds for result in results)),
            f"worst gap of the rest, {LONGER} s": shown(max(later)) if later else "",
            f"CP-SAT's gap, {SECONDS} s": shown(gap(*text, peer, best) if peer else math.inf),
        }
