"""Building timm's networks for an image size, and finding out which sizes they take."""

from typing import Any

import timm
import torch
from torch import nn

from protoadapt.errors import InputError
from protoadapt.features import USUAL_SIZE
from protoadapt.messages import option


def timm_network(name: str, size: int = 0, pretrained: bool = False, **options: Any) -> nn.Module:
    """With no classifier. Size 0 is its own."""
    if size and (config := timm.get_pretrained_cfg(name)) and config.fixed_input_size:
        options["img_size"] = size
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


def resized(name: str, size: int, original: nn.Module) -> nn.Module:
    """With the weights of `original`, which timm fits to this size as it does published ones."""
    return timm_network(name, size, True, pretrained_cfg_overlay={"state_dict": original.state_dict()})


def is_resized(name: str, size: int) -> bool:
    return size != _own_size(name, size)


def default_size(name: str) -> int:
    """The papers' size, if the network takes it."""
    return USUAL_SIZE if _takes(name, USUAL_SIZE) else _own_size(name, USUAL_SIZE)


def require_size(name: str, size: int) -> None:
    """Slow, so for when something has failed."""
    if not _takes(name, size):
        raise InputError(
            f"the backbone {name} does not take images of {size} pixels. "
            f"It was made for {_own_size(name, size)}: set {option('image_size')} to that."
        )


def _own_size(name: str, otherwise: int) -> int:
    try:
        return timm.get_pretrained_cfg_value(name, "input_size")[-1]  # type: ignore[index]
    except RuntimeError:  # timm does not know the name
        return otherwise


def _takes(name: str, size: int) -> bool:
    """Tried on shapes alone, which is quick; and as not all code runs on those, a failure is confirmed."""
    if not is_resized(name, size) or _runs(name, size, "meta") or _runs(name, size, "cpu"):
        return True
    return not _runs(name, _own_size(name, size), "cpu")  # then the size is not the trouble


def _runs(name: str, size: int, device: str) -> bool:
    try:
        with torch.device(device), torch.no_grad():
            resized(name, size, timm_network(name)).eval()(torch.zeros(1, 3, size, size))
    except Exception:  # each network has its own way to refuse
        return False
    return True
