import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

from protoadapt.data import Samples
from protoadapt.errors import InputError
from protoadapt.features import Recipe, extractor, winograd
from protoadapt.features.accelerate import StemPool
from protoadapt.features.cache import FeatureCache
from protoadapt.features.extractor import Extractor, require_readable
from protoadapt.hardware import one_thread
from protoadapt.methods.prototypes import unit
from tests.support import extracted


@pytest.fixture
def files(coloured_domains):
    return sorted(map(str, coloured_domains.glob("day/*/[0-2].png")))


def reference_features(network, files, size):
    config = getattr(network, "pretrained_cfg", {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)})
    steps = [
        transforms.Resize((round(size * 8 / 7),) * 2),
        transforms.CenterCrop(size),
        transforms.ToTensor(),
    ]
    prepare = transforms.Compose([*steps, transforms.Normalize(config["mean"], config["std"])])
    with torch.no_grad():
        return network.eval()(torch.stack([prepare(Image.open(file)) for file in files])).numpy()


@pytest.mark.parametrize("precision", ["fp32", "auto"])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_vit", "test_vit2", "test_efficientnet", "test_convnext"]
)
def test_the_fast_path_gives_the_plain_networks_features(name, precision, files, tiny_recipe, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0, **{"img_size": 32} if "vit" in name else {})
    for key, tensor in network.state_dict().items():
        if key.endswith("gamma"):  # layer scales start near 0, where a mistake would not show
            tensor.uniform_(0.5, 1.5)
    if name == tiny_recipe.backbone:
        network.load_state_dict(load_file(tiny_recipe.weights), strict=False)
    save_file(network.state_dict(), weights := tmp_path / "weights.safetensors")
    found = extracted(files, Recipe(name, str(weights), 32, precision=precision)).features
    cosines = (unit(found) * unit(reference_features(network, files, 32))).sum(axis=1)
    assert cosines.min() > (0.99999 if precision == "fp32" else 0.995)


def test_decaf6_is_fc6_after_its_relu(files, tmp_path):
    alexnet = torchvision.models.alexnet()
    save_file(alexnet.state_dict(), weights := tmp_path / "alexnet.safetensors")
    found = extracted(files[:2], Recipe("decaf6", str(weights), precision="fp32")).features
    alexnet.classifier = torch.nn.Sequential(alexnet.classifier[1], torch.nn.ReLU())
    np.testing.assert_allclose(found, reference_features(alexnet, files[:2], 224), atol=1e-5)
    weights.unlink()


def test_an_interrupted_run_resumes_to_the_same_bytes(files, tiny_recipe, store, monkeypatch, computed):
    unbroken = extracted(files, tiny_recipe, view_pairs=1)
    shutil.rmtree(store)
    add, calls = FeatureCache.add, iter(range(99))

    def add_or_stop(*arguments):
        if next(calls) == 10:
            raise KeyboardInterrupt
        add(*arguments)

    monkeypatch.setattr(FeatureCache, "add", add_or_stop)
    with pytest.raises(KeyboardInterrupt):
        extracted(files[::-1], tiny_recipe, view_pairs=1)
    computed.clear()
    resumed = extracted(files, tiny_recipe, view_pairs=1)
    assert len(computed) == 27 - 10
    assert resumed.features.tobytes() == unbroken.features.tobytes()
    assert resumed.views.tobytes() == unbroken.views.tobytes()
    assert not np.array_equal(resumed.views[:, 0, 0], resumed.views[:, 0, 1])


def test_the_number_of_cores_changes_no_byte(files, tiny_recipe, store, two_threads):
    on_two = extracted(files, tiny_recipe, view_pairs=1)
    shutil.rmtree(store)
    with one_thread():
        assert extracted(files, tiny_recipe, view_pairs=1).views.tobytes() == on_two.views.tobytes()


def test_a_table_too_large_for_memory_holds_the_same(files, tiny_recipe, monkeypatch):
    in_memory = extracted(files, tiny_recipe, view_pairs=1)
    monkeypatch.setattr("protoadapt.features.extractor.MAX_BYTES_IN_MEMORY", 0)
    mapped = extracted(files, tiny_recipe, view_pairs=1)
    assert isinstance(mapped.features.base.base, np.memmap)
    assert mapped.views.tobytes() == in_memory.views.tobytes()


def test_one_image_alone_gets_its_usual_features_and_writes_nothing(files, tiny_recipe, store):
    recipe = replace(tiny_recipe, precision="fp32")
    alone = Extractor(recipe).extract_lone(Samples.of_files(Path(), files[:1]))
    assert not list(store.iterdir())
    np.testing.assert_allclose(alone.features, extracted(files, recipe).features[:1], atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (1, 2, 7, 9), (1, 1, 1, 2)])
def test_stem_pool_is_max_pooling(shape):
    images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    assert torch.equal(StemPool()(images), torch.nn.MaxPool2d(3, 2, 1)(images))


@pytest.mark.parametrize("shape", [(14, 14), (16, 21), (1, 3)])
def test_winograd_is_a_convolution_wherever_an_image_is_in_its_batch(shape):
    torch.manual_seed(0)
    images, weight = torch.randn(4, 64, *shape), torch.randn(128, 64, 3, 3) / 24
    found = winograd.convolve(images, winograd.transformed(weight))
    torch.testing.assert_close(found, torch.conv2d(images, weight, padding=1), atol=1e-4, rtol=0)
    assert torch.equal(winograd.convolve(images.flip(0), winograd.transformed(weight)).flip(0), found)


@pytest.fixture
def cost(computed):
    """How many vectors an extraction computes."""

    def count(files, recipe):
        computed.clear()
        extracted(files, recipe)
        return len(computed)

    return count


def test_the_cache_goes_by_content(files, tiny_recipe, tmp_path, cost):
    assert [cost(files[1:], tiny_recipe), cost(files, tiny_recipe)] == [8, 1]
    copy = shutil.copy(files[0], tmp_path / "renamed.png")
    assert cost([copy], tiny_recipe) == 0
    Image.open(copy).rotate(90).save(copy)
    assert cost([copy], tiny_recipe) == 1


def test_the_cache_tells_recipes_apart(files, tiny_recipe, tmp_path, cost):
    base = replace(tiny_recipe, precision="fp32")
    save_file(
        {name: tensor * 2 for name, tensor in load_file(base.weights).items()}, other := tmp_path / "other"
    )
    moved = shutil.copy(base.weights, tmp_path / "moved")
    changes = [{}, {"weights": str(other)}, {"crop": False}, {"image_size": 48}, {"weights": str(moved)}]
    if Extractor(tiny_recipe).origin["precision"] == "bf16":
        changes.insert(0, {"precision": "bf16"})
    assert [cost(files[:1], replace(base, **change)) for change in changes] == [1] * (len(changes) - 1) + [0]


def test_weights_that_change_in_place_give_other_features(files, tiny_recipe, tmp_path):
    recipe = replace(tiny_recipe, weights=str(shutil.copy(tiny_recipe.weights, tmp_path)))
    before = extracted(files, recipe)
    save_file({name: tensor * 2 for name, tensor in load_file(tiny_recipe.weights).items()}, recipe.weights)
    after = extracted(files, recipe)
    assert after.origin != before.origin and not np.allclose(after.features, before.features)


def test_features_from_other_hardware_serve_but_are_never_mixed_with_ours(
    files, tiny_recipe, store, cost, monkeypatch
):
    network = extractor._network(tiny_recipe, "auto", Extractor(tiny_recipe)._identity)
    with monkeypatch.context() as elsewhere:
        elsewhere.setitem(network.origin, "device", "cuda")
        theirs = extracted(files[1:], tiny_recipe).origin.copy()
    assert extracted(files[1:], tiny_recipe).origin == theirs != network.origin
    assert cost(files, tiny_recipe) == len(files)
    assert extracted(files[1:], tiny_recipe).origin == network.origin


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_shard_is_computed_again(damage, files, tiny_recipe, store, cost):
    before = extracted(files, tiny_recipe).features
    shard = max(store.rglob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[-400] ^= 1
    shard.write_bytes(content[:100] if damage == "cut" else content)
    assert cost(files, tiny_recipe) > 0
    assert extracted(files, tiny_recipe).features.tobytes() == before.tobytes()


def test_unreadable_files_are_all_named_and_cost_nothing(files, tiny_recipe, tmp_path, cost):
    (empty := tmp_path / "empty.jpg").touch()
    found = extracted([empty, *files, tmp_path / "gone.jpg"], tiny_recipe)
    with pytest.raises(InputError, match=r"(?s)2 images cannot be read.*empty.jpg.*gone.jpg"):
        require_readable(found)
    assert np.isnan(found.features).all(axis=1).tolist() == [True, *[False] * 9, True]
    assert cost(files, tiny_recipe) == 0


def test_wrong_and_pickled_weights_are_refused(files, tiny_recipe, tmp_path):
    torch.save(load_file(tiny_recipe.weights), pickled := tmp_path / "weights.pth")
    with pytest.raises(InputError, match=r"weights.pth.*Only safetensors"):
        extracted(files, replace(tiny_recipe, weights=str(pickled)))
    with pytest.raises(InputError, match="does not hold weights of resnet18"):
        extracted(files, replace(tiny_recipe, backbone="resnet18"))
    with pytest.raises(InputError, match="unknown backbone 'resnet5'"):
        extracted(files, Recipe("resnet5"))
