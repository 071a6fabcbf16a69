"""Choosing a device and a precision, and using a CPU well."""

import ctypes
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from protoadapt.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_TOP_PAD = -1, -3, -2


def choose_device(name: str) -> torch.device:
    """A GPU comes with its number, since each thread has a current GPU of its own."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(f"the device is set to {name}, but PyTorch sees no CUDA GPU")
    number, count = int(name.partition(":")[2] or torch.cuda.current_device()), torch.cuda.device_count()
    if number >= count:
        raise InputError(f"the device is set to {name}, but the last GPU here is cuda:{count - 1}")
    return torch.device("cuda", number)


def choose_precision(name: str, device: torch.device) -> str:
    """Emulated bf16 is slower than fp32, so `auto` takes bf16 only where there are instructions for it."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    native = (
        has_onednn()
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
    return "bf16" if native else "fp32"


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def keep_freed_memory() -> None:
    """Stop glibc from returning each activation to the system and page-faulting it back in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for setting, size in ((M_MMAP_THRESHOLD, 1 << 30), (M_TRIM_THRESHOLD, 1 << 30), (M_TOP_PAD, 1 << 26)):
            libc.mallopt(setting, size)


@cache  # a thread keeps its kernels and its memory warm between calls
def single_core_threads(count: int) -> ThreadPoolExecutor:
    """A pool whose threads each run PyTorch on one core.

    That beats splitting each operation over the cores, and a result does not depend on how many there are.
    """
    return ThreadPoolExecutor(count, initializer=_use_one_core)


def _use_one_core() -> None:
    torch.get_num_threads()  # PyTorch sets a thread up on first use, and would then undo the next line
    torch.set_num_threads(1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For tensors too small to gain from more."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


@contextmanager
def careful_gpu() -> Iterator[None]:
    """No autotuning, which would make the bits vary; fp32 is not cut to TF32; a full GPU is no crash."""
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            "The GPU is full. End other programs that use it, or use a smaller image size or the CPU; "
            "in fine-tuning, a smaller batch_size or fewer last_blocks."
        ) from error


@contextmanager
def ordered_gradients() -> Iterator[None]:
    """Around a forward pass on a GPU, where attention and resizing would sum their gradients in any order.

    PyTorch's strict mode would do, but it refuses every backbone with a layer that has no ordered version.
    """
    deterministic: Any = torch.utils.deterministic  # its settings have no types
    mode, fills = torch.get_deterministic_debug_mode(), deterministic.fill_uninitialized_memory
    torch.set_deterministic_debug_mode(max(mode, 1))
    deterministic.fill_uninitialized_memory = False  # it would cost a kernel for each new tensor
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        deterministic.fill_uninitialized_memory = fills


@contextmanager
def repeatable() -> Iterator[None]:
    """On one thread, or the bits would depend on where a job happens to run."""
    with one_thread(), threadpool_limits(1), careful_gpu():
        yield
