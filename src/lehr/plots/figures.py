"""Making and saving figures, without pyplot's global state or a display."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from lehr.base.errors import InputError, require
from lehr.base.files import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The style of a user's words, in which a dollar sign starts no mathematics."""

_FORMATS = ("png", "svg", "pdf", "eps", "jpg", "jpeg")


def new_figure(width: float, height: float) -> "Figure":
    figure: Figure = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    return figure


def picture_format(path: str | os.PathLike[str]) -> str:
    """Return the format that a file name asks for, or say why such a picture cannot be made."""
    require("matplotlib", "plot")
    format = PurePath(path).suffix[1:].lower()
    if format not in _FORMATS:
        raise InputError(f"cannot draw {path}: the name must end in one of .{', .'.join(_FORMATS)}")
    return format


def finished(figure: "Figure", path: str | os.PathLike[str] | None) -> "Figure":
    """Save the figure if `path` is given."""
    if path is not None:
        picture = io.BytesIO()
        with any_script():
            figure.savefig(picture, format=picture_format(path), dpi=150)
        write_file(path, picture.getvalue())
    return figure


def plain(name: object) -> str:
    """A name without control characters, which would make an SVG file invalid."""
    return "".join(character if character.isprintable() else " " for character in str(name))


@contextmanager
def any_script() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, which says as much as a warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
