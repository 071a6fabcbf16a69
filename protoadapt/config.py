"""One schema for what a user may set, in `params.yaml`, on the command line or as keyword arguments."""

import inspect
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from pydantic import BaseModel, BeforeValidator, Field, create_model
from pydantic_core import PydanticCustomError

from protoadapt.benchmark import TABLE_FORMATS
from protoadapt.benchmark.studies import STUDIES
from protoadapt.data import ReadOptions
from protoadapt.data.catalogue import Dataset, catalogue
from protoadapt.data.descriptions import GivenClasses
from protoadapt.data.inputs import holds_features
from protoadapt.data.tasks import SETTINGS, Split
from protoadapt.errors import InputError
from protoadapt.features import RECIPE_KEYS, Recipe, Tuning, backbone_name
from protoadapt.messages import hint
from protoadapt.methods import METHODS, Method, estimator_class
from protoadapt.parallel import Workers
from protoadapt.storage import project_path

PREDICTIONS_FOLDER = Path("data/predictions")
NAMES_ALONE_METHODS = ("consensus", "ncp")  # the others take it that their source is made of images

Whole = Annotated[int, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Choices = Annotated[list[str], Field(min_length=1)]
Group = list[str] | Annotated[int, Field(ge=0)]
Place = Annotated[str, Field(min_length=1)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
OrHowMany = BeforeValidator(lambda given: list(range(given)) if type(given) is int else given)


class Block(BaseModel):
    model_config = {"coerce_numbers_to_str": True, "arbitrary_types_allowed": True, "defer_build": True}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _has_no_typo(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "hint": hint(str(key), cls.model_fields)}
                raise PydanticCustomError("typo", "{key}{hint}", context)
        return values


class Features(Block):
    """What is None follows the feature files or the model, and else the backbone."""

    image_size: Annotated[Whole, Field(ge=16, le=2048)] | None = None
    crop: bool | None = None
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    view_pairs: Whole = Field(1, ge=0, le=32)


class Compute(Block):
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    workers: Whole = Field(1, ge=0)
    ray_address: str | None = None
    checkpoint_seconds: float = Field(60, ge=0)


class Reading(Block):
    root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    source_part: str | None = None
    target_part: str | None = None
    score: bool = True
    flip: bool = True
    skip_unreadable: bool = False

    def of_target(self) -> ReadOptions:
        return ReadOptions(self.root, self.path_column, self.label_column, self.target_part, self.score)

    def of_source(self) -> ReadOptions:
        return self.of_target()._replace(part=self.source_part, is_source=True)


class Options(Features, Compute, Reading):
    """All that `adapt`, `predict` and `extract` take beside their images and the method."""

    backbone: Any = None  # a name, a folder or a `torch.nn.Module`
    weights: Path | None = None
    keep_fit: bool = False

    @pydantic.field_validator("backbone")
    @classmethod
    def _is_a_backbone(cls, given: Any) -> Any:
        if given is None or isinstance(given, str | os.PathLike):
            return backbone_name(given) if given else None
        from torch import nn

        if not isinstance(given, nn.Module):
            raise PydanticCustomError("backbone", "it must be a name, a folder or a PyTorch module")
        return given

    @property
    def module(self) -> Any:
        """The backbone, if it is the user's own."""
        return None if isinstance(self.backbone, str) else self.backbone

    def chosen(self) -> dict[str, Any]:
        given = {key: value for key in RECIPE_KEYS if (value := getattr(self, key)) is not None}
        return given if self.module is None else given | {"backbone": backbone_name(self.module)}

    def recipe(self, origin: Mapping[str, Any] = {}) -> Recipe:
        if self.weights and self.module is not None:
            raise InputError(f"a module brings its own weights; load {self.weights} into it yourself")
        if self.weights and not self.weights.is_file():
            raise InputError(f"the weights file {self.weights} does not exist")
        fields = {key: origin[key] for key in RECIPE_KEYS if key in origin} | self.chosen()
        weights = str(self.weights.absolute()) if self.weights else None
        return Recipe(**fields, weights=weights, precision=self.precision, module=self.module)

    def pool(self) -> Workers:
        return Workers(self.workers, self.device, self.ray_address)


class Training(Block):
    """What a fine-tuning adds to CPR's params, or changes in them."""

    steps: Whole = Field(10_000, ge=1)
    backbone_rate: float = Field(0.001, ge=0)
    last_blocks: Whole = Field(0, ge=0)
    compile: bool = False


def checked[Schema: BaseModel](schema: type[Schema], values: Any, prefix: str = "") -> Schema:
    """Text becomes the type that each field has. A mistake gets one line."""
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        where = prefix + ".".join(map(str, problem["loc"]))
        if problem["type"] == "typo":
            message = f"there is no param {where}{'.' * bool(problem['loc'])}{problem['msg']}"
        elif problem["type"] == "missing":
            message = f"{where} is missing"
        else:
            message = f"{where or 'the file'} is {problem['input']!r}: {problem['msg'].lower()}"
        raise InputError(message) from None


def choose_method(
    name: str,
    params: Mapping[str, Any],
    options: Options,
    finetune: bool = False,
    allow_unknown: bool | None = None,
    seed: int | None = None,
    prefix: str = "",
) -> Method:
    """The one way to an estimator, whose signature is the schema of its `params`.

    With `finetune` they may also hold those of `Training`. `prefix` goes before a param's name in an error.
    """
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}{hint(str(name), METHODS)}")
    if finetune and name != "cpr":
        raise InputError(f"fine-tuning is a mode of cpr, not of {name}")
    make = estimator_class(name)
    fields: dict[str, Any] = {}
    for param, each in inspect.signature(make, eval_str=True).parameters.items():
        kind = {int: Whole, each.empty: Any}.get(each.annotation, each.annotation)
        fields[param] = (Seed | None if param == "random_state" else kind, each.default)
    if seed is not None and "random_state" in fields:
        params = {"random_state": seed, **params}
    if allow_unknown is not None and "allow_unknown" in fields:
        params = {**params, "allow_unknown": allow_unknown}
    elif allow_unknown not in (None, make.rejects):
        habit = "never answers" if allow_unknown else "may always answer"
        raise InputError(f"{name} {habit} 'unknown'; consensus can do either")
    if finetune:
        fields |= {param: (field.annotation, field) for param, field in Training.model_fields.items()}
        fields["dimensions"], params = (int, 0), {**params, "dimensions": 0}
    block = checked(create_model(name, __base__=Block, **fields), dict(params), prefix)
    values, tuning = dict(block), None
    if finetune:
        training = {param: values.pop(param) for param in Training.model_fields if param != "steps"}
        tuning = Tuning(options.recipe(), training, options.flip, options.device, options.checkpoint_seconds)
    estimator = make(**values)
    try:
        estimator.check_params()
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    return Method(name, estimator, tuning, block.model_dump(exclude_defaults=True, exclude={"random_state"}))


class FineTune(Training):
    enabled: bool = False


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


class OwnData(Reading):
    source: Annotated[list[Place], Field(min_length=1), OneOrMore] = []
    target: Place
    classes: Any = None  # as for `protoadapt.adapt`, and checked as it is read
    answers: Place | None = None  # a file

    def inputs(self) -> tuple[list[Path] | None, list[Path], GivenClasses | None]:
        """The source, the target and the classes, as `protoadapt.adapt` takes them."""
        is_file = isinstance(self.classes, str) and not re.search("[,:]", self.classes)
        classes = project_path(self.classes) if is_file else self.classes
        return [project_path(path) for path in self.source] or None, [project_path(self.target)], classes


class Params(Block):
    """`load_params` adds a block for each method, but for mNCP: its params stand at the top, to be short."""

    datasets: Choices
    settings: Choices
    methods: Choices
    seeds: Annotated[list[Seed], Field(min_length=1), OrHowMany]
    own: dict[str, OwnData]
    domains: dict[str, Choices]
    splits: dict[str, dict[str, SplitBlock]]
    backbone: str
    weights: dict[str, str]
    features: Features
    k: Any
    iterations: Any
    finetune: FineTune
    studies: list[str]
    sweeps: Sweeps
    tables: list[str]
    compute: Compute

    def dataset(self, name: str) -> Dataset:
        """One of the catalogue's."""
        return catalogue()[name].limited_to(self.domains.get(name, list(catalogue()[name].domains)))

    def class_splits(self, name: str) -> dict[str, Split]:
        """Every setting that the data set has. A user's data has them all, and is never split."""
        if name in self.own:
            return dict.fromkeys(SETTINGS, Split())
        given = {setting: Split(**dict(block)) for setting, block in self.splits.get(name, {}).items()}
        return catalogue()[name].splits | given

    def options(self, name: str) -> Options:
        """For this data set. Feature files ignore the backbone."""
        values: dict[str, Any] = dict(self.features) | {"backbone": self.backbone}
        if weights := self.weights.get(self.backbone):
            values["weights"] = project_path(weights)
        if not (own := self.own.get(name)):
            return Options(**values, **dict(self.compute), flip=catalogue()[name].flip)
        own = own.model_copy(update={"root": own.root and project_path(own.root)})
        if all(holds_features(project_path(path), own.of_target()) for path in [*own.source, own.target]):
            values = {"view_pairs": self.features.view_pairs}
        values |= own.model_dump(exclude={"source", "target", "classes", "answers"})
        return Options(**values, **dict(self.compute), keep_fit=True)

    def can_run(self, method: str, name: str) -> bool:
        """Not every method can label a data set that has names alone."""
        return name not in self.own or bool(self.own[name].source) or method in NAMES_ALONE_METHODS

    def feature_changes(self) -> dict[str, Any]:
        """What is not as in the papers."""
        found = self.features.model_dump(exclude_defaults=True, exclude={"precision"})
        found["weights"] = "local" if self.backbone in self.weights else None
        papers = Recipe("resnet50").settings()
        return {name: value for name, value in found.items() if value != papers.get(name)}

    def of_method(self, method: str) -> dict[str, Any]:
        """The `params` and `finetune` of `choose_method`, and of `protoadapt.adapt`."""
        block = {"k": self.k, "iterations": self.iterations} if method == "mncp" else getattr(self, method)
        if "random_state" in (block := block or {}):
            raise InputError(f"there is no param {method}.random_state; set seeds")
        finetune = method == "cpr" and self.finetune.enabled
        training = self.finetune.model_dump(exclude={"enabled"}) if finetune else {}
        return {"params": block | training, "finetune": finetune}

    def method(self, method: str, dataset: str) -> Method:
        prefix = "" if method == "mncp" else f"{method}."
        return choose_method(method, options=self.options(dataset), prefix=prefix, **self.of_method(method))


def load_params(path: Path = Path("params.yaml")) -> Params:
    """Checked, but for the methods' blocks: `Params.method` does that, and has to import them."""
    blocks: dict[str, Any] = {method: (dict[str, Any] | None, None) for method in METHODS if method != "mncp"}
    try:
        params = checked(create_model("Params", __base__=Params, **blocks), yaml.safe_load(path.read_bytes()))
        _check_own(params)
        _check_names(params)
    except (InputError, yaml.YAMLError, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    return params


def _check_own(params: Params) -> None:
    for name, own in params.own.items():
        if name in catalogue():
            raise InputError(f"own.{name} has the name of a published data set; choose another")
        if not re.fullmatch(r"\w[\w-]*", name):  # it becomes part of commands and file names
            raise InputError(f"own has {name!r}; a name may hold only letters, digits, _ and -")
        if not own.source and own.classes is None:
            raise InputError(f"own.{name} needs a source, or the names of its classes under classes")
        if name in params.datasets and not any(params.can_run(method, name) for method in params.methods):
            raise InputError(f"own.{name} has no source, so methods needs {' or '.join(NAMES_ALONE_METHODS)}")
        if name in params.splits:
            raise InputError(f"splits.{name}: your own data is never split, as that would use target labels")
        for path in filter(None, [*own.source, own.target, own.answers, *params.weights.values()]):
            if project_path(path).resolve().is_relative_to(project_path(PREDICTIONS_FOLDER).resolve()):
                raise InputError(f"{path} is an input, but DVC deletes it when it reruns; move it elsewhere")


def _check_names(params: Params) -> None:
    def require_known(where: str, names: Iterable[str], choices: Collection[str]) -> None:
        for name in names:
            if name not in choices:
                raise InputError(f"{where} has {name!r}{hint(name, choices)}")

    lists: dict[str, Collection] = {"datasets": [*catalogue(), *params.own], "settings": SETTINGS}
    lists |= {"methods": METHODS, "studies": STUDIES, "tables": TABLE_FORMATS, "seeds": params.seeds}
    for key, choices in (lists | {"domains": catalogue(), "splits": catalogue()}).items():
        if len(set(values := getattr(params, key))) < len(values):
            raise InputError(f"{key} has an entry twice: {values}")
        require_known(key, values, choices)
    for name, domains in params.domains.items():
        require_known(f"domains.{name}", domains, catalogue()[name].domains)
        if not params.dataset(name).pairs():
            raise InputError(f"domains.{name} leaves no task: it needs a source and a target")
    for name, splits in params.splits.items():
        require_known(f"splits.{name}", splits, SETTINGS)
        for setting, block in splits.items():
            found = SETTINGS[bool(block.source_only) + 2 * bool(block.target_only)]
            if not block.shared or found != setting:
                fault = f"describes the {found} setting" if block.shared else "shares no class"
                raise InputError(f"splits.{name}.{setting} {fault}")
    for name in params.datasets:
        if not set(params.settings) & set(has := params.class_splits(name)):
            raise InputError(f"{name} has none of the settings {params.settings}, only {', '.join(has)}")
