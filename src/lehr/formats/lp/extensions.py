"""What HiGHS does not read: products in constraints, indicators and special ordered sets."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lehr.base.errors import InputError
from lehr.constrained.rows import OrderedSet
from lehr.formats.lp.highs import unescaped
from lehr.formats.programs import distinct_names

NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"


@dataclass
class Extensions:
    """These parts of a file, by the names that HiGHS sees.

    A row goes by its name in MPS. LP's rows need no names, so there a part leaves a variable of its own in its place.

    Attributes:
        products: A row, two variables and a coefficient each.
        indicators: A row, a variable, and the value at which the row applies.
        sets: A name, the type, and the members with their weights.
        placeholders: The variables that stand for parts.
    """

    products: list[tuple[str, str, str, float]] = field(default_factory=list)
    indicators: list[tuple[str, str, int]] = field(default_factory=list)
    sets: list[tuple[str, int, list[tuple[str, float]]]] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)

    def placeholder(self) -> str:
        self.placeholders.append(f"\U000f0100{len(self.placeholders)}")
        return self.placeholders[-1]

    def variables(self) -> Iterator[str]:
        """Those that the parts use, with repeats."""
        yield from itertools.chain.from_iterable(product[1:3] for product in self.products)
        yield from (name for _, name, _ in self.indicators)
        yield from (name for *_, members in self.sets for name, _ in members)

    def ordered_sets(self, places: dict[str, int], rows: Sequence[str]) -> list[OrderedSet]:
        """Their names differ from those of the `rows`, after which they are numbered."""
        sets = []
        names = distinct_names([*rows, *(unescaped(name) for name, *_ in self.sets)])[len(rows) :]
        for name, (_, kind, members) in zip(names, self.sets, strict=True):
            weights = dict(members)
            if len(weights) < len(members):
                raise InputError(f"the set {name!r} lists a variable twice")
            if kind == 2 and len({*weights.values()}) < len(weights):
                raise InputError(f"two members of the set {name!r} have the same weight, so it has no order")
            if members:
                order = sorted(weights, key=weights.__getitem__)
                sets.append(OrderedSet(name, np.array([places[member] for member in order]), kind))
        return sets
