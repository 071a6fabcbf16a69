"""Which column of a table is which: one rule for every kind of file, and for a DataFrame."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import ReadOptions
from protoadapt.data.class_names import is_no_label, label_text
from protoadapt.data.finder import ImageFinder, sample_of
from protoadapt.data.folders import SUBSET_NAMES, has_image_suffix
from protoadapt.data.headings import (
    DETAIL_HEADINGS,
    ID_HEADINGS,
    LABEL_HEADINGS,
    PART_HEADINGS,
    PATH_HEADINGS,
    heading_key,
)
from protoadapt.data.separators import is_number
from protoadapt.data.tables import MANY_COLUMNS
from protoadapt.errors import InputError
from protoadapt.messages import note, some

FEWEST_TO_REPEAT = 12  # with fewer rows, each may have a class of its own
FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")  # as in predictions.csv, which may come back corrected
WHOLE_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d\.\d+e\+(0\d|1[0-4])")  # as pandas and NumPy write labels
BITS = {"0": 0, "0.0": 0, "false": 0, "": 0, "1": 1, "1.0": 1, "true": 1}


def option(name: str) -> str:
    return f"--{name.replace('_', '-')} (in Python and params.yaml, {name})"


class Columns:
    """A column goes by its place, from 0, since a heading may be missing or stand twice."""

    def __init__(self, where: str, table: pd.DataFrame, finder: ImageFinder, how: ReadOptions) -> None:
        self.where, self.table, self.finder, self._how = where, table, finder, how
        self._keys = [heading_key(heading) for heading in table.columns]
        self._titles = [str(heading) or str(place) for place, heading in enumerate(table.columns, 1)]
        self._all = range(table.shape[1])
        self._sample = table.iloc[list(sample_of(range(len(table))))].to_numpy(object)
        self.texts, self._coded = cache(self._texts), cache(self._factorised)

    @cached_property
    def pixels(self) -> int | None:
        """Of images in memory."""
        return next(
            (each for each in self._all if isinstance(self._sample[0, each], Image.Image | bytes)), None
        )

    @cached_property
    def paths(self) -> int | None:
        """The one that names images, with or without their suffix."""
        if self._how.path_column is not None and (chosen := self._called(self._how.path_column)):
            return chosen[0]
        others = [each for each in self._all if each != self.pixels]
        fitting = [each for each in others if any(map(has_image_suffix, self._some(each)))]
        if self.pixels is not None or (not fitting and self._has_many_numbers):
            return self._headed(PATH_HEADINGS, others) if not fitting else fitting[0]
        if not fitting:
            distinct = (each for each in others if 2 * len(set(self._some(each))) > len(self._sample))
            fitting = [each for each in distinct if self.finder.finds_most(self._some(each))]
        if (headed := self._headed(PATH_HEADINGS + ID_HEADINGS, fitting or others)) is not None:
            return headed
        if len(fitting) > 1:
            raise self._question("has several columns of images", "path_column", fitting)
        return fitting[0] if fitting else None

    @cached_property
    def holds_features(self) -> bool:
        """Many columns of numbers do, unless they stand beside images that are there. So do numbers alone."""
        if self.pixels is not None:
            return False
        if self.paths is None:
            return len(self._numeric) > 1
        return self._has_many_numbers and not self.finder.finds_most(self._some(self.paths))

    def folders(self) -> int | None:
        """The one that has the folder of each path, if they are of no use without it."""
        names = self._some(self.paths) if self.paths is not None else []
        if any(map(self.finder.is_near, names)):
            return None
        for column in self._all:
            joined = [f"{folder}/{name}" for folder, name in zip(self._some(column), names, strict=True)]
            if sum(map(self.finder.is_near, joined)) > 0.9 * len(joined):
                return column
        return None

    @cached_property
    def parts(self) -> list[int]:
        """Those that say which domain or subset a row is in."""
        chosen = self._called(self._how.label_column or "") or [self._headed(LABEL_HEADINGS, self._all)]
        return [
            each
            for each in self._all
            if each not in chosen
            and (self._keys[each] in PART_HEADINGS or {*map(str.lower, self._some(each))} <= SUBSET_NAMES)
        ]

    @cached_property
    def label_columns(self) -> list[int]:
        """One, or several that are one-hot, or none."""
        others = [each for each in self._all if each not in (self.paths, self.pixels, *self.parts)]
        if (name := self._how.label_column) is not None:
            if chosen := self._called(name):
                return chosen
            self._ask(self._question(f"has no column {name!r}", "label_column", others), "it is passed over")
        if (headed := self._headed(LABEL_HEADINGS + ("y",) * self.holds_features, others)) is not None:
            return [headed]
        choices = self._that_could_be_labels(others)
        if len(choices) > 1:
            fitting = [column for choice in choices for column in choice]
            problem = self._question("has several columns that could be the labels", "label_column", fitting)
            self._ask(problem, "until then its rows count as unlabelled")
            return []
        if choices and (any(self._keys) or len(others) > 1):
            titles = some([repr(self._titles[each]) for each in choices[0]])
            note(f"{self.where}: the labels are taken from column {titles}")
        return choices[0] if choices else []

    @property
    def has_headed_labels(self) -> bool:
        return (
            bool(self._called(self._how.label_column or ""))
            or self._headed(LABEL_HEADINGS, self._all) is not None
        )

    def labels(self) -> np.ndarray:
        if not self.label_columns:
            return np.full(len(self.table), "")
        if len(self.label_columns) > 1:
            if (hot := self._one_hot(self.label_columns)) is None:
                raise InputError(f"{self.where}: the columns of labels must hold 0 or 1, with one 1 in a row")
            names = [
                re.sub("^(label|class)_", "", str(self.table.columns[each])) or str(number)
                for number, each in enumerate(self.label_columns)
            ]
            return np.where(hot.any(axis=1), np.array(names)[hot.argmax(axis=1)], "")
        codes, names = self._coded(self.label_columns[0])
        for code, name in enumerate(names):
            if "\n" in name:
                raise InputError(
                    f"{self.place(codes == code)}: a label has several lines; is a quote left open?"
                )
            if re.match(r"(\{.choices.: )?\[.*,.*\]", name):
                raise InputError(
                    f"{self.place(codes == code)} has several labels, {name:.80}; an image takes one"
                )
        if all(WHOLE_FLOAT.fullmatch(name) or is_no_label(name) for name in names if name):
            names = [f"{float(name):.17g}" if WHOLE_FLOAT.fullmatch(name) else name for name in names]
        return np.array([FORMULA_GUARD.sub("", name) for name in names])[codes]

    def features(self) -> np.ndarray:
        """Every column of numbers that does not name, count or classify the rows."""
        spare = {*PATH_HEADINGS, *ID_HEADINGS, *LABEL_HEADINGS, *DETAIL_HEADINGS}
        taken = {self.paths, *self.parts, *self.label_columns}
        kept = [each for each in self._numeric if each not in taken and self._keys[each] not in spare]
        kept = [each for each in kept if not self._is_row_index(each) and not self._repeats_labels(each)]
        found = np.empty((len(self.table), len(kept)), np.float32)
        for place, column in enumerate(kept):
            if (cells := self.table.iloc[:, column]).dtype.kind not in "fiu":
                codes, texts = self._coded(column)
                cells = pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce")[codes]
            found[:, place] = cells
            if (is_bad := np.isnan(found[:, place])).any():
                raise InputError(f"{self.place(is_bad)} has no number in column {self._titles[column]}")
        return found

    def place(self, is_meant: np.ndarray) -> str:
        """Of the first such row."""
        word = "row" if self.where == "the table" else "line"
        return f"{self.where}, {word} {self.table.index[is_meant.argmax()]}"

    def listed(self, columns: Iterable[int] | None = None) -> str:
        """By their headings, or by their numbers and a first cell."""
        shown = [
            self._titles[each]
            if self._keys[each]
            else f"{each + 1} ({label_text(self._sample[0, each]):.12})"
            for each in (self._all if columns is None else columns)
        ]
        return some(shown, 20)

    def _that_could_be_labels(self, columns: list[int]) -> list[list[int]]:
        columns = [each for each in columns if not self._is_blank(each) and not self._is_row_index(each)]
        if len(columns) == 1 and not self.holds_features:  # with no heading, it is a label by the format
            return [columns] * (not self._keys[columns[0]] or self._repeats(columns[0]))
        columns = [each for each in columns if self._keys[each] not in (*DETAIL_HEADINGS, "id")]
        bits = [each for each in columns if BITS.keys() >= {*map(str.lower, self._some(each))}]
        hot = self._one_hot(bits) if len(bits) > 1 else None
        is_one_hot = hot is not None and 2 * int(hot.any(axis=1).sum()) > len(hot)
        # Of two that group the rows alike, a name is better than a number.
        by_grouping: dict[bytes, int] = {}
        for each in sorted(columns, key=self._numeric.__contains__):
            if not (is_one_hot and each in bits) and self._groups_rows(each):
                by_grouping.setdefault(self._coded(each)[0].tobytes(), each)
        single = sorted(by_grouping.values())
        if len(single) > 1 and self.holds_features:  # which may be whole numbers too
            likely = [each for each in single if each not in self._numeric or self._numbers_classes(each)]
            is_at_an_end = set(likely) & {columns[0], columns[-1]}
            single = likely if len(likely) == 1 and is_at_an_end else single
        return [bits] * is_one_hot + [[each] for each in single]

    def _numbers_classes(self, column: int) -> bool:
        """From 0 or 1, with no gap."""
        numbers = {_number(text) for text in self._coded(column)[1] if text and not is_no_label(text)}
        return any(numbers == set(range(first, first + len(numbers))) for first in (0, 1))

    def _is_blank(self, column: int) -> bool:
        return not any(self._some(column)) and not any(self._coded(column)[1])

    def _groups_rows(self, column: int) -> bool:
        """Fractions, a constant and what hardly repeats do not."""
        if column in self._numeric and any(_number(cell) % 1 > 0 for cell in self._some(column)):
            return False
        return len(self._coded(column)[1]) > 1 and self._repeats(column)

    def _repeats(self, column: int) -> bool:
        return len(self.table) < FEWEST_TO_REPEAT or len(self._coded(column)[1]) <= 0.9 * len(self.table)

    def _repeats_labels(self, column: int) -> bool:
        """A class's number beside its name would give the labels away."""
        if len(self.label_columns) != 1 or any(_number(cell) % 1 > 0 for cell in self._some(column)):
            return False
        codes, names = self._coded(self.label_columns[0])
        return len(names) > 1 and np.array_equal(codes, self._coded(column)[0])

    def _is_row_index(self, column: int) -> bool:
        """The first column, if it is so headed or counts the rows."""
        if column or column not in self._numeric or len(self._coded(0)[1]) < len(self.table):
            return False
        is_counting = self._coded(0)[1][:3] in (
            ["0", "1", "2"][: len(self.table)],
            ["1", "2", "3"][: len(self.table)],
        )
        return is_counting or (any(self._keys) and self._keys[0] in ("", "id", *DETAIL_HEADINGS))

    def _one_hot(self, columns: list[int]) -> np.ndarray | None:
        coded = map(self._coded, columns)
        bits = [
            np.array([BITS.get(text.lower(), 2) for text in texts], np.uint8)[codes] for codes, texts in coded
        ]
        hot = np.column_stack(bits)
        return hot if hot.sum(axis=1).max() <= 1 else None

    @cached_property
    def _numeric(self) -> list[int]:
        def is_numeric(cells: list[str]) -> bool:
            return 2 * sum(map(is_number, cells)) > len(cells)

        return [
            each
            for each in self._all
            if self.table.dtypes.iloc[each].kind == "f" or is_numeric(self._some(each))
        ]

    @cached_property
    def _has_many_numbers(self) -> bool:
        wide = self._numeric if len(self._numeric) >= MANY_COLUMNS else []
        return sum(len(set(self._some(each))) > 2 for each in wide) >= MANY_COLUMNS

    def _headed(self, names: Sequence[str], columns: Sequence[int]) -> int | None:
        for name in names:
            found = [each for each in columns if self._keys[each] == name]
            if len(found) > 1:
                raise InputError(f"{self.where} has {len(found)} columns called {name}; rename all but one")
            if found:
                return found[0]
        return None

    def _called(self, name: str) -> list[int]:
        """By its heading, or its number from 1; or several, with commas between."""
        if name in self._titles:
            return [self._titles.index(name)]
        if name and heading_key(name) in self._keys:
            return [self._keys.index(heading_key(name))]
        if name.isdecimal() and 0 < int(name) <= len(self._keys):
            return [int(name) - 1]
        several = [self._called(each.strip()) for each in name.split(",")] if "," in name else []
        return [each[0] for each in several] if all(several) else []

    def _question(self, problem: str, name: str, fitting: list[int]) -> InputError:
        choices = f" among {self.listed(fitting)}" * (0 < len(fitting) < min(len(self._all), MANY_COLUMNS))
        choices += f" by a number from 1 to {len(self._all)}" * (not any(self._keys))
        return InputError(
            f"{self.where} {problem}. Its columns are {self.listed()}; choose{choices} with {option(name)}"
        )

    def _ask(self, question: InputError, otherwise: str) -> None:
        """Only a source cannot do without its labels."""
        if self._how.is_source:
            raise question
        note(f"{question}; {otherwise}")

    def _some(self, column: int) -> list[str]:
        return list(map(label_text, self._sample[:, column]))

    def _texts(self, column: int) -> list[str]:
        cells = self.table.iloc[:, column]
        if cells.dtype == "str":
            return cells.fillna("").to_numpy(object).tolist()
        return list(map(label_text, cells.tolist()))

    def _factorised(self, column: int) -> tuple[np.ndarray, list[str]]:
        """A code for each row, in order of first appearance, and the text of each code."""
        cells = self.table.iloc[:, column]
        codes, texts = pd.factorize(
            cells.fillna("") if cells.dtype == "str" else np.array(self.texts(column), object)
        )
        return codes, texts.tolist()


def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if is_number(cell) else np.nan
