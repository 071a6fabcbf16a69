"""Two lists may number the same classes differently, so numbers go by their folders where they can."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.class_folders import WRAPPERS
from protoadapt.data.class_names import Names, clean_name, match_classes
from protoadapt.data.folders import SUBSET_NAMES
from protoadapt.messages import note, some

LEAST_AGREEMENT = 0.7  # the share of lines that have their folder's usual number, if folders are classes
LEVELS = 3  # above an image, at which its class folder is sought


class Numbering:
    """What the numbers of one input stand for. Other labels stand for themselves."""

    def __init__(self, found: Samples) -> None:
        self.found = found
        self.number_of: dict[str, str] = {}  # by folder
        labels = [label for label in found.label_counts if label]
        if labels and all(label.isdecimal() for label in labels):
            self._parents = [path[: path.rfind("/") + 1] for path in found.paths.tolist()]
            lines = Counter(zip(self._parents, found.labels.tolist(), strict=True))
            levels = {level: _usual_numbers(lines, level) for level in range(1, LEVELS + 1)}
            self._level = max(levels, key=lambda level: (levels[level][0], -len(levels[level][1])))
            self.number_of = levels[self._level][1]
        self.folders_of: dict[str, list[str]] = {label: [] for label in labels}
        for folder, number in self.number_of.items():
            self.folders_of[number].append(folder)
        self.names: Names = {
            label: each[0] if len(each) == 1 else label for label, each in self.folders_of.items()
        }

    def matched(self, classes: Names, pooled: Mapping[str, str]) -> tuple[Samples, Names, dict[str, str]]:
        """The rows, the name of each of their labels, and the class of those that have one.

        `pooled` has the class of each folder that shares its number with others in a source.
        """
        where, known = self.found.name, {name: label for label, name in classes.items()} | dict(pooled)
        own = {name: name for label, folders in self.folders_of.items() for name in folders or [label]}
        by_folder = match_classes(own, {name: name for name in known}, where)
        by_folder = {folder: known[name] for folder, name in by_folder.items()}
        by_label = match_classes(*({label: label for label in side} for side in (self.names, classes)), where)
        with_folders = {label for name, label in known.items() if name != label}
        if not self.number_of or not with_folders:  # then names can be mistaken for numbers, and the most win
            if len(by_label) > len(by_folder) or not by_folder:
                return self.found, self.names, by_label
        elif not by_folder:
            if odd := [
                f"{each} is {self.folders_of[each][0]} here" for each in by_label if self.folders_of[each]
            ]:
                note(
                    f"{where} shares no folder with the source, so its numbers are taken as they are: {some(odd, 3)}"
                )
            return self.found, self.names, by_label
        if not self.number_of:
            return self.found, self.names, by_folder
        return self._by_folders(by_folder, by_label, classes, set(pooled.values()))

    def _by_folders(
        self, by_folder: dict[str, str], by_label: dict[str, str], classes: Names, coarse: set[str]
    ) -> tuple[Samples, Names, dict[str, str]]:
        is_numbered_alike = all(
            by_label.get(self.number_of[each]) == label
            for each, label in by_folder.items()
            if each in self.number_of
        )
        matches, split, names, clashes = {}, {}, dict(self.names), []
        for number, folders in self.folders_of.items():
            hits, same = {by_folder[each] for each in folders if each in by_folder}, by_label.get(number)
            if len(hits) == 1 and (hits <= coarse or all(each in by_folder for each in folders)):
                matches[number] = min(hits)
            elif hits:
                split |= {each: f"{number} ({each})" for each in folders}
            elif same and is_numbered_alike and (not folders or classes[same] == same):
                matches[number] = same  # one of the two has no folder to say otherwise
            elif same and folders:
                names[number] = some(folders, 3)
            if same and (matches.get(number) != same or (folders and not hits)):
                clashes.append(
                    f"{number} is {some(folders, 3) or 'in no folder of its own'} here, but {_told(same, classes)} there"
                )
        if clashes:
            note(
                f"{self.found.name} and the source number their classes differently, so folders decide: {'; '.join(clashes[:5])}"
                + "; and more" * (len(clashes) > 5)
            )
        if not split:
            return self.found, names, matches
        names |= {label: folder for folder, label in split.items()}
        matches |= {label: by_folder[folder] for folder, label in split.items() if folder in by_folder}
        folder_of = {parent: _folder(parent, self._level) for parent in set(self._parents)}
        labels = [
            split[folder]
            if (folder := folder_of[parent]) in split and self.number_of[folder] == label
            else label
            for parent, label in zip(self._parents, self.found.labels.tolist(), strict=True)
        ]
        found = replace(self.found, labels=np.array(labels))
        return found, {label: names[label] for label in found.label_counts if label}, matches


def _told(label: str, classes: Names) -> str:
    return classes[label] if classes[label] != label else "other folders"


def _folder(parent: str, level: int) -> str:
    names = parent.split("/")[:-1]
    return clean_name(names[-level]) if len(names) >= level else ""


def _usual_numbers(lines: Counter[tuple[str, str]], level: int) -> tuple[int, dict[str, str]]:
    """How many lines have the usual number of their folder at this level, and each folder's; if they are classes."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (parent, number), count in lines.items():
        if number:
            counts[_folder(parent, level)][number] += count
    total, numbers = sum(each.total() for each in counts.values()), set().union(*counts.values())
    usual = {
        name: each.most_common(1)[0] for name, each in counts.items() if name and name.lower() not in WRAPPERS
    }
    usual = {
        name: (number, count) for name, (number, count) in usual.items() if 2 * count > counts[name].total()
    }
    agreeing, named = sum(count for _, count in usual.values()), {number for number, _ in usual.values()}
    are_subsets = {name.lower() for name in counts} <= SUBSET_NAMES
    if agreeing < LEAST_AGREEMENT * total or len(named) < min(2, len(numbers)) or are_subsets:
        return 0, {}
    return agreeing, {name: number for name, (number, _) in usual.items()}
