"""ResNets in int8 on x86 CPUs with VNNI.

The ranges of the activations are measured on fixed sample photographs, never on the user's images, so a
vector still depends on its own image alone.
"""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_sample_images
from torch import Tensor, fx, nn
from torch.nn.functional import interpolate

from protoadapt.errors import InputError
from protoadapt.features import augment
from protoadapt.features.accelerate import PackedConvolution, StemPool, layer_of
from protoadapt.features.backbones import Backbone

CALIBRATION_VIEWS = 8  # of each photograph
# The last stage fires hardest on objects that the photographs lack, and clipping that would cost most.
LAST_HEADROOM = 2


class Scale(NamedTuple):
    """A uint8 value v stands for (v - zero) * step."""

    step: float
    zero: int


def quantise(backbone: Backbone, image_size: int) -> Backbone:
    """`backbone` has been through `accelerate` in fp32, and is changed in place."""
    network = backbone.network
    if not isinstance(network, fx.GraphModule):
        raise InputError("int8 is for ResNet backbones only")
    pixels, *nodes = network.graph.nodes
    last = max(place for place, node in enumerate(nodes) if isinstance(layer_of(node), PackedConvolution))
    trunk = nodes[: last + 1]
    if not all(isinstance(layer_of(node), PackedConvolution | StemPool) for node in trunk):
        raise InputError("int8 is for plain ResNets, without attention or pooled shortcuts")
    ranges = _measure_ranges(backbone, image_size)
    scales = {pixels: _scale(*ranges[pixels])}
    for node in trunk:
        layer, inputs = layer_of(node), [scales[each] for each in node.all_input_nodes]
        if isinstance(layer, PackedConvolution):
            low, high = ranges[node]
            is_last_sum = str(node.target).startswith("layer4") and len(inputs) == 2
            scales[node] = _scale(low, high * (LAST_HEADROOM if is_last_sum else 1))
            network.set_submodule(str(node.target), QuantisedConvolution(layer, inputs, scales[node]))
        else:
            scales[node] = inputs[0]
    for node, convert in ((pixels, _to_bytes), (trunk[-1], _to_floats)):
        users = list(node.users)
        with network.graph.inserting_after(node):
            converted = network.graph.call_function(convert, (node, *scales[node]))
        for user in users:
            user.replace_input_with(node, converted)
    network.recompile()
    return backbone


class QuantisedConvolution(nn.Module):
    def __init__(self, layer: PackedConvolution, inputs: list[Scale], output: Scale) -> None:
        """`inputs` are the scales of the images and, if there is one, of the residual."""
        super().__init__()
        self.steps = layer.weight.detach().abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
        self.zeros = torch.zeros(len(self.steps), dtype=torch.long)
        self.weight = (layer.weight.detach() / self.steps[:, None, None, None]).round().to(torch.int8)
        padding, stride, dilation, groups = layer.geometry
        self.geometry = (stride, padding, dilation, groups)
        self.bias, self.activation, self.inputs, self.output = layer.bias, layer.activation, inputs, output
        self.packed: Tensor | None = None

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        onednn = torch.ops.onednn
        if self.packed is None:
            self.packed = onednn.qconv_prepack(
                self.weight, self.steps, *self.inputs[0], *self.geometry, images.shape
            )
        first = (images, *self.inputs[0], self.packed, self.steps, self.zeros)
        then = (self.bias, *self.geometry, *self.output, None)
        if residual is None:
            return onednn.qconv2d_pointwise(*first, *then, self.activation, [], "")
        return onednn.qconv2d_pointwise.binary(
            *first, residual, *then, *self.inputs[1], "sum", 1.0, self.activation, [], ""
        )


def _to_bytes(values: Tensor, step: float, zero: int) -> Tensor:
    return values.mul_(1 / step).add_(zero + 0.5).clamp_(0, 255).byte()


def _to_floats(values: Tensor, step: float, zero: int) -> Tensor:
    return (values.float() - zero) * step


def _scale(low: float, high: float) -> Scale:
    step = max(high - min(low, 0), 1e-6) / 255
    return Scale(step, round(-min(low, 0) / step))


def _measure_ranges(backbone: Backbone, size: int) -> dict[fx.Node, tuple[float, float]]:
    ranges = {}

    class Recorder(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Tensor:
            values = super().run_node(node)
            if isinstance(values, Tensor):
                ranges[node] = (values.min().item(), values.max().item())
            return values

    photographs = torch.from_numpy(np.stack(load_sample_images().images)).permute(0, 3, 1, 2)
    enlarged = interpolate(photographs, (size * 5 // 4,) * 2, mode="bilinear", antialias=True)
    images = enlarged.repeat(CALIBRATION_VIEWS // 2, 1, 1, 1)
    draws = np.random.default_rng(0).random((len(images), augment.DRAWS))
    views = torch.cat([view(images, draws, size, True) for view in (augment.weak_view, augment.strong_view)])
    with torch.inference_mode():
        Recorder(backbone.network).run(backbone.normalised(views))
    return ranges
