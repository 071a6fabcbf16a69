"""Any class with scikit-learn's `fit` and `predict`, as one of our estimators."""

import inspect
from typing import Any, ClassVar

import numpy as np

from protoadapt.methods.base import Adapter, Labelling


class Wrapped(Adapter):
    """It labels the target and keeps nothing else, since the inner estimator could only be pickled."""

    inner: ClassVar[type]
    can_be_saved = False

    def __init__(self, **params: Any) -> None:
        self.params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.params)

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        model = self.inner(**self.params)
        source, target = source.copy(), target.copy()  # other fits share them
        adapts = "X_target" in inspect.signature(model.fit).parameters
        model.fit(source, codes.copy(), **({"X_target": target} if adapts else {}))
        is_transductive = adapts and hasattr(model, "transduction_")
        found = model.transduction_ if is_transductive else model.predict(target)
        return np.asarray(found), np.ones(len(target))


def as_adapter(inner: type) -> type[Wrapped]:
    fields = {"inner": inner, "rejects": bool(getattr(inner, "rejects", False))}
    return type(
        inner.__name__, (Wrapped,), fields | {"__signature__": inspect.signature(inner, eval_str=True)}
    )
