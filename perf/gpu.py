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
from pathlib import Path
from typing import Any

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
from protoadapt.data import Samples
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import obtain
from protoadapt.data.tasks import Task
from protoadapt.features import TIMM_NAMES, Recipe, Tuning
from protoadapt.features.extractor import Extractor
from protoadapt.features.framing import framing_of
from protoadapt.fit import Fit, plan_fits, run_fits
from protoadapt.hardware import choose_device, repeatable
from protoadapt.methods import Method
from protoadapt.methods.cpr import CPR
from protoadapt.methods.prototypes import unit
from protoadapt.parallel import Workers
from protoadapt.scores import score

PARTS = ["extraction", "training", "scores"]
PASSES = 3  # over the images, of which the median counts
HARD_TASKS_FIRST = ["A-W", "D-A", "W-A", "A-D", "D-W", "W-D"]  # since time may run out


def compare_extraction(device: str, every: int) -> None:
    sample = office31_sample(every)
    few, recipe = (
        Samples.of_files(Path(), files_of(sample)[:: max(1, len(sample) // 128)]),
        Recipe("resnet50"),
    )
    on_cpu = Extractor(replace(recipe, precision="fp32"), Workers(device="cpu")).extract(few).features
    cosines = (unit(on_cpu) * unit(Extractor(recipe, Workers(device=device)).extract(few).features)).sum(
        axis=1
    )
    print(f"  lowest cosine to fp32 CPU features, of {len(few)}: {cosines.min():.5f} (target 0.999)")
    plain = plain_rate(sample, device, cpu_count(), PASSES)
    # Each pass has an empty store. Only the first starts the decoders, which the plain loop is spared.
    first, *later = (our_rate(files_of(sample), recipe, device) for _ in range(1 + PASSES))
    ours = np.median(later)
    print(f"  extraction: {ours:.0f} images/s, DataLoader {plain:.0f}: {ours / plain:.1f}x (target 2x)")
    print(f"  our first pass: {first:.0f} images/s; the others: {min(later):.0f} to {max(later):.0f}")


def plain_steps(task: Task, setup: Tuning, steps: int) -> Iterator[None]:
    """fp32, with PIL augmentation in `DataLoader` workers on every core."""
    size, device = setup.recipe.image_size, setup.device
    weak = [
        transforms.Resize((framing_of(setup.recipe).uncropped_size,) * 2),
        transforms.RandomCrop(size),
        transforms.RandomHorizontalFlip(),
    ]
    tensor = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    strong = [*weak, transforms.RandAugment(), *tensor, transforms.RandomErasing(p=1)]

    def loader(rows: np.ndarray, views: list[list]) -> DataLoader:
        folder = ImageFolder(Path(task.source.images[0]).parents[2], Views(views))
        folder.samples = [(file, 0) for file in task.source.images]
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


def compare_training(task: Task, setup: Tuning, count: int) -> None:
    plain = step_rate(plain_steps(task, setup, 2 * count), count, setup.device)
    print(f"  plain fp32 loop with PIL augmentation: {plain:.2f} steps/s")
    for compiled in [False] if setup.device == "cpu" else [False, True]:
        candidate = replace(setup, options=setup.options | {"compile": compiled})
        job = fit_of(task, candidate, steps=2 * count, warmup=0).job()
        with repeatable(choose_device(setup.device)):
            rate = step_rate(job.prepare().train(), count, setup.device)
        print(
            f"  ours, compile={compiled}: {rate:.2f} steps/s, {rate / plain:.1f}x (target 3x); "
            f"10,000 steps in {10_000 / rate / 60:.1f} min (target 5 on an H100)"
        )


def fit_of(task: Task, setup: Tuning, **params: Any) -> Fit:
    return plan_fits([Method("cpr", CPR(dimensions=0, **params), setup)], [task])[0]


def score_tasks(tasks: list[Task], setup: Tuning, options: argparse.Namespace) -> None:
    """Every task with one seed, then with the next, while time remains. A rerun carries on."""
    deadline = time.monotonic() + 60 * options.minutes
    steps = 4 if options.quick else options.steps
    warmup = min(CPR.warmup, steps // 2)
    for seed, first in product(range(3), range(0, len(tasks), options.workers)):
        group = tasks[first : first + options.workers]
        fits = [fit_of(task, setup, steps=steps, warmup=warmup, random_state=seed) for task in group]
        outcomes = run_fits(fits, Workers(options.workers, setup.device), "fine-tuning")
        for task, outcome in zip(group, outcomes, strict=True):
            found = outcome.get("failure") or score(task.truth, outcome["transduction_"], task.source_classes)
            took = f" in {outcome['seconds']:.0f} s" if "seconds" in outcome else ""
            print(f"  {options.setting} {task.name}, seed {seed}, {steps} steps{took}: {found}", flush=True)
        if time.monotonic() > deadline:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--minutes", type=float, default=15, help="start no further training after this")
    parser.add_argument("--setting", default="universal", choices=["universal", "open"])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=1, help="how many fine-tunings share the GPU")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--tasks", nargs="+", default=HARD_TASKS_FIRST, choices=HARD_TASKS_FIRST)
    parser.add_argument("--last-blocks", type=int, default=0, help="3 is ResNet50's last stage; 0 is all")
    options = parser.parse_args()
    on_gpu = choose_device(options.device).type == "cuda"
    print_heading(f"ResNet50 on Office-31, {torch.cuda.get_device_name() if on_gpu else 'CPU'}")
    if "extraction" in options.parts:
        compare_extraction(options.device, every=200 if options.quick else 1)

    office, recipe = catalogue()["office31"], Recipe("resnet50", image_size=32 if options.quick else 224)
    table = Extractor(recipe, Workers(1, options.device)).extract(obtain(office))
    tasks = office.split_tasks(table, office.splits[options.setting])
    tasks = [task for task in tasks if task.name in options.tasks]
    tasks.sort(key=lambda task: HARD_TASKS_FIRST.index(task.name))
    setup = Tuning(
        recipe,
        {"backbone_rate": 0.001, "last_blocks": options.last_blocks, "compile": on_gpu},
        device=options.device,
    )
    if "training" in options.parts:
        compare_training(tasks[0], setup, count=2 if options.quick else 50)
    if "scores" in options.parts:
        score_tasks(tasks, setup, options)


if __name__ == "__main__":
    main()
