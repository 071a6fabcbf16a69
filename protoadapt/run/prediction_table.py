"""The predictions: a row for every image, as a DataFrame and as a file that is safe in a spreadsheet."""

import io
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from protoadapt.data import Samples
from protoadapt.data.answers import ANSWERED, ORIGINAL_LABEL, AnswerSheet
from protoadapt.data.class_names import spelt_as
from protoadapt.methods.base import Adapter
from protoadapt.scores import score
from protoadapt.storage import FORMULA_START

GROUP_COLUMNS = ("unknown_group", "suggested_name", "nearest_class")
# "./" leaves a path a path.
GUARDS = {"path": "./"} | dict.fromkeys(
    ["label", *GROUP_COLUMNS[1:], "true_label", "problem", ORIGINAL_LABEL], "'"
)


def run_table(
    target: Samples, rows: np.ndarray, fitted: Adapter, nouns: Sequence[str], answers: AnswerSheet
) -> pd.DataFrame:
    """Of a target that was adapted to. The last column shows which labels a user has edited."""
    table = prediction_table(
        target, rows, fitted.transduction_, fitted.confidence_, unknown_groups(fitted, nouns)
    )
    ways = {path: answer.way for path, answer in answers.items() if answer.label}
    table[ANSWERED] = table["path"].map(ways).astype("str").where(table["label"] != "").fillna("")
    table[ORIGINAL_LABEL] = table["label"]
    return table


def answers_table(answers: AnswerSheet) -> pd.DataFrame:
    return pd.DataFrame(
        [(path, *each) for path, each in answers.items()], columns=["path", "label", ANSWERED]
    )


def unknown_groups(fitted: Adapter, nouns: Sequence[str]) -> pd.DataFrame | None:
    """`GROUP_COLUMNS` for the target's rows, if the method says which unknowns look alike."""
    state = fitted.fitted_state()
    if (groups := state.get("unknown_groups_")) is None:
        return None
    # No group and no noun are both -1, which indexes the appended blank.
    names = np.array([*nouns, ""])[np.append(state["group_nouns_"], -1).astype(int)]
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
    table = pd.DataFrame({"path": images.shown_paths()})
    table["label"] = pd.Series(labels, rows, str).reindex(table.index, fill_value="")
    table["confidence"] = pd.Series(confidence, rows, float).round(4)
    if groups is not None:
        table = table.join(groups.set_axis(rows)).fillna(dict.fromkeys(GROUP_COLUMNS[1:], ""))
    if (images.labels != "").any():
        table["true_label"] = images.labels
    table["problem"] = images.problems.tolist()
    return table


def scored_rows(table: pd.DataFrame, classes: Collection[str]) -> pd.DataFrame:
    """The `label` and `true_label` of those that have both, and were not answered."""
    rows = table.reindex(columns=["true_label", "label", ANSWERED], fill_value="")
    rows = rows[(rows["true_label"] != "") & (rows["label"] != "") & (rows.pop(ANSWERED) == "")]
    return rows.assign(true_label=rows["true_label"].map(spelt_as(classes, rows["true_label"].unique())))


def table_scores(table: pd.DataFrame, classes: Collection[str]) -> dict[str, float]:
    rows = scored_rows(table, classes)
    return score(rows["true_label"].to_numpy(str), rows["label"].to_numpy(str), classes)


def as_csv(table: pd.DataFrame) -> bytes:
    """A spreadsheet would run a cell that starts like a formula."""
    guarded = _replace_in_text(table, lambda guard: (f"^{FORMULA_START}", guard))
    return guarded.to_csv(index=False, float_format="%.4f", lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    numbers = {"confidence": float, "unknown_group": "Int64"}
    types, blanks = dict.fromkeys([*GUARDS, ANSWERED], str) | numbers, {name: [""] for name in numbers}
    table = pd.read_csv(io.BytesIO(content), dtype=types, na_values=blanks, keep_default_na=False)
    return _replace_in_text(table, lambda guard: (f"^{re.escape(guard)}{FORMULA_START}", ""))


def _replace_in_text(table: pd.DataFrame, change: Callable[[str], tuple[str, str]]) -> pd.DataFrame:
    """`change` gives a pattern and its replacement for a column's guard."""
    table = table.copy()
    for name in GUARDS.keys() & set(table):
        pattern, new = change(GUARDS[name])
        table[name] = list(map(partial(re.compile(pattern).sub, new), table[name].fillna("").tolist()))
    return table
