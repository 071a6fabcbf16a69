"""The papers' figures: read as printed, then corrected in a step of its own."""

import csv
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

CORRECTED, DOUBTED = "†", "?"


@dataclass(frozen=True)
class Cell:
    """Text, so that a published figure keeps its printed digits."""

    value: str = ""
    deviation: str = ""
    mark: str = ""

    def __str__(self) -> str:
        return self.value + (f" ± {self.deviation}" if self.deviation else "") + self.mark


@dataclass
class Published:
    cells: dict[str, dict[str, Cell]]  # by method as the paper names it, then by task
    notes: list[tuple[set[str], str]] = field(default_factory=list)  # (the tasks concerned, the note)


def read_printed(path: Path) -> Published:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    if rows[0][0] == "No.":  # the mNCP paper has a row a task
        rows = [list(column) for column in zip(*rows, strict=True)][1:]
    (_, *tasks), *methods = rows
    return Published(
        {
            method: {
                task: Cell(*text.split(" ± ")) for task, text in zip(tasks, texts, strict=True) if text != "-"
            }
            for method, *texts in methods
        }
    )


def read_corrected(folder: Path, table: str) -> Published:
    published = read_printed(folder / f"{table}.csv")
    for step in yaml.safe_load((folder / "corrections.yaml").read_bytes()).get(table, []):
        tasks = step.get("swap") or step.get("blank") or step["doubt"]
        mark = DOUBTED if "doubt" in step else CORRECTED
        for method in step.get("methods", published.cells):
            row = published.cells[method]
            cells = [Cell() if "blank" in step else row[task] for task in tasks]
            for task, cell in zip(tasks, cells[::-1] if "swap" in step else cells, strict=True):
                row[task] = replace(cell, mark=mark) if cell.value else cell
        published.notes.append((set(tasks), step["why"] if "blank" in step else f"{mark} {step['why']}"))
    return published
