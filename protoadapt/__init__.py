"""Visual domain adaptation: `adapt`, `load` and `extract` for images, and an estimator for each method.

Each name loads on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from protoadapt.methods import METHODS

if TYPE_CHECKING:
    from protoadapt.errors import InputError  # noqa: F401
    from protoadapt.methods.searches import WholeSource  # noqa: F401
    from protoadapt.run.api import adapt, extract  # noqa: F401
    from protoadapt.run.result import Run  # noqa: F401
    from protoadapt.run.saved import load  # noqa: F401
    from protoadapt.search_scorers import EnsembleScorer, ProbeScorer  # noqa: F401

__version__ = "0.3.0"
__all__ = list(METHODS.values())  # `load` and `extract` would shadow too much

_MODULE_OF = {name: f"methods.{method}" for method, name in METHODS.items()} | {"InputError": "errors"}
_MODULE_OF |= {"adapt": "run.api", "extract": "run.api", "load": "run.saved", "Run": "run.result"}
_MODULE_OF |= {"ProbeScorer": "search_scorers", "EnsembleScorer": "search_scorers"}
_MODULE_OF |= {"WholeSource": "methods.searches"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'protoadapt' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULE_OF, "__version__"]
