"""Which column of a table is which: one rule for every kind of file, and for a DataFrame."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from protoadapt.data import ReadOptions
from protoadapt.data.column import Column
from protoadapt.data.finder import ImageFinder, sample_of
from protoadapt.data.folders import SUBSET_NAMES
from protoadapt.data.headings import (
    DETAIL_HEADINGS,
    ID_HEADINGS,
    INDEX_HEADINGS,
    LABEL_HEADINGS,
    PATH_HEADINGS,
    heading_key,
)
from protoadapt.data.tables import MANY_COLUMNS
from protoadapt.errors import InputError
from protoadapt.messages import note, option, some


class Columns:
    def __init__(self, where: str, table: pd.DataFrame, finder: ImageFinder, how: ReadOptions) -> None:
        self.where, self.index, self.finder, self._how = where, table.index, finder, how
        sampled = table.iloc[list(sample_of(range(len(table))))].to_numpy(object)
        self.all = [
            Column(place + 1, str(heading), cells, sampled[:, place])
            for place, (heading, cells) in enumerate(table.items())
        ]
        self.pixels = next((each for each in self.all if each.has_pixels), None)
        self._numeric = [each for each in self.all if each.is_numeric]
        self._has_many_numbers = sum(len(set(each.sample)) > 2 for each in self._numeric) >= MANY_COLUMNS

    @cached_property
    def paths(self) -> Column | None:
        """The one that names images, with or without their suffix."""
        others = [each for each in self.all if each is not self.pixels]
        fitting = [each for each in others if each.has_suffixes]
        # The option may be meant for another table, whose columns differ.
        if (chosen := self._chosen("path_column")) and (chosen[0] in fitting or len(fitting) != 1):
            return chosen[0]
        if not fitting and (self.pixels or self._has_many_numbers):
            return self._headed(PATH_HEADINGS, others)
        ids = (each for each in others if each.key not in LABEL_HEADINGS and each.could_name_rows)
        fitting = fitting or [each for each in ids if self.finder.finds_most(each.sample)]
        headed = self._headed(PATH_HEADINGS + ID_HEADINGS, fitting or others)
        if len(fitting) > 1 and not headed:
            raise self._question("has several columns of images", "path_column", fitting)
        return headed or next(iter(fitting), None)

    @cached_property
    def folders(self) -> Column | None:
        """The one that has the folder of each path, if they are of no use without it."""
        if not self.paths or any(map(self.finder.is_near, names := self.paths.sample)):
            return None
        for column in self.all:
            joined = map("/".join, zip(column.sample, names, strict=True))
            if sum(map(self.finder.is_near, joined)) > 0.9 * len(names):
                return column
        return None

    @cached_property
    def holds_features(self) -> bool:
        """Many columns of numbers do, unless they stand beside images that are there. So do numbers alone."""
        if self.pixels:
            return False
        if self.paths:
            return self._has_many_numbers and not self.finder.finds_most(self.paths.sample)
        has_ids = any(not each.is_numeric and not each.repeats for each in self.all)
        is_enough = len(self._numeric) > 2 or sum(each.has_fractions for each in self._numeric) > 1
        return self._has_many_numbers or (is_enough and not has_ids)

    @cached_property
    def named_labels(self) -> list[Column]:
        """Those that the user or a heading calls the labels."""
        others = [each for each in self._others if not (each.key == "y" and each.has_fractions)]
        headings = LABEL_HEADINGS + ("y",) * (self.holds_features or not self._headed(["x"], others))
        chosen = [each for each in self._chosen("label_column") if each is not self.paths]
        return chosen or list(filter(None, [self._headed(headings, others)]))

    @cached_property
    def parts(self) -> list[Column]:
        """Those that say which domain or subset a row is in."""
        return [each for each in self._others if each.names_parts and each not in self.named_labels]

    @cached_property
    def labels(self) -> list[Column]:
        """One, or several that are one-hot, or none."""
        if self.named_labels:
            self._offer_names(self.named_labels[0])
            return self.named_labels
        others = [each for each in self._others if each not in self.parts and not each.is_blank]
        choices = [self._one_hot] * bool(self._one_hot) + [[each] for each in self._could_be_labels(others)]
        found = [column for choice in choices for column in choice]
        if len(choices) > 1:
            self._ask(self._question("has several columns that could be the labels", "label_column", found))
            return []
        if found and (found[0].heading or len(others) > 1):
            note(f"{self.where}: the labels are taken from {some([f'column {each}' for each in found])}")
        return found

    @cached_property
    def features(self) -> list[Column]:
        """Those of numbers that do not name, count or classify the rows: a class's number would leak it."""
        taken = {*self.parts, *self.labels}
        numeric = [each for each in self._others if each.is_numeric and each not in taken]
        whole = [each for each in numeric if not each.has_fractions]
        ids = [each for each in whole if not each.repeats]
        spare = ids * (len(ids) < len(numeric) - len(whole))  # among fractions, these are no measures
        spare += [
            each for each in whole if each.key.endswith("id") or each.key in INDEX_HEADINGS + LABEL_HEADINGS
        ]
        spare += [each for each in whole if any(map(each.groups_like, self.labels))]
        return [each for each in numeric if each not in spare]

    def place(self, is_meant: np.ndarray) -> str:
        """Of the first such row."""
        word = "line" if self.finder.table else "row"
        return f"{self.where}, {word} {self.index[is_meant.argmax()]}"

    def __str__(self) -> str:
        return some(list(map(str, self.all)), 20)

    @cached_property
    def _others(self) -> list[Column]:
        """Than the images, the one-hot columns, and a row index."""
        taken = {self.paths, self.pixels, *self._one_hot}
        return [each for each in self.all[self._has_row_index :] if each not in taken]

    @cached_property
    def _has_row_index(self) -> bool:
        """A first column that counts the rows; or that never repeats, and is headed as one or not at all."""
        first = self.all[0]
        if not first.is_numeric or first.has_fractions or len(first.coded[1]) < len(self.index):
            return False
        lacks_heading = not first.key and any(each.key for each in self.all)
        is_counting = first.counts_from_one and first.key not in LABEL_HEADINGS
        return is_counting or lacks_heading or first.key in INDEX_HEADINGS

    @cached_property
    def _one_hot(self) -> list[Column]:
        """Columns of 0 and 1, with one 1 in most rows and never two. A class may have any heading."""
        bits = [each for each in self.all[self._has_row_index :] if each.is_bits and not each.is_blank]
        bits = [each for each in bits if each.key not in SUBSET_NAMES or len(bits) > 3]
        if len(bits) < 2 or (ones := np.sum([each.bits() for each in bits], axis=0)).max() != 1:
            return []
        is_flag_among_flags = self._headed(LABEL_HEADINGS, bits) and (len(bits) == 2 or not ones.all())
        return bits if ones.mean() > 0.5 and not is_flag_among_flags else []

    def _could_be_labels(self, columns: list[Column]) -> list[Column]:
        columns = [each for each in columns if each.key not in SUBSET_NAMES]
        if len(columns) == 1 and not (self.holds_features or self._one_hot):
            return columns * (not columns[0].is_about_one_image)
        grouping = [each for each in columns if each.key not in DETAIL_HEADINGS and each.groups_rows]
        # Of two that group the rows alike, a name is better than a number.
        best = {
            each.coded[0].tobytes(): each for each in sorted(grouping, key=lambda each: not each.is_numeric)
        }
        single = [each for each in grouping if best[each.coded[0].tobytes()] is each]
        if single and self.holds_features:  # which may be whole numbers too
            likely = [each for each in single if not each.is_numeric or each.counts_from_one]
            return likely if likely in ([columns[0]], [columns[-1]]) else single
        return single

    def _offer_names(self, labels: Column) -> None:
        for each in self._others if labels.is_numeric and not self._how.label_column else ():
            if each.heading and not each.is_numeric and each.groups_like(labels):
                choice = f"--label-column {each}"
                note(f"{self.where}: the labels are the numbers under {labels}; {choice} gives their names")

    def _headed(self, keys: Sequence[str], columns: list[Column]) -> Column | None:
        for key in keys:
            if len(found := [each for each in columns if each.key == key]) > 1:
                raise InputError(f"{self.where} has {len(found)} columns called {key}; rename all but one")
            if found:
                return found[0]
        return None

    def _chosen(self, name: str) -> list[Column]:
        """By the option of this name: a heading, or a number from 1; or several, with commas between."""
        if (given := getattr(self._how, name)) is None:
            return []
        called = {str(each.number): each for each in self.all} | {each.key: each for each in self.all}
        called |= {each.heading: each for each in self.all}
        for words in ([given], given.split(",")):
            found = [called.get(word) or called.get(heading_key(word.strip())) for word in words]
            if all(found):
                return list(filter(None, found))
        if self._how.is_source:
            raise self._question(f"has no column {given!r}", name, [])
        note(f"{self.where} has no column {given!r}, and so is read as if none were chosen")
        return []

    def _question(self, problem: str, name: str, fitting: list[Column]) -> InputError:
        among = f" among {some(list(map(str, fitting)), MANY_COLUMNS)}" * (0 < len(fitting) < MANY_COLUMNS)
        among += f" by a number from 1 to {len(self.all)}" * (not any(each.key for each in self.all))
        return InputError(
            f"{self.where} {problem}. Its columns are {self}; choose{among} with {option(name)}"
        )

    def _ask(self, question: InputError) -> None:
        """Only a source cannot go on without the answer."""
        if self._how.is_source:
            raise question
        note(str(question))
