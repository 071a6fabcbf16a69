"""The simplest method that can say "unknown"."""

import numpy as np
from sklearn.mixture import GaussianMixture

from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import best, class_prototypes, cosines


class Threshold(Adapter):
    """Nearest class mean by cosine; a two-component mixture over the target's cosines sets the cut.

    It always finds two components, so it rejects part of a target that has nothing unknown.

    Attributes:
        prototypes_: (K, d) unit class means.
        cut_: the cosine below which a sample is unknown.
    """

    rejects = True

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        self.prototypes_ = class_prototypes(source, codes, len(self.classes_))
        similarity = cosines(target, self.prototypes_).max(axis=1).astype(np.float64)
        nothing_to_split = target is source or np.ptp(similarity) < 1e-6
        self.cut_ = float(similarity.min() - 1e-3) if nothing_to_split else _mixture_cut(similarity)
        return self._classify(target)

    def _classify(self, rows: np.ndarray) -> Labelling:
        codes, similarity = best(self._class_scores(rows))
        return np.where(similarity < self.cut_, UNKNOWN, codes), np.abs(similarity - self.cut_).clip(max=1)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return cosines(rows, self.prototypes_)


def _mixture_cut(values: np.ndarray) -> float:
    """Where, between their means, the two components are equally likely."""
    mixture = GaussianMixture(2, random_state=0).fit(values[:, None])
    between = np.linspace(mixture.means_.min(), mixture.means_.max(), 1001)
    return float(between[np.abs(mixture.predict_proba(between[:, None])[:, 0] - 0.5).argmin()])
