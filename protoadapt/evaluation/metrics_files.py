"""The files that `dvc metrics` and `dvc plots` read."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from protoadapt.evaluation.results import Result, headlines
from protoadapt.storage import write_json, write_text

MEASURES = ("score", "known", "unknown")
LABEL_FREE = ("unknown_share", "class_balance", "seed_agreement")  # only own data has these


def write_metrics(folder: Path, results: list[Result]) -> None:
    write_json(folder / "summary.json", headlines(results))
    names = [*MEASURES, *(name for name in LABEL_FREE if any(name in each.measures() for each in results))]
    measures = [f"{measure}{suffix}" for measure in names for suffix in ("", "_std")]
    write_csv(
        folder / "tasks.csv",
        ["dataset", "setting", "method", "backbone", "training", "task", "seeds", *measures],
        (_task_row(result, task, names) for result in results for task in result.scores),
    )
    write_csv(
        folder / "scores.csv",
        ["result", "score"],
        (
            [f"{dataset} {setting} {method}", value]
            for dataset, settings in headlines(results).items()
            for setting, methods in settings.items()
            for method, value in methods.items()
        ),
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())


def _task_row(result: Result, task: str, measures: list[str]) -> list[Any]:
    row: list[Any] = [result.dataset, result.setting, result.method, result.origin.get("backbone", "")]
    row += [result.training, task, len(result.seeds)]
    for measure in measures:
        has = measure in result.scores[task]
        row += (
            [f"{result.mean(measure, task):.2f}", f"{result.deviation(measure, task):.2f}"]
            if has
            else ["", ""]
        )
    return row
