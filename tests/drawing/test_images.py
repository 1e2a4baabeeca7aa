import gzip
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from lehr.base.errors import InputError, MissingExtraError
from lehr.drawing import images
from lehr.drawing.images import read_greys

GREYS = np.kron(np.array([[0, 51, 102], [153, 204, 255]], np.uint8), np.ones((16, 16), np.uint8))
PICTURE = Image.fromarray(GREYS)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *[(mode, "a.png") for mode in ("L", "LA", "P", "RGB", "RGBA")],
        *[("RGB", f"a.{suffix}") for suffix in ("jpg", "gif", "bmp", "ppm", "tif", "webp")],
        ("CMYK", "a.jpg"),
        ("CMYK", "a.tif"),
    ],
)
def test_files_of_every_kind_give_the_same_greys(mode, name, tmp_path):
    PICTURE.convert(mode).save(tmp_path / name, quality=100, **{"lossless": True} if "webp" in name else {})
    np.testing.assert_allclose(read_greys(tmp_path / name).astype(int), GREYS, atol=2)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        *[(GREYS * np.uint16(257), name) for name in ("a.png", "a.tif", "a.pgm")],
        ((GREYS * np.uint16(257)).astype(">u2"), "a.tif"),
        (GREYS / np.float32(255), "a.tif"),
    ],
)
def test_deep_files_are_scaled_and_not_clipped(values, name, tmp_path):
    Image.fromarray(values).save(tmp_path / name)
    assert np.array_equal(read_greys(tmp_path / name), GREYS)


@pytest.mark.parametrize(
    "array",
    [GREYS, GREYS.tolist(), GREYS / 255, GREYS * np.uint16(257), GREYS[:, :, None], np.dstack([GREYS / 255] * 3)],
)
def test_arrays_of_every_kind_give_the_same_greys(array):
    assert np.array_equal(read_greys(array), GREYS)


def test_true_and_one_are_white():
    assert read_greys([[True, False]]).tolist() == read_greys([[1, 0]]).tolist() == [[255, 0]]


def test_transparency_is_paper(tmp_path):
    assert np.array_equal(read_greys(np.dstack([0 * GREYS] * 3 + [255 - GREYS])), GREYS)
    for image in PICTURE, PICTURE.convert("P"), Image.fromarray(GREYS * np.uint16(257)):
        image.save(tmp_path / "keyed.png", transparency=0)
        assert np.array_equal(read_greys(tmp_path / "keyed.png"), np.where(GREYS == 0, 255, GREYS))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_honoured(name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.convert("RGB").save(tmp_path / name, exif=exif, quality=100)
    with Image.open(tmp_path / name) as opened:
        for given in tmp_path / name, opened:
            np.testing.assert_allclose(read_greys(given).astype(int), np.rot90(GREYS, -1), atol=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_large_images_are_averaged_down(name, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_WORKING_PIXELS", 100)
    PICTURE.save(tmp_path / name, quality=100)
    np.testing.assert_allclose(read_greys(tmp_path / name).astype(int), GREYS[::4, ::4], atol=2)


def test_a_gzipped_file_is_read_and_a_damaged_one_is_named(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    (tmp_path / "a.gz").write_bytes(gzip.compress(data))
    assert np.array_equal(read_greys(tmp_path / "a.gz"), GREYS)
    for contents, cause in (data[:-40], "not a whole, valid image"), (b"", "not an image"), (b"%!PS", "not an image"):
        (tmp_path / "bad.png").write_bytes(contents)
        with pytest.raises(InputError, match=rf"bad\.png: .*{cause}"):
            read_greys(tmp_path / "bad.png")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 1_000_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    PICTURE.save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(InputError, match="150,000,000"):
        read_greys(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "not NoneType"),
        (b"PNG", "not bytes"),
        ([0, 1], r"height × width.*\(2,\)"),
        (np.zeros((3, 8, 8)), "channels last"),
        ([[0, 1], [0]], "rectangular"),
        (np.zeros((0, 5)), "5 × 0 pixels"),
        ([[0, np.nan]], "NaN"),
        ([[0, 255.0]], r"to 1 \(white\), not 0 to 255"),
        ([[-1, 200]], "not -1 to 200"),
        ("missing.png", "cannot be read"),
    ],
)
def test_what_is_no_image_is_explained(image, cause):
    with pytest.raises(InputError, match=cause):
        read_greys(image)


def test_without_pillow_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(MissingExtraError, match="pip install pillow"):
        read_greys(GREYS)
