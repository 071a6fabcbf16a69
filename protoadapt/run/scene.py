"""What a run keeps of its inputs, to be answered, shown and exported without reading them again."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.class_names import Names
from protoadapt.data.finder import ImageFinder
from protoadapt.features.decode import from_folder
from protoadapt.methods.prototypes import class_prototypes, cosines
from protoadapt.run import SCENE_FILE
from protoadapt.run.feature_map import Layout, lay_out
from protoadapt.run.summary import Premises
from protoadapt.run.trust import random_order
from protoadapt.storage import require_readable_version

FORMAT_VERSION = 1
CANDIDATES_A_CLASS = 50  # among which a typical image is sought


@dataclass(frozen=True)
class Scene:
    """It has no features, and no answer changes it. An image is a file's absolute name, if it has one."""

    target: Samples  # a row for each prediction
    rows: np.ndarray  # those that the method saw, in its order
    examples: Samples  # a typical source image of each class
    classes: Names  # the source's
    nouns: list[str]  # that may name a group of unknowns
    premises: Premises
    layout: Callable[[], Layout]  # it takes seconds, and so is made on demand

    @classmethod
    def of(cls, target: Samples, rows: np.ndarray, seen: tuple[Samples, Samples], **fields: Any) -> Self:
        """`seen` are the source and those `rows` of the target, with the features that the method had."""
        # Texts would lie in a far corner of their own.
        mapped = seen[0] if fields["premises"].sources else seen[0].take(np.arange(0))
        layout = cache(lay_out(mapped, seen[1].features, rows))
        return cls(_bare(target), rows, _bare(_typical(seen[0])), layout=layout, **fields)

    @cached_property
    def paths(self) -> list[str]:
        """As the predictions have them."""
        return self.target.shown_paths()

    @cached_property
    def seen_paths(self) -> list[str]:
        return [self.paths[row] for row in self.rows.tolist()]

    @cached_property
    def draws(self) -> list[str]:
        """Those paths, in the order in which random questions take them."""
        return random_order(self.seen_paths)

    def as_json(self) -> bytes:
        """An image that was only in memory is left out."""
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "target": _columns_of(self.target),
                "rows": self.rows.tolist(),
                "examples": _columns_of(self.examples),
                "classes": self.classes,
                "nouns": self.nouns,
                "premises": vars(self.premises),
                "layout": self.layout(),
            },
            sort_keys=True,
        ).encode()

    @classmethod
    def from_json(cls, content: bytes, folder: Path, root: Path | None) -> Self:
        """`folder` is where the run is now, and `root` where the target's paths start, if the user says."""
        saved = dict(json.loads(content))
        require_readable_version(SCENE_FILE, saved.pop("format_version", None), FORMAT_VERSION)
        target, examples = (_found_again(saved.pop(side), folder) for side in ("target", "examples"))
        if root:
            files = ImageFinder(None, root.absolute()).locate(target.paths.tolist()).files
            target = replace(target, images=np.array(files, object))
        rows, premises = np.array(saved.pop("rows"), int), Premises(**saved.pop("premises"))
        return cls(
            target, rows, examples, premises=premises, layout=partial(Layout, *saved.pop("layout")), **saved
        )


def _typical(source: Samples) -> Samples:
    """Of each class, the image that is nearest to its mean."""
    _, codes = np.unique(source.labels, return_inverse=True)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    chosen = []
    for rows in (each[:CANDIDATES_A_CLASS] for each in members):
        mean = class_prototypes(source.features[rows], np.zeros(len(rows), int), 1)
        chosen.append(rows[cosines(source.features[rows], mean).argmax()])
    return source.take(np.array(chosen))


def _bare(samples: Samples) -> Samples:
    start = os.getcwd()  # noqa: PTH109 - text is far faster
    images = np.fromiter((from_folder(start, image) for image in samples.images), object)
    return Samples.of(samples.paths, samples.labels, images=images, problems=samples.problems)


def _columns_of(samples: Samples) -> dict[str, list]:
    files = [image if isinstance(image, str) else None for image in samples.images]
    return {name: getattr(samples, name).tolist() for name in ("paths", "labels", "problems")} | {
        "files": files
    }


def _found_again(columns: dict[str, list], folder: Path) -> Samples:
    """If the files have moved along with the run, they lie below one of the folders that hold it."""
    files = columns["files"]
    if (named := list(filter(None, files))) and not any(map(os.path.exists, named)):
        first, shared = Path(named[0]), Path(os.path.commonpath(map(os.path.dirname, named)))
        moves = ((old, new) for old in reversed(shared.parents) for new in folder.absolute().parents)
        if move := next((each for each in moves if (each[1] / first.relative_to(each[0])).is_file()), None):
            files = [file and str(move[1] / Path(file).relative_to(move[0])) for file in files]
    images, problems = np.array(files, object), np.array(columns["problems"], object)
    return Samples.of(columns["paths"], columns["labels"], images=images, problems=problems)
