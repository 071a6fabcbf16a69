"""Choosing a device and a precision, and using a CPU well."""

import ctypes
import platform
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import interpolate
from torch.overrides import TorchFunctionMode

from protoadapt.errors import InputError, memory_errors
from protoadapt.messages import note_once

CPU = torch.device("cpu")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_TOP_PAD = -1, -3, -2


def choose_device(name: str) -> torch.device:
    """A GPU comes with its number, since each thread has a current GPU of its own."""
    if not (gpus := usable_gpus(name)):
        return CPU
    current = torch.cuda.current_device()  # a worker's own
    return torch.device("cuda", current if current in gpus else gpus[0])


def usable_gpus(name: str) -> tuple[int, ...]:
    """The numbers of those that this choice of device allows. Only `cpu` and `auto` may leave none."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return ()
    if not torch.cuda.is_available():
        raise InputError(f"the device is set to {name}, but PyTorch sees no CUDA GPU")
    number, count = name.partition(":")[2], torch.cuda.device_count()
    if number and int(number) >= count:
        raise InputError(f"the device is set to {name}, but the last GPU here is cuda:{count - 1}")
    asked = [int(number)] if number else range(count)
    if not (usable := tuple(filter(_has_kernels, asked))):
        problem = f"this build of PyTorch has no kernels for the {torch.cuda.get_device_name(asked[0])}"
        if name != "auto":
            raise InputError(f"the device is set to {name}, but {problem}; install one that has, or use cpu")
        note_once(f"{problem}, so the CPU is used")
    return usable


def _has_kernels(gpu: int) -> bool:
    """Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later ones."""
    has = torch.cuda.get_device_capability(gpu)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none on ROCm
    return not builds or any(
        (int(major), int(minor)) <= has and (kind == "compute" or int(major) == has[0])
        for kind, major, minor in builds
    )


def choose_precision(name: str, device: torch.device) -> str:
    """Emulated bf16 is slower than fp32, so `auto` takes bf16 only where there are instructions for it."""
    if name != "auto":
        return name
    if device.type == "cuda":
        with torch.cuda.device(device):
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if cpu_has("avx512_bf16") and has_onednn(torch.bfloat16) else "fp32"


def cpu_has(instructions: str) -> bool:
    """PyTorch tells only through private functions. Should one go, just speed is lost."""
    return getattr(torch.cpu, f"_is_{instructions}_supported", bool)()


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    """Whether the private operators that `accelerate` calls work in this PyTorch, on this CPU."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    onednn, geometry = torch.ops.mkldnn, ([0, 0], [1, 1], [1, 1], 1)
    rows = torch.ones(2, 2, dtype=dtype)
    images, bias = rows[:, :, None, None], torch.ones(2, dtype=dtype)
    try:
        matrix = onednn._reorder_linear_weight(rows, 1024)
        convolution = (images, onednn._reorder_convolution_weight(images, *geometry, images.shape), bias)
        found = [
            onednn._linear_pointwise(rows, matrix, bias, "none", [], ""),
            onednn._convolution_pointwise(*convolution, *geometry, "relu", [], ""),
            onednn._convolution_pointwise_.binary(
                -images, *convolution, *geometry, "add", 1.0, "relu", [], ""
            ),
        ]
        return [each.unique().tolist() for each in found] == [[3], [3], [2]]
    except AttributeError, RuntimeError, TypeError:
        return False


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
def careful_gpu(device: torch.device) -> Iterator[None]:
    """No autotuning, which would make the bits vary; fp32 is not cut to TF32; a full GPU is no crash.

    Pinned memory, autocast and CUDA graphs use the thread's current GPU, wherever the tensors are.
    """
    if device.type != "cuda":  # cuDNN's flags are the whole process's, so the CPU's threads leave them alone
        yield
        return
    flags = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with memory_errors(), torch.cuda.device(device), flags:
        yield


class ResizingByProducts(TorchFunctionMode):
    """A transformer resizes its table of positions bicubically, whose gradient has no ordered kernel."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if function is not interpolate or options["mode"] != "bicubic" or not args[0].requires_grad:
            return function(*args, **options)
        table, sizes, factors = args[0], options.pop("size"), options.pop("scale_factor")

        def weights(axis: int) -> torch.Tensor:
            """(old, new): what becomes of each place along one axis."""
            size, factor = (each[axis] if isinstance(each, Sequence) else each for each in (sizes, factors))
            places = torch.eye(table.shape[axis], device=table.device)[None, :, :, None].repeat(1, 1, 1, 2)
            return interpolate(places, size and (size, 2), factor and (factor, 1), **options)[0, :, :, 0]

        with torch.autocast(table.device.type, enabled=False):
            return (weights(-2).T @ table.float() @ weights(-1)).to(table.dtype)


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
        with sdpa_kernel(SDPBackend.MATH), ResizingByProducts():
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        deterministic.fill_uninitialized_memory = fills


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On one thread, or the bits would depend on where a job happens to run."""
    with one_thread(), threadpool_limits(1), careful_gpu(device):
        yield
