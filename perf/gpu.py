"""The CUDA path: features against the CPU's, extraction and training beside plain loops, and CPR's scores.

    python -m perf.gpu --minutes 30

It needs Office-31 (fetched, or from PROTOADAPT_MIRROR) and neither DVC nor MLflow.
`--device cpu --quick` runs the same code at a toy size, to check the script itself.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np
import timm
import torch
from joblib import cpu_count
from torch.utils.data import DataLoader, RandomSampler, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from perf.common import print_heading, seconds
from perf.cpr import PlainHeads
from perf.extraction import files_of, office31_sample, our_rate, plain_rate
from protoadapt.datasets.catalogue import catalogue
from protoadapt.datasets.folders import ImageSet
from protoadapt.datasets.obtain import obtain
from protoadapt.evaluation.fits import plan_fits, run_fits
from protoadapt.evaluation.scores import score
from protoadapt.evaluation.tasks import Task, tasks_of
from protoadapt.features.dataset import dataset_features
from protoadapt.features.extract import Extractor
from protoadapt.features.pixels import decode_once
from protoadapt.features.recipe import TIMM_NAMES, Recipe
from protoadapt.finetuning import Setup
from protoadapt.finetuning.job import repeatable
from protoadapt.hardware import choose_device
from protoadapt.methods.prototypes import unit
from protoadapt.parallel import Workers


def compare_extraction(device: str, every: int) -> None:
    sample = office31_sample(every)
    few = files_of(sample)[:: max(1, len(sample) // 128)]
    on_cpu = Extractor(Recipe(precision="fp32"), "cpu").extract(few).features
    extractor = Extractor(Recipe(), device)
    cosines = (unit(on_cpu) * unit(extractor.extract(few).features)).sum(axis=1)
    print(f"  lowest cosine to fp32 CPU features, of {len(few)}: {cosines.min():.5f} (target 0.999)")
    plain, ours = plain_rate(sample, device, cpu_count()), our_rate(files_of(sample), extractor)
    print(f"  extraction: {ours:.0f} images/s, DataLoader {plain:.0f}: {ours / plain:.1f}x (target 2x)")


def plain_steps(task: Task, root: str, setup: Setup, steps: int) -> Iterator[None]:
    """fp32, with PIL augmentation in `DataLoader` workers on every core."""
    size, device = setup.recipe.image_size, setup.device
    weak = [
        transforms.Resize((setup.recipe.uncropped_size,) * 2),
        transforms.RandomCrop(size),
        transforms.RandomHorizontalFlip(),
    ]
    tensor = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    strong = [*weak, transforms.RandAugment(), *tensor, transforms.RandomErasing(p=1)]

    def loader(rows: np.ndarray, views: list[list]) -> DataLoader:
        folder = ImageFolder(root, Views(views))
        folder.samples = [(f"{root}/{path}", 0) for path in task.table.paths]
        images = Subset(folder, rows.tolist())
        sampler = RandomSampler(images, replacement=True, num_samples=36 * steps)
        return DataLoader(
            images, 36, sampler=sampler, num_workers=max(1, cpu_count() // 2), pin_memory=device != "cpu"
        )

    network = timm.create_model(TIMM_NAMES["resnet50"], pretrained=True, num_classes=0).to(device)
    heads = PlainHeads(2048, len(task.source_classes)).to(device)
    optimiser = torch.optim.SGD(
        [*network.parameters(), *heads.parameters()], 0.001, momentum=0.9, nesterov=True
    )
    batches = zip(
        loader(task.source_rows, [weak + tensor]),
        loader(task.target_rows, [weak + tensor, strong]),
        strict=True,
    )
    for (source, labels), (target, _) in batches:
        features = [network(source[0].to(device)), *network(torch.cat(target).to(device)).chunk(2)]
        optimiser.zero_grad()
        heads(features, labels.to(device), adapting=True).backward()
        optimiser.step()
        yield


class Views:
    def __init__(self, views: list[list]) -> None:
        self.views = [transforms.Compose(steps) for steps in views]

    def __call__(self, image: object) -> list:
        return [view(image) for view in self.views]


def step_rate(steps: Iterator, count: int, device: str) -> float:
    """After as many steps again to warm up."""

    def advance() -> None:
        for _ in islice(steps, count):
            pass
        if device != "cpu":
            torch.cuda.synchronize()

    advance()
    return count / seconds(advance)


def compare_training(task: Task, root: str, setup: Setup, count: int) -> Setup:
    """Returns the faster of the eager and the compiled set-up."""
    plain = step_rate(plain_steps(task, root, setup, 2 * count), count, setup.device)
    print(f"  plain fp32 loop with PIL augmentation: {plain:.2f} steps/s")
    rates = {}
    for candidate in [setup] if setup.device == "cpu" else [setup, replace(setup, compile=True)]:
        (fit,) = plan_fits("cpr", {"steps": 2 * count, "warmup": 0, "dimensions": 0}, [task], [0], candidate)
        with repeatable():
            rate = rates[candidate] = step_rate(fit.tuning_job().prepare().train(), count, setup.device)
        print(
            f"  ours, compile={candidate.compile}: {rate:.2f} steps/s, {rate / plain:.1f}x (target 3x); "
            f"10,000 steps in {10_000 / rate / 60:.1f} min (target 5 on an H100)"
        )
    return max(rates, key=rates.__getitem__)


def score_tasks(tasks: list[Task], setup: Setup, arguments: dict[str, int], minutes: float) -> None:
    """Three seeds of the first task, then the others, while time remains. A rerun carries on."""
    deadline = time.monotonic() + 60 * minutes
    for task, seed in product(tasks, range(3)):
        fits = plan_fits("cpr", arguments, [task], [seed], setup)
        (outcome,) = run_fits("cpr", fits, Workers(1, setup.device), task.name)
        found = score(task.truth, outcome["transduction_"], task.source_classes)
        print(
            f"  universal {task.name}, seed {seed}: H = {found['score']:.1f} (published for A-W: 81.4)",
            flush=True,
        )
        if time.monotonic() > deadline:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=15, help="start no further training after this")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    device = choose_device(options.device)
    print_heading(
        f"ResNet50 on Office-31, {torch.cuda.get_device_name() if device.type == 'cuda' else 'CPU'}"
    )
    compare_extraction(options.device, every=200 if options.quick else 1)

    office, recipe = catalogue()["office31"], Recipe(image_size=32 if options.quick else 224)
    domains = obtain(office)
    images = [domain for domain in domains.values() if isinstance(domain, ImageSet)]
    table = dataset_features(domains, recipe, Workers(1, options.device))
    tasks = sorted(tasks_of(office, table, office.splits["universal"]), key=lambda task: task.name != "A-W")
    pixels = decode_once([file for domain in images for file in domain.files()], recipe.uncropped_size)
    setup = Setup(recipe, pixels, device=options.device)
    setup = compare_training(tasks[0], str(images[0].root), setup, count=2 if options.quick else 100)
    steps = 4 if options.quick else 10_000
    score_tasks(tasks, setup, {"steps": steps, "warmup": steps // 10, "dimensions": 0}, options.minutes)


if __name__ == "__main__":
    main()
