"""Small copies of images, for the report and the review page."""

import io
from functools import lru_cache
from pathlib import Path

from protoadapt.errors import InputError
from protoadapt.features.decode import AnyImage, open_rgb

MAX_KEPT = 4000  # a review draws the report again after each round


def thumbnail(image: AnyImage, side: int) -> bytes:
    """A JPEG file's content; none if the image has become unreadable."""
    try:
        if isinstance(image, str):
            status = Path(image).stat()
            return _of_file(image, side, status.st_mtime_ns, status.st_size)
        return _shrunk(image, side)
    except InputError, OSError, ValueError:
        return b""


def _shrunk(file: AnyImage, side: int) -> bytes:
    image = open_rgb(file, side // 2)
    image.thumbnail((side, side))
    image.info.clear()  # a comment or a colour profile would be copied into the page
    image.save(encoded := io.BytesIO(), "JPEG", quality=75)
    return encoded.getvalue()


_of_file = lru_cache(MAX_KEPT)(lambda file, side, *_: _shrunk(file, side))
