"""Fixed edges: the chains that they form, and whether a tour can keep them all."""

from collections import defaultdict
from typing import Any

from numpy.typing import NDArray

from lehr.base.errors import InputError


def chains_of(edges: NDArray[Any], *, directed: bool) -> list[list[int]]:
    """The paths that the edges form. A cycle ends with the city that it began with."""
    onward: dict[int, list[int]] = defaultdict(list)
    entered: set[int] = set()
    for a, b in dict.fromkeys(tuple(edge if directed else sorted(edge)) for edge in edges.tolist()):
        if a == b:
            raise InputError(f"the fixed edge ({a}, {b}) joins a city to itself")
        onward[a].append(b)
        if not directed:
            onward[b].append(a)
        elif b in entered or len(onward[a]) > 1:
            raise InputError(f"two fixed edges {f'enter city {b}' if b in entered else f'leave city {a}'}")
        entered.add(b)
    for city, others in onward.items():
        if len(others) > 2:
            raise InputError(f"city {city} has {len(others)} fixed edges, but a tour gives it two")
    heads = [city for city, others in onward.items() if (city not in entered if directed else len(others) == 1)]
    chains = []
    for head in [*heads, *onward]:
        chain = [head]
        while onward.get(chain[-1]):
            chain.append(onward[chain[-1]].pop())
            if not directed:
                onward[chain[-1]].remove(chain[-2])
        if len(chain) > 1:
            chains.append(chain)
    return chains


def oriented(chains: list[list[int]], first: int | None, last: int | None, *, directed: bool) -> list[list[int]]:
    """The chains of an open path, turned so that `first` heads one and `last` ends one, which may be of one city."""
    chains = list(chains)
    for name, city, end in ("first", first, 0), ("last", last, -1):
        if city is None:
            continue
        place = next((k for k, chain in enumerate(chains) if city in chain), None)
        if place is None:
            chains.append([city])
        elif chains[place][end] != city:
            if directed or chains[place][~end] != city:
                raise InputError(f"{name} is city {city}, but its fixed edges do not let the path stop there")
            chains[place] = chains[place][::-1]
    return chains
