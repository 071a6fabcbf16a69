"""Extraction from JPEG files beside OpenVINO, both in bf16 if the CPU has it, and otherwise in fp32."""

import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from joblib import cpu_count

from perf.common import print_heading, seconds
from perf.extraction import files_of, office31_sample, our_rate
from protoadapt.features import Recipe
from protoadapt.features.backbones import load_backbone
from protoadapt.features.framing import Framing
from protoadapt.hardware import choose_precision


def openvino_timer(files: list[str], backbone: str, precision: str, batch: int) -> Callable[[], float]:
    """Returns images a second, with one stream a core, each decoding its own images as we do."""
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
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
    }
    compiled, own = openvino.compile_model(model, "CPU", settings), threading.local()
    margin = 16 if Recipe(backbone).crop else 0

    def start() -> None:
        own.request = compiled.create_infer_request()

    def run(group: list[str]) -> None:
        images = np.stack([Framing(224, bool(margin)).square(file, 224 + 2 * margin) for file in group])
        own.request.infer(images[:, margin : margin + 224, margin : margin + 224].transpose(0, 3, 1, 2))

    def rate() -> float:
        groups = [files[first : first + batch] for first in range(0, len(files) - batch + 1, batch)]
        with ThreadPoolExecutor(cpu_count(), initializer=start) as pool:
            list(pool.map(run, groups[:4]))
            return len(groups) * batch / seconds(lambda: list(pool.map(run, groups)))

    return rate


def main() -> None:
    print_heading("Extraction beside OpenVINO, the best of three passes taken in turns")
    for backbone, every in {"resnet50": 24, "dinov2-small": 48, "siglip-base": 48}.items():
        files = files_of(office31_sample(every))
        precision = choose_precision("auto", torch.device("cpu"))
        timers = {
            f"OpenVINO, batch {batch}": openvino_timer(files, backbone, precision, batch) for batch in (1, 4)
        }
        timers[f"protoadapt, {precision}"] = partial(our_rate, files, Recipe(backbone))
        rates = np.max([[timer() for timer in timers.values()] for _ in range(3)], axis=0)
        for name, rate in zip(timers, rates, strict=True):
            print(f"  {backbone:14}{name:24}{rate:6.1f} images/s, {rate / max(rates[:2]):.2f}x", flush=True)


if __name__ == "__main__":
    main()
