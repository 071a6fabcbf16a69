"""Reading `params.yaml`, checked as a whole before any stage does work."""

import inspect
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError, create_model

from protoadapt.datasets.catalogue import catalogue
from protoadapt.datasets.splits import SETTINGS
from protoadapt.errors import InputError
from protoadapt.evaluation.studies import STUDIES
from protoadapt.features.recipe import TIMM_NAMES
from protoadapt.methods import METHODS, estimator_class, runs_in
from protoadapt.params.schema import TABLE_FORMATS, Block, Params


def load_params(path: Path = Path("params.yaml")) -> Params:
    schema = _schema()
    try:
        params = schema.model_validate(yaml.safe_load(path.read_bytes()))
        _check_names(params)
        _check_methods(params)
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error, schema)}") from error
    except (InputError, yaml.YAMLError, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    return params


def _schema() -> type[Params]:
    """`Params` with a block for each method, typed by its estimator's signature."""
    blocks: dict[str, Any] = {}
    for method in METHODS:
        estimator = estimator_class(method)
        fields: dict[str, Any] = {
            name: (argument.annotation, argument.default)
            for name, argument in inspect.signature(estimator).parameters.items()
            if name not in ("random_state", "device")
        }
        if fields and method != "mncp":
            blocks[method] = (create_model(method, __base__=Block, **fields), ...)
    return create_model("Params", __base__=Params, **blocks)


def _first_problem(error: ValidationError, schema: Any) -> str:
    # A typo is both a spare key and a missing one; the spare one says more.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{where} is missing"
    if problem["type"] != "extra_forbidden":
        return f"{where or 'the file'} is {problem['input']!r}: {problem['msg'].lower()}"
    *parents, key = map(str, problem["loc"])
    siblings = getattr(schema.model_fields[parents[0]].annotation if parents else schema, "model_fields", {})
    return f"there is no param {where}{_hint(key, siblings)}"


def _hint(typo: str, choices: Iterable[str]) -> str:
    return "".join(f" (did you mean {match}?)" for match in get_close_matches(typo, list(choices), n=1))


def _require_known(where: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise InputError(f"{where} has {name!r}{_hint(name, choices)}; choose from {', '.join(choices)}")


def _check_names(params: Params) -> None:
    for key in ("datasets", "settings", "methods", "seeds", "studies", "tables"):
        if len(set(values := getattr(params, key))) < len(values):
            raise InputError(f"{key} has an entry twice: {values}")
    _check_own(params)
    _require_known("datasets", params.datasets, [*catalogue(), *params.own])
    for key in ("domains", "splits"):
        _require_known(key, getattr(params, key), catalogue())
    _require_known("settings", params.settings, SETTINGS)
    _require_known("methods", params.methods, METHODS)
    _require_known("studies", params.studies, STUDIES)
    _require_known("tables", params.tables, TABLE_FORMATS)
    for name, domains in params.domains.items():
        _require_known(f"domains.{name}", domains, catalogue()[name].domains)
        if not params.dataset(name).pairs():
            raise InputError(f"domains.{name} leaves no task: it needs a source and a target")
    for name, splits in params.splits.items():
        _require_known(f"splits.{name}", splits, SETTINGS)
        for setting, block in splits.items():
            found = SETTINGS[bool(block.source_only) + 2 * bool(block.target_only)]
            if not block.shared or found != setting:
                fault = f"describes the {found} setting" if block.shared else "shares no class"
                raise InputError(f"splits.{name}.{setting} {fault}")
    for name in params.datasets:
        if not set(params.settings) & set(has := params.class_splits(name)):
            raise InputError(f"{name} has none of the settings {params.settings}, only {', '.join(has)}")
    if params.backbone not in TIMM_NAMES:
        from protoadapt.features.backbones import check_backbone  # loads PyTorch

        check_backbone(params.backbone)


def _check_own(params: Params) -> None:
    for name in params.own:
        if name in catalogue():
            raise InputError(f"own.{name} has the name of a published data set; choose another")
        if not re.fullmatch(r"\w[\w-]*", name):  # it becomes part of commands and file names
            raise InputError(f"own has {name!r}; a name may hold only letters, digits, _ and -")
        if name in params.splits:
            raise InputError(f"splits.{name}: your own data is never split, as that would use target labels")


def _check_methods(params: Params) -> None:
    for method in METHODS:
        try:
            estimator_class(method)(**params.of_method(method)).check_params()
        except InputError as error:
            raise InputError(str(error) if method == "mncp" else f"{method}.{error}") from error
    if not any(runs_in(method, setting) for method in params.methods for setting in params.settings):
        raise InputError(f"none of the methods {params.methods} can answer 'unknown', as the settings need")
