"""The studies of two sets of lecture notes, run with Lehr, with its figures beside the printed ones.

    python -m examples.textbook_studies [WORD ...]

The notes are "Stochastic Methods" and "Summary of Monte Carlo Sampling". You do not need them: each study says what it
is. Words pick the studies whose names hold them. It needs the extras `dimod` and `sklearn`.

Left out are the printed figures that only describe the notes' own code: the divergence part of the way through a
fixed-step descent, the means and the eigenvector near the critical temperature, the variance of initial fields, and the
rounds of the search for a first temperature. The first notes break off before their results in genetic programming. For
the drawing that ends the second notes' tours, see knot_art.py.
"""

from . import annealing, evolution, learning, monte_carlo

STUDIES = {
    "Stochastic Methods": [*annealing.STUDIES, *learning.STUDIES, *evolution.STUDIES],
    "Summary of Monte Carlo Sampling": monte_carlo.STUDIES,
}
