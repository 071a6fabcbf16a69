"""However a picture was saved, it decodes to the same upright RGB pixels, or to a plain cause."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from protoadapt.errors import InputError
from protoadapt.features.decode import MAX_PIXELS, UPRIGHT, open_rgb
from protoadapt.features.framing import Framing

ROWS, COLUMNS = np.mgrid[:48, :64]
PICTURE = Image.fromarray(np.dstack([ROWS * 5, COLUMNS * 4, (ROWS + COLUMNS) * 2]).astype(np.uint8))
GREY = PICTURE.convert("L")
LOSSLESS, LOSSY = 0, 4


def decoded(path):
    return np.asarray(open_rgb(str(path), 64)).astype(int)


def distance(path, expected):
    expected = np.asarray(expected.convert("RGB"))
    assert decoded(path).shape == expected.shape
    return np.abs(decoded(path) - expected).mean()


def save(image, path, **options):
    if path.suffix == ".heic":  # without registering the opener, which the reader must do itself
        pillow_heif.encode("RGB", image.size, image.tobytes(), path, quality=95, **options)
    else:
        image.save(path, **options)
    return path


def exif_with(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [(name, LOSSLESS) for name in ("a.png", "a.bmp", "a.tiff", "a.ppm")]
    + [(name, LOSSY) for name in ("a.JPG", "a.jpeg", "a.jfif", "a.webp", "a.heic", "a.avif", "a.gif")],
)
def test_formats(tmp_path, name, tolerance):
    assert distance(save(PICTURE, tmp_path / name), PICTURE) <= tolerance


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_ordinary_files_give_exactly_pillows_pixels(tmp_path, name):
    with Image.open(save(PICTURE, tmp_path / name)) as image:
        expected = image.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR)
    assert np.array_equal(Framing(32, False).square(str(tmp_path / name), 32), expected)


def test_content_decides_the_format_not_the_suffix(tmp_path):
    assert distance(save(PICTURE, tmp_path / "a.jpg", format="PNG"), PICTURE) == 0


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("LA", "a.png"), ("1", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tiff")],
)
def test_colour_modes(tmp_path, mode, name):
    image = PICTURE.convert(mode)
    assert distance(save(image, tmp_path / name), image) <= LOSSY


@pytest.mark.parametrize(
    ("dtype", "scale", "name"),
    [
        ("<u2", 257, "a.png"),
        ("<u2", 257, "a.tiff"),
        (">u2", 257, "a.tiff"),
        ("<u2", 257, "a.pgm"),
        ("i4", 257, "a.tiff"),
        ("i4", 1, "a.tiff"),
        ("f4", 1 / 255, "a.tiff"),
        ("f4", 1, "a.tiff"),
    ],
)
def test_deep_images_are_scaled_not_clipped(tmp_path, dtype, scale, name):
    deep = Image.fromarray((np.asarray(GREY, float) * scale).astype(dtype))
    assert distance(save(deep, tmp_path / name), GREY) == 0


def drawing(ink):
    """A stroke on a clear background whose hidden colour is the ink's."""
    image = Image.new("RGBA", (16, 16), (*ink, 0))
    image.paste((*ink, 255), (4, 4, 12, 12))
    return image


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("RGBA", "a.tiff"), ("RGBA", "a.gif")]
)
def test_a_drawing_on_a_clear_background_is_on_white(tmp_path, mode, name):
    pixels = decoded(save(drawing((0, 0, 0)).convert(mode), tmp_path / name))
    assert (pixels[0, 0].tolist(), pixels[8, 8].tolist()) == ([255] * 3, [0] * 3)


def test_a_white_drawing_does_not_vanish(tmp_path):
    pixels = decoded(save(drawing((255, 255, 255)), tmp_path / "a.png"))
    assert (pixels[0, 0].tolist(), pixels[8, 8].tolist()) == ([0] * 3, [255] * 3)


@pytest.mark.parametrize(("dtype", "ink"), [(np.uint8, 100), (np.uint16, 100 * 257)])
def test_a_transparent_grey_level(tmp_path, dtype, ink):
    image = Image.fromarray(np.array([[0, ink]], dtype))
    assert decoded(save(image, tmp_path / "a.png", transparency=0))[0, :, 0].tolist() == [255, 100]


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff", "a.heic", "a.avif"])
def test_exif_rotation_is_applied_once(tmp_path, name, orientation):
    stored = PICTURE.transpose(UPRIGHT[{6: 8, 8: 6}.get(orientation, orientation)])
    assert distance(save(stored, tmp_path / name, exif=exif_with(orientation)), PICTURE) <= LOSSY


def test_orientation_six_is_a_quarter_turn_clockwise(tmp_path):
    path = save(PICTURE, tmp_path / "a.png", exif=exif_with(6))
    assert np.array_equal(decoded(path), np.rot90(np.asarray(PICTURE), -1))


@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest resets the reader's own filter
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(
    "exif", [b"Exif\0\0garbage!", exif_with(6)[:18], exif_with(99), b"Exif\0\0II*\0\xff\xff\xff\x7f"]
)
def test_damaged_exif_is_ignored(tmp_path, name, exif):
    assert distance(save(PICTURE, tmp_path / name, exif=exif), PICTURE) <= LOSSY


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff", "a.bmp", "a.heic", "a.gif"])
def test_a_truncated_file_is_refused(tmp_path, name):
    content = save(PICTURE, tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match=r"\w"):
        decoded(tmp_path / name)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_what_is_no_image_is_refused(tmp_path, content):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match="not an image"):
        decoded(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = save(PICTURE, tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    with pytest.raises(InputError, match=f"limit of {MAX_PIXELS:,} pixels"):
        decoded(tmp_path / "a.png")


def test_a_large_jpeg_is_reduced_while_it_is_decoded(tmp_path):
    path = save(PICTURE.resize((1600, 1200)), tmp_path / "a.jpg")
    assert open_rgb(str(path), 32).size == (200, 150)
