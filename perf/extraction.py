"""Extraction from JPEG files beside a plain fp32 `ImageFolder` and `DataLoader` loop."""

import os
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, cast
from unittest.mock import patch

import timm
import torch
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from perf.common import print_heading, seconds
from protoadapt.data import Samples
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import obtain
from protoadapt.features import TIMM_NAMES, Recipe
from protoadapt.features.extractor import Extractor
from protoadapt.hardware import choose_precision
from protoadapt.parallel import Workers


def office31_sample(every: int) -> Subset:
    """From all three domains, whose files are 300 to 1000 pixels wide."""
    root = Path(obtain(catalogue()["office31"]).images[0]).parents[2]
    normalise = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor(), normalise]
    folder = ImageFolder(root, transforms.Compose(steps))
    return Subset(folder, range(0, len(folder), every))


def files_of(sample: Subset) -> list[str]:
    return [sample.dataset.samples[number][0] for number in sample.indices]  # type: ignore[attr-defined]


def plain_rate(sample: Subset, device: str = "cpu", workers: int = 0, passes: int = 1) -> float:
    network = timm.create_model(TIMM_NAMES["resnet50"], pretrained=True, num_classes=0).eval().to(device)
    loader = DataLoader(
        sample,
        batch_size=32,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device == "cuda",
    )
    if workers:  # each imports PyTorch anew, which is not what is compared
        for _ in loader:
            pass
    with torch.no_grad():
        network(torch.zeros(32, 3, 224, 224, device=device))
        return len(sample) / median(
            seconds(lambda: [network(images.to(device)).cpu() for images, _ in loader]) for _ in range(passes)
        )


def our_rate(files: list[str], recipe: Recipe, device: str = "cpu") -> float:
    with tempfile.TemporaryDirectory() as store, patch.dict(os.environ, PROTOADAPT_CACHE=store):
        extractor = Extractor(recipe, Workers(device=device))
        extractor.extract(Samples.of_files(Path(), files[:1]))  # loads the backbone, which is not compared
        return (len(files) - 1) / seconds(lambda: extractor.extract(Samples.of_files(Path(), files[1:])))


def main() -> None:
    print_heading("ResNet50 from Office-31's JPEG files")
    sample = office31_sample(every=16)
    plain = plain_rate(sample)  # first: our extraction changes how the process allocates memory
    print(f"  plain loop       {plain:6.1f} images/s")
    for precision in dict.fromkeys(["fp32", choose_precision("auto", torch.device("cpu"))]):
        ours = our_rate(files_of(sample), Recipe("resnet50", precision=cast(Any, precision)))
        print(f"  protoadapt, {precision} {ours:6.1f} images/s, {ours / plain:.1f}x")


if __name__ == "__main__":
    main()
