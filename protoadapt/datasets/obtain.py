"""A catalogue data set, ready to use: fetched, unpacked into the store, and read."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from protoadapt.datasets.archives import images_digest
from protoadapt.datasets.catalogue import Dataset, Part
from protoadapt.datasets.feature_files import FeatureSet, read_features
from protoadapt.datasets.fetch import fetch, part_images
from protoadapt.datasets.folders import ImageSet, list_images
from protoadapt.storage import atomic_path, code_fingerprint, file_hash, fingerprint, store_folder

DIGEST_FILE = ".digest"

Domain = ImageSet | FeatureSet


def obtain(dataset: Dataset) -> dict[str, Domain]:
    """Each domain's images or published features. Whatever the store lacks is fetched again."""
    if dataset.kind == "features":
        return {part.domains[0]: _published(dataset, fetch(dataset, part)) for part in dataset.parts}
    if dataset.kind == "digits":
        folder = _stored(f"digits-{code_fingerprint('datasets/digits.py')}", _write_digits)
        folders = dict.fromkeys(dataset.domains, folder)
    else:
        folders = {}
        for part in dataset.parts:
            folder = _stored(f"{dataset.name}-{fingerprint(asdict(part))}", partial(_unpack, dataset, part))
            folders |= dict.fromkeys(part.domains, folder)
    return {domain: _class_folders(folders[domain], domain) for domain in dataset.domains}


def describe(domain: Domain) -> dict[str, int | str]:
    """Size and content hash, the same on every machine."""
    if isinstance(domain, FeatureSet):
        digest = fingerprint(domain.features, domain.labels.tolist())
    else:
        digest = fingerprint(domain.paths, domain.labels, [_hash_or_none(file) for file in domain.files()])
    return {"samples": len(domain.paths), "hash": digest}


def _hash_or_none(file: str) -> str | None:
    """Extraction lists all the files that cannot be read, which says more than the first error here."""
    try:
        return file_hash(file)
    except OSError:
        return None


def _stored(name: str, write: Callable[[Path], None]) -> Path:
    """A folder of images, written anew if it is missing or no longer what was written."""
    folder = store_folder("images") / name
    with FileLock(folder.with_name(f".{name}.lock")):
        recorded = folder / DIGEST_FILE
        if not (recorded.is_file() and recorded.read_bytes() == _folder_digest(folder)):
            with atomic_path(folder) as fresh:
                fresh.mkdir()
                write(fresh)
                (fresh / DIGEST_FILE).write_bytes(_folder_digest(fresh))
                shutil.rmtree(folder, ignore_errors=True)
    return folder


def _folder_digest(folder: Path) -> bytes:
    return images_digest((path, file_hash(f"{folder}/{path}")) for path in list_images(folder)).encode()


def _write_digits(folder: Path) -> None:
    from protoadapt.datasets.digits import write_digits  # slow to import, and rarely needed

    write_digits(folder)


def _unpack(dataset: Dataset, part: Part, folder: Path) -> None:
    images = part_images(dataset, part, fetch(dataset, part))
    for name, content in tqdm(images, f"unpacking {dataset.name}", unit=" images", delay=2, mininterval=1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _class_folders(folder: Path, domain: str) -> ImageSet:
    paths = list_images(folder / domain)
    return ImageSet(folder, [f"{domain}/{path}" for path in paths], [path.split("/")[0] for path in paths])


def _published(dataset: Dataset, path: Path) -> FeatureSet:
    content = read_features(path)
    features = content.features
    if dataset.histograms:
        shares = features / features.sum(axis=1, keepdims=True, dtype=np.float64)
        deviation = shares.std(axis=0, ddof=1)
        features = ((shares - shares.mean(axis=0)) / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    labels = np.array([dataset.classes[label] for label in content.labels])
    return replace(content, features=features, labels=labels, origin={"backbone": dataset.backbone})
