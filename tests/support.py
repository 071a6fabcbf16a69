"""Small images, a tiny backbone and an in-process command line, which the tests share."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from protoadapt.cli import main
from protoadapt.data import Samples
from protoadapt.data.inputs import read_inputs
from protoadapt.features.extractor import Extractor
from protoadapt.parallel import Workers

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 50, 220)}
CHECKOUT = Path(__file__).parents[1]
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


def blobs(names, each=12, seed=0, width=16):
    """Features and labels. A name's first letter decides where its blob is."""
    labels = np.repeat(list(names), each)
    centres = 8 * np.eye(width)[[ord(label[0].lower()) % width for label in labels]]
    return (centres + np.random.default_rng(seed).normal(1, 0.4, centres.shape)).astype(np.float32), labels


def write_blobs(path: Path, names, each=12, seed=0, width=16, **arrays) -> Path:
    features, labels = blobs(names, each, seed, width)
    np.savez(path, **{"features": features, "labels": labels} | arrays)
    return path


def as_lists(samples):
    return SimpleNamespace(
        **{name: getattr(samples, name).tolist() for name in ("paths", "labels", "images")}
    )


def read_input(given, root=None):
    (samples,) = read_inputs(given, root)
    return as_lists(samples)


def extracted(files, recipe, workers=Workers(), **views) -> Samples:
    return Extractor(recipe, workers).extract(Samples.of_files(Path(), list(map(str, files))), **views)


def python(code, *arguments, **options):
    """In a process of its own."""
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def read_rows(path) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def labels_in(path) -> dict[str, str]:
    return {row["path"]: row["label"] for row in read_rows(path)}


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
