"""The batched operations against torchvision's, one image at a time."""

from math import atan, degrees

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as vision

from protoadapt.features import augment


@pytest.fixture
def images():
    return torch.randint(
        20, 230, (3, 3, 40, 40), generator=torch.Generator().manual_seed(0), dtype=torch.uint8
    )


def affine(image, angle=0.0, shift=(0, 0), shear=(0.0, 0.0)):
    return vision.affine(image, angle, list(shift), 1.0, list(shear), fill=augment.GREY)


@pytest.mark.parametrize(
    ("operation", "reference", "amounts"),
    [
        (augment.autocontrast, lambda image, _: vision.autocontrast(image), [0, 0, 0]),
        (augment.equalize, lambda image, _: vision.equalize(image), [0, 0, 0]),
        (augment.brightness, vision.adjust_brightness, [0.05, 0.5, 0.95]),
        (augment.colour, vision.adjust_saturation, [0.05, 0.5, 0.95]),
        (augment.contrast, vision.adjust_contrast, [0.05, 0.5, 0.95]),
        (augment.sharpness, vision.adjust_sharpness, [0.05, 0.5, 0.95]),
        (augment.posterize, lambda image, bits: vision.posterize(image, int(bits)), [4, 6.5, 8.9]),
        (augment.solarize, vision.solarize, [0, 100, 255]),
        (augment.rotate, lambda image, angle: vision.rotate(image, angle, fill=augment.GREY), [-30, 7, 22]),
        (
            augment.shear_x,
            lambda image, slope: affine(image, shear=(degrees(atan(slope)), 0)),
            [-0.3, 0.1, 0.21],
        ),
        (
            augment.shear_y,
            lambda image, slope: affine(image, shear=(0, degrees(atan(slope)))),
            [-0.3, 0.1, 0.21],
        ),
        (
            augment.translate_x,
            lambda image, share: affine(image, shift=(round(40 * share), 0)),
            [-0.3, 0.1, 0.2],
        ),
        (
            augment.translate_y,
            lambda image, share: affine(image, shift=(0, round(40 * share))),
            [-0.3, 0.1, 0.2],
        ),
    ],
)
def test_each_image_gets_torchvisions_result_for_its_own_amount(operation, reference, amounts, images):
    found = operation(images, torch.tensor(amounts, dtype=torch.float32)[:, None, None, None])
    expected = torch.stack([reference(image, amount) for image, amount in zip(images, amounts, strict=True)])
    assert found.dtype == torch.uint8
    assert ((found.int() - expected.int()).abs() > 1).float().mean() < 0.005  # ties between two pixels


def test_a_weak_view_is_a_crop_and_perhaps_a_flip(images):
    draws = np.array([[0, 0.99, 0.9], [0.5, 0, 0.1], [0.99, 0.5, 0.1]])
    crops = [
        vision.crop(image, *corner, 32, 32)
        for image, corner in zip(images, [(0, 8), (4, 0), (8, 4)], strict=True)
    ]
    assert torch.equal(augment.weak_view(images, draws, 32, flip=False), torch.stack(crops))
    flipped = [crops[0], *map(vision.horizontal_flip, crops[1:])]
    assert torch.equal(augment.weak_view(images, draws, 32, flip=True), torch.stack(flipped))


def test_a_strong_view_does_not_depend_on_the_rest_of_the_batch(images):
    batch, draws = images.repeat(40, 1, 1, 1), np.random.default_rng(0).random((120, augment.DRAWS))
    together = augment.strong_view(batch, draws, 32, flip=True)
    alone = [augment.strong_view(batch[[row]], draws[[row]], 32, flip=True) for row in range(120)]
    assert torch.equal(together, torch.cat(alone))
    assert torch.equal(batch[:3], images)
    assert (together == augment.GREY).all(1).sum((1, 2)).min() >= 8 * 8  # a quarter of the cutout at least
