"""A study is a function that yields figures, and whose docstring says what it is."""

import inspect
from typing import Any, NamedTuple

import numpy as np

LEGEND = """\
exact    The same quantity, which must agree to the last printed digit.
sampled  The same experiment with other random numbers, which must agree within sampling error.
in kind  Another algorithm, a single run or a claim in words. Compare the pattern, not the digits.
WRONG    The notes mislead here, and the study says how.

Where the notes make a claim with no figure, "printed" is what it implies. A dash stands where they say nothing."""


class Figure(NamedTuple):
    """A sampled figure is the mean of our `outcomes`, and the printed one that of `printed_runs` of theirs."""

    kind: str
    name: str
    printed: str
    ours: Any
    digits: int
    outcomes: Any = None
    printed_runs: int = 0

    def shown(self):
        if isinstance(self.ours, str):
            return self.ours
        # Adding zero turns −0 into 0.
        return " ".join(f"{each:.{self.digits}f}" for each in np.ravel(self.ours).round(self.digits) + 0.0)


def decimals(printed):
    return len(printed.split()[0].partition(".")[2])


def exact(name, printed, ours):
    return Figure("exact", name, printed, ours, decimals(printed))


def sampled(name, printed, outcomes, printed_runs):
    return Figure("sampled", name, printed, np.mean(outcomes), decimals(printed), outcomes, printed_runs)


def in_kind(name, printed, ours, digits=None):
    return Figure("in kind", name, printed, ours, decimals(printed) if digits is None else digits)


def wrong(name, printed, ours, digits=None):
    return in_kind(name, printed, ours, digits)._replace(kind="WRONG")


def report(source, study):
    rows = [("", "printed", "Lehr", ""), *((each.name, each.printed, each.shown(), each.kind) for each in study())]
    name, printed, ours, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    table = "\n".join(f"  {a:{name}}  {b:>{printed}}  {c:>{ours}}  {d}".rstrip() for a, b, c, d in rows)
    return f"== {study.__name__} ({source})\n\n{inspect.getdoc(study)}\n\n{table}"
