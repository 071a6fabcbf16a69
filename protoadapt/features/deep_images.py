"""Images of more than 8 bits a channel, whose low bytes or sign Pillow drops, or which it cannot open."""

import io
import struct
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PpmImagePlugin

from protoadapt.errors import InputError
from protoadapt.features.contrast import alpha_range, shown_range, to_eight_bits

DEEP_FORMATS = ("PNG", "TIFF", "PPM")  # AVIF and HEIF always state their depth, and Pillow scales by that
WHITE_16 = 65535
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_SIGNATURE, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
JPEG_FRAME_MARKERS = range(0xC0, 0xC4)  # from baseline to lossless
MAX_CHANNELS = 4  # of a TIFF at the limit of pixels; a smaller one may have more
SIGNED, WHITE_IS_ZERO = 2, 0  # a TIFF's SampleFormat, and its PhotometricInterpretation


def has_deep_pixels(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def has_deep_file(header: Any) -> bool:
    """Whether an image that is open but not yet loaded has values that loading it would spoil."""
    if header.format == "TIFF":
        bits = header.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))
        return max(bits) > 8 or SIGNED in header.tag_v2.get(ExifTags.Base.SampleFormat, ())
    if header.format == "PNG":
        return not has_deep_pixels(header) and any(";16" in str(tile.args) for tile in header.tile)
    return header.format == "PPM" and any(_maxval(tile) > 255 for tile in header.tile)


def reader_beyond_pillow(file: str | bytes) -> Callable[[str | bytes, int], tuple[Image.Image, int]] | None:
    """For a file that Pillow does not recognise, though it starts as a TIFF or a JPEG does."""
    start = _content(file, 4)
    if start.startswith(TIFF_SIGNATURES):
        return read_tiff
    return _read_jpeg if start.startswith(JPEG_SIGNATURE) else None


def from_deep_pixels(image: Image.Image) -> Image.Image:
    """In 8 bits, from the grey values that Pillow holds."""
    values, clear = np.asarray(image), image.info.get("transparency")
    alpha = None if clear is None else values != clear
    is_negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO
    return _eight_bit(values[..., None], 1 if image.mode == "F" else WHITE_16, alpha, is_negative)


def read_png(file: str | bytes) -> Image.Image:
    """In 8 bits, from 16 with colour or alpha."""
    values = _library("imagecodecs").png_decode(_content(file))
    if values.shape[2] == 3:
        return _eight_bit(values, WHITE_16)
    return _eight_bit(values[..., :-1], WHITE_16, values[..., -1])


def read_ppm(file: str | bytes, header: Any) -> Image.Image:
    """In 8 bits. Pillow leaves the values as they are only in a grey file of 16 bits, so it is shown one."""
    (tile,), (width, height), channels = header.tile, header.size, len(header.getbands())
    magic = "P2" if tile.codec_name == "ppm_plain" else "P5"
    as_grey = f"{magic} {width * channels} {height} {WHITE_16}\n".encode() + _content(file)[tile.offset :]
    values = np.asarray(PpmImagePlugin.PpmImageFile(io.BytesIO(as_grey)))
    return _eight_bit(values.reshape(height, width, channels), _maxval(tile))


def read_tiff(file: str | bytes, max_pixels: int) -> tuple[Image.Image, int]:
    """The first page in 8 bits, and its orientation."""
    with _library("tifffile").TiffFile(io.BytesIO(file) if isinstance(file, bytes) else file) as tiff:
        if not tiff.pages or not (page := tiff.pages.first).size:
            raise InputError("it is a TIFF file that is cut short or holds no image")
        if page.imagewidth * page.imagelength > max_pixels or page.size > MAX_CHANNELS * max_pixels:
            raise Image.DecompressionBombError
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends, default=0) > tiff.filehandle.size:
            raise InputError("it is truncated")  # tifffile would fill in what is missing
        return _of_tiff_page(page), page.tags.valueof(ExifTags.Base.Orientation, 1)


def _read_jpeg(file: str | bytes, max_pixels: int) -> tuple[Image.Image, int]:
    """One of 12 bits, or a lossless one of up to 16. imagecodecs cannot tell its size before decoding it."""
    content, place = _content(file), 2
    try:
        while content[place + 1] not in JPEG_FRAME_MARKERS:
            place += 2 + struct.unpack_from(">H", content, place + 2)[0]
        bits, height, width, channels = struct.unpack_from(">BHHB", content, place + 4)
    except IndexError, struct.error:
        raise Image.UnidentifiedImageError from None
    if content[place] != 0xFF or bits <= 8 or channels not in (1, 3):
        raise Image.UnidentifiedImageError
    if width * height > max_pixels:
        raise Image.DecompressionBombError
    if JPEG_END not in content[place:]:
        raise InputError("it is truncated")  # libjpeg would fill in what is missing
    return _eight_bit(np.atleast_3d(_library("imagecodecs").jpeg8_decode(content)), 2**bits - 1), 1


def _of_tiff_page(page: Any) -> Image.Image:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # the channels are on the first axis or the last
    values = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if values.dtype.kind == "c":
        raise InputError("it holds complex numbers; save their magnitude")
    white = 1 if values.dtype.kind == "f" else 2 ** int(np.max(page.bitspersample)) - 1
    space = getattr(page.photometric, "name", page.photometric)
    if space == "PALETTE":
        return _eight_bit(page.colormap.T[values[..., 0]], WHITE_16)
    if space == "SEPARATED":  # amounts of ink, which no sensor made
        return Image.frombytes(
            "CMYK", values.shape[1::-1], to_eight_bits(values[..., :4], 0, white).tobytes()
        )
    if space not in ("MINISBLACK", "MINISWHITE", "RGB", "CFA") and page.compression.name != "JPEG":
        raise InputError(
            f"it is a TIFF of {page.bitspersample} bits in the colour space {space}; save it as RGB"
        )
    last_extra = getattr(page.extrasamples[-1], "name", "") if page.extrasamples else ""
    values, alpha = (values[..., :-1], values[..., -1]) if "ALPHA" in last_extra else (values, None)
    values = values[..., : 3 if values.shape[2] >= 3 else 1]
    if page.nodata:
        values = np.where(values == page.nodata, np.float32("nan"), values)
    return _eight_bit(values, white, alpha, space == "MINISWHITE", last_extra == "ASSOCALPHA")


def _eight_bit(
    values: np.ndarray,
    stated_white: float,
    alpha: np.ndarray | None = None,
    is_negative: bool = False,
    is_premultiplied: bool = False,
) -> Image.Image:
    """From (height, width, 1 or 3)."""
    opacity = None if alpha is None else to_eight_bits(alpha, *alpha_range(alpha, stated_white))
    black, white = shown_range(values, stated_white, None if opacity is None else opacity > 0)
    pixels = to_eight_bits(values, *((white, black) if is_negative else (black, white)))
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")
    if opacity is None:
        return image
    bands = (*image.split(), Image.fromarray(opacity))
    return Image.merge("RGBa" if is_premultiplied else "RGBA", bands).convert("RGBA")


def _maxval(tile: Any) -> int:
    """That of a PPM's header; 0 where Pillow reads the values as they are."""
    return tile.args[-1] if tile.codec_name != "raw" and isinstance(tile.args, tuple) else 0


def _content(file: str | bytes, size: int = -1) -> bytes:
    if isinstance(file, bytes):
        return file
    with Path(file).open("rb") as stream:
        return stream.read(size)


def _library(name: str) -> Any:
    """Imported late, so that hosts without it can still read ordinary images."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"reading it needs a package that is missing: pip install {name}") from error
