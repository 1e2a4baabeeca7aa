"""What the columns of a table of places are called, in files and data frames alike, as `name_key` spells names."""

import re
from collections.abc import Sequence

PLANE, GLOBE = ("x", "y", "z"), ("latitude", "longitude")
_AXIS_NAMES = "{0} {0}coord {0}coordinate coord{0} {0}pos pos{0}"
USUAL_NAMES = {
    "x": (*_AXIS_NAMES.format("x").split(), "easting"),
    "y": (*_AXIS_NAMES.format("y").split(), "northing"),
    "z": tuple(_AXIS_NAMES.format("z").split()),
    "latitude": ("latitude", "lat", "latdeg", "latitudedeg", "decimallatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "londeg", "longitudedeg", "decimallongitude"),
    # The earlier of these wins, since a table may well have several.
    "name": ("name", "label", "place", "location", "address", "city", "town", "id"),
}
_WORDS = {
    "latitude": "latitude|lat",
    "longitude": "longitude|long|lon|lng",
    "x": "x|easting",
    "y": "y|northing",
    "z": "z",
}
# The ends of an edge, as pandas' merge names them.
_NOT_PLACES = re.compile(r"(?:id|name|node|vertex|index|key|user)[xyz]")
_LONGEST_NAME = 60


def qualified_axes(keys: Sequence[str]) -> list[dict[str, int]]:
    """Each set of columns whose names differ only in the axis, such as `centroid_lat` and `centroid_lon`, by role."""
    found: dict[tuple[bool, str, str], dict[str, int]] = {}
    for column, key in enumerate(keys):
        for role, words in _WORDS.items() if len(key) <= _LONGEST_NAME and not _NOT_PLACES.fullmatch(key) else ():
            for word in re.finditer(words, key):
                before, after = key[: word.start()], key[word.end() :]
                # A single letter is an axis only at either end of a name.
                if len(word[0]) > 1 or not (before and after):
                    found.setdefault((role in GLOBE, before, after), {}).setdefault(role, column)
    return [
        {role: axes[role] for role in (*PLANE, *GLOBE) if role in axes}
        for axes in found.values()
        if axes.keys() >= {"x", "y"} or axes.keys() == {*GLOBE}
    ]
