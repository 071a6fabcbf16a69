import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

from protoadapt.errors import InputError
from protoadapt.features import winograd
from protoadapt.features.accelerate import StemPool
from protoadapt.features.cache import FeatureCache
from protoadapt.features.extract import Extractor
from protoadapt.features.recipe import Recipe
from protoadapt.methods.prototypes import unit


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
    found = Extractor(Recipe(name, str(weights), 32, precision=precision)).extract(files).features
    cosines = (unit(found) * unit(reference_features(network, files, 32))).sum(axis=1)
    assert cosines.min() > (0.99999 if precision == "fp32" else 0.995)


def test_decaf6_is_fc6_after_its_relu(files, tmp_path):
    alexnet = torchvision.models.alexnet()
    save_file(alexnet.state_dict(), weights := tmp_path / "alexnet.safetensors")
    found = Extractor(Recipe("decaf6", str(weights), precision="fp32"), "cpu").extract(files[:2]).features
    alexnet.classifier = torch.nn.Sequential(alexnet.classifier[1], torch.nn.ReLU())
    np.testing.assert_allclose(found, reference_features(alexnet, files[:2], 224), atol=1e-5)
    weights.unlink()


def test_an_interrupted_run_resumes_to_the_same_bytes(files, tiny_recipe, store, monkeypatch):
    unbroken = Extractor(tiny_recipe).extract(files, view_pairs=1)
    shutil.rmtree(store)
    add, calls = FeatureCache.add, iter(range(99))

    def add_or_stop(*arguments):
        if next(calls) == 10:
            raise KeyboardInterrupt
        add(*arguments)

    monkeypatch.setattr(FeatureCache, "add", add_or_stop)
    with pytest.raises(KeyboardInterrupt):
        Extractor(tiny_recipe).extract(files[::-1], view_pairs=1)
    resumed = Extractor(tiny_recipe).extract(files, view_pairs=1)
    assert resumed.computed == 27 - 10
    assert resumed.features.tobytes() == unbroken.features.tobytes()
    assert resumed.views.tobytes() == unbroken.views.tobytes()
    assert not np.array_equal(resumed.views[:, 0, 0], resumed.views[:, 0, 1])


def test_a_table_too_large_for_memory_holds_the_same(files, tiny_recipe, monkeypatch):
    in_memory = Extractor(tiny_recipe).extract(files, view_pairs=1)
    monkeypatch.setattr("protoadapt.features.views.MAX_BYTES_IN_MEMORY", 0)
    mapped = Extractor(tiny_recipe).extract(files, view_pairs=1)
    assert isinstance(mapped.features.base, np.memmap)
    assert mapped.views.tobytes() == in_memory.views.tobytes()


def test_one_image_alone_gets_its_usual_features(files, tiny_recipe):
    extractor = Extractor(replace(tiny_recipe, precision="fp32"))
    np.testing.assert_allclose(
        extractor.extract_one(files[0]).features, extractor.extract(files).features[:1], atol=1e-4
    )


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


def test_the_cache_goes_by_content(files, tiny_recipe, tmp_path):
    extractor = Extractor(tiny_recipe)
    extractor.extract(files[1:])
    assert extractor.extract(files).computed == 1
    copy = shutil.copy(files[0], tmp_path / "renamed.png")
    assert extractor.extract([str(copy)]).computed == 0
    Image.open(copy).rotate(90).save(copy)
    assert extractor.extract([str(copy)]).computed == 1


def test_the_cache_tells_recipes_apart(files, tiny_recipe, tmp_path):
    base = replace(tiny_recipe, precision="fp32")
    save_file(
        {name: tensor * 2 for name, tensor in load_file(base.weights).items()}, other := tmp_path / "other"
    )
    moved = shutil.copy(base.weights, tmp_path / "moved")
    changes = [{}, {"weights": str(other)}, {"crop": False}, {"image_size": 48}, {"weights": str(moved)}]
    if Extractor(tiny_recipe).origin["precision"] == "bf16":
        changes.insert(0, {"precision": "bf16"})
    computed = [Extractor(replace(base, **change)).extract(files[:1]).computed for change in changes]
    assert computed == [1] * (len(changes) - 1) + [0]


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_shard_is_computed_again(damage, files, tiny_recipe, store):
    before = Extractor(tiny_recipe).extract(files).features
    shard = max(store.rglob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[-400] ^= 1
    shard.write_bytes(content[:100] if damage == "cut" else content)
    after = Extractor(tiny_recipe).extract(files)
    assert after.computed > 0
    assert after.features.tobytes() == before.tobytes()


def test_unreadable_files_are_all_named_and_cost_nothing(files, tiny_recipe, tmp_path):
    (empty := tmp_path / "empty.jpg").touch()
    found = Extractor(tiny_recipe).extract([str(empty), *files, str(tmp_path / "gone.jpg")])
    with pytest.raises(InputError, match=r"(?s)2 of 11.*empty.jpg.*gone.jpg"):
        found.require_all_readable()
    assert Extractor(tiny_recipe).extract(files).computed == 0


def test_wrong_and_pickled_weights_are_refused(tiny_recipe, tmp_path):
    torch.save(load_file(tiny_recipe.weights), pickled := tmp_path / "weights.pth")
    with pytest.raises(InputError, match=r"weights.pth.*Only safetensors"):
        Extractor(replace(tiny_recipe, weights=str(pickled)))
    with pytest.raises(InputError, match="does not hold weights of resnet18"):
        Extractor(replace(tiny_recipe, backbone="resnet18"))
    with pytest.raises(InputError, match="unknown backbone 'resnet5'"):
        Extractor(Recipe("resnet5"))
