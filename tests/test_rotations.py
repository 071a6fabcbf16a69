"""Rotated views, from the images through the cache and feature files to ROS."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import protoadapt
from protoadapt import InputError
from protoadapt.data.feature_files import read_features
from tests.support import BACKBONE, BRIEF, IMAGE_SIZE, extracted, write_blobs

TINY = {"backbone": BACKBONE, "weights": "tiny.safetensors", "image_size": IMAGE_SIZE, "device": "cpu"}


def test_they_are_the_features_of_turned_images_and_only_they_are_computed(tiny_recipe, tmp_path, computed):
    upright = Image.fromarray(np.random.default_rng(0).integers(256, size=(36, 36, 3), dtype=np.uint8))
    files = [tmp_path / f"{degrees}.png" for degrees in (0, 90, 180, 270)]
    for file in files:
        upright.rotate(int(file.stem)).save(file)
    recipe = replace(tiny_recipe, image_size=36, crop=False)  # so that no pixel is resampled
    before = extracted(files, recipe, view_pairs=1)
    computed.clear()
    found = extracted(files[:1], recipe, view_pairs=1, rotations=True)
    assert len(computed) == 3
    assert np.array_equal(found.rotated_views[0], before.features[1:])
    assert np.array_equal(found.views, before.views[:1])
    extracted(files[:1], recipe, rotations=True)
    assert len(computed) == 3


def test_ros_labels_images_as_it_does_their_feature_files(tiny, shell):
    for side in ("source", "target"):
        shell.succeeds(f"extract {side} --out {side}.npz --rotations", tiny)
    assert read_features(Path("source.npz")).rotated_views.shape == (24, 3, 96)
    how = {"method": "ros", "params": BRIEF["ros"]}
    of_images = protoadapt.adapt("source", "target", **how, **TINY).predictions
    of_files = protoadapt.adapt("source.npz", "target.npz", **how).predictions
    assert of_images[["label", "confidence"]].equals(of_files[["label", "confidence"]])


def test_ros_refuses_features_without_them(shell):
    write_blobs(Path("s.npz"), "ab", rotated_views=np.ones((24, 3, 16)))
    write_blobs(Path("t.npz"), "ab", seed=1)
    with pytest.raises(InputError, match=r"t\.npz has features of upright ones only"):
        protoadapt.adapt("s.npz", "t.npz", method="ros")
    write_blobs(Path("t.npz"), "ab", seed=1, rotated_views=np.ones((24, 4, 16)))
    with pytest.raises(InputError, match=r"t\.npz: rotated_views must be .* \(rows, 3, features\)"):
        protoadapt.adapt("s.npz", "t.npz", method="ros")
