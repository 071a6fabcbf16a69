"""What `params.yaml` holds, and the objects that the library takes in its place."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from protoadapt.datasets.catalogue import Dataset, catalogue, own_dataset
from protoadapt.datasets.own import OwnData
from protoadapt.datasets.splits import Split
from protoadapt.evaluation.studies import STUDIES
from protoadapt.features.recipe import Recipe
from protoadapt.methods import METHODS
from protoadapt.parallel import Workers
from protoadapt.storage import project_path

TOP_LEVEL_PARAMS = ("k", "iterations")  # mNCP's, so that `-S k=3` is short
TABLE_FORMATS = ("markdown", "csv", "latex", "html")

Whole = Annotated[int, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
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
    k: Whole
    iterations: Whole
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
