"""The predictions file: a row for every image, safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from protoadapt.evaluation.fits import Outcome
from protoadapt.evaluation.label_free import agreement
from protoadapt.evaluation.metrics_files import write_csv
from protoadapt.evaluation.tasks import Task

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write_predictions(file: Path, paths: Sequence[str], columns: Mapping[str, Sequence[str]]) -> None:
    # "./" defuses a path and leaves it a path.
    cells = [[_as_text(path, "./") for path in paths]]
    cells += [[_as_text(value, "'") for value in column] for column in columns.values()]
    write_csv(file, ["path", *columns], zip(*cells, strict=True))


def write_task_predictions(file: Path, task: Task, outcomes: Sequence[Outcome]) -> None:
    """The first seed's labels, in the order of the target's input."""
    by_seed = [outcome["transduction_"] for outcome in outcomes]
    columns = {"label": by_seed[0], "confidence": np.strings.mod("%.4f", outcomes[0]["confidence_"])}
    if len(by_seed) > 1:
        columns["seed_agreement"] = np.strings.mod("%.2f", agreement(by_seed, 0))
    if (task.truth != "").any():
        columns["true_label"] = task.truth
    order = np.argsort(task.target_rows)
    paths = task.table.paths[task.target_rows[order]].tolist()
    write_predictions(file, paths, {name: column[order].tolist() for name, column in columns.items()})


def _as_text(value: str, guard: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = FORMULA_START.match(value) and not PLAIN_NUMBER.fullmatch(value)
    # A file name need not be valid text, and the csv module does not quote a lone carriage return.
    text = value.encode("utf-8", "backslashreplace").decode().replace("\r", "\\r")
    return guard + text if is_formula else text
