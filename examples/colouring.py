"""An exam timetable in the fewest slots. Two exams that share a student are joined, and a slot is a colour."""

import itertools

import networkx as nx
import numpy as np

import lehr

EXAMS, STUDENTS = 120, 400
rng = np.random.default_rng(0)
graph = nx.Graph()
for _ in range(STUDENTS):
    graph.add_edges_from(itertools.combinations(rng.choice(EXAMS, 4, replace=False).tolist(), 2))

result = lehr.solve(lehr.GraphProblem(graph, "colouring"))

slot = result.as_dict()
slots = len({slot[exam] for exam in graph})
clashes = sum(slot[one] == slot[other] for one, other in graph.edges)
greedy = len(set(nx.greedy_color(graph, "DSATUR").values()))
print(f"{slots} slots with {clashes} clashes, after {result.seconds:.2f} s; a greedy colouring needs {greedy}")
