"""Colourings, independent sets and cliques of a graph that is kept as a graph."""
