"""`params.yaml`, checked as a whole before any stage does work."""

import inspect
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError, create_model

from protoadapt.datasets.catalogue import Dataset, catalogue, own_dataset
from protoadapt.datasets.own import OwnData
from protoadapt.datasets.splits import SETTINGS, Split
from protoadapt.errors import InputError
from protoadapt.evaluation.studies import STUDIES
from protoadapt.features.recipe import TIMM_NAMES, Recipe
from protoadapt.methods import METHODS, estimator_class, runs_in
from protoadapt.parallel import Workers
from protoadapt.storage import project_path

TOP_LEVEL_PARAMS = ("k", "iterations")  # mNCP's, so that `-S k=3` is short
TABLE_FORMATS = ("markdown", "csv", "latex", "html")

Names = Annotated[list[str], Field(min_length=1)]
Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32)]],
    Field(min_length=1),
    BeforeValidator(lambda seeds: list(range(seeds)) if type(seeds) is int else seeds),
]
Paths = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
Group = list[str] | Annotated[int, Field(ge=0)]


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Features(Block):
    image_size: int = Field(ge=16, le=2048)
    crop: bool
    precision: Literal["auto", "fp32", "bf16"]
    view_pairs: int = Field(ge=0, le=32)


class Compute(Block):
    device: str = Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    workers: int = Field(ge=0)
    ray_address: str | None
    checkpoint_seconds: float = Field(ge=0)


class FineTune(Block):
    enabled: bool
    steps: int = Field(ge=1)
    backbone_rate: float = Field(ge=0)
    last_blocks: int = Field(ge=0)
    compile: bool


class Sweeps(Block):
    k: list[Annotated[int, Field(ge=1)]]
    iterations: list[Annotated[int, Field(ge=1)]]
    lam: list[Annotated[float, Field(ge=0, le=100)]]
    warmup: list[Annotated[int, Field(ge=0)]]
    unknown_classes: list[Annotated[float, Field(gt=0, le=1)]]


class SplitBlock(Block):
    shared: Group
    source_only: Group = 0
    target_only: Group = 0


class OwnBlock(Block):
    source: Annotated[Paths, BeforeValidator(lambda paths: paths if isinstance(paths, list) else [paths])]
    target: str = Field(min_length=1)
    root: str | None = None
    score: bool = True
    flip: bool = True

    def data(self) -> OwnData:
        sources, root = [project_path(path) for path in self.source], self.root and project_path(self.root)
        return OwnData(sources, project_path(self.target), root or None, self.score)


class Params(Block):
    datasets: Names
    settings: Names
    methods: Names
    seeds: Seeds
    own: dict[str, OwnBlock]
    domains: dict[str, Names]
    splits: dict[str, dict[str, SplitBlock]]
    backbone: str
    weights: dict[str, str]
    features: Features
    k: StrictInt
    iterations: StrictInt
    finetune: FineTune
    studies: list[str]
    sweeps: Sweeps
    tables: list[str]
    compute: Compute

    def dataset(self, name: str) -> Dataset:
        if name in self.own:
            return own_dataset(name, self.own[name].flip)
        entry = catalogue()[name]
        return entry.limited_to(self.domains.get(name, list(entry.domains)))

    def class_splits(self, dataset: str) -> dict[str, Split]:
        """Every setting that the data set has."""
        given = {setting: Split(**dict(block)) for setting, block in self.splits.get(dataset, {}).items()}
        return self.dataset(dataset).splits | given

    def recipe(self) -> Recipe:
        weights = self.weights.get(self.backbone)
        preprocessing = self.features.model_dump(exclude={"view_pairs"})
        return Recipe(self.backbone, weights and str(project_path(weights)), **preprocessing)

    def workers(self) -> Workers:
        return Workers(self.compute.workers, self.compute.device, self.compute.ray_address)

    def view_pairs(self) -> int:
        if self.finetune.enabled:  # it augments afresh at every step
            return 0
        methods = [*self.methods, *(STUDIES[study].method for study in self.studies)]
        return self.features.view_pairs if any(METHODS[name].uses_views for name in methods) else 0

    def of_method(self, method: str) -> dict[str, Any]:
        """The estimator's arguments, but for its seed."""
        if method == "mncp":
            return {name: getattr(self, name) for name in TOP_LEVEL_PARAMS}
        arguments = dict(getattr(self, method, {}))
        if method == "cpr" and self.finetune.enabled:
            return arguments | {"steps": self.finetune.steps, "dimensions": 0}
        return arguments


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
