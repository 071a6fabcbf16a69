"""Rewriting a frozen backbone for fast inference.

On x86 this calls the oneDNN operators that `torch.compile` would emit, without its minute of compiling:
weights are packed once, and a convolution applies its ReLU and residual sum in the same pass.
They are private, so `has_onednn` tries them first.
"""

import operator
from functools import cached_property
from typing import Any

import timm
import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse

from protoadapt.features import winograd
from protoadapt.hardware import cpu_has, has_onednn, keep_freed_memory

# Layers go by the names of their classes here, so that a timm network never imports transformers.
GELUS = {"GELU": "none", "GELUActivation": "none", "GELUTanh": "tanh", "NewGELUActivation": "tanh"}
PLAIN_MLPS = ("SiglipMLP", "CLIPMLP", "Dinov2MLP", "ViTMLP")  # `fc1`, an activation, `fc2`


def accelerate(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Changes `network` in place; it can no longer be trained."""
    network.requires_grad_(False)
    if isinstance(network, timm.models.ResNet):
        network = fuse(network, inplace=True)  # folds BatchNorm into the convolutions
    blocks = [layer for layer in network.modules() if type(layer) is Block and type(layer.mlp) is Mlp]
    for block in blocks:
        _fold_layer_scales(block)
    for layer in network.modules():
        if type(layer) is nn.MultiheadAttention and layer.batch_first:
            layer.register_forward_pre_hook(_with_tokens_outermost)
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type == "cpu" and has_onednn(dtype):
        keep_freed_memory()
        # Short of AVX-512, arithmetic is the limit, and MKL's plain products are the fastest.
        narrow = dtype == torch.float32 and not cpu_has("avx512")
        for name, layer in list(network.named_modules()):
            if (
                type(layer) is nn.Conv2d
                and layer.padding_mode == "zeros"
                and not isinstance(layer.padding, str)
            ):
                network.set_submodule(name, PackedConvolution(layer, narrow))
            elif type(layer) is nn.Linear and not narrow:
                network.set_submodule(name, PackedLinear(layer))
            elif repr(layer) == repr(nn.MaxPool2d(3, 2, 1)):
                network.set_submodule(name, StemPool())
        if isinstance(network, fx.GraphModule):
            _absorb_activations(network)
        if not narrow:
            _streamline(network, blocks, dtype)
    return network


def _fold_layer_scales(block: Any) -> None:
    for name, linear in (("ls1", block.attn.proj), ("ls2", block.mlp.fc2)):
        if (gamma := getattr(getattr(block, name), "gamma", None)) is not None:
            linear.weight.mul_(gamma[:, None])
            if linear.bias is not None:
                linear.bias.mul_(gamma)
            setattr(block, name, nn.Identity())


def _with_tokens_outermost(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """In any other memory order, PyTorch's attention layer copies its frozen weights once for each token."""
    return *(each.transpose(0, 1).contiguous().transpose(0, 1) for each in inputs[:3]), *inputs[3:]


def _streamline(network: nn.Module, blocks: list[Any], dtype: torch.dtype) -> None:
    """For a transformer whose linear layers are packed. `blocks` are timm's."""
    mlps: list[Any] = [layer for layer in network.modules() if type(layer).__name__ in PLAIN_MLPS]
    # timm's tanh form stays apart, so that its cached vectors keep their rounding.
    for mlp in mlps + [block.mlp for block in blocks if _gelu_form(block.mlp.act) == "none"]:
        for name, layer in list(mlp.named_children()):
            if form := _gelu_form(layer):
                mlp.fc1.activation = ("gelu", [], form)
                setattr(mlp, name, nn.Identity())
    # The fused attention has no bf16 products short of AMX.
    if dtype == torch.bfloat16 and not cpu_has("amx_tile"):
        for block in blocks:
            block.attn.fused_attn = False
        if use_plain_attention := getattr(network, "use_plain_attention", None):
            use_plain_attention()


def _gelu_form(layer: nn.Module) -> str | None:
    return layer.approximate if type(layer) is nn.GELU else GELUS.get(type(layer).__name__)


class StemPool(nn.Module):
    """`MaxPool2d(3, 2, 1)`, an axis at a time. PyTorch's own also finds indices."""

    def forward(self, images: Tensor) -> Tensor:
        for _ in range(2):
            pooled, between = images[:, :, ::2].clone(), images[:, :, 1::2]
            before, after = pooled[:, :, : between.shape[2]], pooled[:, :, 1:]
            torch.maximum(before, between, out=before)
            torch.maximum(after, between[:, :, : after.shape[2]], out=after)
            images = pooled.transpose(2, 3)
        return images


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some networks read these themselves
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 1024)
        self.activation: tuple[str, list, str] = ("none", [], "")

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, *self.activation)


class PackedConvolution(nn.Module):
    def __init__(self, layer: nn.Conv2d, try_winograd: bool) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        # Some networks work out their own padding from these.
        self.kernel_size, self.stride, self.dilation = layer.kernel_size, layer.stride, layer.dilation
        self.geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
        self.try_winograd = try_winograd and self.geometry == ((1, 1), (1, 1), (1, 1), 1)
        self.packed: Tensor | None = None
        self.activation = "none"

    @cached_property
    def kernels(self) -> Tensor:
        return winograd.transformed(self.weight)

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.try_winograd and residual is None and winograd.pays(self.weight, images):
            outputs = winograd.convolve(images, self.kernels)
            if self.bias is not None:
                outputs += self.bias[:, None, None]
            return outputs.relu_() if self.activation == "relu" else outputs
        onednn = torch.ops.mkldnn
        if self.packed is None:  # the best layout depends on the input's shape
            self.packed = onednn._reorder_convolution_weight(self.weight, *self.geometry, images.shape)
        arguments = (images, self.packed, self.bias, *self.geometry)
        if residual is None:
            return onednn._convolution_pointwise(*arguments, self.activation, [], "")
        return onednn._convolution_pointwise_.binary(
            residual, *arguments, "add", 1.0, self.activation, [], ""
        )


def _layer_of(node: object) -> nn.Module | None:
    """The layer that a node of a traced network calls, if it calls one."""
    if isinstance(node, fx.Node) and node.op == "call_module" and (network := node.graph.owning_module):
        return network.get_submodule(str(node.target))
    return None


def _absorb_activations(network: fx.GraphModule) -> None:
    """Turn conv, [add,] ReLU into one call."""

    def bypass(node: fx.Node) -> None:
        node.replace_all_uses_with(node.all_input_nodes[0])
        network.graph.erase_node(node)

    for node in list(network.graph.nodes):
        if isinstance(_layer_of(node), nn.Identity):
            bypass(node)
    for node in list(network.graph.nodes):
        if not isinstance(_layer_of(node), nn.ReLU):
            continue
        producer = node.args[0]
        is_sum = producer.target in (operator.add, operator.iadd)
        convolution = producer.args[0] if is_sum else producer
        layer = _layer_of(convolution)
        if isinstance(layer, PackedConvolution) and len(convolution.users) == len(producer.users) == 1:
            layer.activation = "relu"
            if is_sum:
                # The sum overwrites the shortcut, which in a ResNet nothing reads after this block.
                producer.prepend(convolution)
                convolution.args = (*convolution.args, producer.args[1])
                bypass(producer)
            bypass(node)
    network.recompile()
