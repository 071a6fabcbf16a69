"""The papers' tables, with measured figures beside the published ones. What was not measured stays empty."""

import csv
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import yaml

from protoadapt.benchmark import Result
from protoadapt.benchmark.comparison import plain_tables
from protoadapt.benchmark.rows import (
    AVERAGE,
    CORRECTED,
    DISPLAY_NAMES,
    DOUBTED,
    Cell,
    Row,
    Table,
    all_tasks,
    display_name,
    measured_row,
    with_changes,
)
from protoadapt.benchmark.studies import ABLATIONS, STARTS
from protoadapt.methods import METHODS

PAPER_NAMES = {"OURS": "mncp", "OVA": "ovanet"}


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
    cells = {}
    for method, *texts in methods:
        printed = zip(tasks, texts, strict=True)
        cells[method] = {task: Cell(*text.partition(" ± ")[::2]) for task, text in printed if text != "-"}
    return Published(cells)


def read_corrected(folder: Path, table: str) -> Published:
    """Misprints are corrected in a step of their own, which marks each cell that it touches."""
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


def with_later_methods(folder: Path, table: str) -> Published:
    """The paper's rows, and the published means of methods that it does not compare with."""
    published = read_corrected(folder, table)
    with (folder / "later.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["table"] == table]
    for row in rows:
        published.cells.setdefault(row["method"], {})[row["column"]] = Cell(row["value"])
    if names := " and ".join(dict.fromkeys(row["method"] for row in rows)):
        tasks = {task for cells in published.cells.values() for task in cells} | set(all_tasks("visda"))
        published.notes.append(
            (tasks, f"Published figures of {names} are from GLC's repository, not this paper.")
        )
    return published


class Panel(NamedTuple):
    """The part of a paper's table that is about one data set."""

    table: str
    title: str
    setting: str
    datasets: tuple[str, ...]  # ours that count as the paper's
    features: str
    note: str = ""

    def holds(self, result: Result) -> bool:
        return result.dataset in self.datasets and result.setting == self.setting and not result.study


OFFICE_HOME = ("office_home", "office_home_resnet50")
DECAF = ("office_caltech10_decaf6",)
TIMES = "Published times are MATLAB on an i7-4790. Measured ones are one core of the machine that ran this."
OPEN_SPLIT = (
    "The paper heads this table 10/0/21, but the lists that it follows are 10/0/11, as measured here."
)
PANELS = [
    Panel("mncp_table3", "ImageCLEF-DA", "closed", ("imageclef",), "ResNet50"),
    Panel("mncp_table3", "Office-Caltech10", "closed", DECAF, "DeCAF6"),
    Panel("mncp_table4", "ImageCLEF-DA", "closed", ("imageclef",), "ResNet50", TIMES),
    Panel("mncp_table4", "Office-Caltech10", "closed", DECAF, "DeCAF6", TIMES),
    Panel("cpr_table1", "Office-Home", "open", OFFICE_HOME, "ResNet50"),
    Panel("cpr_table2", "Office-31", "open", ("office31",), "ResNet50", OPEN_SPLIT),
    Panel("cpr_table2", "VisDA", "open", ("visda",), "ResNet50"),
    Panel("cpr_table3", "Office-Home", "universal", OFFICE_HOME, "ResNet50"),
    Panel("cpr_table4", "Office-31", "universal", ("office31",), "ResNet50"),
    Panel("cpr_table4", "VisDA", "universal", ("visda",), "ResNet50"),
]
ABLATION_COLUMNS = {"office31": "Office(OSDA)", "visda": "VisDA(OSDA)"}


def all_tables(
    results: list[Result], published: Path, own_splits: Collection[tuple[str, str]] = ()
) -> list[Table]:
    """The papers' tables, then one for each other data set and setting.

    A (data set, setting) in `own_splits` is no longer the paper's task, so it is never set beside it.
    """
    comparable = [result for result in results if (result.dataset, result.setting) not in own_splits]
    tables, placed = [], []
    for panel in PANELS:
        ours = list(filter(panel.holds, comparable))
        tables.append(_paper_table(panel, with_later_methods(published, panel.table), ours))
        placed += ours
        if (panel.table, panel.datasets) == ("mncp_table3", DECAF):
            tables.append(_overall_table(read_corrected(published, panel.table), placed))
    ablations = [each for each in comparable if each.study == "ablations"]
    tables.append(_ablation_table(read_corrected(published, "cpr_table5"), ablations))
    others = [result for result in results if result not in placed]
    return tables + plain_tables(others)


def is_timed(result: Result) -> bool:
    """Whether a table shows its seconds."""
    return any(panel.holds(result) for panel in PANELS if panel.note == TIMES)


def _paper_table(panel: Panel, published: Published, results: list[Result]) -> Table:
    tasks = all_tasks(panel.datasets[0])
    paper, number = panel.table.split("_table")
    timed = panel.note == TIMES
    # The mNCP paper's average spans both data sets, so it belongs in neither panel.
    columns = [*tasks, AVERAGE] if paper == "cpr" and len(tasks) > 1 else tasks
    printed = {PAPER_NAMES.get(name, name.lower()): (name, cells) for name, cells in published.cells.items()}
    rows = []
    for method in dict.fromkeys([*printed, *(result.method for result in results)]):
        ours = [(_timed_row if timed else measured_row)(each) for each in results if each.method == method]
        if method in printed:
            name, cells = printed[method]
            name = DISPLAY_NAMES.get(method, name)
            if method in METHODS and not ours:
                ours = [Row(name, "measured", "not run", "", {})]
            cells = {tasks[0]: cells.get("VisDA", Cell())} if len(tasks) == 1 else cells
            training = "fine-tuned" if paper == "cpr" else "frozen"
            ours.append(Row(name, "published", panel.features, training, cells))
        rows += ours
    measure = "seconds" if timed else "accuracy" if panel.setting == "closed" else "H-score"
    return Table(
        f"{panel.table}_{panel.datasets[0]}",
        f"{display_name(paper)} paper, Table {number}: {panel.title}, {panel.setting}, {measure}",
        columns,
        rows,
        [note for concerned, note in published.notes if concerned & set(tasks)]
        + [panel.note] * bool(panel.note),
    )


def _overall_table(published: Published, results: list[Result]) -> Table:
    """Row 19 of the mNCP paper's Table 3, which is measured only when all 18 tasks are."""
    rows = []
    for name, cells in published.cells.items():
        method = PAPER_NAMES.get(name, name.lower())
        ours = [each for each in results if each.method == method]
        means = [each.mean(task=task) for each in ours for task in each.scores]
        label = DISPLAY_NAMES.get(method, name)
        if method in METHODS:
            complete = len(means) == len(cells) - 1
            average = {AVERAGE: Cell(f"{sum(means) / len(means):.2f}")} if complete else {}
            features = "as published" if complete else "incomplete"
            rows.append(Row(with_changes(label, ours), "measured", features, "frozen", average))
        rows.append(Row(label, "published", "ResNet50, DeCAF6", "frozen", {AVERAGE: cells["AVG"]}))
    return Table("mncp_table3_average", "mNCP paper, Table 3: the average of all 18 tasks", [AVERAGE], rows)


def _ablation_table(published: Published, results: list[Result]) -> Table:
    rows = []
    for label in ABLATIONS:
        ours = [each for each in results if each.variant == label and each.dataset in ABLATION_COLUMNS]
        for start in STARTS:
            from_it = (each for each in ours if each.changes.get("start", STARTS[0]) == start)
            found = {ABLATION_COLUMNS[each.dataset]: measured_row(each) for each in from_it}
            if found or start == STARTS[0]:
                first = next(iter(found.values()), Row(label, "measured", "not run", "", {}))
                means = {column: row.cells.get(AVERAGE, Cell()) for column, row in found.items()}
                rows.append(first._replace(cells=means))
        rows.append(Row(label, "published", "ResNet50", "fine-tuned", published.cells[label]))
    title = "CPR paper, Table 5: ablations, open, H-score"
    return Table("cpr_table5", title, [*ABLATION_COLUMNS.values()], rows)


def _timed_row(result: Result) -> Row:
    cells = {task: Cell(f"{seconds:.3f}") for task, seconds in result.seconds().items()}
    return measured_row(result)._replace(cells=cells)
