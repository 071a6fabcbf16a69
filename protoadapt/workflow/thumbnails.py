"""Small copies of images, to embed in a page."""

import base64
import io
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from protoadapt.errors import InputError
from protoadapt.features.images import open_rgb

SIDE = 112
THREADS = 4  # each may hold a decoded photograph


def thumbnails(files: Collection[str]) -> dict[str, str]:
    """A data URL for each file; an empty one if it has become unreadable."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        return dict(zip(files, pool.map(_data_url, files), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _data_url(file: str) -> str:
    try:
        image = open_rgb(file, SIDE // 2)
    except InputError:
        return ""
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # a comment or a colour profile would be copied into the page
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
