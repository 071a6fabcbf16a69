"""Whatever a user may give as images or features: a folder, a list, a table, an image or a feature file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from protoadapt.datasets.class_names import Names, clean_name, names_of
from protoadapt.datasets.feature_files import FEATURE_SUFFIXES, FeatureSet, read_features
from protoadapt.datasets.folders import IMAGE_SUFFIXES, ImageSet, folder_labels, is_clutter, list_files
from protoadapt.datasets.listed_files import locate
from protoadapt.datasets.lists import LIST_SUFFIXES, TABLE_SUFFIXES, read_entries
from protoadapt.errors import InputError
from protoadapt.notes import counted, note, some

# Files that are expected among images, and not worth a note.
DOCUMENT_SUFFIXES = (*LIST_SUFFIXES, *TABLE_SUFFIXES, ".md", ".json", ".xml", ".yaml", "readme", "license")


@dataclass(frozen=True)
class Input:
    """What was found at `path`."""

    path: Path
    content: ImageSet | FeatureSet

    @property
    def labels(self) -> list[str]:
        return _as_list(self.content.labels)

    @property
    def paths(self) -> list[str]:
        return _as_list(self.content.paths)

    def names(self) -> Names:
        return names_of(self.paths, self.labels)

    def relabelled(self, new_label: Mapping[str, str]) -> "Input":
        """A label that `new_label` lacks is removed."""
        labels = [new_label.get(label, "") for label in self.labels]
        if isinstance(self.content, ImageSet):
            return Input(self.path, replace(self.content, labels=labels))
        return Input(self.path, replace(self.content, labels=np.array(labels)))

    def labelled_rows(self) -> "Input":
        rows, content = [row for row, label in enumerate(self.labels) if label], self.content
        if isinstance(content, FeatureSet):
            return Input(self.path, content.take(np.array(rows)))
        paths, labels = ([values[row] for row in rows] for values in (content.paths, content.labels))
        return Input(self.path, ImageSet(content.root, paths, labels))


def read_input(path: Path, root: Path | None = None) -> Input:
    """`root` is the folder that the paths in a list start from, if it is not near the list."""
    found = Input(path, _content(path, root))
    return found.relabelled({label: clean_name(label) for label in set(found.labels)})


def _content(path: Path, root: Path | None) -> ImageSet | FeatureSet:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _folder(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file or folder" if path.exists() else f"{path} does not exist")
    if suffix in FEATURE_SUFFIXES:
        return _features(path)
    if suffix in LIST_SUFFIXES + TABLE_SUFFIXES:
        return _listed(path, root)
    if suffix in IMAGE_SUFFIXES:
        return ImageSet(Path(), [path.as_posix()], [""])
    raise InputError(
        f"cannot use {path}: give a folder of images (unpack an archive first), an image, "
        f"a list ({', '.join(LIST_SUFFIXES + TABLE_SUFFIXES)}) or features ({', '.join(FEATURE_SUFFIXES)})"
    )


def _features(path: Path) -> FeatureSet:
    table = read_features(path)
    if table.domains is not None and len(domains := np.unique(table.domains).astype(str).tolist()) > 1:
        note(f"{path} holds several domains ({some(domains)}), which are taken as one")
    return table


def _folder(folder: Path) -> ImageSet:
    files = list_files(folder)
    paths = [path for path in files if path.lower().endswith(IMAGE_SUFFIXES)]
    if not paths:
        only = f", only {some(files)}" if files else ""
        raise InputError(f"{folder} holds no images{only}")
    if others := [path for path in files if not path.lower().endswith(IMAGE_SUFFIXES + DOCUMENT_SUFFIXES)]:
        note(f"{folder}: left out {counted(len(others), 'file')} of no known image type: {some(others)}")
    return ImageSet(folder, paths, folder_labels(paths))


def _listed(list_file: Path, root: Path | None) -> ImageSet:
    entries = [(path.replace("\\", "/").removeprefix("./"), label) for path, label in read_entries(list_file)]
    # A list made with `find` or `dir` picks up the clutter too.
    entries = [(path, label) for path, label in entries if not is_clutter(path.rpartition("/")[2])]
    if not entries:
        raise InputError(f"{list_file} names only hidden files")
    labels_of = defaultdict(set)
    for path, label in entries:
        labels_of[path].add(label)
    if torn := [path for path, labels in labels_of.items() if len(labels) > 1]:
        note(
            f"{list_file} gives {counted(len(torn), 'image')} several labels; each line counts: {some(torn)}"
        )
    root, paths = locate(list_file, [path for path, _ in entries], root)
    return ImageSet(root, paths, [label for _, label in entries])


def _as_list(values: list[str] | np.ndarray) -> list[str]:
    return values.tolist() if isinstance(values, np.ndarray) else values
