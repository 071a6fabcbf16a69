"""What every table is made of, and the row that a result gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from protoadapt.benchmark import Result
from protoadapt.data.catalogue import catalogue
from protoadapt.features import is_folder
from protoadapt.methods import METHODS

CORRECTED, DOUBTED, FAILED = "†", "?", "failed"
MARKS = {CORRECTED: "corrected", DOUBTED: "doubted", FAILED: "failed"}

AVERAGE = "Avg"
# Each with the field of a row that stands under it.
ROW_HEADINGS = {"method": "method", "source": "source", "features": "features", "backbone": "training"}
DISPLAY_NAMES = METHODS | {"mncp": "mNCP", "consensus": "consensus", "threshold": "threshold"}


@dataclass(frozen=True)
class Cell:
    """Text, so that a published figure keeps its printed digits."""

    value: str = ""
    deviation: str = ""
    mark: str = ""
    is_best: bool = False  # in its column

    def __str__(self) -> str:
        return self.value + (f" ± {self.deviation}" if self.deviation else "") + self.mark


class Row(NamedTuple):
    method: str
    source: str  # measured or published
    features: str
    training: str  # frozen or fine-tuned
    cells: dict[str, Cell]


@dataclass
class Table:
    name: str
    title: str
    columns: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=ROW_HEADINGS.copy)


def display_name(method: str) -> str:
    return DISPLAY_NAMES.get(method) or method.rpartition(":")[2]


def with_changes(name: str, results: Iterable[Result]) -> str:
    """The name, and whatever was not run at the defaults, which are our reading of the papers."""
    changes = dict.fromkeys(f"{param}={value}" for each in results for param, value in each.changes.items())
    return f"{name} ({', '.join(changes)})" if changes else name


def title_of(dataset: str) -> str:
    return catalogue()[dataset].title if dataset in catalogue() else dataset


def measured_row(result: Result) -> Row:
    digits = 2 if result.setting == "closed" else 1

    def cell(task: str | None) -> Cell:
        deviation = f"{result.deviation(task=task):.{digits}f}" if len(result.seeds) > 1 else ""
        return Cell(f"{result.mean(task=task):.{digits}f}", deviation)

    cells = {task: cell(task) for task in result.scores} | dict.fromkeys(result.failures, Cell(mark=FAILED))
    if result.dataset not in catalogue() or set(cells) == set(all_tasks(result.dataset)):
        cells[AVERAGE] = Cell(mark=FAILED) if result.failures else cell(None)
    name = with_changes(str(result.variant) or display_name(result.method), [result])
    backbone = result.backbone or result.origin.get("backbone", "")
    return Row(
        name, "measured", Path(backbone).name if is_folder(backbone) else backbone, result.training, cells
    )


def all_tasks(dataset: str) -> list[str]:
    entry = catalogue()[dataset]
    return [entry.task_name(*pair) for pair in entry.pairs()]
