"""What must hold of the stored checkpoints of `solve`, whatever the family."""

from functools import partial

import numpy as np
import pytest

import lehr
from tests.checkpoints.storing import Run, opened


def solving(problem, method, steps, share=0.5, **options):
    options = {"problem": problem, "method": method, "steps": steps, "runs": 2, "seed": 0} | options
    return Run(partial(lehr.solve, **options), share=share)


def no_worse(run, value, recorded):
    sign = -1 if run.call.keywords["problem"].maximize else 1
    return sign * value <= sign * recorded + 1e-9 * abs(recorded)


def check_midway(run, file, folder):
    path, record = opened(file, folder)
    assert record["stop"] == "interrupted"
    seen = []
    result = run.call(checkpoint=path, callback=seen.append)
    assert seen[0].seconds >= record["clock"]
    assert seen[0].evaluations >= record["evaluations"]
    assert result.stop != "interrupted"
    assert no_worse(run, result.value, record["value"])
    assert all(no_worse(run, *pair) for pair in zip(result.top_values, record["top_values"], strict=False))
    assert len(result.top_values) >= len(record["top_values"])
    assert run.call(checkpoint=path, callback=pytest.fail).value == result.value


def check_finished(run, file, folder):
    path, record = opened(file, folder)
    result = run.call(checkpoint=path)
    assert (result.stop, result.seed, result.feasible) == (record["stop"], record["seed"], record["feasible"])
    assert result.seconds >= min(record["clock"], record["seconds"])
    assert result.evaluations >= record["evaluations"] * 0.9
    assert result.values == pytest.approx(record["values"])
    # Format 1 was saved before the closing descent, which is now made again.
    assert no_worse(run, result.value, record["value"])
    assert all(no_worse(run, *pair) for pair in zip(result.top_values, record["top_values"], strict=True))
    if result.value == record["value"] and isinstance(result.solution, np.ndarray):
        assert result.solution.tolist() == record["solution"]
