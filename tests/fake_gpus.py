"""Two GPUs that are not there. Their tensors are PyTorch's fake ones: a shape and a device, but no values."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

META = torch.device("meta")
OLD, NEW = (7, 5), (9, 0)  # without bf16, and with it


class Driver(threading.local):
    """Stands in for the functions of `torch.cuda`. As there, each thread starts on GPU 0."""

    current = 0

    def __init__(self, gpus):
        self.gpus = gpus

    def functions(self):
        return {
            "is_available": lambda: True,
            "device_count": lambda: len(self.gpus),
            "current_device": lambda: self.current,
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
            "get_device_properties": self.properties,
            "mem_get_info": lambda device: (
                self.properties(device).free,
                self.properties(device).total_memory,
            ),
            "set_device": self.exchange,
            "_exchange_device": self.exchange,
            "_maybe_exchange_device": self.exchange,
            "_lazy_init": lambda: None,
        }

    def properties(self, device=None):
        return self.gpus[torch.cuda._get_device_index(device, optional=True)]

    def exchange(self, number):
        before, self.current = self.current, number
        return before


@contextmanager
def fake_driver(*capabilities, free=1 << 26):
    """Enough to choose a device."""
    gpus = [
        SimpleNamespace(
            major=major, minor=minor, name=f"GPU {major}.{minor}", total_memory=1 << 26, free=free
        )
        for major, minor in capabilities
    ]
    with patch.multiple(torch.cuda, **Driver(gpus).functions()):
        yield


class FakeKernels(TorchDispatchMode):
    """Work on the CPU stays real, and what is copied back from a GPU is noise.

    PyTorch's C++ side is told that a GPU's tensors are on `meta`, since autograd would ask the real driver
    for its streams. So autocast does nothing here, and a model must be loaded before a GPU is first used.
    """

    def __init__(self):
        super().__init__()
        self.fake = fake_tensor.FakeTensorMode()
        self.noise = np.random.default_rng(0)
        self.behind_meta = META
        self.used = set()  # the GPUs that held a tensor, or were current while one was worked on
        self.convolutions = set()  # the dtype of each, and whether TF32 and fused attention were allowed

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.prim.device.default:
            self.behind_meta = args[0].fake_device
            return META
        if operator is torch.ops.aten._has_compatible_shallow_copy_type.default:  # `Module.to` asks
            return False
        args, kwargs = tree_map_only(torch.device, self._real_place, (args, kwargs or {}))
        if kwargs.pop("pin_memory", False):  # it belongs to the current GPU
            self.used.add(torch.cuda.current_device())
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        places = {each.device for each in tensors if each.ndim or each.device.type == "cuda"}
        asked = {each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.device)}
        if not (gpus := {each.index for each in places | asked if each.type == "cuda"}):
            return operator(*args, **kwargs)
        if len(places) > 1 and operator is not torch.ops.aten.copy_.default:  # stricter than fake tensors are
            raise RuntimeError(f"{operator} got tensors on {sorted(map(str, places))}")
        self.used |= gpus | {torch.cuda.current_device()}
        if operator.name() in ("aten::conv2d", "aten::convolution"):
            allowed = torch.backends.cudnn.allow_tf32, torch.backends.cuda.mem_efficient_sdp_enabled()
            self.convolutions.add((tensors[0].dtype, *allowed))
        if operator is torch.ops.aten._local_scalar_dense.default:
            return 1
        args = tree_map_only(torch.Tensor, self._fake_if_on_cpu, args)
        with self.fake:
            found = operator(*args, **kwargs)
        self.fake.fake_tensor_converter = fake_tensor.FakeTensorConverter()  # its references stop `Module.to`
        return tree_map_only(fake_tensor.FakeTensor, self._real_if_on_cpu, found)

    def _real_place(self, device):
        return self.behind_meta if device == META else device

    def _fake_if_on_cpu(self, tensor):
        if tensor.device.type != "cpu":
            return tensor
        return fake_tensor.FakeTensor(self.fake, torch.empty_like(tensor, device=META), tensor.device)

    def _real_if_on_cpu(self, tensor):
        if tensor.device.type != "cpu":
            return tensor
        return torch.tensor(self.noise.normal(size=tensor.shape), dtype=tensor.dtype)


@contextmanager
def fake_gpus(**memory):
    """GPU 0 is old, and GPU 1 new."""
    with (
        fake_driver(OLD, NEW, **memory),
        patch.multiple(fake_tensor, init_gpu_context=lambda _: None, _avoid_device_init=lambda: True),
        patch.object(torch.Tensor, "pin_memory", torch.Tensor.clone),
        FakeKernels() as kernels,
    ):
        yield kernels
