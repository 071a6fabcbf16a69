"""Which of a folder's subfolders are its classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import filterfalse
from statistics import median_high

from protoadapt.data.class_names import marks_among
from protoadapt.data.folders import SUBSET_NAMES
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

NEVER_CLASSES = ("images", "imgs", "jpegimages")
WRAPPERS = (*NEVER_CLASSES, "image", "img", "photos", "pictures", "data", "dataset")
DERIVED = ("thumbnails", "annotations", "masks")  # from the images, if they lie within a class
STRAYS = ("docs", "doc", "documentation", "assets", "thumbnails", "annotations")
SMALL_STRAYS = (
    "figures",
    "figs",
    "plots",
    "thumbs",
    "results",
    "output",
    "examples",
    "samples",
    "misc",
)
PIECES = {"batch", "fold", "shard", "split"}  # of one data set, if they are numbered
ALSO_CLASSES = {"train", "valid", "dev"}  # where no other folder is a subset

type Folder = tuple[str, ...]


def folder_labels(where: str, paths: Sequence[str], is_source: bool) -> list[str]:
    """Each image's class folder, or "" if it is in none. A folder such as `unlabeled` gives its name too."""
    parents = [path[: path.rfind("/") + 1] for path in paths]
    sizes = {tuple(parent.split("/")[:-1]): size for parent, size in Counter(parents).items()}
    label_of: dict[Folder, str] = {}
    aside: Counter[str] = Counter()
    level, live = 0, set(sizes)
    while live := {folder for folder in live if len(folder) > level}:
        below = defaultdict(list)
        for folder in sorted(live):
            below[folder[level]].append(folder)
        for name in marks_among(below):
            label_of |= dict.fromkeys(below.pop(name), name)
        kept, are_classes = _choose(where, level, below, sizes, is_source)
        for name in below.keys() - kept:
            aside["/".join(below[name][0][: level + 1])] = sum(sizes[folder] for folder in below[name])
        live = {folder for name in kept for folder in below[name]}
        if are_classes:
            derived = {folder for folder in live if folder[level + 1 :] and folder[-1].lower() in DERIVED}
            aside.update({"/".join(folder): sizes[folder] for folder in derived})
            label_of |= {folder: folder[level] for folder in live - derived}
            if is_source:
                _question_level(where, {name: list(set(below[name]) - derived) for name in kept}, level)
            break
        level += 1
    if aside and label_of:
        note(
            f"{where}: taken for no class, with {counted(aside.total(), 'image')}: {some(sorted(aside))}. "
            "If one is a class, rename it, or give the labels in a table"
        )
    by_parent = {"".join(f"{name}/" for name in folder): label for folder, label in label_of.items()}
    return [by_parent.get(parent, "") for parent in parents]


def _choose(
    where: str, level: int, below: dict[str, list[Folder]], sizes: dict[Folder, int], is_source: bool
) -> tuple[list[str], bool]:
    """The names at this level that matter, and whether they are the classes or merely hold them."""
    size = {name: sum(sizes[folder] for folder in folders) for name, folders in below.items()}
    inner = {name: {folder[level + 1] for folder in below[name] if folder[level + 1 :]} for name in below}

    def is_stray(name: str) -> bool:
        is_small = name.lower() in SMALL_STRAYS and 2 * size[name] <= median_high(size.values())
        holds_the_others = len(inner[name]) >= len(below) - 1 > 1 and below.keys() - inner[name] <= {name}
        is_a_copy = holds_the_others and not name.isdecimal()  # numbered classes may hold numbered sessions
        return name.lower() in STRAYS or is_small or is_a_copy

    names = list(filterfalse(is_stray, below)) or list(below)
    if len(names) == 1:
        return names, not inner[names[0]] and names[0].lower() not in WRAPPERS
    subsets = _subsets(names)
    are_all_nested = len(names) > 3 and all(inner[name] for name in names)  # as classes may be
    if len(subsets) > 1 or any(len(inner[name]) > 1 and not are_all_nested for name in subsets):
        if is_source:
            first = min(subsets, key=lambda name: "train" not in name.lower())
            raise InputError(
                f"{where} holds subsets ({some(sorted(names))}), not classes; give one or more of them as "
                f"sources, such as {'/'.join([where, *below[first][0][: level + 1]])}"
            )
        return subsets, False
    for name in (name for name in names if name.lower() in WRAPPERS):
        signs = (
            name.lower() in NEVER_CLASSES,
            len(inner[name]) > 1,
            2 * size[name] >= sum(map(size.__getitem__, names)),
        )
        if sum(signs) >= 2:
            return [name], False
    never = {name for name in subsets if name.lower() not in ALSO_CLASSES}
    return [name for name in names if name not in never and name.lower() not in NEVER_CLASSES], True


def _subsets(names: Collection[str]) -> list[str]:
    """Such as `test`, `train_images` and `val2017`, or `seg_train` beside `seg_test`; but not `test_tube`."""
    words = {
        name: set(re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())) for name in names
    }
    shared = set.intersection(*words.values()) if words else set()
    spare = {*WRAPPERS, "set", *shared} - SUBSET_NAMES
    if all(each == shared for each in words.values()) and shared & {*PIECES, *NEVER_CLASSES}:
        return list(names)
    rest = {name: {word for word in words[name] - spare if len(word) > 1} for name in names}
    return [name for name in names if len(rest[name]) == 1 and rest[name] <= SUBSET_NAMES]


def _question_level(where: str, below: dict[str, list[Folder]], level: int) -> None:
    """A folder of domains would pass for a folder of classes, and so would one of classes beside another."""
    inner = [{folder[-1] for folder in folders if folder[level + 1 :]} for folders in below.values()]
    nested = [names for names in inner if len(names) > 1]
    if len(inner) < 2 or not nested:
        return
    if len(doubt := nested[0] if (len(inner), len(nested)) == (2, 1) else set.intersection(*inner)) > 1:
        note(
            f"{where}: the classes are taken to be {some(sorted(below), 3)}. If they are the folders "
            f"inside ({some(sorted(doubt), 3)}), give each outer folder that holds them as a source"
        )
