"""Weak and strong (FixMatch) views of a batch of uint8 images, on whatever device holds it.

A view is a pure function of an image and its own row of `DRAWS` uniform numbers. Those stay on the host,
so choosing an operation never waits for the device.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

DRAWS = 9  # crop top and left, flip, two of (operation, magnitude), cutout top and left
GREY = 127


def centre_view(images: Tensor, size: int) -> Tensor:
    return vision.center_crop(images, [size, size])


def weak_view(images: Tensor, draws: np.ndarray, size: int, flip: bool) -> Tensor:
    """A random crop and, if `flip`, a mirror image half of the time."""
    corners = (draws[:, :2] * (images.shape[-1] - size + 1)).astype(int)
    windows = (np.s_[row, :, top : top + size, left : left + size] for row, (top, left) in enumerate(corners))
    crops = torch.stack([images[window] for window in windows])
    mirrored = to_device(draws[:, 2] < 0.5 * flip, images.device)
    return torch.where(mirrored[:, None, None, None], crops.flip(-1), crops)


def strong_view(images: Tensor, draws: np.ndarray, size: int, flip: bool) -> Tensor:
    """The weak view, two random operations at random magnitudes, and a grey square cut out."""
    images = weak_view(images, draws, size, flip)
    for choices, magnitudes in (draws[:, 3:5].T, draws[:, 5:7].T):
        chosen = (choices * len(OPERATIONS)).astype(int)
        for number in np.unique(chosen):
            operation, low, high = OPERATIONS[number]
            members = to_device(np.flatnonzero(chosen == number), images.device)
            amounts = (low + (high - low) * magnitudes[chosen == number]).astype(np.float32)
            images[members] = operation(images[members], to_device(amounts, images.device).view(-1, 1, 1, 1))
    return _cut_out(images, to_device(draws[:, 7:9].astype(np.float32), images.device))


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy without waiting for the device, which takes pinned memory."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


# Each operation takes images (n, 3, h, w) and an amount for each, (n, 1, 1, 1).


def identity(images: Tensor, _: Tensor) -> Tensor:
    return images


def autocontrast(images: Tensor, _: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True).float(), images.amax((2, 3), keepdim=True).float()
    return torch.where(high > low, (images - low) * (255 / (high - low).clamp(min=1)), images).byte()


def equalize(images: Tensor, _: Tensor) -> Tensor:
    return vision.equalize(images)


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp(0, 255).byte()


def colour(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(vision.rgb_to_grayscale(images), images, factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(vision.rgb_to_grayscale(images).float().mean((2, 3), keepdim=True), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    smooth = images.float()
    smooth[..., 1:-1, 1:-1] = (9 * functional.avg_pool2d(smooth, 3, 1) + 4 * smooth[..., 1:-1, 1:-1]) / 13
    return _blend(smooth.round(), images, factor)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    dropped = 8 - bits.byte()
    return images >> dropped << dropped


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= threshold, 255 - images, images)


def rotate(images: Tensor, degrees: Tensor) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return _warp(images, lambda x, y: (cos * x - sin * y, sin * x + cos * y))


def shear_x(images: Tensor, slope: Tensor) -> Tensor:
    return _warp(images, lambda x, y: (x + slope * y, y))


def shear_y(images: Tensor, slope: Tensor) -> Tensor:
    return _warp(images, lambda x, y: (x, y + slope * x))


def translate_x(images: Tensor, share: Tensor) -> Tensor:
    return _warp(images, lambda x, y: (x - 2 * share, y))


def translate_y(images: Tensor, share: Tensor) -> Tensor:
    return _warp(images, lambda x, y: (x, y - 2 * share))


# FixMatch's RandAugment: each operation with the range of its amount.
OPERATIONS: list[tuple[Callable[[Tensor, Tensor], Tensor], float, float]] = [
    (identity, 0, 0),
    (autocontrast, 0, 0),
    (equalize, 0, 0),
    (brightness, 0.05, 0.95),
    (colour, 0.05, 0.95),
    (contrast, 0.05, 0.95),
    (sharpness, 0.05, 0.95),
    (posterize, 4, 8.999),
    (solarize, 0, 256),
    (rotate, -30, 30),
    (shear_x, -0.3, 0.3),
    (shear_y, -0.3, 0.3),
    (translate_x, -0.3, 0.3),
    (translate_y, -0.3, 0.3),
]


def _blend(plain: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return (plain * (1 - factor) + images * factor).clamp(0, 255).byte()


def _warp(images: Tensor, origin_of: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Tensor:
    """Resample square images. `origin_of` maps output coordinates, from -1 to 1, to input ones."""
    axis = _pixel_centres(images) * 2 - 1
    grid = torch.stack(torch.broadcast_tensors(*origin_of(axis, axis[:, None])), dim=-1)[:, 0]
    return (functional.grid_sample(images.float() - GREY, grid, "nearest", align_corners=False) + GREY).byte()


def _cut_out(images: Tensor, centres: Tensor) -> Tensor:
    """FixMatch's cutout is half as wide as the image."""
    rows, columns = ((_pixel_centres(images) - centres[..., None]).abs() < 0.25).unbind(1)
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], GREY)


def _pixel_centres(images: Tensor) -> Tensor:
    return (torch.arange(images.shape[-1], device=images.device) + 0.5) / images.shape[-1]
