"""Pretrained networks that map uint8 images to feature vectors."""

from pathlib import Path

import timm
import torch
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from protoadapt.errors import InputError
from protoadapt.features import HUB_NAMES, MODULE_PREFIX, TIMM_NAMES, Recipe, is_hugging_face
from protoadapt.features.framing import framing_of, preprocessing_of
from protoadapt.features.hub import model_config, one_line
from protoadapt.features.timm_models import is_resized, require_size, resized, timm_network
from protoadapt.hashing import fingerprint


class Backbone(nn.Module):
    """(n, 3, size, size) uint8 to (n, d) float32."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, timm_name: str = "") -> None:
        super().__init__()
        config = getattr(
            network, "pretrained_cfg", {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
        )
        mean, deviation = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * deviation))
        self.register_buffer("shift", -mean / deviation)
        self.network, self.timm_name = network, timm_name
        self.dtype = torch.float32

    def forward(self, images: Tensor) -> Tensor:
        pixels = torch.addcmul(self.shift, images.float(), self.scale)
        try:
            return self.network(pixels.to(self.dtype).contiguous(memory_format=torch.channels_last)).float()
        except AssertionError, RuntimeError, ValueError:
            require_size(self.timm_name, images.shape[-1])
            raise

    def weights_hash(self) -> str:
        return fingerprint(*(tensor.cpu().numpy() for tensor in self.state_dict().values()))


class HuggingFaceBackbone(Backbone):
    def __init__(self, recipe: Recipe) -> None:
        from protoadapt.features.towers import ImageTower  # transformers is slow to import

        preprocessing = preprocessing_of(recipe.backbone)
        super().__init__(ImageTower(recipe, preprocessing))
        framing = [preprocessing[key] for key in ("margin", "stretch", "resample", "bgr")]
        self.settings = model_config(recipe.backbone), framing

    def weights_hash(self) -> str:
        """Whatever the names and the order of the tensors, which releases of transformers change."""
        hashes = sorted(fingerprint(tensor.cpu().numpy()) for tensor in self.state_dict().values())
        return fingerprint(hashes, self.settings)


class ModuleBackbone(Backbone):
    """A user's module, run on its own device and in its own dtype. No copy: its hooks may refer to itself."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        del self.network  # out of the reach of `to` and `eval`
        self.layers, self.tensors = list(module.modules()), [*module.parameters(), *module.buffers()]
        first = next((each for each in self.tensors if each.is_floating_point()), self.scale)
        self.like = first.new_empty(0)  # a parameter itself would become ours, and be moved

    def forward(self, images: Tensor) -> Tensor:
        module, modes = self.layers[0], [layer.training for layer in self.layers]
        in_bf16 = torch.autocast(self.like.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
        try:
            # Whatever it keeps from inference mode could not be trained with later.
            with torch.inference_mode(False), torch.no_grad(), in_bf16:
                pixels = torch.addcmul(self.shift, images.float(), self.scale).to(self.like).contiguous()
                module.eval()
                rows = module(pixels)
        except Exception as error:
            shape = tuple(images.shape)
            raise InputError(f"the backbone module fails on pixels {shape}: {one_line(error)}") from error
        finally:
            for layer, mode in zip(self.layers, modes, strict=True):  # a parent comes before its parts
                layer.train(mode)
        if not isinstance(rows, Tensor) or rows.ndim < 2 or rows.shape[:2].numel() != rows.numel():
            found = tuple(rows.shape) if isinstance(rows, Tensor) else f"a {type(rows).__name__}"
            raise InputError(f"the backbone module must return a tensor (images, features), not {found}")
        if len(rows) != len(pixels) or not rows.isfinite().all():
            raise InputError("the backbone module must return one row an image, with no NaN or infinity")
        return rows.flatten(1).to(torch.float32, copy=True)  # it may write into the same tensor again

    def weights_hash(self) -> str:
        return fingerprint([fingerprint(each.detach().float().cpu().numpy()) for each in self.tensors])


def load_backbone(recipe: Recipe) -> Backbone:
    if recipe.module is not None:
        return ModuleBackbone(recipe.module)
    if recipe.backbone.startswith(MODULE_PREFIX):
        raise InputError(
            f"these features came from your own {recipe.backbone.removeprefix(MODULE_PREFIX)} module, which "
            "is never saved. Pass it again, in Python: run.predict(images, backbone=module)"
        )
    if is_hugging_face(recipe.backbone):
        return HuggingFaceBackbone(recipe).eval()
    if recipe.backbone not in (*TIMM_NAMES, "decaf6") and not timm.is_model(recipe.backbone):
        raise InputError(
            f"unknown backbone {recipe.backbone!r}; use {', '.join(HUB_NAMES | TIMM_NAMES)}, decaf6, a timm "
            "name, a Hugging Face name (owner/model), or a folder with a config.json"
        )
    name, size = TIMM_NAMES.get(recipe.backbone, recipe.backbone), framing_of(recipe).size
    try:
        network = _decaf6(recipe) if name == "decaf6" else timm_network(name, size, not recipe.weights)
    except Exception as error:  # the hub's HTTP client has its own exception types
        require_size(name, size)
        raise InputError(
            f"cannot load the backbone {recipe.backbone} ({one_line(error)}). "
            "Without a connection, give its weights as a local .safetensors file."
        ) from error
    if recipe.weights:
        path, weights = recipe.weights, _read_weights(Path(recipe.weights))
        if isinstance(network, timm.models.VisionTransformer) and "pos_embed" in weights:
            weights = timm.models.vision_transformer.checkpoint_filter_fn(weights, network)  # to this size
        if fault := _load_weights(network, weights):
            # Published weights are for the network's own size, which may be another.
            if not is_resized(name, size) or _load_weights(original := timm_network(name), weights):
                raise InputError(f"{path} does not hold weights of {recipe.backbone}: {fault}")
            require_size(name, size)
            network = resized(name, size, original)
    return Backbone(network, name).eval()


def _decaf6(recipe: Recipe) -> nn.Module:
    """AlexNet up to the ReLU after fc6."""
    alexnet = torchvision.models.alexnet(weights=None if recipe.weights else "IMAGENET1K_V1")
    alexnet.classifier = alexnet.classifier[:3]
    return alexnet


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"cannot read weights from {path} ({error}). Only safetensors files are read; convert a "
            "checkpoint that you trust with safetensors.torch.save_file(torch.load(old), new)."
        ) from error


def _load_weights(network: nn.Module, weights: dict[str, Tensor]) -> str:
    """Returns why they do not fit, if they do not."""
    wanted = network.state_dict()
    for key, tensor in wanted.items():
        if key.endswith("num_batches_tracked"):
            weights.setdefault(key, tensor)
        elif key not in weights or weights[key].shape != tensor.shape:
            return f"it has no {key} of shape {tuple(tensor.shape)}"
    # A classifier is spare. Spare blocks mean a deeper network, whose first blocks would load but mislead.
    trunk = {key.split(".")[0] for key in wanted} - {"classifier", "head"}
    if spare := [key for key in weights if key not in wanted and key.split(".")[0] in trunk]:
        return f"it has a spare {spare[0]}"
    network.load_state_dict({key: weights[key] for key in wanted})
    return ""
