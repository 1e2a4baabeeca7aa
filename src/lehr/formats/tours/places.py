"""A table with a row for each place: its coordinates, and perhaps its name."""

from collections.abc import Mapping

import numpy as np

from lehr.base.errors import InputError
from lehr.formats.detection import expected_names
from lehr.formats.request import ReadRequest
from lehr.formats.tables.cells import as_labels, is_text
from lehr.formats.tables.table import Table, name_key
from lehr.formats.tours.cities import Cities, check_count
from lehr.formats.tours.columns import GLOBE, PLANE, USUAL_NAMES, qualified_axes

_ROWS_SAMPLED = 100


def read(request: ReadRequest) -> Cities:
    chosen = {_role(role): str(name) for role, name in request.columns.items()}
    table = request.table(expected_names(chosen.values()))
    table.check_rows()
    axes = _find_axes(table, chosen) if table.headed or chosen.keys() - {"name"} else _assume_axes(table)
    name = table.index(chosen["name"]) if "name" in chosen else _find_names(table, axes)
    if len({*axes.values()}) < len(axes):
        raise InputError("each coordinate needs a column of its own")
    check_count(request.source, len(table))
    geographic = "latitude" in axes
    points = table.numbers(list(axes.values()), small=geographic)
    if geographic and (outside := np.argwhere(np.abs(points) > (90, 360))).size:
        row, axis = outside[0].tolist()
        cause = f"{points[row, axis]:.15g} is not a {GLOBE[axis]} in degrees"
        raise table.error(row, axes[GLOBE[axis]], f"{cause}; are the two columns swapped?" if axis == 0 else cause)
    columns = {role: table.names[column] for role, column in (axes if name is None else {"name": name} | axes).items()}
    request.notes.append("columns " + ", ".join(f"{role}={column[:40]}" for role, column in columns.items()))
    labels = range(1, len(table) + 1) if name is None else as_labels(table.text(name))
    return Cities(labels, points, "geographic" if geographic else "euclidean", table=table, columns=columns)


def _role(role: object) -> str:
    """Accept `lat` for `latitude`, and so on."""
    for known, names in USUAL_NAMES.items():
        if name_key(str(role)) in names:
            return known
    raise InputError(f"a column's role must be one of {', '.join(USUAL_NAMES)}, not {role!r}")


def _find_axes(table: Table, chosen: Mapping[str, str]) -> dict[str, int]:
    systems = [roles for roles in (PLANE, GLOBE) if chosen.keys() & {*roles}] or [PLANE, GLOBE]
    given = {role: table.index(name) for role, name in chosen.items()}
    found = []
    for roles in systems:
        usual = {role: table.find(*USUAL_NAMES[role]) for role in roles if role not in given}
        # With x and y both named, a column that happens to be called z is not meant.
        free = {} if {*roles[:2]} <= given.keys() else usual
        columns = {role: column for role, column in free.items() if column is not None and column not in given.values()}
        found.append({role: (columns | given)[role] for role in roles if role in columns | given})
    whole = [axes for roles, axes in zip(systems, found, strict=True) if {*roles[:2]} <= axes.keys()]
    if len(whole) == 1:
        return whole[0]
    if whole:
        raise table.source.error(
            "there are both x and y, and latitude and longitude; choose with --column x=NAME or --column latitude=NAME"
        )
    qualified = [
        axes
        for axes in qualified_axes(list(map(name_key, table.names)))
        if all(axes.get(role) == column for role, column in given.items() if role != "name")
    ]
    if len(qualified) == 1:
        return qualified[0]
    if qualified:
        choices = [
            f"--column {role}={table.names[column][:40]}" for axes in qualified for role, column in [*axes.items()][:1]
        ]
        raise table.source.error(f"there are several sets of coordinates; choose with {' or '.join(choices[:4])}")
    for roles, axes in zip(systems, found, strict=True):
        if len(lacking := [role for role in roles[:2] if role not in axes]) == 1:
            raise table.source.error(
                f"there is no column for {lacking[0]}: {table.listing()}; name it with --column {lacking[0]}=NAME"
            )
    raise table.source.error(
        f"there are no columns for x and y, or latitude and longitude: {table.listing()}; name them with "
        "--column x=NAME --column y=NAME, or give --format distances for a square table"
    )


def _assume_axes(table: Table) -> dict[str, int]:
    """Without a header, only two columns of numbers leave no doubt."""
    first = table.cells(range(min(table.width, 4)))[0]
    numeric = [column for column, cell in enumerate(first) if cell.strip() and not is_text(cell)]
    if len(numeric) != 2 or table.width > 3:
        raise table.source.error(
            f"it is unclear which columns are the coordinates: {table.listing()}; "
            "choose them with --column, as in --column x=2 --column y=3"
        )
    return dict(zip(PLANE, numeric, strict=False))


def _find_names(table: Table, axes: Mapping[str, int]) -> int | None:
    """A column with one of the usual names, or else the first that holds words."""
    keys = list(map(name_key, table.names))
    rows = map(table.row, range(min(len(table), _ROWS_SAMPLED)))
    cells = [(column, cell) for row in rows for column, cell in enumerate(row[: len(keys)]) if cell]
    filled = sorted({column for column, _ in cells} - {*axes.values()})
    usual = [column for name in USUAL_NAMES["name"] for column in filled if keys[column] == name]
    worded = {column for column, cell in cells if is_text(cell) and any(map(str.isalpha, cell))}
    return next(iter(usual or [column for column in filled if column in worded]), None)
