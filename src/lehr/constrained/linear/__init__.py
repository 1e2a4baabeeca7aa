"""The heuristics that hand linear sub-problems to HiGHS, through SciPy."""
