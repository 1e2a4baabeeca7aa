"""What the columns of a table of places are usually called, as `name_key` spells names."""

from collections.abc import Iterable


def _axis(letter: str) -> tuple[str, ...]:
    return letter, f"{letter}coord", f"{letter}coordinate", f"coord{letter}", f"{letter}pos", f"pos{letter}"


USUAL_NAMES = {
    "x": (*_axis("x"), "easting"),
    "y": (*_axis("y"), "northing"),
    "z": _axis("z"),
    "latitude": ("latitude", "lat", "latdeg", "latitudedeg", "decimallatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "londeg", "longitudedeg", "decimallongitude"),
    # The earlier of these wins, since a table may well have several.
    "name": ("name", "label", "place", "location", "address", "city", "town", "id"),
}


def expected_names(more: Iterable[str]) -> list[str]:
    return [*more, *(name for names in USUAL_NAMES.values() for name in names)]
