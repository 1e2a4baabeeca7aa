"""Random small models, and the modelling libraries' own files of them.

`python lp_writers.py WRITER FOLDER SEEDS` writes in a process of its own, as OR-Tools and highspy clash in one. The
files under pulp/ are seed 3 of the writer `pulp`, from PuLP 3.3.2 and 4.4.0.
"""

import itertools
import random
import sys
from fractions import Fraction
from pathlib import Path


class Model:
    """Rows are in sixths, sevenths or the like, and some state meets each one's bound exactly."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.maximize = bool(seed % 2)
        self.names = ["name", "x[0]", "x[1,a]", "n"] if seed % 3 else ["a", "b", "c", "d"]
        self.bounds = [rng.choice([(0, 1), (0, 1), (0, 4), (-2, 3), (-3, -1), (1, 2)]) for _ in self.names]
        self.costs = [rng.choice([-1, 1]) * rng.randint(1, 9) for _ in self.names]
        tight = [rng.randint(*bounds) for bounds in self.bounds]
        self.rows = []
        for sense in "<=", ">=", rng.choice(["<=", "=="]):
            unit = Fraction(rng.choice([1, 1, 100]), rng.choice([1, 3, 6, 7]))
            weights = [rng.choice([-2, 1, 1, 2, 5]) * unit for _ in self.names]
            self.rows.append((weights, sense, dot(weights, tight)))

    def states(self):
        return itertools.product(*(range(low, high + 1) for low, high in self.bounds))

    def allows(self, state):
        return all(compare(dot(weights, state), sense, bound) for weights, sense, bound in self.rows)

    def constraints(self, variables):
        return [compare(dot(map(float, row), variables), sense, float(bound)) for row, sense, bound in self.rows]


def dot(weights, values):
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


def compare(total, sense, bound):
    return total <= bound if sense == "<=" else total >= bound if sense == ">=" else total == bound


def pulp(model, stem):
    import pulp

    problem = pulp.LpProblem("model", pulp.LpMaximize if model.maximize else pulp.LpMinimize)
    x = [problem.add_variable(name, *bounds, "Integer") for name, bounds in zip(model.names, model.bounds, strict=True)]
    problem += dot(model.costs, x)
    for constraint in model.constraints(x):
        problem += constraint
    problem.writeLP(f"{stem}.lp")
    problem.writeMPS(f"{stem}.mps")
    problem.writeMPS(f"{stem}.objsense.mps", with_objsense=True)


def pyomo(model, stem):
    import pyomo.environ as pyo

    problem = pyo.ConcreteModel()
    problem.x = pyo.Var(range(len(model.names)), domain=pyo.Integers, bounds=lambda _, i: model.bounds[i])
    x = list(problem.x.values())
    problem.cost = pyo.Objective(expr=dot(model.costs, x), sense=pyo.maximize if model.maximize else pyo.minimize)
    problem.rows = pyo.ConstraintList()
    for constraint in model.constraints(x):
        problem.rows.add(constraint)
    for suffix in "lp", "mps":
        problem.write(f"{stem}.{suffix}", io_options={"symbolic_solver_labels": True})


def ortools(model, stem):
    from ortools.linear_solver import pywraplp

    solver = pywraplp.Solver.CreateSolver("SAT")
    x = [solver.IntVar(*bounds, name) for name, bounds in zip(model.names, model.bounds, strict=True)]
    (solver.Maximize if model.maximize else solver.Minimize)(dot(model.costs, x))
    for constraint in model.constraints(x):
        solver.Add(constraint)
    Path(f"{stem}.lp").write_text(solver.ExportModelAsLpFormat(False))
    Path(f"{stem}.mps").write_text(solver.ExportModelAsMpsFormat(False, False))


def dimod(model, stem):
    import dimod

    x = [dimod.Integer(f"x{i}", lower_bound=low, upper_bound=high) for i, (low, high) in enumerate(model.bounds)]
    cqm = dimod.CQM()
    cqm.set_objective(dot(model.costs, x) * (-1 if model.maximize else 1))
    for row, constraint in enumerate(model.constraints(x)):
        cqm.add_constraint(constraint, f"row{row}")
    Path(f"{stem}.lp").write_text(dimod.lp.dumps(cqm))


def highs(model, stem):
    import highspy

    solver = highspy.Highs()
    solver.silent()
    x = [solver.addIntegral(*bounds, name=f"x{i}") for i, bounds in enumerate(model.bounds)]
    solver.setObjective(
        dot(model.costs, x), highspy.ObjSense.kMaximize if model.maximize else highspy.ObjSense.kMinimize
    )
    for constraint in model.constraints(x):
        solver.addConstr(constraint)
    for suffix in "lp", "mps":
        solver.writeModel(f"{stem}.{suffix}")


if __name__ == "__main__":
    writer, folder, seeds = sys.argv[1:]
    for seed in range(int(seeds)):
        globals()[writer](Model(seed), Path(folder, str(seed)))
