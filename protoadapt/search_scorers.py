"""The measures of `choosing`, as the `scoring` of scikit-learn's searches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from protoadapt.choosing import Probe, ensemble_agreement
from protoadapt.errors import InputError


class TargetScorer:
    """Scores the labels that a fit gave to the target, and ignores the fold that a search hands it."""

    def __init__(self, X_target: ArrayLike) -> None:
        self.X_target = X_target

    def __call__(self, estimator: Any, X: Any = None, y: Any = None) -> float:
        last = estimator
        while isinstance(last, Pipeline) or hasattr(last, "best_estimator_"):
            last = last[-1] if isinstance(last, Pipeline) else last.best_estimator_
        adapts = hasattr(last, "transduction_")
        return self.measure(last.transduction_ if adapts else estimator.predict(self.X_target))

    def check_fit(self, y: ArrayLike, X_target: ArrayLike) -> None:
        """Raise before a search what it would turn into NaN."""
        if (size := np.shape(X_target)[0]) != (own := np.shape(self.X_target)[0]):
            raise InputError(f"the scorer's X_target has {own} rows, but the search's has {size}")
        # Of another width, they may be the same images through another backbone.
        if np.shape(X_target) == np.shape(self.X_target) and not np.allclose(X_target, self.X_target):
            raise InputError(
                "the scorer's X_target is not the search's; give both the same rows, in one order"
            )
        self.measure(np.resize(y, size))

    def measure(self, labels: ArrayLike) -> float:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class ProbeScorer(TargetScorer):
    """`choosing.probe_agreement`, on these features whatever a `Pipeline` makes of them."""

    def __init__(self, X: ArrayLike, y: ArrayLike, X_target: ArrayLike) -> None:
        super().__init__(X_target)
        self.probe = Probe(y, [(X, X_target)])

    def measure(self, labels: ArrayLike) -> float:
        return self.probe.agreement(labels)


class EnsembleScorer(TargetScorer):
    """`choosing.ensemble_agreement` with `voters`, which are other fits' labels of `X_target`."""

    def __init__(self, voters: Sequence[ArrayLike], X_target: ArrayLike) -> None:
        super().__init__(X_target)
        self.voters = voters

    def measure(self, labels: ArrayLike) -> float:
        return float(ensemble_agreement([labels], self.voters)[0])
