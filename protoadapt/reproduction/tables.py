"""Setting measured figures beside published ones. A cell that was not measured stays empty."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from protoadapt.datasets.catalogue import catalogue
from protoadapt.evaluation.results import Result
from protoadapt.evaluation.studies import ABLATIONS
from protoadapt.methods import METHODS
from protoadapt.reproduction.published import Cell, Published, read_corrected

AVERAGE = "Avg"
PAPER_NAMES = {"OURS": "mncp", "OVA": "ovanet"}
DISPLAY_NAMES = {name: method.class_name for name, method in METHODS.items()} | {
    "mncp": "mNCP",
    "consensus": "consensus",
    "threshold": "threshold",
}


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


class Panel(NamedTuple):
    """The part of a paper's table that is about one data set."""

    table: str
    title: str
    setting: str
    datasets: tuple[str, ...]  # ours that count as the paper's
    features: str
    note: str = ""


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
        ours = [
            result
            for result in comparable
            if result.dataset in panel.datasets and result.setting == panel.setting and not result.study
        ]
        tables.append(_paper_table(panel, read_corrected(published, panel.table), ours))
        placed += ours
        if (panel.table, panel.datasets) == ("mncp_table3", DECAF):
            tables.append(_overall_table(read_corrected(published, panel.table), placed))
    ablations = [
        result for result in comparable if result.study == "ablations" and result.dataset in ABLATION_COLUMNS
    ]
    tables.append(_ablation_table(read_corrected(published, "cpr_table5"), ablations))
    others = [result for result in results if result not in placed and result.study in ("", "ablations")]
    return tables + list(_other_tables(others))


def title_of(dataset: str) -> str:
    return catalogue()[dataset].title if dataset in catalogue() else dataset


def _paper_table(panel: Panel, published: Published, results: list[Result]) -> Table:
    tasks = _all_tasks(panel.datasets[0])
    paper, number = panel.table.split("_table")
    timed = panel.table == "mncp_table4"
    # The mNCP paper's average spans both data sets, so it belongs in neither panel.
    columns = [*tasks, AVERAGE] if paper == "cpr" and len(tasks) > 1 else tasks
    printed = {PAPER_NAMES.get(name, name.lower()): (name, cells) for name, cells in published.cells.items()}
    rows = []
    for method in dict.fromkeys([*printed, *(result.method for result in results)]):
        ours = [
            _timed_row(each) if timed else _measured_row(each) for each in results if each.method == method
        ]
        if method in printed:
            name, cells = printed[method]
            name = DISPLAY_NAMES.get(method, name)
            if method in METHODS and not ours:
                ours = [Row(name, "measured", "not run", "", {})]
            cells = {tasks[0]: cells.get("VisDA", Cell())} if len(tasks) == 1 else cells
            ours.append(
                Row(name, "published", panel.features, "fine-tuned" if paper == "cpr" else "frozen", cells)
            )
        rows += ours
    measure = "seconds" if timed else _measure_name(panel.setting)
    return Table(
        f"{panel.table}_{panel.datasets[0]}",
        f"{DISPLAY_NAMES[paper]} paper, Table {number}: {panel.title}, {panel.setting}, {measure}",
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
        means = [each.mean(task=task) for each in results if each.method == method for task in each.scores]
        label = DISPLAY_NAMES.get(method, name)
        if method in METHODS:
            complete = len(means) == len(cells) - 1
            average = {AVERAGE: Cell(f"{sum(means) / len(means):.2f}")} if complete else {}
            rows.append(
                Row(label, "measured", "as published" if complete else "incomplete", "frozen", average)
            )
        rows.append(Row(label, "published", "ResNet50, DeCAF6", "frozen", {AVERAGE: cells["AVG"]}))
    return Table("mncp_table3_average", "mNCP paper, Table 3: the average of all 18 tasks", [AVERAGE], rows)


def _ablation_table(published: Published, results: list[Result]) -> Table:
    rows = []
    for label in ABLATIONS:
        ours = {
            ABLATION_COLUMNS[each.dataset]: _measured_row(each) for each in results if each.variant == label
        }
        first = next(iter(ours.values()), Row(label, "measured", "not run", "", {}))
        rows.append(
            first._replace(
                method=label, cells={key: row.cells.get(AVERAGE, Cell()) for key, row in ours.items()}
            )
        )
        rows.append(Row(label, "published", "ResNet50", "fine-tuned", published.cells[label]))
    return Table(
        "cpr_table5", "CPR paper, Table 5: ablations, open, H-score", list(ABLATION_COLUMNS.values()), rows
    )


def _other_tables(results: list[Result]) -> Iterator[Table]:
    for dataset, setting, study in dict.fromkeys(
        (each.dataset, each.setting, each.study) for each in results
    ):
        group = [
            each for each in results if (each.dataset, each.setting, each.study) == (dataset, setting, study)
        ]
        if "score" in group[0].measures():
            subject = f"{title_of(dataset)}{', CPR ablations' * bool(study)}, {setting} {group[0].split}"
            yield Table(
                "_".join(filter(None, [dataset, setting, study])),
                f"{subject}, {_measure_name(setting)}",
                [*group[0].scores, AVERAGE],
                [_measured_row(result) for result in group],
            )


def _measured_row(result: Result) -> Row:
    digits = 2 if result.setting == "closed" else 1

    def cell(task: str | None) -> Cell:
        deviation = f"{result.deviation(task=task):.{digits}f}" if len(result.seeds) > 1 else ""
        return Cell(f"{result.mean(task=task):.{digits}f}", deviation)

    cells = {task: cell(task) for task in result.scores}
    if result.dataset not in catalogue() or set(cells) == set(_all_tasks(result.dataset)):
        cells[AVERAGE] = cell(None)
    name = str(result.variant) or DISPLAY_NAMES[result.method]
    return Row(name, "measured", result.origin.get("backbone", ""), result.training, cells)


def _timed_row(result: Result) -> Row:
    cells = {task: Cell(f"{seconds:.3f}") for task, seconds in result.seconds().items()}
    return _measured_row(result)._replace(cells=cells)


def _all_tasks(dataset: str) -> list[str]:
    entry = catalogue()[dataset]
    return [entry.task_name(*pair) for pair in entry.pairs()]


def _measure_name(setting: str) -> str:
    return "H-score" if setting in ("open", "universal") else "accuracy"
