"""The command line on images: a rerun over 200,000 cached files, and `predict` on one image."""

import io
import os
import sys
import tempfile
from functools import partial
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from perf.common import measure, print_heading, seconds
from perf.extraction import files_of, office31_sample
from protoadapt.datasets.inputs import read_input
from protoadapt.features.backbones import load_backbone
from protoadapt.features.cache import FeatureCache
from protoadapt.features.extract import Extractor
from protoadapt.features.recipe import Recipe
from protoadapt.features.views import PLAIN
from protoadapt.workflow import DEFAULT_BACKBONE
from protoadapt.workflow.model import load_model
from protoadapt.workflow.options import FeatureOptions
from protoadapt.workflow.predict import Predictor

FILES = {"source": 150_000, "target": 50_000}
CLASSES = 12
# Runs `adapt`, and leaves at the moment when the method would start.
UNTIL_ADAPTATION = """
import os, protoadapt.cli, protoadapt.methods.base as base
base.Adapter.fit = lambda *arguments, **options: os._exit(0)
protoadapt.cli.main()
raise SystemExit("adaptation never started")
"""


def write_cached_files(folder: Path, backbone: str, width: int) -> None:
    """Small, distinct JPEG files. Made-up vectors go into the cache, which spares an hour of extraction."""
    Image.new("RGB", (32, 32)).save(jpeg := io.BytesIO(), "JPEG")
    extractor, random = Extractor(Recipe(backbone)), np.random.default_rng(0)
    cache = FeatureCache(extractor._cache_key(PLAIN))
    for side, count in FILES.items():
        for label in range(CLASSES):
            (folder / side / str(label)).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            content = jpeg.getvalue() + f"{side}{number}".encode()
            (folder / side / str(number % CLASSES) / f"{number}.jpg").write_bytes(content)
            cache.add(sha256(content).hexdigest(), random.random(width, np.float32))
    cache.save()


def time_rerun() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, PROTOADAPT_CACHE=f"{scratch}/store"),
    ):
        for backbone, width in {"dinov2-small": 384, "resnet50": 2048}.items():
            write_cached_files(Path(scratch), backbone, width)
            arguments = [
                *(f"{scratch}/{side}" for side in FILES),
                "--backbone",
                backbone,
                "--out",
                f"{scratch}/run",
            ]
            for attempt in ("first", "second"):  # the first may find the files on disk, not in memory
                time, memory, _ = measure([sys.executable, "-c", UNTIL_ADAPTATION, "adapt", *arguments])
                print(
                    f"  200,000 cached files, {backbone}, {attempt} rerun: {time:.1f} s, {memory:.1f} GB",
                    flush=True,
                )


def time_predict() -> None:
    files = files_of(office31_sample(every=100))
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "source.txt")
        listing.write_text("".join(f"{file} {number % 2}\n" for number, file in enumerate(files)))
        measure(
            [
                sys.executable,
                "-m",
                "protoadapt",
                "adapt",
                str(listing),
                str(listing),
                "--out",
                f"{scratch}/run",
            ]
        )
        predictor = Predictor(load_model(Path(scratch, "run")), FeatureOptions())
    plain, image = load_backbone(Recipe(DEFAULT_BACKBONE)), torch.zeros(1, 3, 224, 224, dtype=torch.uint8)
    passes = {"plain fp32": plain, "optimised": Extractor(Recipe(DEFAULT_BACKBONE), "cpu")._model}
    ours = np.median(
        [seconds(partial(lambda path: predictor.label([read_input(path)]), Path(file))) for file in files]
    )
    print(f"  predict, one image, {DEFAULT_BACKBONE}: {ours * 1000:.1f} ms")
    for name, network in passes.items():
        with torch.inference_mode():
            forward = np.median([seconds(partial(network, image)) for _ in files])
        print(f"    {ours / forward:.2f}x the {name} forward pass of {forward * 1000:.1f} ms", flush=True)


if __name__ == "__main__":
    print_heading("Commands")
    time_predict()
    time_rerun()
