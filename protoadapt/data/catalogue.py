"""The known data sets, read from `catalogue.yaml`."""

from dataclasses import dataclass, field, replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from protoadapt.data import Samples
from protoadapt.data.tasks import Split, Task
from protoadapt.errors import InputError


@dataclass(frozen=True)
class Source:
    """One copy of a file. `check` is `<kind>:<value>`; the kinds are listed in `catalogue.yaml`."""

    file: str
    check: str
    url: str = ""
    page: str = ""  # where to get it by hand


@dataclass(frozen=True)
class Part:
    """A file that holds some domains, with its alternative copies."""

    domains: list[str]
    sources: list[Source]
    shards: list[Source] = field(default_factory=list)  # one more copy, in several files; it is tried last


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Literal["images", "features", "digits"]
    domains: dict[str, str]  # name: the short form in task names
    title: str = ""
    parts: list[Part] = field(default_factory=list)
    splits: dict[str, Split] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)  # a domain's other folder names in archives
    tasks: list[list[str]] | None = None  # every ordered pair of domains, if not given
    flip: bool = True  # whether a mirrored image keeps its class
    large: bool = False
    # For published features only:
    backbone: str = ""
    classes: dict[str, str] = field(default_factory=dict)  # label in the file: class name
    histograms: bool = False

    def pairs(self) -> list[tuple[str, str]]:
        """(source, target) of every task."""
        pairs = self.tasks or permutations(self.domains, 2)
        return [(source, target) for source, target in pairs if {source, target} <= set(self.domains)]

    def task_name(self, source: str, target: str) -> str:
        return f"{self.domains[source]}-{self.domains[target]}"

    def split_tasks(self, table: Samples, split: Split, shuffled: bool = False) -> list[Task]:
        """`table` holds all its domains. A task has the classes that both of its own have, and any named.

        A target that is not `shuffled` lies in class order, which an unwary method would learn from.
        """
        held = {domain: set(table.labels[table.domains == domain].tolist()) for domain in self.domains}
        split = split.spelt_as(table.label_counts)
        named, tasks = set(split.named).intersection(table.label_counts), []
        for pair in self.pairs():
            name = self.task_name(*pair)
            try:
                sides = dict(zip(pair, split.sides(held[pair[0]] & held[pair[1]] | named), strict=True))
                for domain, classes in sides.items():
                    if absent := sorted(set(classes) - held[domain]):
                        raise InputError(f"the split names {absent[0]!r}, which {domain} lacks; see tasks")
                if len(sides[pair[0]]) < 2:
                    raise InputError("its domains share fewer than two classes, or its split does")
            except InputError as error:
                raise InputError(f"{self.name}, task {name}: {error}") from None
            rows = [np.isin(table.labels, sides[domain]) & (table.domains == domain) for domain in pair]
            source, target = map(np.flatnonzero, rows)
            target = np.random.default_rng(0).permutation(target) if shuffled else target
            tasks.append(Task(name, table, source, table, target))
        return tasks

    def limited_to(self, domains: list[str]) -> Dataset:
        return replace(
            self,
            domains={name: short for name, short in self.domains.items() if name in domains},
            parts=[part for part in self.parts if set(part.domains) & set(domains)],
        )


@cache
def catalogue() -> dict[str, Dataset]:
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {name: _dataset(name, **entry) for name, entry in entries.items()}


def _dataset(name: str, first_label: int = 0, **entry: Any) -> Dataset:
    entry["parts"] = [
        Part(
            part["domains"],
            *([Source(**each) for each in part.get(key, [])] for key in ("sources", "shards")),
        )
        for part in entry.get("parts", [])
    ]
    entry["splits"] = {"closed": Split()} | {
        key: Split(**split) for key, split in entry.get("splits", {}).items()
    }
    entry["classes"] = {str(label): text for label, text in enumerate(entry.get("classes", []), first_label)}
    return Dataset(name, **entry)
