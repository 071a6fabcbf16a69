"""Two lists may number the same classes differently, so numbers go by their folders where they can."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.class_folders import WRAPPERS
from protoadapt.data.class_names import Names, clean_name, loose_name, match_names
from protoadapt.data.folders import SUBSET_NAMES
from protoadapt.messages import counted, note, some

LEAST_AGREEMENT = 0.7  # the share of lines that have their folder's usual number, if folders are classes
LEVELS = 3  # above an image, at which its class folder is sought


class Numbered(NamedTuple):
    """An input, and what its numbers stand for. Other labels stand for themselves."""

    rows: Samples
    folders: dict[str, list[str]]  # for each label, those in which it is the usual number
    level: int = 1  # of those above an image

    @property
    def names(self) -> Names:
        return {label: each[0] if len(each) == 1 else label for label, each in self.folders.items()}


def numbered(found: Samples) -> Numbered:
    folders: dict[str, list[str]] = {label: [] for label in found.label_counts if label}
    counts = [found.label_counts[label] * (1 if label.isdecimal() else -1) for label in folders]
    if sum(counts) <= 0:
        return Numbered(found, folders)
    lines = Counter(zip(_parents(found), found.labels.tolist(), strict=True))
    levels = {level: _usual_numbers(lines, level) for level in range(1, LEVELS + 1)}
    level = max(levels, key=lambda level: (levels[level][0], -len(levels[level][1])))
    if not (number_of := levels[level][1]):
        return Numbered(found, folders)
    for folder, number in number_of.items():
        folders[number].append(folder)
    pairs = (((_folder(parent, level), label), count) for (parent, label), count in lines.items() if label)
    if odd := [
        (f"{label} in {name}", count) for (name, label), count in pairs if number_of.get(name) != label
    ]:
        count = counted(sum(count for _, count in odd), "line")
        note(
            f"{found.name}: labels that are not their folder's usual one stand, on {count}: {some(dict(odd))}"
        )
    # A line may have been corrected to a class's name.
    number_called = {loose_name(folder): number for folder, number in number_of.items()}
    new = {
        label: label if label.isdecimal() else number_called.get(loose_name(label), label)
        for label in folders
    }
    return Numbered(found.relabelled(new), {label: folders[label] for label in new.values()}, level)


def matched(given: Numbered, classes: Names, pooled: Mapping[str, str]) -> tuple[Numbered, dict[str, str]]:
    """The input, in which a number may have been split by its folders; and the class of each label, if any.

    `pooled` has the class of each folder that shares its number with others in a source.
    """
    where, has_folders = given.rows.name, any(given.folders.values())
    class_of = {name: label for label, name in classes.items()} | dict(pooled)
    own = [name for label, folders in given.folders.items() for name in folders or [label]]
    of_folder = {name: class_of[known] for name, known in match_names(own, class_of, where).items()}
    by_label = match_names(given.folders, classes, where)
    both_have_folders = has_folders and any(name != label for name, label in class_of.items())
    coarse = set(pooled.values())
    if any(len(coarse & set(map(of_folder.get, folders))) > 1 for folders in given.folders.values()):
        of_folder = {}  # each side pools them in its own way, as with patients or videos
    if both_have_folders and by_label and not of_folder:
        shown = [f"{label} is {some(given.folders[label], 3)}" for label in by_label]
        note(f"{where} shares no class folder with the source, so it goes by its numbers: {some(shown, 3)}")
    # Folders may have other numbers than the labels, so if a side has none, the most matches win.
    if not of_folder or (not both_have_folders and len(by_label) > len(of_folder)):
        return given, by_label
    if not has_folders:
        return given, of_folder
    given = _split(given, of_folder, coarse)
    hits = {
        label: [of_folder[name] for name in folders if name in of_folder]
        for label, folders in given.folders.items()
    }
    matches = {label: found[0] for label, found in hits.items() if found}
    is_numbered_alike = all(by_label.get(label) == known for label, known in matches.items())
    clashes = []
    for label, same in by_label.items():
        folders, theirs = given.folders.get(label, []), classes[same]
        if label not in matches and is_numbered_alike and (not folders or theirs == same):
            matches[label] = same  # one of the two has no folder to say otherwise
        if matches.get(label) != same or (folders and not hits[label]):
            there = theirs if theirs != same else "other folders"
            clashes.append(f"{label} is {some(folders, 3) or 'something else'} here, but {there} there")
    if clashes:
        more = "; and more" * (len(clashes) > 5)
        note(f"{where} and the source number their classes differently: {'; '.join(clashes[:5])}{more}")
    return given, matches


def _split(given: Numbered, of_folder: dict[str, str], coarse: set[str]) -> Numbered:
    """A number that pools a source class with other folders becomes a label for each folder."""
    new: dict[tuple[str, str], str] = {}
    for number, folders in given.folders.items():
        found = {of_folder.get(name) for name in folders}
        is_one_coarse_class = len(found - {None}) == 1 and found & coarse
        if len(found) > 1 and not is_one_coarse_class:
            new |= {(number, name): f"{number} ({name})" for name in folders}
    if not new:
        return given
    parents = _parents(given.rows)
    folder_of = {parent: _folder(parent, given.level) for parent in set(parents)}
    pairs = zip(given.rows.labels.tolist(), map(folder_of.__getitem__, parents), strict=True)
    rows = replace(given.rows, labels=np.array([new.get(pair, pair[0]) for pair in pairs]))
    kept = {label: each for label, each in given.folders.items() if (label, *each[:1]) not in new}
    kept |= {label: [name] for (_, name), label in new.items()}
    return Numbered(rows, {label: kept.get(label, []) for label in rows.label_counts if label})


def _parents(found: Samples) -> list[str]:
    return [path[: path.rfind("/") + 1] for path in found.paths.tolist()]


def _folder(parent: str, level: int) -> str:
    names = parent.split("/")[:-1]
    return clean_name(names[-level]) if len(names) >= level else ""


def _usual_numbers(lines: Counter[tuple[str, str]], level: int) -> tuple[int, dict[str, str]]:
    """If this level's folders are classes: how many lines have their folder's usual number, and those."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (parent, number), count in lines.items():
        if number.isdecimal():
            counts[_folder(parent, level)][number] += count
    usual, agreeing = {}, 0
    for name, numbers in counts.items():
        ((number, count),) = numbers.most_common(1)
        if name and name.lower() not in WRAPPERS and 2 * count > numbers.total():
            usual[name], agreeing = number, agreeing + count
    is_telling = len(set(usual.values())) >= min(2, len(set().union(*counts.values())))
    is_enough = agreeing >= LEAST_AGREEMENT * sum(numbers.total() for numbers in counts.values())
    are_subsets = all(name.lower() in SUBSET_NAMES for name in counts)
    return (agreeing, usual) if is_telling and is_enough and not are_subsets else (0, {})
