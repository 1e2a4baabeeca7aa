"""Solve a Max-Cut problem and an Ising spin glass, and draw both solutions. This makes the README's picture.

Run it in any folder: it writes max-cut.png. It needs the `plot` extra.
"""

import itertools

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial import Delaunay
from scipy.stats import qmc

import lehr

WIDTH, HEIGHT = 20, 14


def draw(axes, points, edges, side, satisfied):
    axes.add_collection(LineCollection(points[edges[satisfied]], colors="0.7", linewidths=0.8))
    axes.add_collection(LineCollection(points[edges[~satisfied]], colors="#d62728", linewidths=1.8))
    axes.scatter(*points.T, 30, np.where(side, "#17406b", "white"), edgecolors="#17406b", zorder=3)
    axes.set_aspect("equal")
    axes.set_axis_off()


def max_cut(axes):
    points = (WIDTH - 1) * qmc.PoissonDisk(2, radius=0.063, seed=0).fill_space()
    points = points[points[:, 1] < HEIGHT - 1]
    pairs = {pair for triangle in Delaunay(points).simplices for pair in itertools.combinations(sorted(triangle), 2)}
    edges = np.array([(u, v) for u, v in sorted(pairs) if np.linalg.norm(points[u] - points[v]) < 3])
    result = lehr.solve(lehr.MaxCut(dict.fromkeys(map(tuple, edges.tolist()), 1)), seed=0)
    side = result.solution
    draw(axes, points, edges, side, side[edges[:, 0]] != side[edges[:, 1]])
    axes.set_title(f"Max-Cut: {result.value} of {len(edges)} edges cut, the rest in red", fontsize=11)


def spin_glass(axes):
    points = np.array(list(np.ndindex(WIDTH, HEIGHT)))
    edges = np.argwhere(np.triu(abs(points[:, None] - points).sum(axis=2) == 1))
    couplings = np.random.default_rng(0).choice([-1, 1], len(edges))
    result = lehr.solve(lehr.Ising(dict(zip(map(tuple, edges.tolist()), couplings, strict=True))), seed=0)
    spins = result.solution
    draw(axes, points, edges, spins > 0, couplings * spins[edges[:, 0]] * spins[edges[:, 1]] < 0)
    axes.set_title(f"±J spin glass: energy −{-result.value}, unsatisfied bonds in red", fontsize=11)


if __name__ == "__main__":
    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    max_cut(left)
    spin_glass(right)
    figure.savefig("max-cut.png", dpi=130)
