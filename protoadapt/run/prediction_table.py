"""The predictions: a row for every image, as a DataFrame and as a file that is safe in a spreadsheet."""

import io
import re
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pandas as pd

from protoadapt.data import Samples
from protoadapt.features.words import Words
from protoadapt.methods.base import Adapter
from protoadapt.scores import score

FORMULA_START = r"(?=\s*[=+\-@]|\t)(?![+-]\d+(\.\d+)?$)"  # but not a plain number
GROUP_COLUMNS = ("unknown_group", "suggested_name", "nearest_class")
# "./" leaves a path a path.
GUARDS = {"path": "./"} | dict.fromkeys(["label", *GROUP_COLUMNS[1:], "true_label", "problem"], "'")


def unknown_groups(fitted: Adapter, words: Words | None) -> pd.DataFrame | None:
    """`GROUP_COLUMNS` for the target's rows, if the method says which unknowns look alike."""
    state = fitted.fitted_state()
    if (groups := state.get("unknown_groups_")) is None:
        return None
    # No group and no noun are both -1, which indexes the appended blank.
    names = np.array([*(words.nouns if words else ()), ""])[np.append(state["group_nouns_"], -1).astype(int)]
    nearest = np.array([*state["group_classes_"], ""])
    columns = pd.Series(groups + 1, dtype="Int64").mask(groups < 0), names[groups], nearest[groups]
    return pd.DataFrame(dict(zip(GROUP_COLUMNS, columns, strict=True)))


def prediction_table(
    images: Samples,
    rows: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    groups: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """In the order of `images`, from what a method said of these `rows`. The others have a problem."""
    # A file name need not be valid text, and the csv module does not quote a lone carriage return.
    paths = [path.encode("utf-8", "backslashreplace").decode().replace("\r", "\\r") for path in images.paths]
    table = pd.DataFrame({"path": paths})
    table["label"] = pd.Series(labels, rows, str).reindex(table.index, fill_value="")
    table["confidence"] = pd.Series(confidence, rows, float).round(4)
    if groups is not None:
        table = table.join(groups.set_axis(rows)).fillna(dict.fromkeys(GROUP_COLUMNS[1:], ""))
    if (images.labels != "").any():
        table["true_label"] = images.labels
    table["problem"] = images.problems.tolist()
    return table


def table_scores(table: pd.DataFrame, classes: Collection[str]) -> dict[str, float]:
    """Over the rows that came with a label, and could be read."""
    rows = table[table["label"] != ""].reindex(columns=["true_label", "label"], fill_value="")
    return score(rows["true_label"].to_numpy(str), rows["label"].to_numpy(str), classes)


def as_csv(table: pd.DataFrame) -> bytes:
    """A spreadsheet would run a cell that starts like a formula."""
    guarded = _replace_in_text(table, lambda guard: (f"^{FORMULA_START}", guard))
    return guarded.to_csv(index=False, float_format="%.4f", lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    numbers = {"confidence": float, "unknown_group": "Int64"}
    types, blanks = dict.fromkeys(GUARDS, str) | numbers, {name: [""] for name in numbers}
    table = pd.read_csv(io.BytesIO(content), dtype=types, na_values=blanks, keep_default_na=False)
    return _replace_in_text(table, lambda guard: (f"^{re.escape(guard)}{FORMULA_START}", ""))


def _replace_in_text(table: pd.DataFrame, change: Callable[[str], tuple[str, str]]) -> pd.DataFrame:
    """`change` gives a pattern and its replacement for a column's guard."""
    table = table.copy()
    for name in GUARDS.keys() & set(table):
        pattern, new = change(GUARDS[name])
        table[name] = list(map(partial(re.compile(pattern).sub, new), table[name].fillna("").tolist()))
    return table
