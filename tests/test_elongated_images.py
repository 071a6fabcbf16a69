"""No framing cuts the subject out of a very wide or tall image, and no other image is framed anew."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from protoadapt.features.augment import centre_view
from protoadapt.features.framing import Framing
from tests.support import extracted

STRETCHED, CROPPED, CENTRAL = Framing(60, False), Framing(60, True), Framing(60, True, 1.25, stretch=False)
RED = (255, 0, 0)


def seen(pixels, framing):
    """What the backbone gets."""
    square = framing.square(Image.fromarray(pixels), framing.uncropped_size if framing.crop else framing.size)
    return centre_view(torch.from_numpy(square).permute(2, 0, 1), framing.size).permute(1, 2, 0).numpy()


def clutter(height, width):
    """With no red in it."""
    return np.random.default_rng(0).integers((1, 256, 256), size=(height, width, 3), dtype=np.uint8)


@given(st.integers(101, 800), st.floats(0, 1), st.booleans(), st.sampled_from([STRETCHED, CROPPED, CENTRAL]))
def test_a_subject_keeps_its_share_wherever_it_is(width, place, is_tall, framing):
    pixels, left = clutter(40, width), round(place * (width - 40))
    pixels[:, left : left + 40] = RED
    share = seen(pixels.swapaxes(0, 1) if is_tall else pixels, framing)[..., 0].mean() / 255
    assert share == pytest.approx(40 / width, rel=0.1)


@pytest.mark.parametrize("framing", [STRETCHED, CROPPED, CENTRAL])
def test_nine_squares_become_three_rows_of_three(framing):
    pixels = clutter(20, 180)
    rows = np.concatenate([pixels[:, :60], pixels[:, 60:120], pixels[:, 120:]])
    assert np.array_equal(seen(pixels, framing), rows)
    assert np.array_equal(seen(pixels.swapaxes(0, 1), framing), rows.swapaxes(0, 1))


@pytest.mark.parametrize("background", [0, 128, 255])
@pytest.mark.parametrize(("width", "left"), [(180, 60), (600, 0), (600, 200), (600, 540)])
def test_blank_ends_are_dropped(background, width, left):
    pixels = np.full((60, width, 3), background, np.uint8)
    pixels[:, left : left + 60] = subject = clutter(60, 60)
    assert np.array_equal(seen(pixels, CENTRAL), subject)


def test_plain_subjects_at_the_ends_are_not_taken_for_blank():
    pixels = np.zeros((20, 180, 3), np.uint8)
    pixels[:, :20], pixels[:, -20:] = RED, RED
    assert (seen(pixels, CROPPED) == RED).all(axis=2).sum() == 2 * 20 * 20


@pytest.mark.parametrize("shape", [(1, 3), (1, 20_000), (500, 2), (200, 1001)])
def test_any_shape_gives_a_square(shape):
    assert seen(clutter(*shape), CROPPED).shape == (60, 60, 3)
    assert (seen(np.full((*shape, 3), 77, np.uint8), CROPPED) == 77).all()


@pytest.mark.parametrize("size", [(40, 30), (27, 48), (100, 40)])
def test_up_to_five_to_two_nothing_changes(size):
    image, bilinear = Image.fromarray(clutter(*size[::-1])), Image.Resampling.BILINEAR
    assert np.array_equal(CROPPED.square(image, 69), image.resize((69, 69), bilinear))
    assert np.array_equal(CENTRAL.square(image, 75), ImageOps.fit(image, (75, 75), bilinear))


def test_the_very_ends_reach_the_backbone(tiny_recipe, tmp_path):
    for name, columns in (("plain", np.s_[:0]), ("left", np.s_[:8]), ("right", np.s_[-8:])):
        pixels = clutter(20, 200)
        pixels[:, columns] = RED
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    features = extracted(sorted(map(str, tmp_path.glob("*.png"))), tiny_recipe).features
    assert len(np.unique(features, axis=0)) == 3
