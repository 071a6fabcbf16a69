"""Seeded tasks with awkward class splits, sizes and copies, drawn from the real data."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations, cycle, islice, permutations
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from perf.common import real_table, real_tasks
from protoadapt.data.catalogue import catalogue
from protoadapt.features import Recipe
from protoadapt.features.extractor import Extractor
from protoadapt.features.words import Words, word_vectors
from protoadapt.fit import problem_of


class Case(NamedTuple):
    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray
    truth: np.ndarray
    words: Words | None = None

    @property
    def is_new(self) -> np.ndarray:
        return ~np.isin(self.truth, self.labels)

    def only(
        self, source: np.ndarray | slice = slice(None), target: np.ndarray | slice = slice(None)
    ) -> Case:
        return Case(
            self.source[source], self.labels[source], self.target[target], self.truth[target], self.words
        )

    def from_names_alone(self) -> Case:
        assert self.words, "this backbone has no text tower"
        return self._replace(source=self.words.name_vectors(self.labels), labels=np.unique(self.labels))

    def texts(self) -> dict[str, np.ndarray | None]:
        """The further arguments of `Consensus.fit`."""
        return {
            "name_vectors": self.words and self.words.name_vectors(self.labels),
            "noun_vectors": self.words and self.words.noun_vectors,
        }


Change = Callable[[Case, np.random.Generator], Case]


class Table(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    domains: np.ndarray


@cache
def table_of(name: str, backbone: str) -> Table:
    if name in MANY_CLASSES:
        return MANY_CLASSES[name](table_of("office31", backbone))
    found = real_table(name, backbone)
    return Table(found.features, found.labels, found.domains)


@cache
def words_of(name: str, backbone: str) -> Words | None:
    if name in MANY_CLASSES or catalogue()[name].kind == "features":
        return None
    return word_vectors(np.unique(table_of(name, backbone).labels).tolist(), Extractor(Recipe(backbone)))


def shuffled_copies(table: Table, copies: int = 5, each: int = 25) -> Table:
    """More classes than the data has: each copy, with its features in another order, is new classes."""
    random = np.random.default_rng(0)
    kept = _of_each_class(np.char.add(table.domains, table.labels), lambda _: each, random)
    features, labels, domains = (column[kept] for column in (table.features, table.labels, table.domains))
    shuffled = [random.permutation(features, axis=1) for _ in range(copies)]
    numbered = [np.char.add(labels, str(copy)) for copy in range(copies)]
    return Table(
        features=np.vstack(shuffled), labels=np.concatenate(numbered), domains=np.tile(domains, copies)
    )


def pairs_as_classes(table: Table, classes: int = 130, each: int = 15) -> Table:
    """Classes that overlap: each is a pair of real ones, and a sample is the sum of two images."""
    random, features, labels, domains = np.random.default_rng(0), [], [], []
    for pair in random.permutation(list(combinations(np.unique(table.labels), 2)))[:classes]:
        for domain in np.unique(table.domains):
            pools = (np.flatnonzero((table.labels == name) & (table.domains == domain)) for name in pair)
            features.append(sum(table.features[random.choice(pool, each)] for pool in pools))
            labels += ["+".join(pair)] * each
            domains += [domain] * each
    return Table(np.vstack(features), np.array(labels), np.array(domains))


MANY_CLASSES: dict[str, Callable[[Table], Table]] = {
    "copies": shuffled_copies,
    "pairs": pairs_as_classes,
}


def standard(name: str, setting: str, backbone: str, seed: int) -> Iterator[Case]:
    return (
        Case(*problem_of(task, with_views=False)[:3], task.truth, words_of(name, backbone))
        for task in real_tasks(name, setting, 0, backbone)
    )


def drawn(
    name: str, split: tuple[int, int, int], count: int, backbone: str, seed: int, change: Change | None = None
) -> Iterator[Case]:
    """`count` tasks that take the pairs of domains in turn. Each draws its own shared and private classes."""
    table = table_of(name, backbone)
    random, changing = np.random.default_rng([seed, *split]), np.random.default_rng(seed)
    for source, target in islice(cycle(permutations(np.unique(table.domains), 2)), count):
        shared, source_only, target_only, _ = np.split(
            random.permutation(np.unique(table.labels)), np.cumsum(split)
        )
        first = (table.domains == source) & np.isin(table.labels, [*shared, *source_only])
        second = (table.domains == target) & np.isin(table.labels, [*shared, *target_only])
        case = Case(table.features[first], table.labels[first], table.features[second], table.labels[second])
        case = case._replace(words=words_of(name, backbone))
        yield change(case, changing) if change else case


def few_sources(each: int, case: Case, random: np.random.Generator) -> Case:
    return case.only(source=_of_each_class(case.labels, lambda _: each, random))


def small_target(size: int, case: Case, random: np.random.Generator) -> Case:
    return case.only(target=random.permutation(len(case.truth))[:size])


def two_classes(case: Case, random: np.random.Generator) -> Case:
    """The source keeps two of the shared classes, and the target its share of new rows."""
    kept = random.permutation(np.intersect1d(case.labels, case.truth))[:2]
    old = np.flatnonzero(np.isin(case.truth, kept))
    new = np.flatnonzero(case.is_new)
    new = new[: -(-len(new) * len(old) // (~case.is_new).sum())]
    return case.only(np.isin(case.labels, kept), np.append(old, new))


def side_by_side(cases: list[Case], random: np.random.Generator) -> Case:
    """One task with the classes of all, which are kept apart by shuffling each one's features."""
    orders = [random.permutation(case.source.shape[1]) for case in cases]
    parts = [
        (
            case.source[:, order],
            np.char.add(case.labels, tag),
            case.target[:, order],
            np.char.add(case.truth, tag),
        )
        for case, order, tag in zip(cases, orders, ascii_lowercase, strict=False)
    ]
    source, labels, target, truth = map(np.concatenate, zip(*parts, strict=True))
    joined = Case(source, labels, target, truth)
    if not (words := cases[0].words):
        return joined
    by_class = {
        name + tag: vector[order]
        for case, order, tag in zip(cases, orders, ascii_lowercase, strict=False)
        for name, vector in (case.words or words).by_class.items()
    }
    nouns = np.vstack([words.noun_vectors[:, order] for order in orders])
    return joined._replace(words=Words(by_class, words.nouns * len(orders), nouns))


def long_tailed(case: Case, random: np.random.Generator) -> Case:
    """Each class keeps from all to a tenth of its images, and not the same share in both domains."""

    def size(available: int) -> int:
        return max(2, round(available * 0.1 ** random.random()))

    return case.only(_of_each_class(case.labels, size, random), _of_each_class(case.truth, size, random))


def unknown_share(share: float, case: Case, random: np.random.Generator) -> Case:
    new, old = (random.permutation(np.flatnonzero(rows)) for rows in (case.is_new, ~case.is_new))
    total = min(len(new) / share, len(old) / (1 - share))
    return case.only(target=np.append(new[: round(total * share)], old[: round(total * (1 - share))]))


def repeated(times: int, noise: float, case: Case, random: np.random.Generator) -> Case:
    """`noise` is a share of each feature's deviation."""
    case = case.only(target=np.repeat(np.arange(len(case.truth)), times))
    errors = noise * case.target.std(axis=0) * random.standard_normal(case.target.shape, np.float32)
    return case._replace(target=case.target + errors)


def crowded(case: Case, random: np.random.Generator) -> Case:
    """One class has 90 images, or all that there are, and each of the others 4."""
    sizes = iter(random.permutation([90] + [4] * (len(set(case.truth)) - 1)).tolist())
    return case.only(target=_of_each_class(case.truth, lambda _: next(sizes), random))


def _of_each_class(labels: np.ndarray, size: Callable[[int], int], random: np.random.Generator) -> np.ndarray:
    members = (np.flatnonzero(labels == name) for name in np.unique(labels))
    return np.concatenate([random.permutation(rows)[: size(len(rows))] for rows in members])


UNIVERSAL, OPEN, CLOSED, PARTIAL = (10, 10, 11), (10, 0, 11), (20, 0, 0), (10, 21, 0)
office = partial(partial, drawn, "office31")

# Each suite maps a row's title to a function of the backbone and the seed.
SUITES: dict[str, dict[str, Callable[[str, int], Iterator[Case]]]] = {
    "standard": {
        f"Office-31 {setting}": partial(standard, "office31", setting)
        for setting in ("universal", "open", "closed", "partial")
    },
    "random": {
        "Office-31 universal, random splits": office(UNIVERSAL, 24),
        "Office-31 open, random splits": office(OPEN, 24),
        "Office-31 partial, random splits": office(PARTIAL, 6),
    },
    "other": {
        f"{name} {setting}": partial(standard, name, setting)
        for name, settings in {
            "digits": ("universal", "open", "closed"),
            "office_caltech10": ("universal", "open", "closed"),
            "office_caltech10_surf": ("closed",),
        }.items()
        for setting in settings
    }
    | {"SURF, universal 4/3/3": partial(drawn, "office_caltech10_surf", (4, 3, 3), 12)},
    "stress": {
        "2 classes, closed": office((2, 0, 0), 12),
        "2 classes and 3 new": office((2, 0, 3), 12),
        "100 classes, closed": partial(drawn, "copies", (100, 0, 0), 6),
        "100 classes, universal 60/40/30": partial(drawn, "copies", (60, 40, 30), 6),
        "100 overlapping classes, closed": partial(drawn, "pairs", (100, 0, 0), 6),
        "100 overlapping classes, universal": partial(drawn, "pairs", (60, 40, 30), 6),
        "long tails, closed": office(CLOSED, 6, change=long_tailed),
        "long tails, universal": office(UNIVERSAL, 12, change=long_tailed),
        "5 source images a class, closed": office(CLOSED, 6, change=partial(few_sources, 5)),
        "5 source images a class, universal": office(UNIVERSAL, 12, change=partial(few_sources, 5)),
        "1 source image a class, closed": office(CLOSED, 6, change=partial(few_sources, 1)),
        "target of 20 images, closed": office(CLOSED, 24, change=partial(small_target, 20)),
        "target of 20 images, universal": office(UNIVERSAL, 24, change=partial(small_target, 20)),
        "one crowded class": office((10, 0, 0), 24, change=crowded),
        "no copies, universal": office(UNIVERSAL, 6),
        "each image six times, with noise, universal": office(UNIVERSAL, 6, change=partial(repeated, 6, 0.1)),
        "target of one class": office((1, 9, 0), 12),
        **{
            f"{share:.0%} unknown": office((10, 5, 16), 12, change=partial(unknown_share, share))
            for share in (0.05, 0.1, 0.25, 0.75, 0.9)
        },
        "10 classes and 1 new": office((10, 0, 1), 12),
        "10 classes, 10 absent and 2 new": office((10, 10, 2), 12),
        "no shared class": office((0, 10, 10), 6),
    },
}
