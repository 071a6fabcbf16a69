"""Small images, a tiny backbone and an in-process command line, which the tests share."""

import csv
import os
import string
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import yaml
from PIL import Image

from protoadapt.cli import main
from protoadapt.data import ReadOptions, Samples
from protoadapt.data.inputs import read_inputs
from protoadapt.features.extractor import Extractor
from protoadapt.parallel import Workers
from protoadapt.params import load_params
from protoadapt.stages import METHOD_STAGES, adapt, check, evaluate, extract, manifest, predictions

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 50, 220)}
CHECKOUT = Path(__file__).parents[1]
SHORT = {"steps": 20, "warmup": 10}
BACKBONE, IMAGE_SIZE = "test_resnet", 32


def write_image(path: Path, colour=(128, 128, 128), seed=0) -> Path:
    pixels = np.array(colour) + np.random.default_rng([seed, *colour]).integers(-25, 25, (20, 20, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path, "PNG")
    return path


def write_classes(folder: Path, colours=COLOURS, each=8, first_seed=0) -> Path:
    for name, colour in colours.items():
        for number in range(each):
            write_image(folder / name / f"{number}.png", colour, first_seed + number)
    return folder


def touch(folder: Path, *paths: str) -> Path:
    """Empty files, for the readers, which never open an image."""
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def write_weights(path: Path, seed=0) -> Path:
    import timm
    import torch
    from safetensors.torch import save_file

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        save_file(timm.create_model(BACKBONE, num_classes=0).state_dict(), path)
    return path


# For tests that need a fit, but not a good one.
BRIEF = {
    "cpr": {"steps": 20, "warmup": 10},
    "ovanet": {"steps": 20},
    "uan": {"steps": 3, "width": 4},
    "cmu": {"warmup": 2, "rounds": 1, "ensemble_steps": 2, "steps": 2, "width": 4},
    "dcc": {"steps": 2},
    "ros": {"epochs": 1, "width": 2},
    "dance": {"steps": 5},
    "glc": {"source_epochs": 1, "epochs": 1, "map_rows": 2},
}


def write_hugging_face_model(folder: Path, kind="siglip", seed=0, size=IMAGE_SIZE) -> Path:
    """Tiny and seeded: siglip or clip, with a tokenizer of letters; dinov2; or a vit or resnet classifier."""
    import torch
    import transformers as hf

    layers = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision = layers | {"image_size": size, "patch_size": 8, "initializer_range": 0.2}
    text = layers | {"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    towers = {"vision_config": vision, "text_config": text}
    whole = {"size": {"height": size, "width": size}}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        if kind == "siglip":
            model, processor = hf.SiglipModel(hf.SiglipConfig(**towers)), hf.SiglipImageProcessor(**whole)
        elif kind == "clip":
            model = hf.CLIPModel(hf.CLIPConfig(**towers, projection_dim=24))
            processor = hf.CLIPImageProcessor(size={"shortest_edge": size}, crop_size=size)
        elif kind == "dinov2":
            model = hf.Dinov2Model(hf.Dinov2Config(**vision))
            processor = hf.BitImageProcessor(size={"shortest_edge": size + 8}, crop_size=size)
        elif kind == "vit":
            model = hf.ViTForImageClassification(hf.ViTConfig(**vision))
            processor = hf.ViTImageProcessor(**whole)
        else:
            config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
            model = hf.ResNetForImageClassification(config)
            processor = hf.ConvNextImageProcessor(size={"shortest_edge": size}, crop_pct=0.8)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if kind in ("siglip", "clip"):
        letters = [letter + end for letter in string.printable[:94] for end in ("", "</w>")]
        vocabulary = {token: n for n, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
        hf.CLIPTokenizer(vocabulary, []).save_pretrained(folder)
    return folder


def blobs(names, each=12, seed=0, width=16):
    """Features and labels. A name's first letter decides where its blob is."""
    labels = np.repeat(list(names), each)
    centres = 8 * np.eye(width)[[ord(label[0].lower()) % width for label in labels]]
    return (centres + np.random.default_rng(seed).normal(1, 0.4, centres.shape)).astype(np.float32), labels


def rotations_of(features):
    """Stand-ins, (n, 3, d): each quarter turn moves a row's features on by a quarter."""
    rows = np.asarray(features)
    return np.stack([np.roll(rows, turn * rows.shape[1] // 4, axis=1) for turn in (1, 2, 3)], axis=1)


def write_blobs(path: Path, names, each=12, seed=0, width=16, **arrays) -> Path:
    features, labels = blobs(names, each, seed, width)
    np.savez(path, **{"features": features, "labels": labels} | arrays)
    return path


def as_lists(samples):
    return SimpleNamespace(
        **{name: getattr(samples, name).tolist() for name in ("paths", "labels", "images")}
    )


def read_input(given, root=None, **options):
    (samples,) = read_inputs(given, ReadOptions(root, **options))
    return as_lists(samples)


def extracted(files, recipe, workers=Workers(), **views) -> Samples:
    return Extractor(recipe, workers).extract(Samples.of_files(Path(), list(map(str, files))), **views)


def python(code, *arguments, **options):
    """In a process of its own."""
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def layout_faults(page) -> list[str]:
    """What sticks out of the window, is cut off by its own box, or is an image that did not load."""
    return page.evaluate("""() => {
      const root = document.documentElement, faults = [];
      if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} wide`);
      for (const each of document.querySelectorAll("body *:not(input, svg *)")) {
        if (!each.checkVisibility()) continue;
        const style = getComputedStyle(each), clips = side => ["hidden", "clip"].includes(style[side]);
        const isCut = clips("overflowX") && each.scrollWidth > each.clientWidth + 1
          || clips("overflowY") && each.scrollHeight > each.clientHeight + 1;
        if (isCut || each.complete && !each.naturalWidth) faults.push(each.outerHTML.slice(0, 200));
      }
      return faults;
    }""")


def read_rows(path) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def labels_in(path) -> dict[str, str]:
    return {row["path"]: row["label"] for row in read_rows(path)}


def declare(own, **changes):
    params = yaml.safe_load((CHECKOUT / "params.yaml").read_bytes())
    params |= {
        "own": own,
        "datasets": list(own),
        "methods": ["mncp"],
        "seeds": [0, 1],
        "settings": ["closed"],
    }
    params |= {"backbone": BACKBONE, "weights": {BACKBONE: "tiny.safetensors"}}
    params["features"]["image_size"] = IMAGE_SIZE
    params["compute"] |= {"device": "cpu", "workers": 1}
    params["cpr"] |= SHORT
    Path("params.yaml").write_text(yaml.safe_dump(params | changes))
    return load_params()


def run_methods(params, name):
    for stage in METHOD_STAGES:
        adapt.main(params, stage, name)
    evaluate.main(params)


def run_stages(params, name="shop"):
    check.main(params)
    manifest.main(params, "data", name)
    manifest.main(params, "download", name)
    extract.main(params, name)
    run_methods(params, name)
    predictions.main(params, name)


class Shell(NamedTuple):
    """Runs commands in the current folder. A string is split at spaces; a path is one argument."""

    capsys: pytest.CaptureFixture
    caplog: pytest.LogCaptureFixture

    def succeeds(self, *arguments) -> str:
        code = self.exit_code(*arguments)
        assert not code
        return "".join(self.capsys.readouterr()) + self.caplog.text

    def fails(self, *arguments) -> str:
        message = self.exit_code(*arguments)
        assert str(message).startswith("error: ")
        return message

    def exit_code(self, *arguments):
        words = [
            word for each in arguments for word in (each.split() if isinstance(each, str) else [str(each)])
        ]
        self.caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main(words)
        return stop.value.code
