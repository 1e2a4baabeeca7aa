"""Compilation with Numba: the decorators, SIMD vectors, and callbacks from kernels into users' code."""
