"""Models evolved from data: subsets of features, and formulas."""
