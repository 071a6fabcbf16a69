"""Everything that decides an image's features."""

from dataclasses import dataclass
from typing import Literal

TIMM_NAMES = {
    "resnet50": "resnet50.tv_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
}


@dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        backbone: `decaf6`, a key of `TIMM_NAMES`, or any timm name.
        weights: a local safetensors file to use in place of the published weights.
        image_size: the side of the square that the backbone sees.
        crop: resize to 256/224 of that and crop the centre; otherwise resize straight to it.
    """

    backbone: str = "resnet50"
    weights: str | None = None
    image_size: int = 224
    crop: bool = True
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    @property
    def uncropped_size(self) -> int:
        return round(self.image_size * 256 / 224)
