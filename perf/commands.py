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
import pandas as pd
import torch
from PIL import Image

import protoadapt
from perf.common import measure, print_heading, seconds
from perf.extraction import files_of, office31_sample
from protoadapt.features import DEFAULT_BACKBONE, Recipe
from protoadapt.features.backbones import load_backbone
from protoadapt.features.cache import PLAIN, FeatureCache
from protoadapt.features.forward import Network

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
    Image.new("RGB", (32, 32)).save(folder / "first.png")
    protoadapt.extract(folder / "first.png", backbone=backbone)  # so that the store knows the backbone
    cache, random = FeatureCache(Network(Recipe(backbone), "auto").origin, PLAIN), np.random.default_rng(0)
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
    listing = pd.DataFrame({"path": files, "label": np.arange(len(files)) % 2})
    run = protoadapt.adapt(listing, listing)
    plain, image = load_backbone(Recipe(DEFAULT_BACKBONE)), torch.zeros(1, 3, 224, 224, dtype=torch.uint8)
    passes = {"plain fp32": plain, "optimised": Network(Recipe(DEFAULT_BACKBONE), "cpu").model}
    run.predict(Image.new("RGB", (32, 32)))  # which loads the backbone
    ours = np.median([seconds(partial(run.predict, file)) for file in files])
    print(f"  predict, one image, {DEFAULT_BACKBONE}: {ours * 1000:.1f} ms")
    for name, network in passes.items():
        with torch.inference_mode():
            forward = np.median([seconds(partial(network, image)) for _ in files])
        print(f"    {ours / forward:.2f}x the {name} forward pass of {forward * 1000:.1f} ms", flush=True)


if __name__ == "__main__":
    print_heading("Commands")
    time_predict()
    time_rerun()
