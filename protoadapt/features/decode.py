"""Decoding an image, in whatever form it was saved, into upright RGB pixels."""

import hashlib
import io
import os
import warnings
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from protoadapt.errors import InputError
from protoadapt.hashing import file_hash

AnyImage = str | bytes | Image.Image  # a file's name, a file's content, or an image that is open

DECODING_VERSION = 1  # raise it when a change here changes pixels, or stale features will be served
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


def load_square(
    file: AnyImage, side: int, resample: int = Image.Resampling.BILINEAR, stretch: bool = True
) -> np.ndarray:
    """(side, side, 3) uint8: the whole image stretched to a square, or else its central square."""
    resize = Image.Image.resize if stretch else ImageOps.fit
    return np.array(resize(open_rgb(file, side), (side, side), resample))


def open_rgb(file: AnyImage, side: int) -> Image.Image:
    """The decoded image, perhaps reduced on the way if only `side` pixels are needed."""
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with nullcontext(file) if isinstance(file, Image.Image) else _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            if image is not file:  # which is the caller's, and must not be changed
                image.draft(None, (side * DRAFT_MARGIN,) * 2)
            image.load()
            return _upright(_opaque(_eight_bit(image)), _orientation(image))
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError("it is not an image") from error
    except Exception as error:  # decoders fail in many ways on damaged files, and one file must not end a run
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        guess = "it was closed before it was loaded" if isinstance(file, Image.Image) else "it is damaged"
        raise InputError(cause or guess) from error


def _open(file: str | bytes) -> Image.Image:
    content = io.BytesIO(file) if isinstance(file, bytes) else file
    try:
        return Image.open(content, formats=FORMATS)
    except Image.UnidentifiedImageError:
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


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep images at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    # Floats and 32-bit integers have no fixed white, so the nearest usual one is taken.
    whites = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
    white = next((limit for limit in whites if values.max() <= limit + 0.5), values.max())
    grey = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _opaque(image: Image.Image) -> Image.Image:
    """What is clear becomes white; or black, behind a white drawing that would otherwise vanish."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    drawing = image.convert("RGBA")
    on_white = _on(drawing, "white")
    is_blank = np.min(on_white.getextrema()) > BLANK_ABOVE and drawing.getchannel("A").getbbox() is not None
    return _on(drawing, "black") if is_blank else on_white


def _on(drawing: Image.Image, background: str) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", drawing.size, background), drawing).convert("RGB")
