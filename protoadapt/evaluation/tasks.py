"""A data set's tasks. The target's labels stay here, apart from what a method is given."""

from dataclasses import dataclass

import numpy as np

from protoadapt.datasets.catalogue import Dataset
from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.splits import Split
from protoadapt.features.order import content_order
from protoadapt.methods.base import Problem


@dataclass(frozen=True)
class Task:
    name: str
    table: FeatureSet
    source_rows: np.ndarray
    target_rows: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return self.table.labels[self.target_rows]

    @property
    def source_classes(self) -> np.ndarray:
        return np.unique(self.table.labels[self.source_rows])

    def problem(self, with_views: bool) -> Problem:
        table = self.table
        views = table.views[self.target_rows] if with_views and table.views is not None else None
        source, target = table.features[self.source_rows], table.features[self.target_rows]
        return Problem(source, table.labels[self.source_rows], target, views)


def tasks_of(dataset: Dataset, table: FeatureSet, split: Split) -> list[Task]:
    if dataset.kind == "own":
        return [
            Task(dataset.task_name(*pair), table, *(_own_rows(table, side) for side in pair))
            for pair in dataset.pairs()
        ]
    source_classes, target_classes = split.sides(table.labels.tolist())
    in_source, in_target = np.isin(table.labels, source_classes), np.isin(table.labels, target_classes)
    return [
        Task(
            dataset.task_name(source, target),
            table,
            np.flatnonzero(in_source & (table.domains == source)),
            np.flatnonzero(in_target & (table.domains == target)),
        )
        for source, target in dataset.pairs()
    ]


def _own_rows(table: FeatureSet, domain: str) -> np.ndarray:
    """All of them, whatever their labels, in the order that `protoadapt adapt` uses."""
    rows = np.flatnonzero(table.domains == domain)
    order = content_order(table.features[rows])
    return rows if order is None else rows[order]
