"""Genetic programming. A formula is flat: the codes of its nodes in postfix order, and a value for each constant."""
