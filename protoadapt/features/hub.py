"""The files of a Hugging Face model, in a folder or on the hub. Nothing here imports PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import safe_open

from protoadapt.errors import InputError
from protoadapt.features import HUB_NAMES, Recipe, is_folder
from protoadapt.hashing import fingerprint
from protoadapt.storage import read_json


def model_file(backbone: str, name: str) -> Path | None:
    """None if the model has no such file. The hub is asked only for what was never downloaded."""
    if is_folder(backbone):
        return file if (file := Path(backbone, name)).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository = HUB_NAMES.get(backbone, backbone)
    commit = None if name == "config.json" else model_folder(backbone).name  # never a mix of two
    try:
        found = try_to_load_from_cache(repository, name, revision=commit)
        found = found or hf_hub_download(repository, name, revision=commit)
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's HTTP client has its own exception types
        raise InputError(
            f"cannot fetch {name} of the backbone {backbone} from the Hugging Face hub ({one_line(error)}). "
            "Check the name; without a connection, give a folder with the model's files as the backbone."
        ) from error
    return Path(found) if isinstance(found, str) else None  # the cache also remembers what does not exist


def model_folder(backbone: str) -> Path:
    if not (config := model_file(backbone, "config.json")):
        raise InputError(f"the backbone {backbone} is no Hugging Face model: there is no config.json in it")
    return config.parent


def model_config(backbone: str) -> dict[str, Any]:
    with loading(backbone, "config.json"):
        return dict(read_json(model_folder(backbone) / "config.json"))


def weight_files(recipe: Recipe) -> list[Path]:
    if recipe.weights:
        return [Path(recipe.weights)]
    backbone = recipe.backbone
    if whole := model_file(backbone, "model.safetensors"):
        return [whole]
    if not (index := model_file(backbone, "model.safetensors.index.json")):
        raise InputError(
            f"the backbone {backbone} has no model.safetensors. Weights in a .bin file are a pickle, which "
            "is never opened; if you trust them, load them in transformers and call save_pretrained(folder)"
        )
    with loading(backbone, index.name):
        shards = sorted(set(read_json(index)["weight_map"].values()))
    return [model_file(backbone, shard) or index.parent / shard for shard in shards]


def has_text_tower(recipe: Recipe) -> bool:
    """And a tokenizer for it. Fine-tuned weights have none, as their features have left its space."""
    name, keys = recipe.backbone, []
    if "text_config" not in model_config(name):
        return False
    for file in weight_files(recipe):
        with loading(name, str(file)), safe_open(file, "np") as weights:
            keys += weights.keys()
    has_weights = any(key.startswith("text_") for key in keys)
    return has_weights and any(model_file(name, file) for file in ("tokenizer_config.json", "tokenizer.json"))


def files_stamp(backbone: str) -> str:
    """Changes with any file of a folder, and reads none. A hub name keeps the commit that was downloaded."""
    if not is_folder(backbone):
        return HUB_NAMES.get(backbone, backbone)
    files = {file.name: file.stat() for file in model_folder(backbone).iterdir() if file.is_file()}
    times = {name: (each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in files.items()}
    return fingerprint(backbone, times)


@contextmanager
def loading(backbone: str, part: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers fails in many ways on files that it does not expect
        raise InputError(f"cannot load {part} of the backbone {backbone}: {one_line(error)}") from error


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
