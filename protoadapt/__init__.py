"""Visual domain adaptation. The estimators load on first use, which keeps start-up quick."""

from protoadapt.methods import METHODS, estimator_class

_METHOD_OF_CLASS = {method.class_name: name for name, method in METHODS.items()}
__all__ = list(_METHOD_OF_CLASS)


def __getattr__(name: str) -> type:
    if name not in _METHOD_OF_CLASS:
        raise AttributeError(f"module 'protoadapt' has no attribute {name!r}")
    return estimator_class(_METHOD_OF_CLASS[name])
