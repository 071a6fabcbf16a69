"""Decoding an image, in whatever form it was saved, into upright RGB pixels."""

import hashlib
import io
import logging
import os
import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from protoadapt.errors import InputError
from protoadapt.features.deep_images import (
    DEEP_FORMATS,
    from_deep_pixels,
    has_deep_file,
    has_deep_pixels,
    read_png,
    read_ppm,
    read_tiff,
    reader_beyond_pillow,
)
from protoadapt.hashing import file_hash

AnyImage = str | bytes | Image.Image  # a file's name, a file's content, or an image that is open

# Raise it when a change to decoding or framing changes pixels, or stale features will be served.
# Then tell `cache._is_as_in_version_1` of that change, or remove it.
DECODING_VERSION = 2
MAX_PIXELS = 120_000_000
# JPEG can decode at 1/2 to 1/8 size far faster. With this much margin the features do not notice.
DRAFT_MARGIN = 3
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
BLANK_ABOVE = 240  # no channel of any pixel is darker

# Pillow warns of damaged EXIF, which is ignored here, and of sizes below MAX_PIXELS.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# An editor's XMP may be far over Pillow's 1 MB. Its limit on all of a file's text, 64 MB, still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters is raised

_stream_lock = threading.Lock()  # two threads may be given one open image


def image_hash(file: AnyImage) -> str:
    """Of a file's content, or of an open image's pixels."""
    if isinstance(file, Image.Image):
        pixels = open_rgb(file, 0)
        return hashlib.sha256(str(pixels.size).encode() + pixels.tobytes()).hexdigest()
    try:
        return file_hash(file) if isinstance(file, str) else hashlib.sha256(file).hexdigest()
    except (OSError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error)) from error


def from_folder(folder: str | Path, file: AnyImage) -> AnyImage:
    """The same image, for where `folder` is not the current one."""
    return os.path.join(folder, file) if isinstance(file, str) else file  # noqa: PTH118 - far faster


def open_rgb(file: AnyImage, side: int) -> Image.Image:
    """The decoded image, perhaps reduced on the way if only `side` pixels are needed."""
    try:
        image, orientation = _of_open_image(file) if isinstance(file, Image.Image) else _of_file(file, side)
        return _upright(_opaque(image), orientation)
    except Image.DecompressionBombError as error:
        raise InputError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError("it is not an image") from error
    except Exception as error:  # decoders fail in many ways on damaged files, and one file must not end a run
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        guess = "it was closed before it was loaded" if isinstance(file, Image.Image) else "it is damaged"
        raise InputError(cause or guess) from error


def size_if_ordinary(file: AnyImage) -> tuple[int, int] | None:
    """None for an image that is deep, wholly clear or unreadable. Only one with alpha has to be decoded."""
    if isinstance(file, Image.Image):
        return file.size  # it is known by its decoded pixels, whatever they were made of
    with suppress(Exception), _open(file) as image:
        if has_deep_pixels(image) or has_deep_file(image):
            return None
        is_clear = image.has_transparency_data and _is_wholly_clear(image.convert("RGBA"))
        return None if is_clear else image.size
    return None


def _of_file(file: str | bytes, side: int) -> tuple[Image.Image, int]:
    """In 8 bits, with its orientation."""
    try:
        opened = _open(file)
    except Image.UnidentifiedImageError:
        if not (read := reader_beyond_pillow(file)):
            raise
        return read(file, MAX_PIXELS)
    with opened as image:
        _check_size(image)
        if not has_deep_file(image):
            image.draft(None, (side * DRAFT_MARGIN,) * 2)
            return _loaded(image)
        if image.format == "TIFF":
            return read_tiff(file, MAX_PIXELS)
        if image.format == "PNG":
            return read_png(file), _orientation(image)
        return read_ppm(file, image), 1


def _of_open_image(image: Image.Image) -> tuple[Image.Image, int]:
    """The image is the caller's, and must not be changed."""
    _check_size(image)
    file = _deep_file_behind(image) if image.format in DEEP_FORMATS else None
    return _of_file(file, 0) if file else _loaded(image)


def _deep_file_behind(image: Any) -> str | bytes | None:
    """The file whose values Pillow spoils, if it is still at hand and the image is still as it was opened."""
    with suppress(Exception):  # the pixels will then have to do
        if image.filename:
            with _open(file := os.fsdecode(image.filename)) as header:
                return file if has_deep_file(header) and _is_unchanged(image, header) else None
        if image.tile and image.tell() == 0 and has_deep_file(image):
            with _stream_lock:
                image.fp.seek(0)
                return image.fp.read()
    return None


def _is_unchanged(image: Any, header: Image.Image) -> bool:
    if image.tile:  # not loaded yet
        return image.fp is not None and image.tell() == 0
    return image.tobytes() == header.tobytes()


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _loaded(image: Image.Image) -> tuple[Image.Image, int]:
    image.load()
    return from_deep_pixels(image) if has_deep_pixels(image) else image, _orientation(image)


def _open(file: str | bytes) -> Image.Image:
    content = io.BytesIO(file) if isinstance(file, bytes) else file
    try:
        return Image.open(content, formats=FORMATS)
    except Image.UnidentifiedImageError:
        if reader_beyond_pillow(file):
            raise
        _register_heif()
        return Image.open(content, formats=("AVIF", "HEIF"))


@cache
def _register_heif() -> None:
    # Late, so that hosts without pillow-heif can still read every other format.
    import pillow_heif

    pillow_heif.register_heif_opener()


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # damaged EXIF says nothing against the pixels
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else image


def _opaque(image: Image.Image) -> Image.Image:
    """What is clear becomes white; or black, behind a white drawing that would otherwise vanish."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    drawing = image.convert("RGBA")
    if _is_wholly_clear(drawing):  # an alpha that was never filled in, unless there is nothing under it
        colours = drawing.convert("RGB")
        return colours if colours.getcolors(1) is None else _on(drawing, "white")
    on_white = _on(drawing, "white")
    return _on(drawing, "black") if np.min(on_white.getextrema()) > BLANK_ABOVE else on_white


def _is_wholly_clear(drawing: Image.Image) -> bool:
    return drawing.getbbox(alpha_only=True) is None


def _on(drawing: Image.Image, background: str) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", drawing.size, background), drawing).convert("RGB")
