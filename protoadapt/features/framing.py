"""How an image becomes the square that a backbone sees: as in the papers, or as a Hugging Face model asks."""

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from protoadapt.errors import InputError
from protoadapt.features import Recipe, is_hugging_face
from protoadapt.features.decode import AnyImage, open_rgb
from protoadapt.features.elongated import folded_square, is_elongated
from protoadapt.features.hub import files_stamp
from protoadapt.hashing import fingerprint
from protoadapt.storage import read_or_empty, store_folder, write_memo


class Rotated(NamedTuple):
    image: AnyImage
    quarters: int  # of a turn, anticlockwise


class Framing(NamedTuple):
    size: int
    crop: bool
    margin: float = 256 / 224  # of the square that crops are taken from, over `size`
    resample: int = Image.Resampling.BILINEAR
    stretch: bool = True  # or else the ends of the longer side are cut off

    @property
    def uncropped_size(self) -> int:
        return round(self.size * self.margin)

    def square(self, image: AnyImage | Rotated, side: int) -> np.ndarray:
        """(side, side, 3) uint8. An elongated image lies whole inside the centre crop."""
        if isinstance(image, Rotated):
            return np.rot90(self.square(image.image, side), image.quarters).copy()
        picture = open_rgb(image, side)
        if not is_elongated(picture.size):
            resize = Image.Image.resize if self.stretch else ImageOps.fit
            return np.array(resize(picture, (side, side), self.resample))
        spare = max(0, side - self.size)
        border = round(spare / 2), spare - round(spare / 2)  # as torchvision's centre crop rounds
        return np.pad(folded_square(picture, side - spare, self.resample), (border, border, (0, 0)), "edge")


def framing_of(recipe: Recipe) -> Framing:
    if not is_hugging_face(recipe.backbone):
        return Framing(recipe.image_size or _timm_size(recipe.backbone), bool(recipe.crop))
    own = preprocessing_of(recipe.backbone)
    size, crop = recipe.image_size or own["size"], own["crop"] if recipe.crop is None else recipe.crop
    if size < own["min_size"]:
        raise InputError(
            f"{recipe.backbone} needs an image size of at least {own['min_size']}, not {size}: "
            "below that, its features no longer tell classes apart"
        )
    if crop and own["crop"]:
        return Framing(size, crop, own["margin"], own["resample"], own["stretch"])
    return Framing(size, crop, resample=own["resample"])


def _timm_size(backbone: str) -> int:
    """Remembered in the store, since it takes building the network to find it."""
    memo = store_folder("features") / f"size-{fingerprint(backbone, version('timm'))}.json"
    if not (size := read_or_empty(memo).get("size")):
        from protoadapt.features.timm_models import default_size

        write_memo(memo, {"size": (size := default_size(backbone))})
    return size


def preprocessing_of(backbone: str) -> dict[str, Any]:
    """Remembered in the store, since it takes transformers to read it."""
    key = fingerprint(files_stamp(backbone), version("transformers"))
    if not (found := read_or_empty(memo := store_folder("features") / f"preprocessing-{key}.json")):
        from protoadapt.features.towers import read_preprocessing

        found = read_preprocessing(backbone)
        write_memo(memo, found)
    return found
