"""Extraction from JPEG files beside OpenVINO, at each precision; and what int8 costs in accuracy."""

import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from joblib import cpu_count

from perf.common import print_heading, real_tasks, seconds
from perf.extraction import files_of, office31_sample, our_rate
from protoadapt.evaluation.fits import plan_fits, run_fits
from protoadapt.evaluation.scores import score
from protoadapt.features.backbones import load_backbone
from protoadapt.features.extract import Extractor
from protoadapt.features.images import load_square
from protoadapt.features.recipe import Recipe
from protoadapt.parallel import Workers


def openvino_timer(files: list[str], backbone: str, batch: int) -> Callable[[], float]:
    """Returns images a second in bf16, with one stream a core, each decoding its own images as we do."""
    os.environ["CI"] = "true"  # which turns off its telemetry
    import openvino

    example = torch.zeros(batch, 3, 224, 224, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        model = openvino.convert_model(
            load_backbone(Recipe(backbone)), example_input=example, input=[*example.shape]
        )
    settings = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "NUM_STREAMS": cpu_count(),
        "INFERENCE_PRECISION_HINT": "bf16",
    }
    compiled, own = openvino.compile_model(model, "CPU", settings), threading.local()

    def start() -> None:
        own.request = compiled.create_infer_request()

    def run(group: list[str]) -> None:
        own.request.infer(
            np.stack([load_square(file, 256)[16:240, 16:240] for file in group]).transpose(0, 3, 1, 2)
        )

    def rate() -> float:
        groups = [files[first : first + batch] for first in range(0, len(files) - batch + 1, batch)]
        with ThreadPoolExecutor(cpu_count(), initializer=start) as pool:
            list(pool.map(run, groups[:4]))
            return len(groups) * batch / seconds(lambda: list(pool.map(run, groups)))

    return rate


def compare_speed() -> None:
    """The best of three passes, taken in turns."""
    for backbone, every, precisions in [("resnet50", 8, ("bf16", "int8")), ("dinov2-small", 16, ("bf16",))]:
        files = files_of(office31_sample(every))
        timers = {f"OpenVINO bf16, batch {batch}": openvino_timer(files, backbone, batch) for batch in (1, 4)}
        for precision in precisions:
            extractor = Extractor(Recipe(backbone, precision=precision), "cpu")  # type: ignore[arg-type]
            timers[f"ours, {precision}"] = partial(our_rate, files, extractor)
        rates = np.max([[timer() for timer in timers.values()] for _ in range(3)], axis=0)
        for name, rate in zip(timers, rates, strict=True):
            print(f"  {backbone:14}{name:24}{rate:6.1f} images/s, {rate / max(rates[:2]):.2f}x", flush=True)


def compare_accuracy() -> None:
    for method, setting in [
        ("ncp", "closed"),
        ("mncp", "closed"),
        ("spl", "closed"),
        ("consensus", "universal"),
    ]:
        means = []
        for recipe in (Recipe(), Recipe(precision="int8")):
            fits = plan_fits(method, {}, real_tasks("office31", setting, recipe=recipe), [0, 1, 2])
            found = zip(fits, run_fits(method, fits, Workers(0), method), strict=True)
            scores = [
                score(fit.task.truth, each["transduction_"], fit.task.source_classes) for fit, each in found
            ]
            means.append(np.mean([each["score"] for each in scores]))
        print(
            f"  Office-31 {setting}, {method}: {means[0]:.1f} with bf16, {means[1]:.1f} with int8", flush=True
        )


if __name__ == "__main__":
    print_heading("Extraction beside OpenVINO")
    compare_speed()
    compare_accuracy()
