"""Hugging Face models as backbones, held against plain transformers, and their text vectors."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer, BertConfig

import protoadapt
from protoadapt.data.feature_files import read_features
from protoadapt.errors import InputError
from protoadapt.features import HUB_NAMES, Recipe
from protoadapt.features.extractor import Extractor
from protoadapt.hardware import one_thread
from protoadapt.methods.prototypes import unit
from tests.support import labels_in, python, write_classes, write_hugging_face_model

TEXTS = ["A Red square", "a photo of a dog.", "", "a word " * 200, "A Red square"]


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny_siglip):
    kinds = ("clip", "dinov2", "vit", "resnet")
    folders = {kind: write_hugging_face_model(tmp_path_factory.mktemp(kind), kind) for kind in kinds}
    return folders | {"siglip": tiny_siglip}


@pytest.fixture
def folder(tiny_siglip, tmp_path):
    return shutil.copytree(tiny_siglip, tmp_path / "model")


@pytest.fixture(scope="module")
def images():
    """Smooth, and half as wide again as they are high, so that a wrong crop or stretch shows."""
    patches = np.random.default_rng(0).integers(256, size=(5, 6, 9, 3), dtype=np.uint8)
    return [Image.fromarray(each).resize((96, 64)) for each in patches]


def cosines(found, expected):
    return (unit(found) * unit(expected.numpy())).sum(axis=1)


@torch.no_grad()
def plain_image_features(name, images, size=None):
    model = AutoModel.from_pretrained(name)
    resize = {"size": {"height": size, "width": size}} if size else {}
    pixels = AutoImageProcessor.from_pretrained(name)(images, return_tensors="pt", **resize)
    if hasattr(model, "get_image_features"):
        return model.get_image_features(**pixels, interpolate_pos_encoding=bool(size)).pooler_output
    output = model(**pixels)
    return (
        output.last_hidden_state[:, 0]
        if model.config.model_type == "vit"
        else output.pooler_output.flatten(1)
    )


@torch.no_grad()
def plain_text_vectors(name, texts):
    """One at a time: SigLIP's padded to 64 tokens with no mask, and CLIP's not padded at all."""
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    padding = {"padding": "max_length", "max_length": 64} if model.config.model_type == "siglip" else {}
    options = {"truncation": True, "max_length": 77, "return_tensors": "pt"} | padding
    rows = [tokenizer(text.lower(), **options)["input_ids"] for text in texts]
    return torch.cat([model.get_text_features(row).pooler_output for row in rows])


def text_vectors(backbone, texts=TEXTS, **recipe):
    return Extractor(Recipe(str(backbone), **recipe)).text_vectors(texts)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


@pytest.mark.parametrize("kind", ["siglip", "clip", "dinov2", "vit", "resnet"])
def test_image_features_are_those_of_plain_transformers(kind, models, images):
    expected = plain_image_features(models[kind], images)
    exact, fast = (protoadapt.extract(images, backbone=models[kind], precision=p) for p in ("fp32", "auto"))
    assert cosines(exact, expected).min() > 0.9999
    np.testing.assert_allclose(np.linalg.norm(exact, axis=1), expected.norm(dim=1), rtol=0.01)
    assert cosines(fast, expected).min() > 0.995


def test_another_size_interpolates_the_positions_unless_it_is_too_small(tiny_siglip, images):
    found = protoadapt.extract(images, backbone=tiny_siglip, image_size=48, precision="fp32")
    assert cosines(found, plain_image_features(tiny_siglip, images, 48)).min() > 0.9999
    with pytest.raises(InputError, match="image size of at least 32, not 16"):
        protoadapt.extract(images, backbone=tiny_siglip, image_size=16)


@pytest.mark.parametrize(("kind", "width"), [("siglip", 32), ("clip", 24)])
def test_text_vectors_are_those_of_plain_transformers(kind, width, models):
    expected = plain_text_vectors(models[kind], TEXTS)
    np.testing.assert_allclose(text_vectors(models[kind], precision="fp32"), expected, atol=1e-4)
    fast = text_vectors(models[kind])
    assert (fast.shape, fast.dtype, text_vectors(models[kind], []).shape) == ((5, width), "f", (0, width))
    assert cosines(fast, expected).min() > 0.995


def test_a_text_has_the_same_bytes_in_any_batch_and_is_computed_once(
    tiny_siglip, store, two_threads, computed
):
    texts = [f"word {'a' * length}" for length in range(20)]
    together = text_vectors(tiny_siglip, texts)
    shutil.rmtree(store)
    with one_thread():
        assert text_vectors(tiny_siglip, texts[13:14]).tobytes() == together[13].tobytes()
    assert text_vectors(tiny_siglip, texts[::-1], image_size=48)[::-1].tobytes() == together.tobytes()
    assert len(computed) == 20 + 1 + 19


def test_cached_texts_and_backbones_with_no_text_tower_import_nothing_heavy(models, folder):
    text_vectors(models["siglip"], ["cat"])
    for file in folder.glob("tokenizer*"):
        file.unlink()
    script = """
import sys
from protoadapt.features import Recipe
from protoadapt.features.extractor import Extractor
print([getattr(Extractor(Recipe(name)).text_vectors(["cat"]), "shape", None) for name in sys.argv[1:]])
print({"torch", "timm", "transformers"} & set(sys.modules))
"""
    ended = python(script, models["siglip"], models["vit"], folder, "resnet50", "surf")
    assert ended.stdout == "[(1, 32), None, None, None, None]\nset()\n", ended.stderr


def test_changed_files_give_other_vectors(folder, images):
    def vectors():
        return protoadapt.extract(images, backbone=folder), text_vectors(folder)

    first = vectors()
    write_hugging_face_model(folder, seed=1)
    second = vectors()
    stated = json.loads((folder / "config.json").read_bytes())
    edit_config(
        folder, **{key: stated[key] | {"hidden_act": "relu"} for key in ("vision_config", "text_config")}
    )
    third = vectors()
    for before, after in zip(first + second, second + third, strict=True):
        assert not np.allclose(before, after, atol=1e-2)
    AutoImageProcessor.from_pretrained(folder, resample=0).save_pretrained(folder)
    assert not np.array_equal(vectors()[0], third[0])


def test_a_model_finds_its_folder_from_anywhere_or_is_told_of_a_copy(shell, folder, tmp_path, monkeypatch):
    write_classes(tmp_path / "source")
    shell.succeeds("adapt source source --out run --method ncp --backbone model")
    shell.succeeds("extract source --out a.npz --backbone model")
    origin = read_features(Path("a.npz")).origin
    assert (origin["backbone"], origin["image_size"], origin["crop"]) == (str(folder), 32, False)
    monkeypatch.chdir(tmp_path / "source")
    shell.succeeds("predict ../run . --out ../a.csv")
    folder.rename(tmp_path / "moved")
    assert "no config.json" in shell.fails("predict ../run . --out ../b.csv")
    shell.succeeds("predict ../run . --out ../b.csv --backbone ../moved")
    assert labels_in("../a.csv") == labels_in("../b.csv") == labels_in("../run/predictions.csv")
    write_hugging_face_model(tmp_path / "moved", seed=1)
    assert "cannot be mixed" in shell.fails("predict ../run . --out ../c.csv --backbone ../moved")


def test_a_weights_file_or_shards_in_place_of_the_models_own(tiny_siglip, folder, images):
    weights = write_hugging_face_model(folder, seed=1) / "model.safetensors"
    expected = protoadapt.extract(images, backbone=folder)
    assert np.array_equal(protoadapt.extract(images, backbone=tiny_siglip, weights=weights), expected)
    assert np.array_equal(text_vectors(tiny_siglip, weights=str(weights)), text_vectors(folder))
    AutoModel.from_pretrained(folder).save_pretrained(folder, max_shard_size="100KB")
    weights.unlink(missing_ok=True)
    assert np.array_equal(protoadapt.extract(images, backbone=folder), expected)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("pickle", r"no model\.safetensors.*\.bin file"),
        ("code", "needs custom code"),
        ("text", "no vision or CLIP-like model"),
        ("lacking", r"model\.safetensors does not hold.*no vision_model\.head\.probe"),
        ("shape", r"no vision_model\.head\.probe of shape \(1, 1, 32\)"),
        ("cut", r"cannot load \S+model\.safetensors"),
        ("processor", r"no preprocessor_config\.json"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(fault, message, folder, images):
    file = folder / "model.safetensors"
    weights = {key: each.clone() for key, each in load_file(file).items()}
    if fault == "pickle":
        torch.save(weights, folder / "pytorch_model.bin")
        file.unlink()
    elif fault == "code":
        (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
        edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    elif fault == "text":
        BertConfig().save_pretrained(folder)
    elif fault == "lacking":
        del weights["vision_model.head.probe"]
        save_file(weights, file)
    elif fault == "shape":
        save_file(weights | {"vision_model.head.probe": torch.zeros(3)}, file)
    elif fault == "cut":
        file.write_bytes(file.read_bytes()[:-100])
    else:
        (folder / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match=message):
        protoadapt.extract(images, backbone=folder)
    assert not (folder / "ran").exists()


def test_the_default_is_siglip_and_a_hub_out_of_reach_is_explained(images, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot fetch config\.json of the backbone siglip-base.*a folder"):
        protoadapt.extract(images)


@pytest.mark.parametrize(("kind", "last_blocks"), [("siglip", 1), ("dinov2", 0), ("vit", 0)])
def test_fine_tuning(kind, last_blocks, models, coloured_domains, tmp_path):
    sides = coloured_domains / "day", coloured_domains / "dusk"
    short = {"steps": 2, "warmup": 1, "batch_size": 4, "last_blocks": last_blocks, "precision": "fp32"}
    run = protoadapt.adapt(*sides, backbone=models[kind], finetune=True, **short)
    run.save(tmp_path / "run")
    again = protoadapt.load(tmp_path / "run").predict(sides[1], precision="fp32")
    assert again["label"].tolist() == run.predictions["label"].tolist()
    np.testing.assert_allclose(again["confidence"], run.predictions["confidence"], atol=2e-3)
    assert text_vectors(models[kind], weights=str(run.model.weights)) is None
    before, after = AutoModel.from_pretrained(models[kind]).state_dict(), load_file(run.model.weights)
    changed = [key for key, each in after.items() if not each.equal(before[key.removeprefix("pretrained.")])]
    assert [any(f".{block}." in key for key in changed) for block in (0, 1)] == [not last_blocks, True]


@pytest.mark.slow
def test_the_real_siglip(images):
    name, texts = HUB_NAMES["siglip-base"], ["A photo of a Dog.", "a word " * 200]
    extractor = Extractor(Recipe())
    try:
        origin = extractor.origin
    except InputError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))
    assert (origin["image_size"], origin["crop"]) == (224, False)
    assert cosines(protoadapt.extract(images[:2]), plain_image_features(name, images[:2])).min() > 0.999
    assert cosines(extractor.text_vectors(texts), plain_text_vectors(name, texts)).min() > 0.999
    with pytest.raises(InputError, match="at least 160, not 128"):
        protoadapt.extract(images, image_size=128)
