"""Any image that a user may give, as upright greys on white paper."""

import io
import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError, require
from lehr.formats.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 150_000_000
# Several pixels for each point of the finest drawing. Larger images are averaged down to at most this.
_WORKING_PIXELS = 4_200_000
# Pillow knows more, but it would run a PostScript file as a program.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "AVIF")
_ORIENTATION_TAG = 0x0112


def read_greys(image: object) -> NDArray[np.uint8]:
    """Rows of greys, from 0 for black to 255 for paper, of a file, a Pillow image or an array."""
    pillow = require("PIL.Image", "art")
    if isinstance(image, str | os.PathLike):
        return _read_file(Source.open(image))
    return _flattened(image if isinstance(image, pillow.Image) else _from_array(image))


def _read_file(source: Source) -> NDArray[np.uint8]:
    pillow = require("PIL.Image", "art")
    # Pillow's decoders raise many kinds of error on damaged data.
    with source.blamed("image", Exception):
        try:
            image = pillow.open(io.BytesIO(source.data), formats=_FORMATS)
        except pillow.UnidentifiedImageError:
            raise InputError(f"this is not an image in a format that Lehr reads: {', '.join(_FORMATS)}") from None
        except pillow.DecompressionBombError:
            raise InputError(f"the image has more than the limit of {MAX_PIXELS:,} pixels; scale it down") from None
        _check_size(*image.size)
        # A JPEG decodes several times faster straight to a fraction of its size.
        image.draft(None, [max(side // _reduction(image), 1) for side in image.size])
        return _flattened(image)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"the image is {width:,} × {height:,} pixels; it must have from 1 to {MAX_PIXELS:,} in all")


def _reduction(image: "Image") -> int:
    """Averaging cannot thin a side below one pixel, so the longer side is bounded by itself too."""
    return math.ceil(max(math.sqrt(image.width * image.height / _WORKING_PIXELS), max(image.size) / 2**15))


def _flattened(image: "Image") -> NDArray[np.uint8]:
    _check_size(*image.size)
    grey = _on_paper(image).reduce(_reduction(image))
    # Turning comes last, when the image is smallest.
    grey.info = {}
    grey.getexif()[_ORIENTATION_TAG] = image.getexif().get(_ORIENTATION_TAG, 1)
    return np.asarray(require("PIL.ImageOps", "art").exif_transpose(grey))


def _on_paper(image: "Image") -> "Image":
    pillow = require("PIL.Image", "art")
    paper: Image
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these to 255, and not scale them.
        values = np.asarray(image)
        clear = values == image.info.get("transparency", np.nan)
        paper = pillow.fromarray(np.where(clear, np.uint8(255), _as_bytes(values)))
    elif image.has_transparency_data:
        coloured = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        paper = pillow.new("L", image.size, 255)
        paper.paste(coloured.convert("L"), mask=coloured)
    else:
        paper = image.getchannel("L") if image.mode == "LAB" else image.convert("L")
    return paper


def _from_array(given: Any) -> "Image":
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"image must be a rectangular array ({error})") from error
    if values.dtype.kind not in "buif" or not values.ndim:
        raise InputError(f"image must be a path, a Pillow image or an array of numbers, not {type(given).__name__}")
    if values.ndim < 2 or values.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise InputError(f"an image array must be height × width, with up to 4 channels last, not {values.shape}")
    _check_size(values.shape[1], values.shape[0])
    pixels = _as_bytes(values[..., 0] if values.shape[2:] == (1,) else values)
    image: Image = require("PIL.Image", "art").fromarray(pixels)
    return image


def _as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale to 0 to 255. Wide and signed integers do not say what white is, so their largest value decides."""
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(low + high):
        raise InputError("the image holds NaN or infinity")
    if values.dtype.kind in "bf":
        white = 1
    elif values.dtype.kind == "u" and values.itemsize == 2:
        white = 65535
    else:
        white = 1 if high <= 1 else 255 if high <= 255 else 65535
    if round(255 * max(-low, 0) / white, 0) > 0 or round(255 * high / white, 0) > 255:
        raise InputError(
            f"the image's {values.dtype} values must be from 0 (black) to {white} (white), not {low:g} to {high:g}"
        )
    scaled: NDArray[np.uint8] = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    return scaled
