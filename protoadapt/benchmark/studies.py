"""The papers' ablations and sweeps: what each one varies."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from protoadapt.data.tasks import Split
from protoadapt.methods import Method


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
STARTS = ("data", "random")  # CPR's default first. The ablations run from each


def variants(
    study: str, values: Sequence[float], method: Method, split: Split, classes: Sequence[str]
) -> Iterator[tuple[str | float, Method, Split]]:
    """Each with its label."""
    if study == "unknown_classes":
        source, target = split.sides(classes)
        shared = [name for name in target if name in source]
        new = [name for name in target if name not in source]
        for count in sorted({max(1, round(share * len(new))) for share in values if new}):
            yield count, method, Split(shared, [name for name in source if name not in shared], new[:count])
        return
    params = method.estimator.get_params()
    if study == "ablations":
        for start, (title, ablation) in product(STARTS, ABLATIONS.items()):
            others = {
                name: value for name, value in method.changes.items() if name not in (*ablation, "start")
            }
            shown = others | ({} if start == STARTS[0] else {"start": start})
            yield title, method.having(**ablation, start=start)._replace(changes=shown), split
        return
    for label in sorted(values):
        change = {study: label}
        longer = {"steps": params["steps"] - params["warmup"] + label} if study == "warmup" else {}
        others = {name: value for name, value in method.changes.items() if name not in change}
        yield label, method.having(**change, **longer)._replace(changes=others), split
