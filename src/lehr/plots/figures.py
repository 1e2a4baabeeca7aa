"""Making and saving figures, without pyplot's global state or a display."""

import io
import os
from pathlib import PurePath
from typing import TYPE_CHECKING

from lehr.run.errors import InputError, require
from lehr.run.files import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=picture_format(path), dpi=150)
    write_file(path, picture.getvalue())
