"""A user's own benchmark: labelled domains, each of which is adapted to every other."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.catalogue import Dataset
from protoadapt.data.feature_files import FEATURE_SUFFIXES, LABEL_FILE_ENDINGS
from protoadapt.data.folders import holds_images, is_clutter, natural_key
from protoadapt.data.inputs import read_inputs
from protoadapt.data.sides import labelled_sources
from protoadapt.data.tables import TABLE_SUFFIXES
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

MAX_DOMAINS = 50


def domains_in(root: Path) -> dict[str, Path]:
    """Its folders of images; or, if it has none, its lists and feature files."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder" if root.exists() else f"{root} does not exist")
    names = sorted((name for name in os.listdir(root) if not is_clutter(name)), key=natural_key)  # noqa: PTH208
    if folders := {name: root / name for name in names if holds_images(root / name)}:
        return folders
    files = [
        root / name
        for name in names
        if name.lower().endswith((*FEATURE_SUFFIXES, *TABLE_SUFFIXES))
        and not name.lower().startswith(("readme", "license"))
        and not name.endswith(LABEL_FILE_ENDINGS)
    ]
    if twice := [stem for stem, count in Counter(file.stem for file in files).items() if count > 1]:
        raise InputError(f"{root} has two files called {twice[0]}; name each domain's under domains")
    return {file.stem: file for file in files}


def as_dataset(name: str, domains: Collection[str]) -> Dataset:
    """A task's name becomes a metric's and a column's, so it is made of plain words."""
    if not 2 <= len(domains) <= MAX_DOMAINS:
        found = counted(len(domains), "domain") + f" ({some(domains)})" * bool(domains)
        raise InputError(f"it has {found}, and needs 2 to {MAX_DOMAINS}, as in ROOT/domain/class/image")
    short = {domain: re.sub(r"\W+", "_", domain) for domain in domains}
    if alike := [domain for domain in domains if list(short.values()).count(short[domain]) > 1]:
        raise InputError(f"its domains {some(list(map(repr, alike)))} differ only in punctuation")
    return Dataset(name, "images", short)


def read_domains(inputs: Mapping[str, Path], how: ReadOptions) -> list[Samples]:
    """A table for each, labelled with class names that are spelt alike in all."""
    places = [path.resolve() for path in inputs.values()]
    for domain, place in zip(inputs, places, strict=True):
        if sum(map(place.is_relative_to, places)) > 1:
            raise InputError(f"the domain {domain} is the same as another, or lies inside it")
    parts, classes = labelled_sources(read_inputs(list(inputs.values()), how), {})
    # A list's class is a number, but a split and a text tower know it by its folder.
    if len(set(classes.values())) == len(classes):
        parts = [part.relabelled(classes) for part in parts]
    counts = Counter(label for part in parts for label in part.label_counts)
    if uneven := [label for label, count in counts.items() if count < len(parts)]:
        note(f"not every domain has {some(uneven)}; a task uses the classes that both its domains have")
    return parts
