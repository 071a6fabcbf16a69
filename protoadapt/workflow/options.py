"""A user's choices of backbone and method, checked and turned into the objects that do the work."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.inputs import Input
from protoadapt.errors import InputError
from protoadapt.features.own import RECIPE_KEYS, Embedded, Embedder, require_readable
from protoadapt.features.recipe import Recipe
from protoadapt.finetuning import OPTIONS, PAPER_STEPS, Setup
from protoadapt.methods import METHODS, estimator_class
from protoadapt.parallel import Workers
from protoadapt.workflow import DEFAULT_BACKBONE, DEFAULT_METHOD

if TYPE_CHECKING:
    from protoadapt.methods.base import Adapter


@dataclass(frozen=True)
class FeatureOptions:
    """A field of the recipe that is None follows the feature files or the model, and else the default."""

    backbone: str | None = None
    weights: Path | None = None
    image_size: int | None = None
    crop: bool | None = None
    precision: str = "auto"
    device: str = "auto"
    view_pairs: int = 1
    flip: bool = True
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise InputError(f"the device must be auto, cpu, cuda or cuda:N, not {self.device!r}")
        if self.weights and not self.weights.is_file():
            raise InputError(f"the weights file {self.weights} does not exist")

    def recipe(self, origin: Mapping[str, Any]) -> Recipe:
        inherited = {key: origin[key] for key in RECIPE_KEYS if key in origin}
        fields: dict[str, Any] = {"backbone": DEFAULT_BACKBONE, "precision": self.precision}
        return Recipe(**fields | inherited | self._chosen(), weights=self.weights and str(self.weights))  # type: ignore[arg-type]

    def embedder(self, inputs: Sequence[Input]) -> Embedder:
        """One that has checked that the inputs fit together."""
        origins = {each.path: each.content.origin for each in inputs if isinstance(each.content, FeatureSet)}
        origin = next(filter(None, origins.values()), {})
        has_images = any(each.path not in origins for each in inputs)
        if origins and has_images and not origin and not self.backbone:
            raise InputError(
                f"{next(iter(origins))} does not say which backbone made it, so images cannot be compared "
                "with it; name that backbone with --backbone"
            )
        embedder = Embedder(self.recipe(origin), Workers(device=self.device))
        embedder.require_alike("the command", self._chosen())
        embedder.check(inputs)
        return embedder

    def require_readable(self, *parts: Embedded) -> None:
        require_readable(parts, self.skip_unreadable, " Mend or remove these, or pass --skip-unreadable:")

    def _chosen(self) -> dict[str, Any]:
        return {key: value for key in RECIPE_KEYS if (value := getattr(self, key)) is not None}


@dataclass(frozen=True)
class MethodOptions:
    """
    Attributes:
        params: the estimator's arguments; text is converted to the type that each has.
        allow_unknown: None leaves it to the method.
        finetune: train the backbone too. `params` may then hold the options of that as well.
    """

    name: str = DEFAULT_METHOD
    params: Mapping[str, Any] = field(default_factory=dict)
    allow_unknown: bool | None = None
    seed: int = 0
    finetune: bool = False

    def tuning_options(self) -> dict[str, Any]:
        accepted = inspect.signature(Setup).parameters
        given = (name for name in OPTIONS if self.finetune and name in self.params)
        options = {name: self._converted(name, self.params[name], accepted) for name in given}
        for name, value in options.items():
            if not value >= 0:
                raise InputError(f"{name} must be at least 0, not {value}")
        return options

    def estimator(self) -> "Adapter":
        if self.name not in METHODS:
            raise InputError(f"there is no method {self.name!r}; choose from {', '.join(METHODS)}")
        make = estimator_class(self.name)
        accepted = inspect.signature(make).parameters
        tuning = self.tuning_options()
        arguments = {
            name: self._converted(name, value, accepted)
            for name, value in self.params.items()
            if name not in tuning
        }
        if self.finetune:
            if self.name != "cpr":
                raise InputError(f"--finetune is a mode of cpr, not of {self.name}")
            arguments = {"steps": PAPER_STEPS} | arguments | {"dimensions": 0}
        if "random_state" in accepted:
            arguments.setdefault("random_state", self.seed)
        if self.allow_unknown is not None:
            if "allow_unknown" in accepted:
                arguments["allow_unknown"] = self.allow_unknown
            elif self.allow_unknown != METHODS[self.name].rejects:
                habit = "never answers" if self.allow_unknown else "may always answer"
                raise InputError(f"{self.name} {habit} 'unknown'; {DEFAULT_METHOD} can do either")
        estimator = make(**arguments)
        estimator.check_params()
        return estimator

    def _converted(self, name: str, value: Any, accepted: Mapping[str, inspect.Parameter]) -> Any:
        from pydantic import TypeAdapter, ValidationError  # slow to import, and rarely needed

        if name not in accepted:
            raise InputError(f"{self.name} has no param {name!r}; it has {', '.join(accepted) or 'none'}")
        try:
            return TypeAdapter(accepted[name].annotation).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name} is {value!r}: {error.errors()[0]['msg'].lower()}") from error
