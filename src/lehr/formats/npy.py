"""NumPy's `.npy` files, read without trusting their header."""

import io
import math
from typing import IO, Any

from numpy.lib import format as npy

from lehr.formats.source import Source


def read(source: Source) -> Any:
    with source.blamed(".npy", Exception):
        return _read_member(source, io.BytesIO(source.data), len(source.data))


def _read_member(source: Source, file: IO[bytes], length: int) -> Any:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise source.error("the array holds pickled Python objects, which Lehr never loads; save plain numbers")
    source.check_size(0, math.prod(shape))
    if math.prod(shape) * dtype.itemsize > length - file.tell():
        raise source.error(f"the header promises an array of shape {shape}, but the file is cut short")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_archive(source: Source) -> dict[str, Any]:
    arrays = {}
    with source.archive() as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                raise source.error(
                    "this zip archive is neither a .npz file nor a workbook; unpack it, or save it as CSV"
                )
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = _read_member(source, file, member.file_size)
    return arrays
