"""Seeded small models of every kind, and their optima by enumeration or by HiGHS.

    model = random_model(seed, KINDS["soft"])     # or any set of FEATURES
    best = optimum(model)                         # None if infeasible, ±inf if unbounded
    feasible, value = judged(model, solution)

The oracles read only a model's data, and share no code with Lehr. A model has reals or products, never both.
"""

import itertools

import numpy as np
from scipy.optimize import LinearConstraint, milp

from lehr import Constraint, Model, Sos

# These add variables or rows in the patterns that presolve looks for.
IDIOMS = "slack", "absolute", "maximum", "gate", "defined", "objective", "repeated", "one_hot"
FEATURES = "integer", "real", "endless", "spin", "semi", "quadratic", "products", "soft", "squared", "indicator", "sos"
KINDS = {
    "binary": set(),
    "integer": {"integer"},
    "spin": {"spin", "quadratic", "products"},
    "quadratic": {"integer", "quadratic"},
    "products": {"integer", "products", "soft"},
    "logic": {"products", "quadratic"},
    "soft": {"integer", "soft", "squared"},
    "indicator": {"integer", "indicator", "soft", "products"},
    "sos": {"integer", "sos", "semi"},
    "idioms": {"integer", "quadratic", "squared", *IDIOMS},
    "binary idioms": set(IDIOMS),
    "mixed": {"integer", "real", "soft"},
    "mixed logic": {"real", "semi", "sos", "indicator"},
    "mixed idioms": {"integer", "real", *IDIOMS},
    "endless": {"integer", "real", "endless", *IDIOMS},
}
_BIG = 1000


class _Builder:
    """Rows are laid near a planted state, so that most models are feasible."""

    def __init__(self, seed, features, size):
        self.rng, self.features = np.random.default_rng(seed), features
        self.costs, self.kinds, self.bounds, self.planted, self.rows, self.squares = {}, {}, {}, {}, [], {}
        kinds = ["binary", *(each for each in ("integer", "real", "spin", "semi") if each in features)]
        self.base = [self.variable(self.rng.choice(kinds) if place > 1 else "binary") for place in range(size)]

    def has(self, feature, chance=0.5):
        return feature in self.features and self.rng.random() < chance

    def number(self, reach=4):
        whole = int(self.rng.integers(1, reach + 1) * self.rng.choice([-1, 1]))
        return whole / 2 if self.rng.random() < 0.1 else whole

    def variable(self, kind):
        low, whole = int(self.rng.integers(-2, 2)), "real" not in self.features
        code, bounds = {
            "binary": (1, (0, 1)),
            "integer": (1, (low, low + int(self.rng.integers(1, 4)))),
            "real": (0, (low, None if self.has("endless") else low + 3.5)),
            "spin": (4, (-1, 1)),
            "semi": (2 + whole, (2, 4) if low else (-3, -2)),
        }[kind]
        name = self.add(self.number() * (self.rng.random() < 0.8), code, bounds)
        self.planted[name] = self.rng.choice([bounds[0], bounds[1] or 0])
        return name

    def add(self, cost, kind, bounds):
        name = f"x{len(self.costs)}"
        self.costs[name], self.kinds[name], self.bounds[name] = cost, kind, bounds
        return name

    def helper(self, cost, low=0, high=5):
        """A variable that stands for something else."""
        real = self.has("real", 0.7)
        low = None if low and self.has("endless") else low
        return self.add(cost, int(not real), (low, None if self.has("endless") else high))

    def some(self, least=1, most=4):
        return self.rng.permutation(self.base)[: self.rng.integers(least, most + 1)].tolist()

    def terms(self):
        unit = self.rng.random() < 0.5
        terms = {name: self.number(1 if unit else 4) for name in self.some()}
        return terms, sum(value * self.planted[name] for name, value in terms.items())

    def pairs(self, count):
        return {tuple(self.rng.choice(self.base, 2).tolist()): self.number() for _ in range(count)}

    def sides(self, level):
        low, high = level - self.rng.integers(0, 3), level + self.rng.integers(0, 3)
        return [(low, np.inf), (-np.inf, high), (low, high), (level, level)][self.rng.integers(4)]

    def row(self):
        (terms, level), options = self.terms(), {}
        if self.has("products"):
            options["Q"] = self.pairs(self.rng.integers(1, 3))
            level += sum(
                value * self.planted[one] * self.planted[other] for (one, other), value in options["Q"].items()
            )
        if self.has("soft"):
            options |= {"weight": abs(self.number()), "penalty": "squared" if self.has("squared") else "linear"}
        if self.has("indicator"):
            options["when"] = self.base[self.rng.integers(2)], int(self.rng.integers(2))
        if self.rng.random() < (0.6 if options.keys() - {"Q"} else 0.1):
            level += self.number()
        self.rows.append(Constraint(terms, *self.sides(level), **options))

    def slack(self):
        terms, level = self.terms()
        for sign in self.rng.permutation([-1, 1])[: self.rng.integers(1, 3)]:
            name = self.helper(int(self.rng.integers(0, 4)), self.rng.choice([0, 0, -1]), self.rng.choice([1, 2, 4]))
            terms[name] = sign * self.rng.choice([1, 1, 2])
            if self.has("squared"):
                self.squares[name, name], self.costs[name] = abs(self.number()), self.rng.choice([0, 0, -2])
        self.rows.append(Constraint(terms, *self.sides(level + self.number(2))))

    def absolute(self):
        (terms, level), name = self.terms(), self.helper(abs(self.number()), self.rng.choice([0, -1]))
        for sign in -1, 1:
            signed = {key: sign * value for key, value in terms.items()}
            self.rows.append(Constraint(signed | {name: 1}, sign * level + self.rng.integers(-1, 2)))

    def maximum(self):
        name, sign = self.helper(0, -2, 4), self.rng.choice([-1, 1])
        self.costs[name] = sign * self.rng.integers(0, 4)
        for terms, level in (self.terms() for _ in range(3)):
            self.rows.append(Constraint(terms | {name: sign}, level))

    def gate(self):
        name, (one, other) = self.add(self.number(), int(not self.has("real")), (0, 1)), self.base[:2]
        conjunction = [({one: -1}, -np.inf, 0), ({other: -1}, -np.inf, 0), ({one: -1, other: -1}, -1, np.inf)]
        disjunction = [({one: -1}, 0, np.inf), ({other: -1}, 0, np.inf), ({one: -1, other: -1}, -np.inf, 0)]
        for terms, low, high in conjunction if self.rng.random() < 0.5 else disjunction:
            if self.rng.random() < 0.8:
                self.rows.append(Constraint(terms | {name: 1}, low, high))

    def defined(self):
        (terms, level), name = self.terms(), self.helper(self.number(), -2, 2)
        self.rows.append(Constraint(terms | {name: self.number(2)}, level, level))
        self.planted[name] = 0
        self.base.append(name)
        self.row()

    def objective(self):
        terms, level = self.terms()
        name = self.helper(abs(self.number()), -4, 4)
        self.rows.append(Constraint(terms | {name: 1}, level, level if self.rng.random() < 0.5 else np.inf))

    def repeated(self):
        terms, level = self.terms()
        for factor in 1, self.number(2):
            scaled = {name: factor * value for name, value in terms.items()}
            weight = abs(self.number()) if self.rng.random() < 0.3 else None
            self.rows.append(Constraint(scaled, *self.sides(factor * level), weight=weight))

    def one_hot(self):
        names, factor = [name for name in self.base if self.bounds[name] == (0, 1)], self.number()
        level = factor * sum(self.planted[name] for name in names)
        self.rows.append(Constraint(dict.fromkeys(names, factor), level, level))


def random_model(seed, features=(), size=5):
    """With about `size` variables, named x0, x1 and so on in a shuffled order."""
    builder = _Builder(seed, set(features), size)
    rng, idioms = builder.rng, [each for each in IDIOMS if each in features]
    for _ in range(rng.integers(1 if idioms else 2, size)):
        builder.row()
    for idiom in rng.choice(idioms, 2) if idioms else ():
        getattr(builder, idiom)()
    if builder.has("sos", 0.8):
        builder.rows.append(Sos(builder.some(2), int(rng.integers(1, 3))))
    Q = builder.squares | (builder.pairs(3) if builder.has("quadratic", 0.8) else {})
    sign = rng.choice([-1, 1])
    return Model(
        {name: sign * cost for name, cost in builder.costs.items()},
        Q={pair: sign * value for pair, value in Q.items()} or None,
        integrality=builder.kinds,
        bounds=builder.bounds,
        constraints=[builder.rows[place] for place in rng.permutation(len(builder.rows))],
        maximize=bool(sign < 0),
        offset=builder.number(),
        labels=rng.permutation(list(builder.costs)).tolist(),
    )


def judged(model, solutions):
    """For a solution, or one in each row: whether it is feasible, and its value."""
    x, rows = np.asarray(solutions, float), model.constraints
    sums = np.concatenate([x, x[..., rows.pairs[:, 0]] * x[..., rows.pairs[:, 1]]], -1) @ rows.matrix.toarray().T
    excess = np.abs(sums - np.clip(sums, rows.low, rows.high))
    excess *= (rows.indicators < 0) | (x[..., rows.indicators] == rows.triggers)
    hard, kinds = np.isinf(rows.weights), model.integrality
    within = ((x >= model.low) & (x <= model.high)) | (np.isin(kinds, (2, 3)) & (x == 0))
    within &= (np.isin(kinds, (0, 2)) | (x % 1 == 0)) & ((kinds != 4) | (x != 0))
    feasible = (excess[..., hard] <= 1e-6).all(-1) & within.all(-1)
    for _, members, width in model.sets:
        used = np.abs(x[..., members]) > 1e-6
        for one, other in zip(*np.triu_indices(len(members), width), strict=True):
            feasible &= ~(used[..., one] & used[..., other])
    penalties = excess[..., ~hard] ** (1 + rows.squared[~hard]) @ rows.weights[~hard]
    objective = x @ model.linear + (x @ model.quadratic.toarray() * x).sum(-1) + model.offset
    return feasible, objective + (-penalties if model.maximize else penalties)


def feasible_solutions(model):
    """Of a model of integers: every one, a row each and the best first, and their values."""
    domains = [
        [-1, 1] if kind == 4 else sorted({*range(int(low), int(high) + 1), *([0] if kind == 3 else [])})
        for kind, low, high in zip(model.integrality, model.low, model.high, strict=True)
    ]
    states = np.array(list(itertools.product(*domains)))
    feasible, values = judged(model, states)
    order = np.argsort(-values[feasible] if model.maximize else values[feasible], kind="stable")
    return states[feasible][order], values[feasible][order]


def optimum(model):
    """The best value: `None` if there is no feasible solution, and infinite if there is no limit."""
    if model.integer.all() and np.isfinite([model.low, model.high]).all():
        values = feasible_solutions(model)[1]
        return float(values[0]) if len(values) else None
    return _by_highs(model)


def _by_highs(model):
    rows, size, sign = model.constraints, model.size, -1 if model.maximize else 1
    semi = np.isin(model.integrality, (2, 3))
    low, high = (
        np.where(semi, np.minimum(model.low, 0), model.low),
        np.where(semi, np.maximum(model.high, 0), model.high),
    )
    columns = list(zip(sign * model.linear, low, high, model.integer, strict=True))
    lines = []

    def column(cost, most, whole):
        columns.append((cost, 0, most, whole))
        return len(columns) - 1

    for row, dense in enumerate(rows.matrix.toarray()):
        for side, limit in (1, rows.high[row]), (-1, -rows.low[row]):
            terms = [*enumerate(side * dense[:size])]
            if np.isfinite(rows.weights[row]):
                terms.append((column(rows.weights[row], np.inf, False), -1))
            if rows.indicators[row] >= 0:
                terms.append((rows.indicators[row], _BIG if rows.triggers[row] else -_BIG))
                limit += _BIG * rows.triggers[row]
            lines.append((terms, limit))
    for place in np.flatnonzero(semi):
        on = column(0, 1, True)
        lines += [([(place, 1), (on, -model.high[place])], 0), ([(place, -1), (on, model.low[place])], 0)]
    for _, members, width in model.sets:
        used = [column(0, 1, True) for _ in members]
        lines += [([(each, side), (on, -10)], 0) for each, on in zip(members, used, strict=True) for side in (1, -1)]
        lines += [([(used[a], 1), (used[b], 1)], 1) for a, b in zip(*np.triu_indices(len(used), width), strict=True)]
    matrix = np.zeros((len(lines), len(columns)))
    for row, (terms, _) in enumerate(lines):
        for place, value in terms:
            matrix[row, place] += value
    costs, low, high, whole = map(np.array, zip(*columns, strict=True))

    def solved(costs, reach):
        limits = LinearConstraint(matrix, ub=[limit for _, limit in lines])
        bounds = np.maximum(low, -reach), np.minimum(high, reach)
        options = {"mip_rel_gap": 0, "presolve": False}
        return milp(costs, integrality=whole, bounds=bounds, constraints=limits, options=options).fun

    if (best := solved(costs, _BIG)) is None:
        return None
    if not np.isfinite([model.low, model.high]).all() and solved(costs, 2 * _BIG) < best - 1:
        return -sign * np.inf
    return sign * best + model.offset
