"""Many tasks at once, and their `Result`: one method's scores on every task and seed of a data set."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from protoadapt.storage import read_json, read_or_empty, store_folder, write_json

TABLE_FORMATS = ("markdown", "csv", "latex", "html")

Curve = dict[str, list[float]]  # "step", and a list of that length for each quantity


@dataclass(frozen=True)
class Result:
    dataset: str
    setting: str
    method: str
    key: str  # a hash of the params, features, labels and code; equal keys are the same result
    data_hash: str
    params: dict[str, Any]
    seeds: list[int]
    origin: dict[str, Any]  # the backbone, preprocessing and device behind the features
    split: str  # the number of shared, source-only and target-only classes
    scores: dict[str, dict[str, list[float]]]  # by task, then by measure, a value a seed, in percent
    score_name: str  # what the measure `score` is
    curves: dict[str, Curve] = field(default_factory=dict)  # by task, averaged over seeds
    changes: dict[str, Any] = field(default_factory=dict)  # params and settings not at their defaults
    failures: dict[str, str] = field(default_factory=dict)  # why a task has no scores
    training: str = "frozen"  # or fine-tuned, of the backbone
    study: str = ""  # which sweep or ablation asked for it, if any
    variant: str | float = ""
    pictures: dict[str, Any] = field(default_factory=dict)  # data for figures
    backbone: str = ""  # as params.yaml names it, if it names several
    classes: dict[str, list[list[str]]] = field(default_factory=dict)  # by task, those that `split` counts

    @property
    def candidate(self) -> str:
        """What tells it from the others on its data set and setting."""
        return f"{self.method}@{self.backbone}" if self.backbone else self.method

    def measures(self) -> list[str]:
        """Those that every task has, and so can be averaged. A failed task has none."""
        first, *others = [{}] if self.failures else self.scores.values()
        return [measure for measure in first if all(measure in task for task in others)]

    def by_seed(self, measure: str = "score", task: str | None = None) -> list[float]:
        """Of one task, or averaged over all."""
        if task:
            return self.scores[task][measure]
        return list(map(fmean, zip(*(each[measure] for each in self.scores.values()), strict=True)))

    def mean(self, measure: str = "score", task: str | None = None) -> float:
        return fmean(self.by_seed(measure, task))

    def deviation(self, measure: str = "score", task: str | None = None) -> float:
        """Over seeds."""
        return pstdev(self.by_seed(measure, task))

    # Times differ between runs, so they live in the store: inside an output they would rerun later stages.

    def save_seconds(self, seconds: dict[str, float]) -> None:
        write_json(store_folder("timings") / f"{self.key}.json", seconds)

    def seconds(self) -> dict[str, float]:
        """One core's time for one fit of each task; empty if this store does not have it."""
        return read_or_empty(store_folder("timings") / f"{self.key}.json")


def write_results(path: Path, results: Iterable[Result]) -> None:
    write_json(path, [asdict(result) for result in results])


def read_results(path: Path) -> list[Result]:
    return [Result(**fields) for fields in read_json(path)]
