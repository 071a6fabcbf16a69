"""An image as a file of its own, in a format that the program it is meant for can open."""

import io
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from protoadapt.errors import InputError
from protoadapt.features.decode import FORMATS, MAX_PIXELS, AnyImage, open_rgb

type Suffixes = Mapping[str, tuple[str, ...]]  # by Pillow's name for a format; the usual one first

JPEG_SUFFIXES = (".jpg", ".jpeg")
FOR_BROWSERS: Suffixes = {
    "JPEG": JPEG_SUFFIXES,
    "MPO": JPEG_SUFFIXES,  # a camera's JPEG with a second picture in it
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
}
FOR_LOADERS: Suffixes = {**FOR_BROWSERS, "TIFF": (".tif", ".tiff"), "PPM": (".ppm", ".pgm")}
JPEG_QUALITY = 95


def loadable_file(image: AnyImage, suffix: str, suffixes: Suffixes) -> tuple[bytes, str, bool]:
    """Its content, its suffix, and whether it was converted. A suffix may lie, so the content decides."""
    if isinstance(image, str):
        try:
            image = Path(image).read_bytes()
        except OSError as error:
            raise InputError(error.strerror or str(error)) from error
    kind = _format_of(image) if isinstance(image, bytes) else "pixels"
    if isinstance(image, bytes) and kind in suffixes:
        return image, suffix if suffix.lower() in suffixes[kind] else suffixes[kind][0], False
    pixels, encoded = open_rgb(image, MAX_PIXELS), io.BytesIO()
    pixels.info.clear()  # a rotation has been applied, and a colour profile may no longer fit
    if kind:
        pixels.save(encoded, "PNG")
    else:  # HEIC and AVIF hold photographs, which would be ten times as large in PNG
        pixels.save(encoded, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return encoded.getvalue(), ".png" if kind else ".jpg", True


def _format_of(content: bytes) -> str:
    """Empty unless it is one of those that Pillow has always had."""
    try:
        return Image.open(io.BytesIO(content), formats=FORMATS).format or ""
    except Exception:  # decoding it then gives the cause
        return ""
