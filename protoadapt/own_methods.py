"""A method of the user's own, named `module:Class`: finding it, and fitting it to our estimators' shape."""

import inspect
import os
import re
import sys
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from protoadapt.errors import InputError
from protoadapt.hashing import Homes, code_fingerprint
from protoadapt.messages import hint
from protoadapt.methods import METHODS, estimator_class
from protoadapt.storage import project_path

ALLOWING_VARIABLE = "PROTOADAPT_OWN_METHOD"
CANNOT_BE_SAVED = "a run keeps its model as plain arrays, so the class must be a subclass of Adapter"


def is_own(method: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", method))


def require_method(method: str) -> None:
    if method not in METHODS and not is_own(method):
        ours = hint(method, METHODS)
        raise InputError(f"there is no method {method!r}{ours}. One of your own is named module:Class")


def method_class(method: str) -> Any:
    """Ours or the user's."""
    return _own_class(method) if is_own(method) else estimator_class(method)


def may_load(method: str) -> bool:
    """A model may come from anywhere, so its word alone never imports a module."""
    is_allowed = method.partition(":")[0] in sys.modules or os.environ.get(ALLOWING_VARIABLE) == method
    return method in METHODS or (is_own(method) and is_allowed)


def own_fingerprint(method: str) -> str:
    """Of its module, and of what that imports from the project's folder, its own package and ours."""
    module = method.partition(":")[0]
    homes = Homes(_project_folders(), (module.partition(".")[0], _home(method)))
    return code_fingerprint(module, with_imports=True, homes=homes)


def _project_folders() -> tuple[Path, ...]:
    """An experiment's throw-away copy has only what git tracks, so the real project comes after it."""
    return Path.cwd(), project_path(".").absolute()


def _home(method: str) -> Path:
    """The folder that holds its module, or its module's outermost package. Nothing is imported yet."""
    sys.path += [folder for folder in dict.fromkeys(map(str, _project_folders())) if folder not in sys.path]
    invalidate_caches()
    top = re.split("[.:]", method)[0]
    if top == "__main__":  # a script or a notebook
        return Path.cwd()
    if not (found := find_spec(top)):
        advice = "leave out .py, as in mine:Mine" if ".py:" in method else f"there is no {top}.py"
        raise InputError(f"cannot find the method {method}: {advice} in {project_path('.').absolute()}")
    return Path(next(iter(found.submodule_search_locations or ()), found.origin or "")).parent


@cache
def _own_class(method: str) -> Any:
    """An error within the module keeps its traceback, which its author needs."""
    from protoadapt.methods.base import Adapter
    from protoadapt.methods.wrapper import as_adapter

    _home(method)
    name, _, title = method.partition(":")
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        advice = "; leave out .py" * name.endswith(".py")
        raise InputError(f"cannot import the method {method}: {error}{advice}") from error
    if not inspect.isclass(make := getattr(module, title, None)):
        classes = [each for each, value in vars(module).items() if getattr(value, "__module__", "") == name]
        raise InputError(f"{getattr(module, '__file__', name)} has no class {title}{hint(title, classes)}")
    if issubclass(make, Adapter):
        return make
    if not (hasattr(make, "fit") and hasattr(make, "predict")):
        raise InputError(f"{method} is no method: subclass protoadapt's Adapter, or write fit and predict")
    return as_adapter(make)
