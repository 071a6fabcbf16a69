"""From images to feature vectors, by a `Recipe`: everything that decides them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from protoadapt.errors import InputError
from protoadapt.storage import project_path

DEFAULT_BACKBONE = "siglip-base"  # see docs/consensus.md for each backbone's scores
TIMM_NAMES = {
    "resnet50": "resnet50.tv_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
}
HUB_NAMES = {"siglip-base": "google/siglip-base-patch16-224"}
USUAL_SIZE = 224
MODULE_PREFIX = "module:"  # before the class of a user's own module, to make its name
# With the weights, these change what a feature means. Precision and device only change its rounding.
RECIPE_KEYS = ("backbone", "image_size", "crop")


@dataclass(frozen=True)
class Recipe:
    """Where `image_size` is 0 or `crop` is None, `framing_of` gives the backbone's own."""

    backbone: str = DEFAULT_BACKBONE  # as `backbone_name` gives it
    weights: str | None = None  # a local safetensors file, in place of the published weights
    image_size: int = 0  # the side of the square that the backbone sees
    crop: bool | None = None  # resize to a larger square and crop the centre, or else straight to that size
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    module: Any = field(default=None, repr=False)  # the user's own, if `backbone` names one

    def __post_init__(self) -> None:
        if not is_hugging_face(self.backbone):
            object.__setattr__(self, "crop", self.crop is None or self.crop)
        if self.backbone in (*TIMM_NAMES, "decaf6") or str(self.backbone).startswith(MODULE_PREFIX):
            object.__setattr__(self, "image_size", self.image_size or USUAL_SIZE)

    def settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in (*RECIPE_KEYS, "weights", "precision")}


@dataclass(frozen=True)
class Tuning:
    """What a fine-tuning needs besides CPR's own params. The last two change no result."""

    recipe: Recipe
    options: dict[str, Any]  # `backbone_rate`, `last_blocks` (how many to train; 0 is all) and `compile`
    flip: bool = True
    device: str = "auto"
    checkpoint_seconds: float = 60

    def __post_init__(self) -> None:
        if self.recipe.module is not None:
            raise InputError("a module of your own cannot be fine-tuned here; train it, then pass it frozen")
        if not self.recipe.crop:
            raise InputError("fine-tuning trains on random crops, so it needs the crop turned on")


def backbone_name(given: Any) -> str:
    """Of a name, a folder or a module. A folder's is its absolute path, which holds from anywhere."""
    if not isinstance(given, str | os.PathLike):
        return MODULE_PREFIX + type(given).__name__
    if given in (*TIMM_NAMES, *HUB_NAMES, "decaf6"):
        return str(given)
    name, folder = os.fspath(given), project_path(Path(given))
    is_path = isinstance(given, os.PathLike) or name.startswith((".", "~")) or name.endswith("/")
    if is_path or (folder / "config.json").is_file():
        return str(folder.resolve())
    return name.removeprefix("timm/")  # the hub's name for timm's own


def is_folder(backbone: str) -> bool:
    return Path(str(backbone)).is_absolute()


def is_hugging_face(backbone: str) -> bool:
    return "/" in HUB_NAMES.get(str(backbone), str(backbone)) or is_folder(backbone)


def common_origin(claims: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """What all these named origins say together. One may also say how many `dimensions` there are."""
    first: dict[str, tuple[str, Any]] = {}
    for name, origin in claims:
        for key, value in origin.items():
            holder, held = first.setdefault(key, (name, value))
            if None in (held, value) or held == value or (key == "backbone" and _may_be_one(held, value)):
                continue
            if key == "dimensions":
                raise InputError(f"{name} has {value} dimensions, but {holder} has {held}")
            if key in (*RECIPE_KEYS, "weights"):
                is_module = str(origin.get("backbone")).startswith(MODULE_PREFIX)
                remedy = f" (give the same {'module' if is_module else '--weights'} for both)"
                raise InputError(
                    f"features from different backbones cannot be mixed: {holder} has {key} {held}, "
                    f"but {name} has {value}" + remedy * (key == "weights")
                )
    return {key: value for key, (_, value) in sorted(first.items()) if key != "dimensions"}


def _may_be_one(*backbones: str) -> bool:
    """A folder may be a copy of any Hugging Face model: the hash of the weights decides."""
    if all(map(is_hugging_face, backbones)) and any(map(is_folder, backbones)):
        return True
    return len({(TIMM_NAMES | HUB_NAMES).get(name, name) for name in map(str, backbones)}) == 1
