"""How far to trust a run, why, and what to do next: in plain text, for the report and the terminal alike.

It loads neither NumPy nor pandas until it is called.
"""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import bidirectional

from protoadapt.messages import counted, some
from protoadapt.methods import UNKNOWN_NAME

if TYPE_CHECKING:
    from pandas import DataFrame

    from protoadapt.run.summary import Summary

# `python -m perf.verdict` measures these cuts. They hold for this method's confidence, and for no other's.
MEASURED_METHOD = "consensus"
SURE_ENOUGH = 0.7  # a label with less confidence is doubtful
FEW_DOUBTFUL, MANY_DOUBTFUL = 0.07, 0.24  # shares of the labels
GOOD, POOR = 90, 80  # percent of the labels that are right

LEAST_GOOD_BOUND = 85  # the low end of an interval, for a good estimate to count
MUCH_UNKNOWN = 20  # percent
MAX_NAMES, MAX_NAMES_IN_A_REASON = 10, 3
RIGHT_TO_LEFT = {"R", "AL", "AN", "RLE", "RLO", "RLI"}

FOLDER = "{folder}"
REVIEW = f"protoadapt review {FOLDER}"
EXPORT = f"protoadapt export {FOLDER} --to folders --out by_class"
ADAPT_AGAIN = f"protoadapt adapt ... --out {FOLDER} --overwrite"
AS_BEFORE = "adapt again, with your earlier arguments in place of the dots"


class Doubt(StrEnum):
    LITTLE = "little"
    SOME = "some"
    MUCH = "much"
    UNMEASURED = "unmeasured"


class RunVerdict(NamedTuple):
    doubt: Doubt
    headline: str
    reasons: list[str]  # beside the summary's warnings, which are not repeated
    missing: list[str]  # sentences on the classes that no image got
    advice: str  # it leads up to the command
    command: str  # with `FOLDER` for the run's; empty if there is nothing to run

    def command_for(self, folder: str | os.PathLike) -> str:
        """Ready to paste into a shell."""
        name = os.fspath(folder)
        name = os.path.join(os.curdir, name) if name.startswith("-") else name  # noqa: PTH118 - it keeps "./"
        quoted = subprocess.list2cmdline([name]) if os.name == "nt" else shlex.quote(name)
        return self.command.replace(FOLDER, quoted)


def verdict(summary: Summary, table: DataFrame) -> RunVerdict:
    """`table` has the predictions."""
    rows = unanswered_rows(table)
    doubt, headline, basis = _judgement(summary, rows)
    if summary.warnings and doubt == Doubt.LITTLE:
        doubt = Doubt.SOME
    reasons = [*_doubtful_labels(summary, rows), *_much_unknown(summary, rows), *filter(None, [basis])]
    missing = list(_missing_classes(summary, table))
    return RunVerdict(doubt, headline, reasons, missing, *_next_step(summary, rows, doubt))


def unanswered_rows(table: DataFrame) -> DataFrame:
    """Those whose label is the method's."""
    from protoadapt.data.answers import ANSWERED

    return table[(table["label"] != "") & (table.get(ANSWERED, "") == "")]


def doubtful_rows(summary: Summary, rows: DataFrame) -> DataFrame | None:
    """None if the method's confidence has no known scale."""
    return rows[rows["confidence"] < SURE_ENOUGH] if summary.method == MEASURED_METHOD else None


def doubt_at(doubtful_share: float, few: float = FEW_DOUBTFUL, many: float = MANY_DOUBTFUL) -> Doubt:
    return Doubt.LITTLE if doubtful_share <= few else Doubt.MUCH if doubtful_share > many else Doubt.SOME


def _judgement(summary: Summary, rows: DataFrame) -> tuple[Doubt, str, str]:
    """By the best evidence that there is: the doubt, a headline, and what that rests on."""
    if rows.empty:
        return Doubt.LITTLE, "You have answered every image.", ""
    if found := summary.accuracy:
        headline = (
            f"Between {found['low']:.0f}% and {found['high']:.0f}% of the labels are right, with 90% "
            f"confidence; the estimate is {found['estimate']:.0f}%."
        )
        basis = (
            f"The estimate rests on {counted(int(found['answers']), 'answer')} to random questions, and is "
            "of the images that you have not answered. More such answers narrow it."
        )
        return _doubt_by_score(found["estimate"], found["low"]), headline, basis
    if summary.looks_degenerate:
        return Doubt.MUCH, "This result looks degenerate. Check it before you use it.", ""
    if _is_mostly_scored(summary, rows):
        from protoadapt.scores import score_name

        score = summary.scores["score"]
        doubt = _doubt_by_score(score, score)
        measured = f"against the target's own labels, the {score_name(summary.scores)} is {score:.1f}%"
        return doubt, f"{_in_words(summary, doubt)}: {measured}.", ""
    if (doubtful := doubtful_rows(summary, rows)) is None:
        basis = (
            f"The confidence of {summary.method} ranks its labels, but does not tell how many are right. "
            f"That of the default method, {MEASURED_METHOD}, does so roughly."
        )
        return Doubt.UNMEASURED, "It is not known yet how many of these labels are right.", basis
    doubt = doubt_at(len(doubtful) / len(rows))
    usual = {
        Doubt.LITTLE: f"with so few doubtful labels, nearly all had over {POOR}% right, most over {GOOD}%",
        Doubt.SOME: "with about as many doubtful labels, some were good and some poor",
        Doubt.MUCH: f"with so many doubtful labels, most had under {POOR}% right",
    }
    basis = (
        f"Of our test runs {usual[doubt]}. That is a sign and no measurement, as the method can be sure of "
        "a whole class and wrong. Answers to random questions measure it."
    )
    return doubt, f"{_in_words(summary, doubt)}.", basis


def _doubt_by_score(score: float, at_least: float) -> Doubt:
    if score >= GOOD and at_least >= LEAST_GOOD_BOUND:
        return Doubt.LITTLE
    return Doubt.MUCH if score < POOR else Doubt.SOME


def _in_words(summary: Summary, doubt: Doubt) -> str:
    if doubt == Doubt.LITTLE:
        return "Few labels are in doubt" + ", but mind the warning" * bool(summary.warnings)
    return "Many labels are in doubt" if doubt == Doubt.MUCH else "Some labels are in doubt"


def _is_mostly_scored(summary: Summary, rows: DataFrame) -> bool:
    """A few labels that came with the target are no random sample of it."""
    return bool(summary.scores) and 2 * summary.scored >= len(rows)


def _doubtful_labels(summary: Summary, rows: DataFrame) -> Iterator[str]:
    if rows.empty or (doubtful := doubtful_rows(summary, rows)) is None:
        return
    if doubtful.empty:
        yield f"No label has a confidence under {SURE_ENOUGH}."
        return
    counts = doubtful["label"].value_counts().head(MAX_NAMES_IN_A_REASON)
    labels = ", ".join(f"{_isolated(str(name))} ({count:,})" for name, count in counts.items())
    found = f"The method is unsure of {len(doubtful):,} of its {counted(len(rows), 'label')}"
    lead = ". Commonest among them" if counts.sum() < len(doubtful) else ""
    yield f"{found} ({len(doubtful) / len(rows):.1%}){lead}: {labels}."


def _is_much_unknown(rows: DataFrame) -> bool:
    """What the user has called unknown needs no explaining."""
    return 100 * (rows["label"] == UNKNOWN_NAME).sum() > MUCH_UNKNOWN * len(rows)


def _much_unknown(summary: Summary, rows: DataFrame) -> Iterator[str]:
    if not _is_much_unknown(rows):
        return
    found = f"{summary.unknown_share:.0f}% of the images are labelled unknown, as they fit no class well."
    unlike = "too unlike the source's images" if summary.sources else "too unlike the names"
    rerun = "--no-allow-unknown" if "allow_unknown" in summary.params else "--method ncp"
    if _is_known_closed(summary, rows):
        yield (
            f"{found} By the target's own labels nothing is new: they are of your classes, but {unlike}. "
            f"With {rerun}, each gets a class."
        )
    else:
        empty = _without_images(summary)
        lost = f" (no image got {_listed(empty, MAX_NAMES_IN_A_REASON)})" * bool(empty)
        yield (
            f"{found} They may be new things, or of your classes but {unlike}, which can befall a whole "
            f"class{lost}. Look at them: if nothing there is new, rerun with {rerun}."
        )


def _is_known_closed(summary: Summary, rows: DataFrame) -> bool:
    return summary.scored == len(rows) and "unknown" not in summary.scores


def _without_images(summary: Summary) -> list[str]:
    return [name for name, count in summary.target_counts.items() if not count]


def _missing_classes(summary: Summary, table: DataFrame) -> Iterator[str]:
    """That no image got a label never shows that the target lacks that class."""
    empty = _without_images(summary)
    present = set(table.get("true_label", ())) if empty else set()
    unseen = set(summary.absent_classes) - present
    kinds = {
        "Missed, though present by the target's own labels": present,
        "Not found, so either not in the target or not recognised there": unseen,
        "Not found, though some images come close": set(empty) - present - unseen,
    }
    for words, kind in kinds.items():
        if names := [name for name in empty if name in kind]:
            yield f"{words}: {_listed(names, MAX_NAMES)}."


def _next_step(summary: Summary, rows: DataFrame, doubt: Doubt) -> tuple[str, str]:
    from protoadapt.data.feature_files import FEATURE_SUFFIXES

    much_unknown = _is_much_unknown(rows)
    seems_closed = _is_known_closed(summary, rows) or (
        summary.openness is not None and summary.openness < 0.5
    )
    # Adapting again would drop the answers.
    if much_unknown and seems_closed and "allow_unknown" in summary.params and not summary.answered:
        return f"If every image is of one of your classes, {AS_BEFORE}:", f"{ADAPT_AGAIN} --no-allow-unknown"
    is_done = doubt == Doubt.LITTLE and not much_unknown
    if summary.target.lower().endswith(FEATURE_SUFFIXES):  # there is no image to show or to copy
        if is_done:
            return "The labels are in predictions.csv.", ""
        advice = f"Write the labels that you know into known.csv, as path and label, and {AS_BEFORE}:"
        return advice, f"{ADAPT_AGAIN} --answers known.csv"
    if is_done:
        return "To sort the images into a folder for each class:", EXPORT
    groups = ", and name each group of unknowns or put it in a class" * bool(much_unknown and summary.groups)
    return f"Answer a few questions in the browser, to mend labels and measure the accuracy{groups}:", REVIEW


def _listed(names: Collection[str], most: int) -> str:
    return some([*map(_isolated, names)], most)


def _isolated(name: str) -> str:
    """Or a right-to-left name would turn its neighbours and their commas around."""
    return f"\u2068{name}\u2069" if RIGHT_TO_LEFT & set(map(bidirectional, name)) else name
