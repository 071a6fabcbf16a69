"""Fine-tuning as a job that a kill does not lose. PyTorch loads only when one runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import cpu_count
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from protoadapt.data import Samples
from protoadapt.errors import InputError
from protoadapt.features import Tuning
from protoadapt.features.decode import DECODING_VERSION, image_hash
from protoadapt.features.framing import Framing, framing_of
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.messages import note, progress
from protoadapt.methods.base import Problem
from protoadapt.parallel import in_order
from protoadapt.storage import atomic_path, store_folder, write_file, write_json

if TYPE_CHECKING:
    from torch import Tensor

    from protoadapt.methods.cpr.finetuned import FineTuning

FORMAT_VERSION = "1"
REPORT_SECONDS = 10


@dataclass(frozen=True)
class Job:
    estimator: Any
    frozen: Problem  # the task, with its features before training
    tuning: Tuning
    pixels: tuple[tuple[Path, np.ndarray], ...]  # for each side, a file of `decode_once` and its places in it
    checkpoint: Path  # named by a hash of all that decides the result; the curves so far lie beside it
    weights: Path | None = None  # where to save the trained backbone, if anywhere

    def run(self) -> dict[str, np.ndarray]:
        """Fits `estimator`. If the backbone is saved, returns its hashes and both sides' new features."""
        from protoadapt.hardware import choose_device, repeatable

        with repeatable(choose_device(self.tuning.device)):
            training = self.prepare()
            self._train(training)
            target = training.finish()
            if not self.weights:
                return {}
            source = training.features_of(training.images.source)
            write_file(self.weights, save(_arrays(training.backbone.network.state_dict())))
            hashes = np.array([training.backbone.weights_hash(), file_hash(self.weights)])
        return {"source": source, "target": target, "weights_hash": hashes[0], "weights_file_hash": hashes[1]}

    def prepare(self) -> FineTuning:
        from protoadapt.features.backbones import load_backbone
        from protoadapt.hardware import choose_device, choose_precision, keep_freed_memory
        from protoadapt.methods.cpr.finetuned import DomainPixels, FineTuning, Pixels

        keep_freed_memory()
        recipe, device = self.tuning.recipe, choose_device(self.tuning.device)
        source, target = (Pixels(np.load(file, mmap_mode="r"), rows, device) for file, rows in self.pixels)
        images = DomainPixels(source, target, framing_of(recipe).size, self.tuning.flip)
        images.make_resident_if_they_fit()
        bf16 = choose_precision(recipe.precision, device) == "bf16"
        backbone = load_backbone(recipe)
        return FineTuning(self.estimator, self.frozen, images, backbone, bf16, **self.tuning.options)

    def _train(self, training: FineTuning) -> None:
        steps = training.config.steps
        if resumed := restore_checkpoint(self.checkpoint, training.state()):
            note(f"resuming fine-tuning from step {resumed} of {steps}")
        saved_at = reported_at = time.monotonic()
        for done in progress(training.train(resumed), "fine-tuning", steps, initial=resumed, mininterval=10):
            now = time.monotonic()
            save_due = done == steps or now - saved_at >= self.tuning.checkpoint_seconds
            if save_due or now - reported_at >= REPORT_SECONDS:
                ends, curves = training.trainer.curves(0, done)  # stops at a NaN, before it can be saved
                report = {name: curves[name].tolist() for name in curves.dtype.names or ()}
                write_json(self.checkpoint.with_suffix(".json"), {"step": ends.tolist()} | report)
                reported_at = now
            if save_due:
                arrays = _arrays(training.state())
                write_file(self.checkpoint, save(arrays, _seal(self.checkpoint, done, arrays)))
                saved_at = time.monotonic()


def require_images(*parts: Samples) -> None:
    for part in parts:
        if any(image is None for image in part.images):
            raise InputError(f"fine-tuning needs images, but {part.name} holds features")


def decode_once(samples: Samples, framing: Framing) -> tuple[Path, np.ndarray]:
    """A `.npy` file in the store, (distinct images, side, side, 3), and each readable row's place in it.

    The file's name is a hash of the images and the framing, whatever their order.
    """
    require_images(samples)
    rows, places = samples.readable_rows(), np.zeros(len(samples), int)
    hashes = [image_hash(image) for image in samples.images[rows]]
    distinct, first, places[rows] = np.unique(hashes, return_index=True, return_inverse=True)
    side = framing.uncropped_size
    path = store_folder("pixels") / f"{fingerprint(distinct, framing, DECODING_VERSION)}.npy"
    shape = (len(distinct), side, side, 3)
    if path.is_file() and path.stat().st_size > np.prod(shape):
        return path, places
    # Written as a stream: through a memory map, a full disk would kill the process.
    with atomic_path(path) as fresh, fresh.open("wb") as file, ThreadPoolExecutor(cpu_count()) as pool:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        images = samples.images[rows[first]]
        decoded = in_order(lambda image: pool.submit(framing.square, image, side), images, 4 * cpu_count())
        for image in progress(decoded, "decoding", len(distinct), unit=" images"):
            file.write(image.tobytes())
    return path, places


def restore_checkpoint(path: Path, state: dict[str, Tensor]) -> int:
    """Copy into `state` and return the steps done: 0 if the file is missing, damaged or another run's."""
    try:
        with safe_open(path, "np") as file:
            seal, arrays = file.metadata(), {name: file.get_tensor(name) for name in state}
        if seal != _seal(path, steps_done := int(seal["steps_done"]), arrays):
            return 0
    except OSError, KeyError, TypeError, ValueError, SafetensorError:
        return 0
    for name, tensor in state.items():
        tensor.detach().copy_(tensor.new_tensor(arrays[name]))
    return steps_done


def _seal(checkpoint: Path, steps_done: int, arrays: dict[str, np.ndarray]) -> dict[str, str]:
    whose = {"format_version": FORMAT_VERSION, "key": checkpoint.stem, "steps_done": str(steps_done)}
    return whose | {"checksum": fingerprint(steps_done, *arrays.values())}


def _arrays(state: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy("C") for name, tensor in state.items()}
