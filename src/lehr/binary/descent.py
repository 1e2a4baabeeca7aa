"""Greedy descent: visit the variables in order and take every flip that gains. One step is one whole descent."""

from lehr.binary.encoding import SpinEncoding
from lehr.binary.layouts import choose_layout
from lehr.binary.search import BatchTask, RestartSearch, make_batches
from lehr.run.families import SolveOptions

# A descent from a random state takes about as long as this many sweeps, and the calls around it this many seconds.
_SWEEPS, _OVERHEAD = 12, 2e-5


class DescentTask(BatchTask):
    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(max(last - first, not self.restarts)):
            self.restart()
            self.start = None
            self.evaluations += self.replicas.descend() * self.replicas.runs


def descents(encoding: SpinEncoding, options: SolveOptions) -> RestartSearch:
    layout = choose_layout(encoding.model, options.budget.runs, in_order=True)
    batches = make_batches(layout, options)
    seconds = _SWEEPS * layout.sweep_seconds(batches[0][0].runs) + _OVERHEAD
    tasks = [DescentTask(batch, seconds, start) for batch, start in batches]
    return RestartSearch(encoding, options, tasks, 1)
