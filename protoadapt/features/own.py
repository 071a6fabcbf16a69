"""The features of a user's inputs: extracted or read, and never a mix from different backbones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.folders import ImageSet
from protoadapt.datasets.inputs import Input
from protoadapt.datasets.own import Sides
from protoadapt.errors import InputError
from protoadapt.features.order import content_order
from protoadapt.features.recipe import TIMM_NAMES, Recipe
from protoadapt.notes import counted, note
from protoadapt.parallel import Workers

if TYPE_CHECKING:
    from protoadapt.features.extract import Extractor

# The parts of an origin that change what a feature means. Precision and device only change its rounding.
RECIPE_KEYS = ("backbone", "image_size", "crop")


@dataclass(frozen=True)
class Embedded:
    """Inputs laid end to end.

    Attributes:
        table: the rows that have features.
        rows: where each of those is among all the rows.
        paths, labels, files: of all the rows; a row of a feature file has no file.
        problems: for each row that has no features, why.
    """

    table: FeatureSet
    rows: np.ndarray
    paths: list[str]
    labels: list[str]
    files: list[str]
    problems: dict[int, str]

    def unreadable(self) -> dict[str, str]:
        return {self.files[row]: cause for row, cause in self.problems.items()}

    def in_content_order(self) -> "Embedded":
        """So that file names and class folders cannot sway a method."""
        order = content_order(self.table.features)
        return self if order is None else replace(self, table=self.table.take(order), rows=self.rows[order])


class Embedder:
    """Holds every input to the origin and width of the first. Loads the backbone only if there are images."""

    def __init__(self, recipe: Recipe, workers: Workers, quick: bool = False) -> None:
        """If `quick`, a lone image goes past the cache, and all work stays in this process."""
        self.quick = quick
        self.recipe = recipe
        self.workers = workers
        self.origin: dict[str, Any] = {}
        self._origin_of = ""
        self._width: tuple[str, int] | None = None

    def require_alike(self, name: str, origin: Mapping[str, Any], width: int | None = None) -> None:
        for key in (*RECIPE_KEYS, "weights"):
            ours, theirs = self.origin.get(key), origin.get(key)
            if None not in (ours, theirs) and _full_name(ours) != _full_name(theirs):
                hint = " (give the same --weights for both)" if key == "weights" else ""
                raise InputError(
                    f"features from different backbones cannot be mixed: {self._origin_of} has {key} {ours}, "
                    f"but {name} has {theirs}{hint}"
                )
        self._origin_of = self._origin_of if self.origin else name
        self.origin = dict(origin) | self.origin
        if width:
            first, expected = self._width = self._width or (name, width)
            if width != expected:
                raise InputError(f"{name} has {width} dimensions, but {first} has {expected}")

    def check(self, inputs: Sequence[Input]) -> None:
        """Refuse what does not fit together, before any long work."""
        tables = {str(each.path): each.content for each in inputs if isinstance(each.content, FeatureSet)}
        for name, table in tables.items():
            self.require_alike(name, table.origin, table.features.shape[1])
        images = {str(each.path): each.content for each in inputs if isinstance(each.content, ImageSet)}
        for name, content in islice(images.items(), 1):  # all images share one extractor
            self.require_alike(name, {key: getattr(self.recipe, key) for key in RECIPE_KEYS})
            self.require_alike(name, self._extractor.origin)
            if not all(table.origin for table in tables.values()):  # only their width can be checked
                self.require_alike(name, {}, self._extractor.extract(content.files()[:1]).features.shape[1])
        if self.origin and (unstated := [name for name, table in tables.items() if not table.origin]):
            note(f"{', '.join(unstated)} names no backbone; it is taken to be {self.origin.get('backbone')}")

    def embed(self, inputs: Sequence[Input], view_pairs: int = 0, flip: bool = True) -> Embedded:
        """Call `check` first. With several inputs, a path starts with its folder."""
        paths: list[str] = []
        files: list[str] = []
        for each in inputs:
            is_images = isinstance(each.content, ImageSet)
            files += each.content.files() if isinstance(each.content, ImageSet) else [""] * len(each.paths)
            paths += files[len(paths) :] if is_images and len(inputs) > 1 else each.paths
        labels = [label for each in inputs for label in each.labels]
        features, views, causes = self._features(inputs, files, view_pairs, flip)
        problems = {row: causes[file] for row, file in enumerate(files) if file in causes}
        rows = np.delete(np.arange(len(files)), list(problems))
        table = FeatureSet(features, np.array(labels), np.array(paths), views=views, origin=self.origin)
        return Embedded(table.take(rows) if problems else table, rows, paths, labels, files, problems)

    def _features(
        self, inputs: Sequence[Input], files: list[str], view_pairs: int, flip: bool
    ) -> tuple[np.ndarray, np.ndarray | None, dict[str, str]]:
        """Features, views if every row has them, and why some files cannot be read."""
        tables = [each.content for each in inputs if isinstance(each.content, FeatureSet)]
        if len(tables) == len(inputs) == 1:
            return tables[0].features, tables[0].views if view_pairs else None, {}
        stored = [table.features for table in tables]
        if len(tables) == len(inputs):
            return np.concatenate(stored), None, {}
        if self.quick and len(files) == 1:
            found = self._extractor.extract_one(files[0])
        else:  # all inputs at once: each call scans the cache
            found = self._extractor.extract(list(filter(None, files)), 0 if tables else view_pairs, flip)
        name = next(str(each.path) for each in inputs if isinstance(each.content, ImageSet))
        self.require_alike(name, {}, found.features.shape[1])
        if not tables:
            return found.features, found.views, found.unreadable
        is_image = np.array(list(map(bool, files)))
        features = np.empty((len(files), stored[0].shape[1]), np.float32)
        features[~is_image] = np.concatenate(stored)
        features[is_image] = found.features if found.features.size else np.nan
        return features, None, found.unreadable

    @cached_property
    def _extractor(self) -> "Extractor":
        from protoadapt.features.spread import Extractor, extractor_for  # loads PyTorch

        if self.quick:
            return Extractor(self.recipe, self.workers.device)
        return extractor_for(self.recipe, self.workers)


def own_features(sides: Sides, embedder: Embedder, view_pairs: int = 0, flip: bool = True) -> FeatureSet:
    """Both sides as one table, for the pipeline. Only the target has views; the source's are zeros."""
    embedder.check([*sides.sources, sides.target])
    parts = embedder.embed(sides.sources), embedder.embed([sides.target], view_pairs, flip)
    require_readable(parts, skip=False, remedy=" Mend or remove these:")
    source, target = (part.table for part in parts)
    views = target.views
    return FeatureSet(
        np.concatenate([source.features, target.features]),
        np.concatenate([source.labels, target.labels]),
        np.concatenate([source.paths, target.paths]),
        np.repeat(["source", "target"], [len(source.paths), len(target.paths)]),
        None if views is None else np.pad(views, [(len(source.paths), 0), (0, 0), (0, 0), (0, 0)]),
        embedder.origin,
    )


def require_readable(parts: Sequence[Embedded], skip: bool, remedy: str = "") -> None:
    """List every unreadable image: in an error, or in a note if they may be skipped."""
    causes = {file: cause for part in parts for file, cause in part.unreadable().items()}
    if not causes:
        return
    listing = "".join(f"\n  {file}: {cause}" for file, cause in causes.items())
    problem = f"{counted(len(causes), 'image')} cannot be read"
    if not all(len(part.rows) for part in parts):
        raise InputError(f"{problem}, which leaves none to work with:{listing}")
    if not skip:
        raise InputError(f"{problem}. The others' features are cached, so a rerun is quick.{remedy}{listing}")
    note(f"{problem}, and so went unused:{listing}")


def _full_name(value: object) -> object:
    return TIMM_NAMES.get(str(value), value)
