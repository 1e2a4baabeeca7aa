"""How long the first solve of a compiled cost takes, once the user's own function has been compiled."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import benchmark, spread

SCRIPT = """
import time, numba, numpy as np, lehr
space, cost = lehr.{space}, numba.njit(lambda x: abs(x[0] - x[1]) + x[2])
cost(np.zeros(30, space.dtype))
began = time.perf_counter()
lehr.solve(lehr.Problem(cost, space), method={method!r}, steps=1000)
print(time.perf_counter() - began)
"""


@benchmark(cores=1)
def first_run(settings):
    for space in "Bits(30)", "Permutation(30)", "Integers(0, 9, 30)", "Reals(0, 1, 30)":
        row = {"space": f"`{space}`"}
        for method in "auto", "anneal", "tempering", "genetic":
            times = [_twice(SCRIPT.format(space=space, method=method)) for _ in settings.seeds]
            row[method] = " / ".join(spread(column).partition(" ")[0] for column in zip(*times, strict=True))
        yield row


def _twice(script):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(2)]
