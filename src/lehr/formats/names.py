"""How people spell the names and numbers of cities and variables."""

import re
import unicodedata
from collections.abc import Hashable, Sequence


def as_id(text: str) -> int | None:
    """The whole number that this spells, perhaps as 007, 7.0 or 7.00e+00."""
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{1,15}\.[0-9]*(e\+?[0-9]{1,2})?", text) and float(text).is_integer():
        return int(float(text))
    return None


def as_labels(names: list[str]) -> Sequence[Hashable]:
    """Names that are all different whole numbers, plainly written, are ids."""
    if all(re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", name) for name in names):
        ids = [int(name.removesuffix(".0")) for name in names]
        if len({*ids}) == len(ids):
            return ids
    return names


def normalized_name(name: object) -> str:
    """A name without what typists vary: letter case, spacing, and forms of accents and quotes."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold().replace("\u2019", "'")
