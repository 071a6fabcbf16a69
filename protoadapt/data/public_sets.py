"""A catalogue data set, ready to use: fetched, unpacked into the store, and read."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.catalogue import Dataset, Part
from protoadapt.data.downloads import UnobtainableError, fetch, images_digest, part_images
from protoadapt.data.feature_files import read_features
from protoadapt.data.folders import list_images
from protoadapt.hashing import code_fingerprint, file_hash, fingerprint
from protoadapt.messages import progress
from protoadapt.storage import atomic_path, locked, store_folder

DIGEST_FILE = ".digest"


def obtain(dataset: Dataset) -> Samples:
    """The images or published features of all its domains. Whatever the store lacks is fetched again."""
    if dataset.kind == "features":
        domains = {part.domains[0]: _published(dataset, *fetch(dataset, part)) for part in dataset.parts}
    else:
        folders = {}
        if dataset.kind == "digits":
            folder = _stored(f"digits-{code_fingerprint('protoadapt.data.digits')}", _write_digits)
            folders = dict.fromkeys(dataset.domains, folder)
        for part in dataset.parts:
            key = fingerprint({name: value for name, value in asdict(part).items() if value})
            folder = _stored(f"{dataset.name}-{key}", partial(_unpack, dataset, part))
            folders |= dict.fromkeys(part.domains, folder)
        domains = {domain: _class_folders(folders[domain], domain) for domain in dataset.domains}
    return Samples.joined([replace(each, domains=np.full(len(each), name)) for name, each in domains.items()])


def find_obtainable(datasets: list[Dataset]) -> tuple[list[Dataset], list[str]]:
    """The data sets, limited to the domains that could be fetched; and what to do about the rest."""
    obtainable, problems = [], []
    for dataset in datasets:
        domains = list(dataset.domains)
        for part in dataset.parts:
            try:
                obtain(dataset.limited_to([name for name in part.domains if name in dataset.domains]))
            except UnobtainableError as error:
                domains = [name for name in domains if name not in part.domains]
                problems.append(str(error))
        if (limited := dataset.limited_to(domains)).pairs():
            obtainable.append(limited)
    return obtainable, problems


def _stored(name: str, write: Callable[[Path], None]) -> Path:
    """A folder of images, written anew if it is missing or no longer what was written."""
    folder = store_folder("images") / name
    with locked(folder):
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
    from protoadapt.data.digits import write_digits  # slow to import, and rarely needed

    write_digits(folder)


def _unpack(dataset: Dataset, part: Part, folder: Path) -> None:
    images = chain.from_iterable(map(partial(part_images, dataset, part), fetch(dataset, part)))
    for name, content in progress(images, f"unpacking {dataset.name}", unit=" images"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _class_folders(folder: Path, domain: str) -> Samples:
    paths = list_images(folder / domain)
    labels = [path.split("/")[0] for path in paths]
    return Samples.of_files(folder, [f"{domain}/{path}" for path in paths], labels)


def _published(dataset: Dataset, path: Path) -> Samples:
    content = read_features(path)
    features = content.features
    if dataset.histograms:
        shares = features / features.sum(axis=1, keepdims=True, dtype=np.float64)
        deviation = shares.std(axis=0, ddof=1)
        features = ((shares - shares.mean(axis=0)) / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    labels = np.array([dataset.classes[label] for label in content.labels])
    return replace(content, features=features, labels=labels, origin={"backbone": dataset.backbone})
