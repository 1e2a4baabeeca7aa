"""Which columns of a table of edges hold the ends and the weight. Files and data frames share these rules."""

import re
from collections.abc import Callable, Sequence

from lehr.base.errors import InputError

SOURCES = ("source", "from", "src", "sourceid", "fromid", "sourcenode", "fromnode", "fromnodeid")
TARGETS = ("target", "to", "dst", "tgt", "targetid", "toid", "targetnode", "tonode", "tonodeid")
WEIGHTS = ("weight", "weights", "edgeweight", "w", "wt", "value", "bias", "coupling", "coefficient", "q")
_PAIRS = [("i", "j"), ("u", "v"), ("row", "col"), ("row", "column"), ("origin", "destination"), ("tail", "head")]
_PAIRS += [(stem + a, stem + b) for stem in ("node", "vertex", "id", "var", "variable") for a, b in ("12", "ab")]
# A wider table has i and j, or u and v, for some other reason.
_MOST_COLUMNS_OF_A_PAIR = 5
_IDENTIFIERS = ("", "id", "edge", "edgeid", "key", "index", "unnamed0", "rownames")
_MODIFIERS = ("sign", "sense", "scale", "factor", "multiplier", "offset")


def column_key(name: object) -> str:
    """The letters and digits of a name, without a unit in brackets: `Weight (kg)` is `weight`."""
    return re.sub(r"[(\[][^()\[\]]*+[)\]]\s*+$|[\W_]", "", str(name)).casefold()


def find_ends(names: Sequence[object], *, surely: bool = False) -> tuple[int, int] | None:
    """The columns of an edge's two ends. With `surely`, only under names that no other kind of table has."""
    keys = list(map(column_key, names))
    if keys.count("source") == keys.count("target") == 1:
        return keys.index("source"), keys.index("target")
    sources, targets = ([k for k, key in enumerate(keys) if key in usual] for usual in (SOURCES, TARGETS))
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    if surely or sum(map(bool, keys)) > _MOST_COLUMNS_OF_A_PAIR:
        return None
    pairs = ((a, b) for a, b in _PAIRS if a in keys and b in keys and f"{a[:-1]}3" not in keys)
    return next(((keys.index(a), keys.index(b)) for a, b in pairs), None)


def find_weight(names: Sequence[object], is_numeric: Callable[[int], bool], remedy: str) -> int | None:
    """Which of these columns or attributes is the weight, or None if every edge weighs 1.

    Args:
        names: Of all that an edge has besides its ends.
        is_numeric: Whether the one at this place holds numbers.
        remedy: How to settle a doubt, with `{}` for the name in question.
    """
    keys = list(map(column_key, names))
    found = [k for k, key in enumerate(keys) if key == "weight"] or [k for k, key in enumerate(keys) if key in WEIGHTS]
    if len(found) > 1:
        first, second = (str(names[k])[:40] for k in found[:2])
        raise InputError(f"{first!r} and {second!r} could both be the weight; {remedy.format(first)}")
    for k, key in enumerate(keys):
        if key in _MODIFIERS or (not found and key not in _IDENTIFIERS and is_numeric(k)):
            name = str(names[k])[:40]
            if found:
                raise InputError(f"{name!r} may change the weights; apply it to them, or remove it")
            raise InputError(f"{name!r} is not named as a weight, but may be one; {remedy.format(name)}")
    return found[0] if found else None
