"""Domains far from photographs, made from Office-Caltech10's images. No image is in two of them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

from protoadapt.data import Samples
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import obtain
from protoadapt.features import Recipe
from protoadapt.features.decode import load_square
from protoadapt.features.extractor import Extractor
from protoadapt.storage import atomic_path, store_folder

SIDE = 256


def outlines(image: Image.Image) -> np.ndarray:
    """Marks the thin lines along which brightness changes fastest."""
    grey = np.asarray(image.convert("L"), np.float32)
    slope = ndimage.gaussian_gradient_magnitude(grey, 2.5)
    crest = ndimage.gaussian_laplace(slope, 1) < -0.02 * slope
    return crest & (slope > np.quantile(slope, 0.85))


def drawing(image: Image.Image) -> Image.Image:
    return Image.fromarray(~outlines(image))


def cartoon(image: Image.Image) -> Image.Image:
    flat = ImageOps.posterize(image.filter(ImageFilter.MedianFilter(7)), 2)
    return Image.fromarray(np.where(outlines(image)[..., None], 0, np.asarray(flat)))


def blurred(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(5))


# The original domains that each is made from, the half of their images that it takes, and how.
DOMAINS: dict[str, tuple[list[str], int, Callable[[Image.Image], Image.Image]]] = {
    "photograph": (["caltech", "webcam"], 0, Image.Image.copy),
    "cartoon": (["caltech", "webcam"], 1, cartoon),
    "drawing": (["amazon", "dslr"], 0, drawing),
    "blurred": (["amazon", "dslr"], 1, blurred),
}


def shifted_features(recipe: Recipe) -> Samples:
    originals = obtain(catalogue()["office_caltech10"])
    rows = []
    for domain, (names, half, restyle) in DOMAINS.items():
        for name in names:
            original = originals.take(np.flatnonzero(originals.domains == name))
            files = original.images
            for number in range(half, len(files), 2):
                path = Path(store_folder("shifts"), f"{domain}-{name}-{number}.png")
                if not path.exists():
                    image = Image.fromarray(load_square(files[number], SIDE))
                    with atomic_path(path) as partial:
                        restyle(image).save(partial)
                rows.append((original.labels[number], str(path), domain))
    labels, paths, domains = zip(*rows, strict=True)
    return replace(
        Extractor(recipe).extract(Samples.of_files(Path(), paths, labels)), domains=np.array(domains)
    )
