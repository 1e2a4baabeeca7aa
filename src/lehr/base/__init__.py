"""Errors, checks of options, and atomic files. Nothing here loads NumPy or Numba."""
