"""A made-up user, who answers from the true labels."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from protoadapt.methods import UNKNOWN_NAME


class Respondent(NamedTuple):
    truth: np.ndarray
    sources: np.ndarray  # the source's classes
    random: np.random.Generator
    wrong: float = 0  # the share of answers that are any other source class, or "unknown"
    named: Collection[str] = ()  # the new classes that are given their names

    def true_labels(self) -> np.ndarray:
        return np.where(np.isin(self.truth, [*self.sources, *self.named]), self.truth, UNKNOWN_NAME)

    def replies(self, rows: np.ndarray) -> dict[int, str]:
        answers = dict(zip(rows.tolist(), self.true_labels()[rows].tolist(), strict=True))
        for row in self.random.permutation(rows)[: int(self.wrong * len(rows) + self.random.random())]:
            answers[row] = str(self.random.choice(np.setdiff1d([*self.sources, UNKNOWN_NAME], answers[row])))
        return answers
