"""mNCP: "Sample-Guided Adaptive Class Prototype for Visual Domain Adaptation", Algorithms 1 and 2."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import Tags

from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import blocks, class_cosines, nearest_prototype
from protoadapt.methods.subclasses import GrowingClass, subclass_centres


@dataclass(eq=False, repr=False)
class MNCP(Adapter):
    """Several prototypes a class, and a target that is labelled from easy to hard.

    Args:
        k: prototypes a class.
        iterations: rounds; each settles the most confident `1 / iterations` of the target.
        random_state: seeds k-means.

    Attributes:
        prototypes_: (K, k, d) those of the last round. A class with fewer repeats them.
        round_codes_: (rounds, n_target) the whole target's class codes as they stood in each round.

    >>> MNCP(k=1).fit([[1, 0], [0, 1]], ["cat", "dog"], X_target=[[1, 3], [4, 1]]).transduction_.tolist()
    ['dog', 'cat']
    """

    k: int = 5
    iterations: int = 5
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "k", "iterations")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on its toy data, where a cosine sees one of two dimensions
        return tags

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        """Algorithm 2."""
        random = np.random.default_rng(self.random_state)
        training = {code: GrowingClass() for code in range(len(self.classes_))}
        centres: dict[int, np.ndarray] = {}
        labels, confidence = np.zeros(len(target), int), np.zeros(len(target), np.float32)
        remaining = np.arange(len(target))
        rounds = min(self.iterations, len(target))
        history = []
        new_array, new_rows, new_codes = source, np.arange(len(source)), codes
        for done in range(1, rounds + 1):
            # Algorithm 1. A class that gained nothing keeps its centres.
            grown = np.unique(new_codes).tolist()
            for code in grown:
                training[code].add(new_array, new_rows[new_codes == code], random)
            centres.update(
                zip(grown, subclass_centres([training[code] for code in grown], self.k, random), strict=True)
            )
            most = max(map(len, centres.values()))
            self.prototypes_ = np.stack([each[np.arange(most) % len(each)] for each in centres.values()])
            for block in blocks(len(remaining), 512):
                rows = remaining[block]
                labels[rows], confidence[rows] = self._classify(target[rows])
            history.append(labels.copy())

            easy_first = remaining[np.argsort(-confidence[remaining], kind="stable")]
            quota = len(remaining) - len(target) * (rounds - done) // rounds
            new_array, new_rows, remaining = target, np.sort(easy_first[:quota]), np.sort(easy_first[quota:])
            new_codes = labels[new_rows]
        self.round_codes_ = np.array(history)
        return labels, confidence

    def _classify(self, rows: np.ndarray) -> Labelling:
        return nearest_prototype(rows, self.prototypes_)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return class_cosines(rows, self.prototypes_)
