"""The image and text towers of a Hugging Face model, with no code of its own and from safetensors alone."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import CONFIG_MAPPING, MODEL_MAPPING, AutoConfig, AutoImageProcessor, AutoTokenizer, logging

from protoadapt.errors import InputError
from protoadapt.features import HUB_NAMES, Recipe, hub, is_folder

MIN_SIGLIP_SIZE = 160  # as good as 224, while at 128 the features collapse
MIN_UNCROPPED_CONVNEXT_SIZE = 384  # from here on, transformers ignores `crop_pct`


class Tower(nn.Module):
    def __init__(self, recipe: Recipe, without: tuple[str, ...]) -> None:
        super().__init__()
        self.pretrained = _load_pretrained(recipe, without)

    def use_plain_attention(self) -> None:
        with _quietly():
            self.pretrained.set_attn_implementation("eager")


class ImageTower(Tower):
    """Normalised pixels to (n, d): the pooled output, or else the class token, or else the mean token."""

    def __init__(self, recipe: Recipe, preprocessing: dict[str, Any]) -> None:
        super().__init__(recipe, without=("text_", "logit_"))
        self.name, self.pretrained_cfg = recipe.backbone, preprocessing  # where timm keeps the mean and std
        self.entry = "get_image_features" if _is_clip_like(self.pretrained) else "forward"
        accepted = inspect.signature(getattr(self.pretrained, self.entry)).parameters
        self.options = dict.fromkeys({"interpolate_pos_encoding"} & set(accepted), True)
        self.has_class_token = any(key.endswith("cls_token") for key in self.state_dict())

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.flip(1) if self.pretrained_cfg["bgr"] else pixels
        try:
            output = getattr(self.pretrained, self.entry)(pixel_values=pixels, **self.options)
            if getattr(output, "pooler_output", None) is not None:
                return output.pooler_output.flatten(1)
            tokens = output.last_hidden_state
        except (ValueError, TypeError, AttributeError, RuntimeError) as error:
            cause = f"{pixels.shape[-1]} pixels: {hub.one_line(error)}"
            raise InputError(f"the backbone {self.name} fails on images of {cause}") from error
        if tokens.ndim == 4:
            return tokens.mean((2, 3))
        return tokens[:, 0] if self.has_class_token else tokens.mean(1)

    def group_matcher(self) -> Callable[[str], int]:
        """Each parameter's block, as fine-tuning asks timm's networks. The head goes with the last."""
        blocks: dict[str, None] = {}
        numbers = {}
        for name, _ in self.named_parameters():
            blocks |= dict.fromkeys(re.findall(r"^.*?\.(?:layer|block)s?\.\d+\.", name))
            numbers[name] = len(blocks)
        return numbers.__getitem__


class TextTower(Tower):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, without=("vision_", "visual_", "logit_"))
        name, config = recipe.backbone, self.pretrained.config
        commit = None if is_folder(name) else hub.model_folder(name).name
        with _quietly(), hub.loading(name, "the tokenizer"):
            self.tokenizer = AutoTokenizer.from_pretrained(
                HUB_NAMES.get(name, name), revision=commit, trust_remote_code=False
            )
        self.length = min(self.tokenizer.model_max_length, config.text_config.max_position_embeddings)
        self.is_siglip = config.model_type == "siglip"

    def tokens(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """Always of the full length. SigLIP was trained on lower case, and attends to its padding."""
        encoded = self.tokenizer(
            [text.lower() if self.is_siglip else text for text in texts],
            padding="max_length",
            truncation=True,
            max_length=self.length,
            return_attention_mask=not self.is_siglip,
            return_token_type_ids=False,
            return_tensors="pt",
        )
        return dict(encoded)

    def forward(self, tokens: dict[str, Tensor]) -> Tensor:
        inputs = {name: tensor.to(self.pretrained.device) for name, tensor in tokens.items()}
        return self.pretrained.get_text_features(**inputs).pooler_output.float()


def read_preprocessing(backbone: str) -> dict[str, Any]:
    """What the model's image processor does, in the terms of a `Framing`, with its `mean` and `std`."""
    _, config = _architecture(backbone)
    if not any(hub.model_file(backbone, f"{kind}_config.json") for kind in ("preprocessor", "processor")):
        raise InputError(
            f"the backbone {backbone} has no preprocessor_config.json, which says what input it expects; "
            "save its image processor beside it with save_pretrained"
        )
    with _quietly(), hub.loading(backbone, "the image processor"):
        processor = AutoImageProcessor.from_pretrained(hub.model_folder(backbone), trust_remote_code=False)
        # Processors scale their pixels in many ways, which black and white give away.
        probes = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white")]
        pixels = processor(probes, return_tensors="pt")["pixel_values"].double()
        if pixels.ndim != 4:
            raise InputError(f"the backbone {backbone} takes patches or video; choose one for whole images")
        size = pixels.shape[-1]
        black, white = pixels[:, :, size // 2, size // 2]
        resized = processor.size.get("shortest_edge") or processor.size.get("height") or size
    share = size < MIN_UNCROPPED_CONVNEXT_SIZE and getattr(processor, "crop_pct", None)
    return {
        "size": size,
        "min_size": min(size, MIN_SIGLIP_SIZE) if config.model_type.startswith("siglip") else 0,
        "crop": bool(share or getattr(processor, "do_center_crop", False)),
        "margin": max(1, resized / size / (share or 1)),
        "stretch": not processor.size.get("shortest_edge"),
        "resample": int(Image.Resampling.BILINEAR if processor.resample is None else processor.resample),
        "bgr": bool(getattr(processor, "do_flip_channel_order", False)),
        "mean": (black / (black - white)).round(decimals=5).tolist(),
        "std": (1 / (white - black)).round(decimals=5).tolist(),
    }


def _architecture(backbone: str) -> tuple[Any, Any]:
    """The model's class, with no head for a task, and its configuration."""
    stated = hub.model_config(backbone)
    kind = str(stated.get("model_type"))
    if kind not in CONFIG_MAPPING:
        needs = "custom code, which is never run" if "auto_map" in stated else "a newer transformers, if any"
        raise InputError(f"the backbone {backbone}, of model_type {kind}, needs {needs}")
    with _quietly(), hub.loading(backbone, "config.json"):
        config = AutoConfig.from_pretrained(hub.model_folder(backbone), trust_remote_code=False)
        model_class: Any = MODEL_MAPPING.get(type(config), None)
    if not _is_clip_like(model_class) and getattr(model_class, "main_input_name", "") != "pixel_values":
        raise InputError(f"the backbone {backbone} is no vision or CLIP-like model: its model_type is {kind}")
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # or a masked autoencoder would drop patches at random
    return model_class, config


def _is_clip_like(model: Any) -> bool:
    return hasattr(model, "get_image_features") and hasattr(model, "get_text_features")


def _load_pretrained(recipe: Recipe, without: tuple[str, ...]) -> Any:
    """The files are mapped, so the parts whose names start as in `without` are dropped unread."""
    model_class, config = _architecture(recipe.backbone)
    files = hub.weight_files(recipe)
    weights: dict[str, Tensor] = {}
    for file in files:  # read here, so that no setting of the model's can lead transformers to a pickle
        with hub.loading(recipe.backbone, f"{file} as the safetensors weights"):
            # A fine-tuning saves them by the tower's names.
            weights |= {key.removeprefix("pretrained."): each for key, each in load_file(file).items()}
    with _quietly(), hub.loading(recipe.backbone, "the weights"), torch.random.fork_rng([]):
        model, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # to name them below
        )
    lacking = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if any(key.startswith("pooler.") for key in lacking):  # as in a checkpoint for classification
        without += ("pooler",)
    for part in {key.split(".")[0] for key in model.state_dict() if key.startswith(without)}:
        setattr(model, part, None)
    if needed := sorted(lacking & set(model.state_dict())):
        raise InputError(
            f"{files[0]} does not hold weights of {recipe.backbone}: "
            f"it has no {needed[0]} of shape {tuple(model.state_dict()[needed[0]].shape)}"
        )
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the progress bars and the reports of transformers, whose findings are errors here."""
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
