"""Seeded tasks from a folder of real shifts, laid out as FAMILY/DOMAIN/CLASS/IMAGE."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import cycle, islice, permutations
from pathlib import Path
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np

from perf.cases import Case
from protoadapt.data import Samples
from protoadapt.data.inputs import read_inputs
from protoadapt.features import Recipe
from protoadapt.features.extractor import Extractor, require_readable
from protoadapt.features.words import Words, word_vectors

Wording = Literal["names", "no names", "numbers", "names alone"]
FEW_SHARE = 0.08


class Mix(NamedTuple):
    """Shares of the classes that both domains have. The rest are in the target alone."""

    shared: float
    source_only: float = 0
    tail: float = 0  # the target's class of rank r has 1 / r ** tail of the images of the first
    few: bool = False  # only FEW_SHARE of the target is new


NOTHING_NEW = {"closed": Mix(1), "partial": Mix(0.5, 0.5), "skewed": Mix(1, tail=1.3)}
SCORED = NOTHING_NEW | {"open": Mix(0.6), "universal": Mix(0.5, 0.25), "rare": Mix(0.8, few=True)}
MIXED = {
    "crowded": Mix(1, tail=2.5),
    "mostly new": Mix(0.2),
    "thirds": Mix(1 / 3, 1 / 3),
    "some new": Mix(0.85),
    "partial some": Mix(0.45, 0.45),
    "skewed open": Mix(2 / 3, tail=0.8),
    "partial rare": Mix(1 / 3, 1 / 3, few=True),
    "skewed rare": Mix(2 / 3, tail=0.8, few=True),
}


class Draw(NamedTuple):
    family: str
    setting: str
    source: str
    target: str
    seed: int
    most: int  # images a class


def draws(folder: Path, settings: Iterable[str], seeds: range, most: int = 40) -> Iterator[Draw]:
    """A task for each family, setting and seed. They take the ordered pairs of domains in turn."""
    for family in sorted(each for each in folder.iterdir() if each.is_dir()):
        pairs = list(permutations(sorted(each.name for each in family.iterdir() if each.is_dir()), 2))
        for setting in settings:
            turns = zip(islice(cycle(pairs), seeds.start, None), seeds, strict=False)
            yield from (Draw(family.name, setting, *pair, seed, most) for pair, seed in turns)


@cache
def domain_table(folder: Path, backbone: str) -> Samples:
    require_readable(table := Extractor(Recipe(backbone)).extract(read_inputs(folder)[0]))
    return table


@cache
def domain_words(folder: Path, backbone: str, numbered: bool) -> Words | None:
    classes = np.unique(domain_table(folder, backbone).labels).tolist()
    numbers = map(str, np.random.default_rng(0).permutation(len(classes)))
    return word_vectors(
        dict(zip(classes, numbers if numbered else classes, strict=True)), Extractor(Recipe(backbone))
    )


def case_of(draw: Draw, folder: Path, backbone: str, wording: Wording) -> Case:
    """The same images, whatever the backbone and the wording."""
    source, target = (domain_table(folder / draw.family / name, backbone) for name in draw[2:4])
    mix, random = (SCORED | MIXED)[draw.setting], np.random.default_rng(crc32(repr(draw).encode()))
    common = random.permutation(np.intersect1d(source.labels, target.labels))
    ends = [max(2, round(len(common) * share)) for share in (mix.shared, mix.shared + mix.source_only)]
    shared, source_only, target_only = map(list, np.split(common, ends))
    source_only += list(np.setdiff1d(source.labels, common)) * bool(mix.source_only)
    target_only += list(np.setdiff1d(target.labels, common)) * (mix.shared + mix.source_only < 1)

    def sample(labels: np.ndarray, classes: list[str], tail: float) -> np.ndarray:
        members = [random.permutation(np.flatnonzero(labels == name)) for name in random.permutation(classes)]
        return np.concatenate(
            [rows[: max(3, int(draw.most / (1 + r) ** tail))] for r, rows in enumerate(members)]
        )

    first, second = (
        sample(source.labels, shared + source_only, 0),
        sample(target.labels, shared + target_only, mix.tail),
    )
    if mix.few:
        old, new = (second[np.isin(target.labels[second], group)] for group in (shared, target_only))
        second = np.append(
            old, random.permutation(new)[: max(4, int(len(old) * FEW_SHARE / (1 - FEW_SHARE)))]
        )
    case = Case(source.features[first], source.labels[first], target.features[second], target.labels[second])
    if wording == "no names":
        return case
    case = case._replace(
        words=domain_words(folder / draw.family / draw.source, backbone, wording == "numbers")
    )
    return case.from_names_alone() if wording == "names alone" else case
