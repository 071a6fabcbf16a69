"""`params.yaml`: what the pipeline runs, checked before any work."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, create_model

from protoadapt.benchmark import TABLE_FORMATS
from protoadapt.benchmark.studies import STUDIES
from protoadapt.config import (
    NAMES_ALONE_METHODS,
    PREDICTIONS_FOLDER,
    Block,
    Compute,
    Features,
    Options,
    Reading,
    Seed,
    Training,
    checked,
    choose_method,
)
from protoadapt.data import ReadOptions, Samples
from protoadapt.data.benchmarks import as_dataset, domains_in, read_domains
from protoadapt.data.catalogue import Dataset, catalogue
from protoadapt.data.descriptions import GivenClasses
from protoadapt.data.inputs import holds_features
from protoadapt.data.tasks import SETTINGS, Split
from protoadapt.errors import InputError
from protoadapt.features import Recipe
from protoadapt.messages import hint, note
from protoadapt.methods import METHODS, Method
from protoadapt.own_methods import is_own, require_method
from protoadapt.storage import project_path

# Outputs of the pipeline that a user might take for a good place for an input.
REWRITTEN = (str(PREDICTIONS_FOLDER), "data/survey", "metrics/benchmarks", "metrics/tables")
BY_DATASET = ("data/features/{}.npz", "data/backbones/{}")

Choices = Annotated[list[str], Field(min_length=1)]
Group = list[str] | Annotated[int, Field(ge=0)]
Place = Annotated[str, Field(min_length=1)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
OrHowMany = BeforeValidator(lambda given: list(range(given)) if type(given) is int else given)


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
    seed: Seed | None = None


class Benchmark(Block):
    root: Place | None = None  # holds the domains; or with `domains`, the images that their lists name
    domains: dict[str, Annotated[list[Place], Field(min_length=1), OneOrMore]] = {}
    tasks: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = None  # else every pair
    source_part: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    flip: bool = True
    skip_unreadable: bool = False

    def inputs(self) -> dict[str, list[Path]]:
        if not self.domains and not self.root:
            raise InputError("it needs a root, or a folder, list or feature file for each of its domains")
        listed = {domain: list(map(project_path, paths)) for domain, paths in self.domains.items()}
        return listed or domains_in(project_path(self.root or ""))

    def reading(self) -> ReadOptions:
        root = project_path(self.root) if self.root and self.domains else None
        return ReadOptions(root, self.path_column, self.label_column, self.source_part, is_source=True)


class OwnData(Reading):
    source: Annotated[list[Place], Field(min_length=1), OneOrMore] = []
    target: Place
    classes: Any = None  # as for `protoadapt.adapt`, and checked as it is read
    answers: Place | None = None  # a file

    def paths(self) -> list[str]:
        return [*self.source, self.target]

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
    benchmarks: dict[str, Benchmark] = {}
    domains: dict[str, Choices]
    splits: dict[str, dict[str, SplitBlock]]
    backbone: Annotated[Choices, OneOrMore]  # all else here is about the first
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
        """One of the catalogue's, or a benchmark."""
        if name in catalogue():
            return catalogue()[name].limited_to(self.domains.get(name, list(catalogue()[name].domains)))
        with _about_benchmark(name):
            return as_dataset(name, self._benchmark_inputs(name), self.benchmarks[name].tasks)

    def read_benchmark(self, name: str) -> list[Samples]:
        """A table for each of its inputs."""
        remedy = f". If that is no domain, list the others in the top-level domains.{name}"
        with _about_benchmark(name, remedy * (not self.benchmarks[name].domains)):
            return read_domains(self._benchmark_inputs(name), self.benchmarks[name].reading())

    def _benchmark_inputs(self, name: str) -> dict[str, list[Path]]:
        inputs = self.benchmarks[name].inputs()
        for pair in self.benchmarks[name].tasks or ():
            _require_known("tasks", pair, inputs)
            if pair[0] == pair[1]:
                raise InputError(f"tasks has {pair[0]} as both source and target")
        _require_known(f"domains.{name}", chosen := self.domains.get(name, inputs), inputs)
        return {domain: paths for domain, paths in inputs.items() if domain in chosen}

    def class_splits(self, name: str) -> dict[str, Split]:
        """Every setting that the data set has. A user's data has them all, and is never split."""
        if name in self.own:
            return dict.fromkeys(SETTINGS, Split())
        given = {setting: Split(**dict(block)) for setting, block in self.splits.get(name, {}).items()}
        return ({"closed": Split()} if name in self.benchmarks else catalogue()[name].splits) | given

    def has_images(self, name: str) -> bool:
        """Or else it is all features, and ignores the backbone."""
        if own := self.own.get(name):
            return not all(holds_features(project_path(path), own.of_target()) for path in own.paths())
        if name not in self.benchmarks:
            return catalogue()[name].kind != "features"
        with _about_benchmark(name):
            how = self.benchmarks[name].reading()
            paths = chain.from_iterable(self._benchmark_inputs(name).values())
            return not all(holds_features(path, how) for path in paths)

    def by_backbone(self, name: str) -> list[Params]:
        """A copy for each backbone that makes a difference to this data set."""
        backbones = self.backbone if self.has_images(name) else self.backbone[:1]
        return [self.model_copy(update={"backbone": [backbone]}) for backbone in backbones]

    def options(self, name: str) -> Options:
        """For this data set."""
        values: dict[str, Any] = dict(self.features) | {"backbone": self.backbone[0]}
        if weights := self.weights.get(self.backbone[0]):
            values["weights"] = project_path(weights)
        if name in catalogue():
            return Options(**values, **dict(self.compute), flip=catalogue()[name].flip)
        if not self.has_images(name):
            values = {"view_pairs": self.features.view_pairs}
        if not (own := self.own.get(name)):
            values |= self.benchmarks[name].model_dump(include={"flip", "skip_unreadable"})
            return Options(**values, **dict(self.compute))
        values |= own.model_dump(exclude={"source", "target", "classes", "answers"})
        values["root"] = own.root and project_path(own.root)
        return Options(**values, **dict(self.compute), keep_fit=True)

    def can_run(self, method: str, name: str) -> bool:
        """Not every method can label a data set that has names alone."""
        return name not in self.own or bool(self.own[name].source) or method in NAMES_ALONE_METHODS

    def feature_changes(self) -> dict[str, Any]:
        """What is not as in the papers."""
        found = self.features.model_dump(exclude_defaults=True, exclude={"precision"})
        found["weights"] = "local" if self.backbone[0] in self.weights else None
        papers = Recipe("resnet50").settings()
        return {name: value for name, value in found.items() if value != papers.get(name)}

    def block_of(self, method: str) -> str:
        """One's own has its class's name, which `-S` can spell; or its whole name, where two are alike."""
        return method if method in type(self).model_fields else method.rpartition(":")[2]

    def of_method(self, method: str) -> dict[str, Any]:
        """The `params` and `finetune` of `choose_method`, and of `protoadapt.adapt`."""
        key, mncp = self.block_of(method), {"k": self.k, "iterations": self.iterations}
        if "random_state" in (block := mncp if method == "mncp" else getattr(self, key, None) or {}):
            raise InputError(f"there is no param {key}.random_state; set seeds")
        finetune = method == "cpr" and self.finetune.enabled
        training = self.finetune.model_dump(exclude={"enabled"}) if finetune else {}
        return {"params": block | training, "finetune": finetune}

    def method(self, method: str, dataset: str) -> Method:
        prefix = "" if method == "mncp" else f"{self.block_of(method)}."
        return choose_method(method, options=self.options(dataset), prefix=prefix, **self.of_method(method))


@contextmanager
def _about_benchmark(name: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"benchmarks.{name}: {error}{remedy}") from error


def load_params(path: Path = Path("params.yaml")) -> Params:
    """Checked, but for the methods' blocks: `Params.method` does that, and has to import them."""
    try:
        content = yaml.safe_load(path.read_bytes())
        theirs = _own_blocks(content) if isinstance(content, dict) else []
        names = [name for name in [*METHODS, *theirs] if name != "mncp"]
        blocks: dict[str, Any] = dict.fromkeys(names, (dict[str, Any] | None, None))
        params = checked(create_model("Params", __base__=Params, **blocks), content)
        _check_own(params)
        _check_names(params)
    except (InputError, yaml.YAMLError, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    return params


def _own_blocks(content: dict) -> list[str]:
    """The keys that may hold the params of a user's methods. One stays while `-S methods` leaves it out."""
    methods = content["methods"] if isinstance(content.get("methods"), list) else []
    own = [method for method in map(str, methods) if is_own(method)]
    titles = [method.partition(":")[2] for method in own]
    for title in titles:
        if title in (*METHODS, *Params.model_fields) or (title in content and titles.count(title) > 1):
            raise InputError(f"{title} would mean two things; give the class another name")
    lacking = [name for name in titles if name not in content]
    wanted = {name.lower(): name for name in [*(name for name in METHODS if name in methods), *lacking]}
    idle = [
        key for key in map(str, content) if (key[:1].isupper() or is_own(key)) and key not in own + titles
    ]
    for key in idle:
        if near := get_close_matches(key.rpartition(":")[2].lower(), wanted, 1, 0.92):
            raise InputError(f"there is no param {key} (did you mean {wanted[near[0]]}?)")
        if own:
            note(f"params.yaml: the block {key} is unused, since no class in methods has that name")
    return [*titles, *(method for method in own if method in content), *idle]


def _check_own(params: Params) -> None:
    for key, names in (("own", params.own), ("benchmarks", params.benchmarks)):
        for name in names:
            if name in catalogue() or (name in params.own and name in params.benchmarks):
                whose = "a published data set" if name in catalogue() else "a benchmark"
                raise InputError(f"{key}.{name} has the name of {whose}; choose another")
            if not re.fullmatch(r"\w[\w-]*", name):  # it becomes part of commands and file names
                raise InputError(f"{key} has {name!r}; a name may hold only letters, digits, _ and -")
    inputs = [*params.weights.values()]
    for name, own in params.own.items():
        if not own.source and own.classes is None:
            raise InputError(f"own.{name} needs a source, or the names of its classes under classes")
        if name in params.datasets and not any(params.can_run(method, name) for method in params.methods):
            raise InputError(f"own.{name} has no source, so methods needs {' or '.join(NAMES_ALONE_METHODS)}")
        if name in params.splits:
            raise InputError(f"splits.{name}: your own data is never split, as that would use target labels")
        inputs += filter(None, [*own.paths(), own.answers])
    for benchmark in params.benchmarks.values():
        inputs += filter(None, [benchmark.root, *chain.from_iterable(benchmark.domains.values())])
        if (
            not benchmark.domains
            and project_path(benchmark.root or "").resolve() == project_path("data/features").resolve()
        ):
            raise InputError(f"{benchmark.root} is where the pipeline writes features; move yours elsewhere")
    rewritten = [project_path(pattern.format(name)) for name in params.datasets for pattern in BY_DATASET]
    rewritten += map(project_path, REWRITTEN)
    for path in inputs:
        if any(project_path(path).resolve().is_relative_to(place.resolve()) for place in rewritten):
            raise InputError(f"{path} is an input, but DVC deletes it when it reruns; move it elsewhere")


def _require_known(where: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            raise InputError(f"{where} has {name!r}{hint(name, choices)}")


def _check_names(params: Params) -> None:
    labelled = [*catalogue(), *params.benchmarks]
    lists: dict[str, Collection] = {"datasets": [*labelled, *params.own], "settings": SETTINGS}
    lists |= {"studies": STUDIES, "tables": TABLE_FORMATS, "domains": labelled, "splits": labelled}
    for key in (*lists, "methods", "seeds", "backbone"):
        if len(set(values := getattr(params, key))) < len(values):
            raise InputError(f"{key} has an entry twice: {values}")
        _require_known(key, values, lists.get(key, values))
    for method in params.methods:
        require_method(method)
    for name in params.domains.keys() & catalogue():
        _require_known(f"domains.{name}", params.domains[name], catalogue()[name].domains)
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
            raise InputError(
                f"{name} has none of the settings {params.settings}, only {', '.join(has)}; see splits"
            )
