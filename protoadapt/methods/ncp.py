"""The nearest-class-prototype baseline."""

import numpy as np

from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import class_cosines, class_prototypes, nearest_prototype


class NCP(Adapter):
    """The class whose mean is nearest by cosine: mNCP with `k=1` and `iterations=1`."""

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        self.prototypes_ = class_prototypes(source, codes, len(self.classes_))[:, None]
        return self._classify(target)

    def _classify(self, rows: np.ndarray) -> Labelling:
        return nearest_prototype(rows, self.prototypes_)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return class_cosines(rows, self.prototypes_)
