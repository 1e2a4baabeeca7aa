"""A `Qubo` with linear constraints: running sums, weights that adapt, and moves that keep its structure."""
