"""`lehr.solve` as a dimod sampler."""

from typing import Any

import dimod

from lehr.dimod.betas import integer
from lehr.dimod.samples import given_states, ordered_labels, sample_set
from lehr.run.budget import now
from lehr.run.options import positive_number

_LEAST_SECONDS = 1e-6


class LehrSampler(dimod.Sampler):  # type: ignore[misc]
    """Searches for a model's lowest energies with Lehr's "auto" method. Its rows are not Boltzmann samples.

    >>> LehrSampler().sample_qubo({("a", "a"): -1, ("a", "b"): 3, ("b", "b"): -2}).first.energy.item()
    -2.0
    """

    parameters: dict[str, list[str]] = {}  # noqa: RUF012  # dimod wants them on the class; each sampler has its own.
    properties: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self) -> None:
        names = "time_limit", "num_reads", "target", "initial_states", "seed", "threads"
        self.parameters = {name: [] for name in names}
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
        **unknown: Any,
    ) -> Any:
        """Minimise a `dimod.BinaryQuadraticModel`.

        Args:
            time_limit: Seconds for the call, less compilation. By default the work is chosen from the model's size.
            num_reads: Return up to this many of the best distinct states that were found; one by default.
            target: Stop at this energy or a lower one.
            initial_states: States to start from, as anything that `dimod.as_samples` takes.
            seed: Without `time_limit`, a seed gives one result whatever the threads.
            threads: How many threads to use; by default, one for each core.
            unknown: Ignored, with a warning.

        Returns:
            A `dimod.SampleSet`, lowest energy first. Its `info` has the "method", "seconds", "seed" and "stop" of
            `lehr.Result`. Ctrl-C returns the best so far, with "stop" as "interrupted".
        """
        # Scripts that only anneal should not wait for every other method to load.
        from lehr.formats.bqm import as_problem
        from lehr.solving import MAX_TOP, solve

        began = now()
        self.remove_unknown_kwargs(**unknown)
        seconds = None if time_limit is None else positive_number("time_limit", time_limit)
        reads = 1 if num_reads is None else integer("num_reads", num_reads, 1, MAX_TOP)
        labels = ordered_labels(bqm)
        problem, start = as_problem(bqm, labels), given_states(initial_states, labels)
        low, high = problem.domain
        result = solve(
            problem,
            seconds=None if seconds is None else max(seconds - (now() - began), _LEAST_SECONDS),
            target=target,
            start=low + (high - low) * start if len(start) else None,
            top=reads if reads > 1 else None,
            seed=seed,
            threads=threads,
            progress=False,
        )
        states = result.top_solutions if reads > 1 else result.solution[None]
        info = {"method": result.method, "seconds": now() - began, "seed": result.seed, "stop": result.stop}
        return sample_set(bqm, labels, states > 0, info)
