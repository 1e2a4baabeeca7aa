"""Random small models with products, indicators, sets and every kind of variable, and libraries' own files of them.

`python model_writers.py WRITER FOLDER SEEDS` writes in a process of its own, as solvers' libraries may clash in one.
"""

import itertools
import random
import sys
from pathlib import Path

KINDS = {
    "binary": ((0, 1), [0, 1]),
    "integer": ((-1, 2), [-1, 0, 1, 2]),
    "endless": ((0, None), [0, 1, 3]),
    "real": ((-1, 1.5), [-1, 0, 1.5]),
    "semi-real": ((1.5, 3), [0, 1.5, 3]),
    "semi-integer": ((2, 3), [0, 2, 3]),
    "spin": ((-1, 1), [-1, 1]),
}
PLAIN = ["binary", "integer", "endless", "real"]
FEATURES = {
    "pulp": {"sets"},
    "pyomo": {"products", "sets"},
    "scip": {"products", "sets", "indicators", "linear objective"},
    "gurobi": {"products", "sets", "indicators", "semi-real", "semi-integer"},
    "docplex": {"products", "sets", "indicators", "semi-real", "semi-integer"},
    "dimod": {"products", "soft", "spin"},
}


class Model:
    """Variable 0 is binary, and is every indicator. A polynomial maps tuples of variables to coefficients."""

    def __init__(self, seed, writer):
        rng, features = random.Random(seed), FEATURES[writer]
        self.kinds = ["binary", *rng.sample([kind for kind in KINDS if kind in PLAIN or kind in features], 4)]
        self.names, self.bounds = [f"x{i}" for i in range(5)], [KINDS[kind][0] for kind in self.kinds]
        self.maximize = bool(seed % 2) and writer != "dimod"
        factors = [i for i, kind in enumerate(self.kinds) if writer != "dimod" or kind != "real"]

        def polynomial(linear, products):
            terms = [(i,) for i in rng.sample(range(5), linear)]
            terms += [tuple(rng.choices(factors, k=2)) for _ in range(products * ("products" in features))]
            return {term: rng.choice([-3, -1, 0.5, 1, 2]) for term in terms}

        self.objective = polynomial(5, 3 * ("linear objective" not in features)) | {(): 7 * (writer != "pulp")}
        self.rows = []
        for linear, products in (3, 0), (2, 0), (2, 2), (int("products" not in features), 2):
            when = rng.randint(0, 1) if linear == 2 and not products and "indicators" in features else None
            weight = rng.choice([None, 2.5]) if "soft" in features else None
            self.rows.append((polynomial(linear, products), rng.choice("<<>>="), rng.randint(-1, 2), when, weight))
        self.sets = [(kind, rng.sample(range(5), 3)) for kind in (1, 2) if "sets" in features]

    def states(self):
        return itertools.product(*(KINDS[kind][1] for kind in self.kinds))

    def misses(self, state):
        """How far each row that applies is broken, with its weight."""
        for terms, sense, bound, when, weight in self.rows:
            over = total(terms, state) - bound
            if when in (None, state[0]):
                yield max(over * (sense != ">"), -over * (sense != "<")), weight

    def broken(self, state):
        """The number of hard rows and sets."""
        used = [([place for place, i in enumerate(members) if state[i]], kind) for kind, members in self.sets]
        wide = sum(bool(places) and places[-1] - places[0] >= kind for places, kind in used)
        return wide + sum(miss > 0 and weight is None for miss, weight in self.misses(state))

    def value(self, state):
        return total(self.objective, state) + sum(miss * (weight or 0) for miss, weight in self.misses(state))

    def constraints(self, x):
        for terms, sense, bound, when, weight in self.rows:
            left = total(terms, x)
            yield left <= bound if sense == "<" else left >= bound if sense == ">" else left == bound, when, weight


def total(polynomial, x):
    terms = (c if not at else c * x[at[0]] if len(at) == 1 else c * x[at[0]] * x[at[1]] for at, c in polynomial.items())
    return sum(terms)


def pulp(model, stem):
    import pulp

    problem = pulp.LpProblem("model", pulp.LpMaximize if model.maximize else pulp.LpMinimize)
    kinds = ["Continuous" if kind == "real" else "Integer" for kind in model.kinds]
    x = [problem.add_variable(model.names[i], *model.bounds[i], kind) for i, kind in enumerate(kinds)]
    problem += total(model.objective, x)
    for constraint, *_ in model.constraints(x):
        problem += constraint
    for kind, members in model.sets:
        (problem.sos1 if kind == 1 else problem.sos2)["set"] = {x[i]: place for place, i in enumerate(members)}
    problem.writeLP(f"{stem}.lp")


def pyomo(model, stem):
    import pyomo.environ as pyo

    problem = pyo.ConcreteModel()
    domains = [pyo.Reals if kind == "real" else pyo.Integers for kind in model.kinds]
    x = [pyo.Var(domain=domain, bounds=bounds) for domain, bounds in zip(domains, model.bounds, strict=True)]
    for name, variable in zip(model.names, x, strict=True):
        problem.add_component(name, variable)
    problem.cost = pyo.Objective(expr=total(model.objective, x), sense=pyo.maximize if model.maximize else pyo.minimize)
    problem.rows = pyo.ConstraintList()
    for constraint, *_ in model.constraints(x):
        problem.rows.add(constraint)
    for kind, members in model.sets:
        listed = [x[i] for i in members], [1, 2, 3]
        problem.add_component(f"set{kind}", pyo.SOSConstraint(rule=lambda _, listed=listed: listed, sos=kind))
    for suffix in "lp", "mps":
        problem.write(f"{stem}.{suffix}", io_options={"symbolic_solver_labels": True})


def scip(model, stem):
    import pyscipopt

    problem = pyscipopt.Model()
    kinds = [{"real": "C", "binary": "B"}.get(kind, "I") for kind in model.kinds]
    x = [problem.addVar(model.names[i], kind, *model.bounds[i]) for i, kind in enumerate(kinds)]
    problem.setObjective(total(model.objective, x), "maximize" if model.maximize else "minimize")
    for constraint, when, _ in model.constraints(x):
        if when is None:
            problem.addCons(constraint, f"row{problem.getNConss()}")
        else:
            # SCIP takes only one side at a time.
            for sign, bound in (1, constraint._rhs), (-1, constraint._lhs):
                if bound is not None:
                    side = sign * constraint.expr <= sign * bound
                    problem.addConsIndicator(side, x[0], activeone=bool(when), name=f"if{problem.getNConss()}")
    for kind, members in model.sets:
        (problem.addConsSOS1 if kind == 1 else problem.addConsSOS2)([x[i] for i in members], [1, 2, 3], f"s{kind}")
    for suffix in "lp", "mps":
        problem.writeProblem(f"{stem}.{suffix}")


def gurobi(model, stem):
    import gurobipy

    problem = gurobipy.Model()
    kinds = [{"real": "C", "binary": "B", "semi-real": "S", "semi-integer": "N"}.get(kind, "I") for kind in model.kinds]
    bounds = [(low, float("inf") if high is None else high) for low, high in model.bounds]
    x = [problem.addVar(*bounds[i], vtype=kind, name=model.names[i]) for i, kind in enumerate(kinds)]
    problem.setObjective(total(model.objective, x), -1 if model.maximize else 1)
    for constraint, when, _ in model.constraints(x):
        problem.addConstr(constraint if when is None else (x[0] == when) >> constraint)
    for kind, members in model.sets:
        problem.addSOS(kind, [x[i] for i in members[::-1]], [3, 2, 1])
    for suffix in "lp", "mps":
        problem.write(f"{stem}.{suffix}")


def docplex(model, stem):
    from docplex.mp.model import Model

    problem = Model()
    makers = {"real": problem.continuous_var, "semi-real": problem.semicontinuous_var}
    makers |= {"semi-integer": problem.semiinteger_var, "binary": lambda *given: problem.binary_var(given[-1])}
    x = [makers.get(kind, problem.integer_var)(*model.bounds[i], model.names[i]) for i, kind in enumerate(model.kinds)]
    problem.set_objective("max" if model.maximize else "min", total(model.objective, x))
    for constraint, when, _ in model.constraints(x):
        problem.add(constraint if when is None else problem.indicator_constraint(x[0], constraint, when))
    for kind, members in model.sets:
        problem.add_sos([x[i] for i in members], kind)
    problem.export_as_lp(f"{stem}.lp")
    problem.get_cplex().write(f"{stem}.cplex.lp")
    # CPLEX writes a maximisation as another problem, which is to be minimised.
    if not model.maximize:
        problem.export_as_mps(f"{stem}.mps")


def dimod(model, stem):
    import dimod

    def variable(name, kind, bounds):
        if kind in ("binary", "spin"):
            return (dimod.Binary if kind == "binary" else dimod.Spin)(name)
        return (dimod.Real if kind == "real" else dimod.Integer)(name, lower_bound=bounds[0], upper_bound=bounds[1])

    x, cqm = list(map(variable, model.names, model.kinds, model.bounds)), dimod.CQM()
    cqm.set_objective(total(model.objective, x))
    for row, (constraint, _, weight) in enumerate(model.constraints(x)):
        cqm.add_constraint(constraint, f"row{row}", weight=weight)
    Path(f"{stem}.cqm").write_bytes(cqm.to_file(compress=model.kinds[1] in PLAIN[:2]).read())
    if not cqm.num_soft_constraints() and "spin" not in model.kinds:
        Path(f"{stem}.lp").write_text(dimod.lp.dumps(cqm))


if __name__ == "__main__":
    writer, folder, seeds = sys.argv[1:]
    for seed in range(int(seeds)):
        globals()[writer](Model(seed, writer), Path(folder, str(seed)))
