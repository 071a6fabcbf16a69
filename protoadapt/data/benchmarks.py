"""A user's own benchmark: labelled domains, each of which is adapted to every other."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.catalogue import Dataset
from protoadapt.data.feature_files import FEATURE_SUFFIXES, LABEL_FILE_ENDINGS
from protoadapt.data.folders import SUBSET_NAMES, holds_images, is_clutter, natural_key
from protoadapt.data.inputs import read_inputs
from protoadapt.data.sides import labelled_sources
from protoadapt.data.tables import TABLE_SUFFIXES
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

MAX_DOMAINS = 50


def domains_in(root: Path) -> dict[str, list[Path]]:
    """Its folders of images; or, if it has none, its feature files; or else its lists."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder" if root.exists() else f"{root} does not exist")
    names = sorted((name for name in os.listdir(root) if not is_clutter(name)), key=natural_key)  # noqa: PTH208
    if broken := [name for name in names if not (root / name).exists()]:
        raise InputError(f"{root / broken[0]} is a link to nothing, and may be a domain")
    if folders := {name: [root / name] for name in names if holds_images(root / name)}:
        return folders
    names = [name for name in names if not re.match("readme|license", name, re.I)]
    features, lists = (
        [
            root / name
            for name in names
            if name.lower().endswith(kind) and not name.endswith(LABEL_FILE_ENDINGS)
        ]
        for kind in (FEATURE_SUFFIXES, TABLE_SUFFIXES)
    )
    stems = Counter(re.sub(rf"[_.-]({'|'.join(SUBSET_NAMES)})$", "", file.stem) for file in features or lists)
    if several := [stem for stem, count in stems.items() if count > 1]:
        raise InputError(f"{root} has several files of {several[0]}; name each domain's under domains")
    return {file.stem: [file] for file in features or lists}


def as_dataset(name: str, domains: Collection[str], tasks: list[list[str]] | None) -> Dataset:
    """A task's name becomes a metric's and a column's, so it is made of plain words."""
    if not 2 <= len(domains) <= MAX_DOMAINS:
        found = counted(len(domains), "domain") + f" ({some(domains)})" * bool(domains)
        raise InputError(f"it has {found}, and needs 2 to {MAX_DOMAINS}, as in ROOT/domain/class/image")
    short = {
        each: "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", each))) or "_" for each in domains
    }
    if alike := [domain for domain in domains if list(short.values()).count(short[domain]) > 1]:
        raise InputError(f"its domains {some(list(map(repr, alike)))} differ only in punctuation")
    if not (dataset := Dataset(name, "images", short, tasks=tasks)).pairs():
        raise InputError(f"none of its tasks is between its domains {some(domains)}")
    return dataset


def read_domains(inputs: Mapping[str, list[Path]], how: ReadOptions) -> list[Samples]:
    """A table for each input, with its domain, and with class names that are spelt alike in all."""
    domains = [domain for domain, paths in inputs.items() for _ in paths]
    paths = [path for each in inputs.values() for path in each]
    places = [path.resolve() for path in paths]
    for path, place in zip(paths, places, strict=True):
        if sum(map(place.is_relative_to, places)) > 1:
            raise InputError(f"{path} is the same as another of its inputs, or lies inside it")
    parts, classes = labelled_sources([each for path in paths for each in read_inputs(path, how)], {})
    # A list's class is a number, but a split and a text tower know it by its folder.
    if len(set(classes.values())) == len(classes):
        parts = [part.relabelled(classes) for part in parts]
    held: dict[str, set[str]] = {domain: set() for domain in inputs}
    for domain, part in zip(domains, parts, strict=True):
        held[domain] |= part.label_counts.keys()
    _require_one_numbering(held)
    if uneven := sorted(set.union(*held.values()) - set.intersection(*held.values())):
        note(f"not every domain has {some(uneven, 20)}; a task uses the classes that both its domains have")
    return [
        replace(part, domains=np.full(len(part), each)) for each, part in zip(domains, parts, strict=True)
    ]


def _require_one_numbering(held: Mapping[str, set[str]]) -> None:
    for first, second in permutations(held, 2):
        if held[first] == set(map(str, range(len(held[first])))) and held[second] == {
            str(int(label) + 1) for label in held[first]
        }:
            raise InputError(f"{first} numbers its classes from 0, but {second} from 1; number them alike")
