"""The papers' ablations and sweeps: what each one varies."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from protoadapt.datasets.splits import Split


class Study(NamedTuple):
    method: str
    setting: str


STUDIES = {
    "ablations": Study("cpr", "open"),
    "k": Study("mncp", "closed"),
    "iterations": Study("mncp", "closed"),
    "lam": Study("cpr", "open"),
    "warmup": Study("cpr", "open"),
    "unknown_classes": Study("cpr", "universal"),  # with every other chosen method that can reject
}

# By their rows in Table 5.
ABLATIONS: dict[str, dict[str, Any]] = {
    "CPR": {},
    "w/o L_split": {"split_loss": False},
    "w/o Warm-up": {"warmup": 0},
    "w/o consistency condition": {"consistency_criterion": False},
    "w/o threshold condition": {"threshold_criterion": False},
}


class Variant(NamedTuple):
    label: str | float
    arguments: dict[str, Any]
    split: Split


def variants(
    study: str, values: Sequence[float], arguments: dict[str, Any], split: Split, classes: Sequence[str]
) -> Iterator[Variant]:
    if study == "ablations":
        yield from (Variant(label, arguments | change, split) for label, change in ABLATIONS.items())
    elif study == "unknown_classes":
        source, target = split.sides(classes)
        shared, new = (
            [name for name in target if name in source],
            [name for name in target if name not in source],
        )
        for count in sorted({max(1, round(share * len(new))) for share in values}):
            yield Variant(
                count, arguments, Split(shared, [name for name in source if name not in shared], new[:count])
            )
    else:
        for value in sorted(set(values)):
            longer = {"steps": arguments["steps"] - arguments["warmup"] + value} if study == "warmup" else {}
            yield Variant(value, arguments | {study: value} | longer, split)
