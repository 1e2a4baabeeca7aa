"""`lehr.solve` as a dimod sampler."""

import warnings
from typing import Any

import dimod

from lehr.base.options import positive_number
from lehr.dimod.samples import given_states, given_values, integer, keywords, ordered_labels, sample_set
from lehr.run.budget import now
from lehr.run.calls import CheckpointPath
from lehr.run.families import Solvable

_LEAST_SECONDS = 1e-6


class LehrSampler(dimod.Sampler):  # type: ignore[misc]
    """Searches for a model's lowest energies with Lehr's "auto" method. Its rows are not Boltzmann samples.

    Attributes:
        parameters: The keywords that `sample` and `sample_cqm` take, in dimod's form.
        properties: Empty.

    >>> LehrSampler().sample_qubo({("a", "a"): -1, ("a", "b"): 3, ("b", "b"): -2}).first.energy.item()
    -2.0
    """

    parameters: dict[str, list[str]] = {}  # noqa: RUF012  # dimod wants them on the class; each sampler has its own.
    properties: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self) -> None:
        self.parameters = {name: [] for name in keywords(LehrSampler.sample)}
        self.properties = {}

    def sample(
        self,
        bqm: Any,
        time_limit: float | None = None,
        *,
        num_reads: int | None = None,
        target: float | None = None,
        initial_states: Any = None,
        seed: int | None = None,
        threads: int | None = None,
        label: str | None = None,
        checkpoint: CheckpointPath = None,
        executor: Any = None,
        **unknown: Any,
    ) -> Any:
        """Minimise a `dimod.BinaryQuadraticModel`.

        Args:
            bqm: The model.
            time_limit: Seconds for the call, less compilation. By default the work is chosen from the model's size.
            num_reads: Return up to this many of the best distinct states that were found; one by default.
            target: Stop at this energy or a lower one.
            initial_states: States to start from, as anything that `dimod.as_samples` takes.
            seed: Without `time_limit`, a seed gives one result whatever the threads.
            threads: How many threads to use; by default, one for each core.
            label: As on Leap, it comes back as the "problem_label" of `info`.
            checkpoint: A file in which the search is saved, and from which the same call resumes.
            executor: A `concurrent.futures.Executor`, a Dask client or the module `ray`, to spread the runs over.
            **unknown: Ignored with a warning, as dimod's interface requires.

        Returns:
            A `dimod.SampleSet`, lowest energy first. Its `info` has the "method", "seconds", "seed" and "stop" of
            `lehr.Result`. Ctrl-C returns the best so far, with "stop" as "interrupted".
        """
        # Scripts that only anneal should not wait for every other method to load.
        from lehr.formats.bqm import as_problem

        began = now()
        self.remove_unknown_kwargs(**unknown)
        labels = ordered_labels(bqm)
        problem, start = as_problem(bqm, labels), given_states(initial_states, labels)
        low, high = problem.domain
        given = low + (high - low) * start if len(start) else None
        options = {"target": target, "start": given, "seed": seed, "threads": threads, "executor": executor}
        states, info = _search(problem, began, time_limit, num_reads, label, checkpoint, options)
        return sample_set(bqm, labels, states > 0, info)

    def sample_cqm(
        self,
        cqm: Any,
        time_limit: float | None = None,
        *,
        num_reads: int | None = None,
        target: float | None = None,
        initial_states: Any = None,
        seed: int | None = None,
        threads: int | None = None,
        label: str | None = None,
        checkpoint: CheckpointPath = None,
        executor: Any = None,
        **unknown: Any,
    ) -> Any:
        """Minimise a `dimod.ConstrainedQuadraticModel` with linear constraints on bits, spins and bounded integers.

        Args:
            cqm: The model.
            time_limit: Seconds for the call, less compilation. By default the work is chosen from the model's size.
            num_reads: Return up to this many of the best distinct feasible states that were found; one by default.
            target: Stop at this energy or a lower one.
            initial_states: States to start from, as anything that `dimod.as_samples` takes.
            seed: Without `time_limit`, a seed gives one result whatever the threads.
            threads: How many threads to use; by default, one for each core.
            label: As on Leap, it comes back as the "problem_label" of `info`.
            checkpoint: A file in which the search is saved, and from which the same call resumes.
            executor: A `concurrent.futures.Executor`, a Dask client or the module `ray`, to spread the runs over.
            **unknown: Ignored with a warning, as dimod's interface requires.

        Returns:
            A `dimod.SampleSet` of feasible rows, lowest energy first, with `is_feasible` and `is_satisfied`. If none
            was found, a warning names the broken constraints, and the only row is the state that came nearest.
        """
        from lehr.binary.constraints import listed
        from lehr.dimod.cqm import as_problem, cqm_sample_set, violations

        began = now()
        self.remove_unknown_kwargs(**unknown)
        problem = as_problem(cqm, numbered=checkpoint is not None)
        rows = given_values(initial_states, problem.labels).tolist()
        given = [dict(zip(problem.labels, row, strict=True)) for row in rows] or None
        options = {"target": target, "start": given, "seed": seed, "threads": threads, "executor": executor}
        states, info = _search(problem, began, time_limit, num_reads, label, checkpoint, options)
        if violated := violations(cqm, problem, states[0]):
            warnings.warn(
                f"no feasible solution was found; in the only row, constraint {listed(violated)}", stacklevel=2
            )
        return cqm_sample_set(cqm, problem, states, info)


def _search(
    problem: Solvable,
    began: float,
    time_limit: float | None,
    num_reads: int | None,
    label: str | None,
    checkpoint: CheckpointPath,
    options: dict[str, Any],
) -> tuple[Any, dict[str, Any]]:
    """The best states, a row each, and the `info` of their sample set."""
    from lehr.solving import MAX_TOP, solve

    reads = 1 if num_reads is None else integer("num_reads", num_reads, 1, MAX_TOP)
    seconds, converting = None if time_limit is None else positive_number("time_limit", time_limit), now() - began
    # A checkpoint knows its call by the limit, which must therefore be the same in every process.
    if seconds is not None and checkpoint is None:
        seconds = max(seconds - converting, _LEAST_SECONDS)
    top = reads if reads > 1 else None
    result = solve(problem, seconds=seconds, top=top, progress=False, checkpoint=checkpoint, **options)
    info = {"method": result.method, "seconds": converting + result.seconds, "seed": result.seed, "stop": result.stop}
    if label is not None:
        info["problem_label"] = label
    return result.top_solutions if len(result.top_solutions) else result.solution[None], info
