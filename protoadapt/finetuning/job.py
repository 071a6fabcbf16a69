"""One resumable fine-tuning."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from protoadapt.finetuning import Setup
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr import CPR
from protoadapt.storage import read_json, store_folder, write_json

if TYPE_CHECKING:
    from protoadapt.methods.cpr.finetuned import FineTuning

REPORT_SECONDS = 10


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        frozen: the task, with its features before training.
        source_rows, target_rows: its images in `setup.pixels`.
        checkpoint: its name must be a hash of all that decides the result.
    """

    estimator: CPR
    frozen: Problem
    source_rows: np.ndarray
    target_rows: np.ndarray
    setup: Setup
    checkpoint: Path

    def run(self) -> tuple["FineTuning", np.ndarray]:
        """Fits `estimator`. Returns the finished run, which has the backbone, and the target's features."""
        from protoadapt.finetuning.checkpoints import restore_checkpoint, save_checkpoint

        with repeatable():
            tuning = self.prepare()
            key, steps = self.checkpoint.stem, tuning.config.steps
            resumed = restore_checkpoint(self.checkpoint, key, tuning.state())
            if resumed:
                print(f"resuming fine-tuning from step {resumed} of {steps}", flush=True)
            saved_at = reported_at = time.monotonic()
            for done in tqdm(
                tuning.train(resumed), "fine-tuning", steps, initial=resumed, delay=2, mininterval=10
            ):
                now = time.monotonic()
                save_due = done == steps or now - saved_at >= self.setup.checkpoint_seconds
                if save_due or now - reported_at >= REPORT_SECONDS:
                    ends, curves = tuning.trainer.curves(0, done)  # stops at a NaN, before it can be saved
                    report = {"step": ends.tolist()} | {
                        name: curves[name].tolist() for name in curves.dtype.names or ()
                    }
                    write_json(_report_file(self.checkpoint), report)
                    reported_at = now
                if save_due:
                    save_checkpoint(self.checkpoint, key, done, tuning.state())
                    saved_at = time.monotonic()
            return tuning, tuning.finish()

    def prepare(self) -> "FineTuning":
        from protoadapt.features.backbones import load_backbone
        from protoadapt.features.pixels import Pixels
        from protoadapt.hardware import choose_device, choose_precision, keep_freed_memory
        from protoadapt.methods.cpr.finetuned import FineTuning, Images

        keep_freed_memory()
        setup, device = self.setup, choose_device(self.setup.device)
        decoded = np.load(setup.pixels, mmap_mode="r")
        source, target = (Pixels(decoded, rows, device) for rows in (self.source_rows, self.target_rows))
        return FineTuning(
            self.estimator,
            self.frozen,
            Images(source, target, setup.recipe.image_size, setup.flip),
            load_backbone(setup.recipe),
            backbone_rate=setup.backbone_rate,
            last_blocks=setup.last_blocks,
            bf16=choose_precision(setup.recipe.precision, device) == "bf16",
            compiled=setup.compile,
        )


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread and no autotuning: either would make the bits depend on where a job happens to run."""
    import torch

    from protoadapt.hardware import one_thread

    with (
        one_thread(),
        threadpool_limits(1),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        yield


def checkpoint_of(key: str) -> Path:
    return store_folder("checkpoints") / f"{key}.safetensors"


def curves_so_far(checkpoint: Path) -> dict[str, list[float]]:
    """Empty unless that job is under way."""
    try:
        return read_json(_report_file(checkpoint))
    except (OSError, ValueError):
        return {}


def discard(checkpoint: Path) -> None:
    """Once the job's result is safely stored."""
    checkpoint.unlink(missing_ok=True)
    _report_file(checkpoint).unlink(missing_ok=True)


def _report_file(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".json")
