"""What can be seen of one column of a table. Most is judged on a sample that is spread over its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data.class_names import is_no_label, label_text
from protoadapt.data.folders import SUBSET_NAMES, has_image_suffix
from protoadapt.data.headings import (
    DETAIL_HEADINGS,
    ID_HEADINGS,
    INDEX_HEADINGS,
    PART_HEADINGS,
    PATH_HEADINGS,
    heading_key,
)
from protoadapt.data.separators import is_number, number_in

FEWEST_TO_REPEAT = 12  # with fewer rows, each may have a class of its own
BITS = dict.fromkeys(["", "0", "0.0", "false", "no"], 0) | dict.fromkeys(["1", "1.0", "true", "yes", "x"], 1)
MOST_WORDS = 4  # of a class's name, on average; more make a caption


@dataclass(eq=False)
class Column:
    number: int  # from 1
    heading: str  # perhaps empty
    cells: pd.Series
    sampled: np.ndarray

    def __str__(self) -> str:
        return self.heading or f"{self.number} ({self.sample[0]:.12})"

    @cached_property
    def key(self) -> str:
        return heading_key(self.heading)

    @cached_property
    def sample(self) -> list[str]:
        return list(map(label_text, self.sampled))

    @cached_property
    def texts(self) -> list[str]:
        if self.cells.dtype == "str":
            return self.cells.fillna("").to_numpy(object).tolist()
        return list(map(label_text, self.cells.tolist()))

    @cached_property
    def coded(self) -> tuple[np.ndarray, list[str]]:
        """A code for each row, in order of first appearance, and the text of each code."""
        texts = self.cells.fillna("") if self.cells.dtype == "str" else np.array(self.texts, object)
        codes, distinct = pd.factorize(texts)
        return codes, distinct.tolist()

    def numbers(self) -> np.ndarray:
        """NaN for a cell that is none."""
        if self.cells.dtype.kind in "fiu":
            return self.cells.to_numpy(np.float32, na_value=np.nan)
        codes, texts = self.coded
        return np.array(list(map(number_in, texts)))[codes]

    def bits(self) -> np.ndarray:
        """2 for a cell that is neither 0 nor 1."""
        codes, texts = self.coded
        return np.array([BITS.get(text.lower(), 2) for text in texts], np.uint8)[codes]

    @property
    def has_pixels(self) -> bool:
        kinds = (Image.Image, bytes) if self.key in PATH_HEADINGS + ID_HEADINGS else Image.Image
        return any(isinstance(cell, kinds) for cell in self.sampled)

    @cached_property
    def has_suffixes(self) -> bool:
        return any(map(has_image_suffix, self.sample))

    @cached_property
    def is_numeric(self) -> bool:
        return 2 * sum(map(is_number, self.sample)) > sum(map(bool, self.sample))

    @cached_property
    def has_fractions(self) -> bool:
        return self.is_numeric and any(number_in(cell) % 1 > 0 for cell in self.sample)

    @property
    def is_bits(self) -> bool:
        """But not 1 all through."""
        return all(cell.lower() in BITS for cell in self.sample) and not self.bits().all()

    @property
    def is_blank(self) -> bool:
        return not any(self.sample) and not any(self.coded[1])

    @property
    def names_parts(self) -> bool:
        names = {cell.lower() for cell in self.sample} - {"", "unassigned"}
        return self.key in PART_HEADINGS or (bool(names) and names <= SUBSET_NAMES)

    @property
    def is_about_one_image(self) -> bool:
        """An id or a caption. Other text that never repeats may be a class for each image."""
        is_caption = sum(len(cell.split()) for cell in self.sample) > MOST_WORDS * len(self.sample)
        return (
            self.key in (*INDEX_HEADINGS, *DETAIL_HEADINGS) or self.has_fractions or is_caption
        ) and not self.repeats

    @property
    def repeats(self) -> bool:
        return len(self.cells) < FEWEST_TO_REPEAT or len(self.coded[1]) <= 0.9 * len(self.cells)

    @property
    def groups_rows(self) -> bool:
        """Fractions, a constant and what hardly repeats do not."""
        if self.has_fractions or len(self.coded[1]) < 2 or not self.repeats:
            return False
        # The sample may hold only the zeros of a sparse feature.
        return not (self.is_numeric and any(number_in(text) % 1 > 0 for text in self.coded[1]))

    @property
    def could_name_rows(self) -> bool:
        return not self.has_fractions and 2 * len(set(self.sample)) > len(self.sample)

    @property
    def counts_from_one(self) -> bool:
        """Or from 0, with no gap, as the numbers of classes do."""
        numbers = {number_in(text) for text in self.coded[1] if text and not is_no_label(text)}
        return any(numbers == set(range(first, first + len(numbers))) for first in (0, 1))

    def groups_like(self, other: Column) -> bool:
        return self.groups_rows and np.array_equal(self.coded[0], other.coded[0])
