"""Any class with scikit-learn's `fit` and `predict`, as one of our estimators."""

import inspect
from annotationlib import Format
from typing import Any, ClassVar

import numpy as np

from protoadapt.methods.base import Adapter, Labelling

TARGET_NAMES = ("xtarget", "xt", "xtgt", "target")


class Wrapped(Adapter):
    """It labels the target and keeps nothing else, since the inner estimator could only be pickled."""

    inner: ClassVar[type]
    target_argument: ClassVar[str]  # of its `fit`, if it takes the target
    can_be_saved = False

    def __init__(self, **params: Any) -> None:
        self.params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.params)

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        model = self.inner(**self.params)
        source, target = source.copy(), target.copy()  # other fits share them
        model.fit(source, codes.copy(), **{name: target for name in [self.target_argument] if name})
        return np.asarray(model.predict(target)), np.ones(len(target))


def as_adapter(inner: Any) -> type[Wrapped]:
    names = inspect.signature(inner.fit, annotation_format=Format.STRING).parameters
    target = next((name for name in names if name.lower().replace("_", "") in TARGET_NAMES), "")
    fields = {"inner": inner, "rejects": bool(getattr(inner, "rejects", False)), "target_argument": target}
    return type(inner.__name__, (Wrapped,), fields)
