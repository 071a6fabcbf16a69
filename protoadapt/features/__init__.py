"""From images to feature vectors, by a `Recipe`: everything that decides them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from protoadapt.errors import InputError

DEFAULT_BACKBONE = "dinov2-small"  # see docs/consensus.md for each backbone's scores
TIMM_NAMES = {
    "resnet50": "resnet50.tv_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
}
# With the weights, these change what a feature means. Precision and device only change its rounding.
RECIPE_KEYS = ("backbone", "image_size", "crop")


@dataclass(frozen=True)
class Recipe:
    backbone: str = DEFAULT_BACKBONE  # `decaf6`, a key of `TIMM_NAMES`, or any timm name
    weights: str | None = None  # a local safetensors file, in place of the published weights
    image_size: int = 224  # the side of the square that the backbone sees
    crop: bool = True  # resize to 256/224 of that and crop the centre; otherwise resize straight to it
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    @property
    def uncropped_size(self) -> int:
        return round(self.image_size * 256 / 224)


@dataclass(frozen=True)
class Tuning:
    """What a fine-tuning needs besides CPR's own params. The last two change no result."""

    recipe: Recipe
    options: dict[str, Any]  # `backbone_rate`, `last_blocks` (how many to train; 0 is all) and `compile`
    flip: bool = True
    device: str = "auto"
    checkpoint_seconds: float = 60

    def __post_init__(self) -> None:
        if not self.recipe.crop:
            raise InputError("fine-tuning trains on random crops, so it needs the crop turned on")


def common_origin(claims: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """What all these named origins say together. One may also say how many `dimensions` there are."""
    first: dict[str, tuple[str, Any]] = {}
    for name, origin in claims:
        for key, value in origin.items():
            holder, held = first.setdefault(key, (name, value))
            if TIMM_NAMES.get(str(held), held) == TIMM_NAMES.get(str(value), value) or None in (held, value):
                continue
            if key == "dimensions":
                raise InputError(f"{name} has {value} dimensions, but {holder} has {held}")
            if key in (*RECIPE_KEYS, "weights"):
                raise InputError(
                    f"features from different backbones cannot be mixed: {holder} has {key} {held}, "
                    f"but {name} has {value}" + " (give the same --weights for both)" * (key == "weights")
                )
    return {key: value for key, (_, value) in sorted(first.items()) if key != "dimensions"}
