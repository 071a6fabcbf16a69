"""A method of the user's own, named `module:Class`: finding it, and fitting it to our estimators' shape."""

import inspect
import json
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from protoadapt.errors import InputError
from protoadapt.hashing import Homes, code_fingerprint, file_hash, fingerprint
from protoadapt.messages import hint, note_once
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


def own_fingerprint(method: str, params: Mapping[str, Any]) -> str:
    """Of the files that its params name; and of its module, with all that it imports but libraries."""
    _own_class(method)  # which may add to the import path
    module, stdlib = method.partition(":")[0], sysconfig.get_path("stdlib")
    folders = (Path(each).absolute() for each in sys.path if not re.search(r"\b(site|dist)-packages\b", each))
    homes = Homes(
        tuple(each for each in folders if not each.is_relative_to(stdlib)),
        (module.partition(".")[0], _home(method)),
    )
    files = (project_path(each) for each in params.values() if isinstance(each, str) and each[:1] != "~")
    hashes = list(map(file_hash, filter(os.path.isfile, files)))
    return fingerprint(code_fingerprint(module, with_imports=True, homes=homes), hashes)


def own_arguments(make: Any, given: Mapping[str, Any], prefix: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """For `make`, and those of them that differ from its defaults. Any signature will do, typed or not."""
    variadic = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    takes_any = any(each.kind == each.VAR_KEYWORD for each in signature_of(make).values())
    named = {name: each for name, each in signature_of(make).items() if each.kind not in variadic}
    plain = (type(None), bool, int, float, str)  # other defaults have no place in a key or a table
    defaults = {name: each.default for name, each in named.items() if type(each.default) in plain}
    defaults |= {"random_state": 0} if "random_state" in named else {}
    for name in given.keys() - named if not takes_any else ():
        raise InputError(f"there is no param {prefix}{name}{hint(name, named)}")
    for name in named.keys() - given.keys() - defaults.keys():
        if named[name].default is named[name].empty:
            raise InputError(f"{prefix}{name} is missing")
    texts = {name for name, each in named.items() if type(each.default) is str or each.annotation == "str"}
    values = {name: value if name in texts else _as_meant(value) for name, value in given.items()}
    changes = {name: value for name, value in values.items() if (name, value) not in defaults.items()}
    return defaults | values, {name: value for name, value in changes.items() if name != "random_state"}


def signature_of(make: Any) -> Mapping[str, inspect.Parameter]:
    """With annotations as text, since they may name what was never imported."""
    from annotationlib import Format

    return inspect.signature(getattr(make, "inner", make), annotation_format=Format.STRING).parameters


def _as_meant(given: Any) -> Any:
    """The command line gives every value as text, and DVC writes 1e-05, which YAML reads as text."""
    if isinstance(given, dict):
        return {key: _as_meant(value) for key, value in given.items()}
    if isinstance(given, list):
        return list(map(_as_meant, given))
    with suppress(ValueError, TypeError):
        return json.loads(given)
    return given


def _home(method: str) -> Path:
    """The folder that holds its module, or its module's outermost package."""
    # An experiment's throw-away copy has only what git tracks, so the real project comes after it.
    folders = dict.fromkeys(map(str, [Path.cwd(), project_path(".").absolute()]))
    sys.path += [folder for folder in folders if folder not in sys.path]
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
        classes = [
            each for each, value in inspect.getmembers(module, inspect.isclass) if value.__module__ == name
        ]
        raise InputError(f"{getattr(module, '__file__', name)} has no class {title}{hint(title, classes)}")
    if issubclass(make, Adapter):
        if make.predict is not Adapter.predict:
            raise InputError(
                f"{method} has a predict of its own, which is never scored; write _adapt and _classify"
            )
        return make
    if not (hasattr(make, "fit") and hasattr(make, "predict")):
        raise InputError(f"{method} is no method: subclass protoadapt's Adapter, or write fit and predict")
    adapter = as_adapter(make)
    if not adapter.target_argument:
        note_once(f"{method} never sees the target: its fit has no argument called X_target")
    return adapter
