"""Labels for the rows of an input, as a file and as scores."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from protoadapt.evaluation.predictions import write_predictions
from protoadapt.evaluation.scores import score
from protoadapt.features.own import Embedded


@dataclass(frozen=True)
class Labelled:
    """`labels`, `confidence` and `groups` follow the rows of `images.table`.

    Attributes:
        groups: which unknowns look alike, numbered from 0; -1 for the rest. None if the method does not say.
    """

    images: Embedded
    labels: np.ndarray
    confidence: np.ndarray
    groups: np.ndarray | None = None

    @property
    def truth(self) -> np.ndarray:
        return self.images.table.labels

    def scores(self, classes: Collection[str]) -> dict[str, float]:
        """Over the rows that came with a label."""
        return score(self.truth, self.labels, classes)

    def columns(self) -> dict[str, list[str]]:
        """For every row of the input, in its order. An unreadable image has a problem and no label."""
        images = self.images
        columns = {
            "label": self._spread(self.labels.tolist()),
            "confidence": self._spread(f"{value:.4f}" for value in self.confidence.tolist()),
        }
        if self.groups is not None:
            columns["unknown_group"] = self._spread(
                "" if group < 0 else str(group + 1) for group in self.groups
            )
        if any(images.labels):
            columns["true_label"] = images.labels
        return columns | {"problem": [images.problems.get(row, "") for row in range(len(images.paths))]}

    def write(self, file: Path) -> None:
        write_predictions(file, self.images.paths, self.columns())

    def _spread(self, values: Iterable[str]) -> list[str]:
        column = [""] * len(self.images.paths)
        for row, value in zip(self.images.rows.tolist(), values, strict=True):
            column[row] = value
        return column
