"""One schema for what a user may set, in `params.yaml`, on the command line or as keyword arguments."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, BeforeValidator, Field, create_model
from pydantic_core import PydanticCustomError

from protoadapt.data import ReadOptions
from protoadapt.errors import InputError
from protoadapt.features import RECIPE_KEYS, Recipe, Tuning, backbone_name
from protoadapt.messages import hint
from protoadapt.methods import Method
from protoadapt.own_methods import is_own, method_class, own_arguments, require_method, signature_of
from protoadapt.parallel import Workers

PREDICTIONS_FOLDER = Path("data/predictions")
NAMES_ALONE_METHODS = ("consensus", "ncp")  # the others take it that their source is made of images

Whole = Annotated[int, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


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
    require_method(str(name))
    if finetune and name != "cpr":
        raise InputError(f"fine-tuning is a mode of cpr, not of {name}")
    make = method_class(name)
    fields: dict[str, Any] = dict(signature_of(make)) if is_own(name) else _fields_of(make)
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
    tuning = None
    if is_own(name):
        values, changes = own_arguments(make, params, prefix)
    else:
        block = checked(create_model(name, __base__=Block, **fields), dict(params), prefix)
        values, changes = dict(block), block.model_dump(exclude_defaults=True, exclude={"random_state"})
    if finetune:
        training = {param: values.pop(param) for param in Training.model_fields if param != "steps"}
        tuning = Tuning(options.recipe(), training, options.flip, options.device, options.checkpoint_seconds)
    estimator = make(**values)
    try:
        estimator.check_params()
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    return Method(name, estimator, tuning, changes)


def _fields_of(make: type) -> dict[str, Any]:
    fields = {}
    for param, each in inspect.signature(make, eval_str=True).parameters.items():
        kind = {int: Whole, each.empty: Any}.get(each.annotation, each.annotation)
        fields[param] = (Seed | None if param == "random_state" else kind, each.default)
    return fields
