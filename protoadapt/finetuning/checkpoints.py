"""A training run's tensors, saved atomically and only ever restored into the same run."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from protoadapt.storage import atomic_path, fingerprint

FORMAT_VERSION = "1"


def save_checkpoint(path: Path, key: str, steps_done: int, state: dict[str, Tensor]) -> None:
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }
    metadata = {
        "format_version": FORMAT_VERSION,
        "key": key,
        "steps_done": str(steps_done),
        "checksum": _checksum(steps_done, tensors),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, metadata))


@torch.no_grad()
def restore_checkpoint(path: Path, key: str, state: dict[str, Tensor]) -> int:
    """Copy into `state` and return the steps done: 0 if the file is missing, damaged or another run's."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in state}
        steps_done = int(metadata["steps_done"])
        found = (metadata["format_version"], metadata["key"], metadata["checksum"])
    except (OSError, KeyError, TypeError, ValueError, SafetensorError):
        return 0
    if found != (FORMAT_VERSION, key, _checksum(steps_done, tensors)):
        return 0
    for name, tensor in state.items():
        tensor.copy_(tensors[name])
    return steps_done


def _checksum(steps_done: int, tensors: dict[str, Tensor]) -> str:
    return fingerprint(steps_done, *(tensor.numpy() for tensor in tensors.values()))
