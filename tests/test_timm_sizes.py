"""timm's networks that were made for another size than 224. These are tiny relatives of the real ones."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.layers import resample_abs_pos_embed

from protoadapt.errors import InputError
from protoadapt.features import Recipe
from protoadapt.features.backbones import load_backbone
from protoadapt.features.framing import framing_of
from tests.support import extracted

SLIM = {
    "crossvit_9_240": {"embed_dim": [8, 8], "depth": [[1, 1, 0]], "num_heads": [1, 1]},
    "eva02_tiny_patch14_336": {"embed_dim": 16, "depth": 1, "num_heads": 2},
    "halonet26t": {"width_factor": 0.125},
}


@pytest.fixture
def weights_of(tmp_path, monkeypatch):
    create = timm.create_model

    def slim(name, **options):
        return create(name, **SLIM.get(name, {}) | options)

    def write(name):
        save_file((network := slim(name)).state_dict(), file := tmp_path / f"{name}.safetensors")
        return str(file), network

    monkeypatch.setattr(timm, "create_model", slim)
    return write


@pytest.mark.parametrize(("name", "size"), [("halonet26t", 256), ("crossvit_9_240", 224)])
def test_the_size_is_224_wherever_that_works(name, size, weights_of, coloured_domains, monkeypatch):
    found = extracted([coloured_domains / "day/red/0.png"], Recipe(name, weights_of(name)[0]))
    assert found.origin["image_size"] == size and found.features.any()
    monkeypatch.delattr(timm, "create_model")  # it is remembered
    assert framing_of(Recipe(name)).size == size


def test_local_weights_are_fitted_to_the_size(weights_of):
    file, network = weights_of(name := "eva02_tiny_patch14_336")
    loaded = load_backbone(Recipe(name, file, 224)).network
    assert torch.equal(loaded.pos_embed, resample_abs_pos_embed(network.pos_embed, [16, 16]))
    assert torch.equal(loaded.patch_embed.proj.weight, network.patch_embed.proj.weight)
    with pytest.raises(InputError, match="does not hold weights of crossvit_9_240"):
        load_backbone(Recipe("crossvit_9_240", file, 224))


@pytest.mark.parametrize(("name", "size", "own"), [("halonet26t", 224, 256), ("test_convnext", 16, 160)])
def test_a_size_that_cannot_work_is_refused_with_one_that_does(name, size, own, weights_of, coloured_domains):
    with pytest.raises(InputError, match=f"not take images of {size} pixels. It was made for {own}"):
        extracted([coloured_domains / "day/red/0.png"], Recipe(name, weights_of(name)[0], size))
