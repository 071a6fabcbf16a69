"""A user's own `torch.nn.Module` as the backbone."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import protoadapt
from protoadapt.errors import InputError
from protoadapt.features.backbones import ModuleBackbone


class Computes(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, pixels):
        return self.function(pixels)


@pytest.fixture
def module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.AdaptiveAvgPool2d(1))


@pytest.fixture
def sides(coloured_domains):
    return coloured_domains / "day", coloured_domains / "dusk"


def test_it_gets_normalised_pixels():
    seen = []
    module = Computes(lambda pixels: seen.append(pixels) or pixels.view(len(pixels), 3, -1).mean(2))
    found = protoadapt.extract(Image.new("RGB", (50, 40), "red"), backbone=module)
    assert (seen[0].shape[1:], seen[0].dtype) == ((3, 224, 224), torch.float32)
    np.testing.assert_allclose(found, [[0.515 / 0.229, -0.456 / 0.224, -0.406 / 0.225]], rtol=1e-4)


@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_it_runs_in_eval_mode_and_is_left_as_it_was(precision, module, sides):
    module.double()[0].eval()
    before = deepcopy(module)
    found = protoadapt.extract(sides[0], backbone=module, image_size=16, precision=precision)
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [layer.training for layer in module.modules()] == [True, False, True, True, True]
    assert repr(module) == repr(before) and all(each.requires_grad for each in module.parameters())
    expected = protoadapt.extract(sides[0], backbone=before.float().eval(), image_size=16)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_moving_the_backbone_moves_no_part_of_it(module):
    ModuleBackbone(module).to(torch.float64)  # as it is moved to a GPU
    assert {each.dtype for each in module.parameters()} == {torch.float32}


def test_the_same_module_may_compute_something_else(sides, store):
    module = Computes(lambda pixels: pixels.mean((2, 3)))
    first = protoadapt.extract(sides[0], backbone=module, image_size=16)
    module.function = lambda pixels: -pixels.mean((2, 3))
    assert np.array_equal(protoadapt.extract(sides[0], backbone=module, image_size=16), -first)
    assert not list(store.iterdir())


def test_a_saved_run_needs_it_again(module, sides, tmp_path):
    run = protoadapt.adapt(*sides, backbone=module, method="ncp", image_size=16)
    labels = run.predictions["true_label"].tolist()
    assert run.predict(sides[1])["label"].tolist() == run.predictions["label"].tolist() == labels
    run.save(tmp_path / "run")
    assert {file.name for file in (tmp_path / "run/model").iterdir()} == {"model.json", "state.safetensors"}
    saved = protoadapt.load(tmp_path / "run")
    assert saved.predict(sides[1], backbone=deepcopy(module))["label"].tolist() == labels
    assert saved.predict(sides[1] / "red/0.png", backbone=module)["label"].tolist() == ["red"]
    with pytest.raises(InputError, match=r"Sequential.*run\.predict\(images, backbone=module\)"):
        saved.predict(sides[1])
    nn.init.ones_(module[0].bias)
    with pytest.raises(InputError, match="give the same module"):
        saved.predict(sides[1], backbone=module)


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        (nn.Identity(), {}, r"must return a tensor \(images, features\), not \(\d+, 3, 16, 16\)"),
        (Computes(lambda pixels: {"rows": pixels}), {}, "not a dict"),
        (Computes(lambda pixels: pixels.mean((0, 3))), {}, "one row an image"),
        (Computes(lambda pixels: pixels.mean((2, 3)) / 0), {}, "no NaN or infinity"),
        (nn.Linear(5, 5), {}, r"fails on pixels \(\d+, 3, 16, 16\)"),
        (nn.Flatten(), {"finetune": True}, "cannot be fine-tuned"),
        (nn.Flatten(), {"weights": "other.safetensors"}, "brings its own weights"),
        (len, {}, "must be a name, a folder or a"),
    ],
)
def test_mistakes(backbone, options, message, sides):
    with pytest.raises(InputError, match=message):
        protoadapt.adapt(*sides, backbone=backbone, image_size=16, **options)
