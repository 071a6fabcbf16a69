"""A result: one method's scores on every task and seed of a data set and setting."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from protoadapt.storage import read_json, store_folder, write_json

Curve = dict[str, list[float]]  # "step", and a list of that length for each quantity


@dataclass(frozen=True)
class Result:
    """
    Attributes:
        key: a hash of the params, features, labels and code; equal keys are the same result.
        origin: the backbone, preprocessing and device behind the features.
        split: the number of shared, source-only and target-only classes.
        scores: by task, then by measure, a value a seed, in percent.
        curves: by task, averaged over seeds.
        study, variant: which sweep or ablation asked for it, if any.
        pictures: data for figures.
    """

    dataset: str
    setting: str
    method: str
    key: str
    data_hash: str
    params: dict[str, Any]
    seeds: list[int]
    origin: dict[str, Any]
    split: str
    scores: dict[str, dict[str, list[float]]]
    curves: dict[str, Curve] = field(default_factory=dict)
    training: str = "frozen"  # or fine-tuned, of the backbone
    study: str = ""
    variant: str | float = ""
    pictures: dict[str, Any] = field(default_factory=dict)

    def measures(self) -> list[str]:
        """Those that every task has."""
        first, *others = self.scores.values()
        return [measure for measure in first if all(measure in task for task in others)]

    def by_seed(self, measure: str = "score", task: str | None = None) -> list[float]:
        """Of one task, or averaged over all."""
        if task:
            return self.scores[task][measure]
        return [
            fmean(values) for values in zip(*(each[measure] for each in self.scores.values()), strict=True)
        ]

    def mean(self, measure: str = "score", task: str | None = None) -> float:
        return fmean(self.by_seed(measure, task))

    def deviation(self, measure: str = "score", task: str | None = None) -> float:
        """Over seeds."""
        return pstdev(self.by_seed(measure, task))

    # Times differ between runs, so they live in the store: inside an output they would rerun later stages.

    def save_seconds(self, seconds: dict[str, float]) -> None:
        write_json(store_folder("timings") / f"{self.key}.json", seconds)

    def seconds(self) -> dict[str, float]:
        """One core's time for one fit of each task; empty if the result was computed elsewhere."""
        try:
            return read_json(store_folder("timings") / f"{self.key}.json")
        except (OSError, ValueError):
            return {}


def write_results(path: Path, results: Iterable[Result]) -> None:
    write_json(path, [asdict(result) for result in results])


def read_results(path: Path) -> list[Result]:
    return [Result(**fields) for fields in read_json(path)]


def headlines(results: Iterable[Result]) -> dict[str, dict[str, dict[str, float]]]:
    """`{dataset: {setting: {method: percent}}}`."""
    summary: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        if "score" in result.measures():
            summary[result.dataset][result.setting][result.method] = round(result.mean(), 2)
    return summary
