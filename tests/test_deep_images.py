"""Whatever its depth, range and container, a picture decodes as its 8-bit twin does."""

import io
import pickle
import struct
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from protoadapt.errors import InputError
from protoadapt.features.decode import image_hash, open_rgb
from protoadapt.run.thumbnails import thumbnail

ROWS, COLUMNS = np.mgrid[:24, :32]
# Smooth, with a black corner and a white one.
COLOUR = np.dstack([ROWS * 16 - 60, COLUMNS * 12 - 60, (ROWS + COLUMNS) * 8 - 90]).clip(0, 255).astype("u1")
GREY = COLOUR[..., 2]
HOLE = np.s_[8:16, 12:20]


def scaled(twin, black, white, dtype):
    values = black + twin / 255 * (white - black)
    return (values if np.dtype(dtype).kind == "f" else values.round()).astype(dtype)


def tiff(values, **options):
    if values.shape[2:] in ((3,), (4,)):
        options.setdefault("photometric", "rgb")
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(values):
    return imagecodecs.png_encode(values)


def jpeg(values):
    return imagecodecs.jpeg8_encode(values, 100, bitspersample=12, subsampling="444")


def ppm(values, maxval=65535, plain=False):
    magic = 2 + (values.ndim == 3) + 3 * (not plain)
    body = " ".join(map(str, values.flat)).encode() if plain else values.astype(">u2").tobytes()
    return f"P{magic}\n# a comment\n{values.shape[1]} {values.shape[0]}\n{maxval}\n".encode() + body


def planar_tiff(values):
    if values.ndim == 2:
        return tiff(values, tile=(16, 16))
    return tiff(np.moveaxis(values, 2, 0), photometric="rgb", planarconfig="separate")


def compressed_tiff(values):
    return tiff(values, compression="lzw", predictor=True, byteorder=">")


def decoded(image):
    return np.asarray(open_rgb(image, 64)).astype(int)


def error(image, twin, ignored=np.s_[:0]):
    """The largest, in levels of 255."""
    difference = np.abs(decoded(image) - np.atleast_3d(twin))
    difference[ignored] = 0
    return difference.max()


def with_patch(values, where, level):
    values = values.copy()
    values[where] = level
    return values


@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("container", [png, ppm, tiff, planar_tiff, compressed_tiff])
def test_nine_to_sixteen_bits_in_sixteen(container, twin):
    twin = twin.clip(21, 231)  # which a stretch would get wrong
    for bits in range(9, 17):
        assert error(container(scaled(twin, 0, 2**bits - 1, "u2")), twin) == 0


@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        *[(0, 1, "f2"), (0, 1, "f4"), (-1, 1, "f8"), (0, 255, "f4"), (0, 1e-3, "f4"), (0, 1e-12, "f4")],
        *[(290, 310, "f4"), (-80, -20, "f4"), (-0.05, 0.95, "f4"), (0, 270, "f4"), (0, 1e30, "f4")],
        *[(-128, 127, "i1"), (-1024, 3071, "i2"), (-32768, 32767, "i2"), (0, 255, "u2"), (1000, 2023, "u2")],
        *[(29000, 31000, "u2"), (0, 2**32 - 1, "u4"), (2**30, 2**30 + 255, "i4"), (0, 4095, "i8")],
    ],
)
def test_any_range_or_sign(black, white, dtype, twin):
    assert error(tiff(scaled(twin, black, white, dtype)), twin) == 0


@given(st.floats(-1e3, 1e3), st.floats(-12, 12), st.sampled_from([tiff, planar_tiff, compressed_tiff]))
def test_at_least_half_the_contrast_is_kept_and_levels_keep_their_order(offset, exponent, container):
    pixels = decoded(container((GREY / 255 + offset) * 10**exponent))[..., 0]
    assert np.ptp(pixels) >= 127
    assert (np.diff(pixels.flat[GREY.argsort(axis=None)]) >= 0).all()


def test_known_levels():
    values = np.array([[0, 256, 512, 1023]], "u2").repeat(4, 0).repeat(4, 1)
    assert decoded(png(values))[0, ::4, 0].tolist() == [0, 64, 128, 255]


def test_an_interlaced_png():
    content, header = png(np.array([[[1023, 512, 0]]], "u2")), io.BytesIO()
    PngImagePlugin.putchunk(header, b"IHDR", content[16:28] + b"\1")  # one pixel is stored alike either way
    assert decoded(content[:8] + header.getvalue() + content[33:]).tolist() == [[[255, 128, 0]]]


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("maxval", [256, 700, 4095])
def test_a_ppm_goes_by_its_maxval(maxval, plain):
    for twin in (GREY, COLOUR // 3):
        assert error(ppm(scaled(twin, 0, maxval, "u2"), maxval, plain), twin) == 0


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_bits(bits):
    for twin in (GREY, COLOUR):
        assert error(tiff(scaled(twin, 0, 2**bits - 1, "u2"), bitspersample=bits), twin) == 0


@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
def test_twelve_bit_and_lossless_jpeg(twin):
    values = scaled(twin, 0, 4095, "u2")
    assert error(jpeg(values), twin) <= 1
    assert error(imagecodecs.jpeg8_encode(values, bitspersample=16, lossless=True), twin) == 0


def test_ten_bit_avif_and_heif():
    avif = imagecodecs.avif_encode(scaled(COLOUR, 0, 1023, "u2"), level=100, bitspersample=10, speed=10)
    assert error(avif, COLOUR) <= 2
    for mode, twin in (("RGB;16", COLOUR), ("L;16", GREY)):
        heif, pixels = io.BytesIO(), scaled(twin, 0, 65535, "u2").tobytes()
        pillow_heif.encode(mode, (32, 24), pixels, heif, quality=-1, chroma=444)
        assert error(heif.getvalue(), twin) <= 2


@pytest.mark.parametrize(("white", "dtype"), [(65535, "u2"), (1, "f4")])
def test_a_dim_picture_that_was_only_widened_stays_dim(white, dtype):
    assert error(tiff(scaled(COLOUR // 5, 0, white, dtype)), COLOUR // 5) == 0


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("black", "white", "dtype", "fault"),
    [
        *[(0, 1023, "u2", 65535), (0, 1023, "u2", 1100), (0, 2500, "u2", 4095), (29000, 31000, "u2", 0)],
        *[(0, 1, "f4", 1e6), (290, 310, "f4", -3e38), (0, 1e-3, "f4", np.inf), (-1, 1, "f2", np.nan)],
    ],
)
def test_hot_and_dead_pixels_change_nothing(black, white, dtype, fault, step):
    for twin in (GREY[::step, ::step], COLOUR[::step, ::step]):
        values = scaled(twin, black, white, dtype)
        for where in (np.s_[0, 0], np.s_[5, 6], np.s_[:, 7], np.s_[3:-3:3, 3:-3:3]):
            assert error(tiff(with_patch(values, where, fault)), twin, where) == 0


@pytest.mark.parametrize(
    ("black", "white", "dtype", "padding"),
    [
        *[(-1024, 1500, "i2", -2000), (-1024, 3071, "i2", -32768), (0, 9000, "f4", -9999)],
        *[(290, 310, "f4", 0), (0, 1023, "u2", 65535), (0, 1, "f4", 9.97e36), (0, 1, "f8", -1.797e308)],
        *[(0, 50, "f4", np.nan), (0, 50, "f4", -np.inf)],
    ],
)
def test_padding_has_no_say(black, white, dtype, padding):
    values = np.pad(scaled(GREY, black, white, dtype), ((0, 40), (0, 0)), constant_values=padding)
    pixels = decoded(tiff(values))[..., 0]
    assert np.array_equal(pixels[:24], GREY) and (pixels[24:] == 255 * (padding > white)).all()


def test_padding_and_saturation_together():
    values = with_patch(with_patch(scaled(GREY, 0, 100, "i2"), np.s_[8:12], -9999), np.s_[12:16], 32767)
    assert error(tiff(values), GREY, np.s_[8:16]) <= 1


def test_a_declared_no_data_value():
    values = with_patch(scaled(GREY, 0, 8191, "u2"), HOLE, 9999)
    assert error(tiff(values, extratags=[(42113, "s", 0, "9999")]), with_patch(GREY, HOLE, 0)) == 0


@pytest.mark.parametrize(("noise", "width"), [(0, 1), (0, 3), (20, 3)])
def test_a_few_bright_cells_are_the_picture(noise, width):
    values = np.random.default_rng(0).integers(100, 101 + noise, (200, 200), "u2")
    for corner in (20, 90, 150):
        values[corner : corner + width, corner : corner + width] = 3000
    pixels = decoded(png(with_patch(values, (5, 5), 65535)))[..., 0]
    assert (pixels[values == 3000] == 187).all() and np.percentile(pixels, 99) <= 7  # of 12 bits


@pytest.mark.parametrize(
    ("level", "dtype", "expected"),
    [
        (0, "u2", 0),
        (32768, "u2", 128),
        (1023, "u2", 255),
        (0.25, "f4", 64),
        (-50, "i2", 0),
        (np.nan, "f4", 0),
    ],
)
def test_a_constant_image(level, dtype, expected):
    values = np.full((8, 8), level, dtype)
    assert error(tiff(values), expected) == error(tiff(values[:1, :1]), expected) == 0
    assert error(tiff(with_patch(values, (3, 3), 30000)), expected, (3, 3)) == 0


@pytest.mark.parametrize(("white", "dtype"), [(65535, "u2"), (4095, "u2"), (1, "f4")])
def test_white_is_zero(white, dtype):
    content = tiff(scaled(255 - GREY, 0, white, dtype), photometric="miniswhite")
    (loaded := Image.open(io.BytesIO(content))).load()
    assert error(content, GREY) == error(loaded, GREY) == 0


def test_other_kinds_of_tiff():
    inks = np.dstack([255 - COLOUR, 0 * GREY])
    assert error(tiff(scaled(inks, 0, 65535, "u2"), photometric="separated"), COLOUR) == 0
    bands = scaled(np.dstack([COLOUR, GREY, GREY]), 0, 10000, "u2")
    assert error(tiff(bands, photometric="minisblack", planarconfig="contig"), COLOUR) == 0
    colours = np.arange(65536, dtype="u2")[::-1] * np.ones((3, 1), "u2")
    assert error(tiff(scaled(GREY, 0, 65535, "u2"), photometric="palette", colormap=colours), 255 - GREY) == 0
    pages = scaled(np.stack([GREY, 0 * GREY]), 0, 1, "f8")
    assert error(tiff(pages, bigtiff=True, byteorder=">"), GREY) == 0


@pytest.mark.parametrize("opaque", [1023, 65535])
def test_alpha_and_what_it_hides(opaque):
    alpha = with_patch(np.full(GREY.shape, opaque, "u2"), HOLE, 0)
    for twin, container in ((GREY, png), (COLOUR, png), (COLOUR, tiff)):
        values = with_patch(scaled(twin, 0, 1023, "u2"), HOLE, 2000)
        assert error(container(np.dstack([values, alpha])), with_patch(twin, HOLE, 255)) == 0


def test_premultiplied_alpha():
    values = np.dstack([COLOUR, np.full_like(GREY, 255)]) / 255
    content = tiff(with_patch(values, HOLE, values[HOLE] / 2), extrasamples=["assocalpha"])
    assert error(content, with_patch(COLOUR, HOLE, COLOUR[HOLE] // 2 + 128)) <= 2


@pytest.mark.parametrize("container", [png, tiff])
@pytest.mark.parametrize(("white", "dtype"), [(255, "u1"), (4095, "u2")])
def test_an_alpha_of_all_zeros_hides_nothing(container, white, dtype):
    assert error(container(scaled(np.dstack([COLOUR, 0 * GREY]), 0, white, dtype)), COLOUR) == 0
    assert error(container(np.zeros((4, 4, 4), dtype)), 255) == 0  # an empty canvas


def test_orientation():
    stored = scaled(np.rot90(COLOUR), 0, 1023, "u2").copy()
    tag = [(ExifTags.Base.Orientation, "H", 1, 6)]
    for values, twin in ((stored, COLOUR), (stored[..., 2], GREY), (stored / 1023, COLOUR)):
        assert error(tiff(values, extratags=tag), twin) == 0
    exif, chunk = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    PngImagePlugin.putchunk(chunk, b"eXIf", exif.tobytes()[6:])
    assert error(png(stored)[:33] + chunk.getvalue() + png(stored)[33:], COLOUR) == 0


def test_a_png_with_megabytes_of_xmp():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * 3_000_000, zip=True)
    Image.fromarray(COLOUR).save(file := io.BytesIO(), "PNG", pnginfo=text)
    assert error(file.getvalue(), COLOUR) == 0


@pytest.mark.parametrize("container", [png, ppm, tiff])
def test_files_bytes_and_open_images_agree(tmp_path, container):
    content = container(scaled(COLOUR, 0, 1023, "u2"))
    (path := tmp_path / "a").write_bytes(content)
    with Image.open(path) as unloaded, Image.open(path) as loaded:
        sent = pickle.loads(pickle.dumps(loaded))
        forms = [str(path), content, unloaded, loaded, Image.open(io.BytesIO(content))]
        assert [error(form, COLOUR) for form in [*forms, *forms, sent]] == [0] * 11
        assert image_hash(loaded) == image_hash(Image.fromarray(COLOUR))
        assert {thumbnail(form, 32) for form in forms} == {thumbnail(png(COLOUR), 32)}
        loaded.paste((9, 9, 9), (0, 0, 32, 24))
        assert error(loaded, 9) == 0  # an edit counts, and not the file


@pytest.mark.parametrize(("black", "white", "dtype"), [(0, 1023, "u2"), (-500, 500, "i4"), (290, 310, "f4")])
def test_pixels_with_no_file(black, white, dtype):
    assert error(Image.fromarray(scaled(GREY, black, white, dtype)), GREY) == 0


def test_a_large_image_is_judged_by_a_sample():
    twin = GREY.repeat(44, 0).repeat(33, 1)
    assert error(tiff(scaled(twin, 290, 310, "f4")), twin) == 0


@pytest.mark.parametrize(
    "container", [png, ppm, jpeg, tiff, compressed_tiff, lambda values: planar_tiff(values / 9)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # pytest resets the reader's own filter
def test_a_truncated_deep_file_is_refused(container):
    content = container(scaled(COLOUR, 0, 1023, "u2"))
    for size in (8, len(content) * 3 // 4):
        with pytest.raises(InputError, match=r"\w"):
            decoded(content[:size])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_deep_pixels_are_refused_from_the_header():
    content = tiff(COLOUR / 255, metadata=None)
    width = struct.pack("<HHI", ExifTags.Base.ImageWidth, 4, 1)
    with pytest.raises(InputError, match="limit of 120,000,000 pixels"):
        decoded(content.replace(width + struct.pack("<I", 32), width + struct.pack("<I", 6_000_000)))
    with pytest.raises(InputError, match="limit of 120,000,000 pixels"):
        decoded(jpeg(GREY.astype("u2")).replace(struct.pack(">BHH", 12, 24, 32), b"\x0c" + b"\xf0" * 4))


def test_what_cannot_be_shown_is_named():
    with pytest.raises(InputError, match="complex numbers"):
        decoded(tiff(GREY.astype("c8")))
    with pytest.raises(InputError, match="colour space CIELAB"):
        decoded(tiff(COLOUR.astype("u2"), photometric="cielab"))


def test_only_deep_files_need_the_libraries(monkeypatch):
    ordinary, deep = [png(COLOUR), tiff(COLOUR)], tiff(COLOUR / 255)
    for name in ("tifffile", "imagecodecs"):
        monkeypatch.setitem(sys.modules, name, None)
    assert [error(content, COLOUR) for content in ordinary] == [0, 0]
    with pytest.raises(InputError, match="pip install tifffile"):
        decoded(deep)
