"""Tables that owe nothing to the papers: one for each data set and setting, with a row for each result."""

from collections.abc import Iterable
from dataclasses import replace

from protoadapt.benchmark import Result
from protoadapt.benchmark.rows import AVERAGE, Row, Table, display_name, measured_row, title_of, with_changes


def plain_tables(results: Iterable[Result]) -> list[Table]:
    return list(map(_table_of, _groups(results)))


def comparison_tables(results: Iterable[Result]) -> list[Table]:
    """For a user's benchmark: ready for a paper, with the best of each column marked."""
    return list(map(_comparison_of, _groups(results)))


def _groups(results: Iterable[Result]) -> Iterable[list[Result]]:
    groups: dict[tuple[str, str, str], list[Result]] = {}
    for each in results:
        if each.study in ("", "ablations"):  # a sweep is a figure
            groups.setdefault((each.dataset, each.setting, each.study), []).append(each)
    return groups.values()


def _table_of(group: list[Result]) -> Table:
    first = group[0]
    tasks = dict.fromkeys(task for each in group for task in [*each.scores, *each.failures])
    rows, methods = list(map(measured_row, group)), {each.method for each in group}
    for number, each in enumerate(group):  # a user's class may be called as another method is
        if [display_name(method) for method in methods].count(display_name(each.method)) > 1:
            rows[number] = rows[number]._replace(method=with_changes(each.method, [each]))
    return Table(
        "_".join(filter(None, [first.dataset, first.setting, first.study])),
        f"{_subject(first)} {first.split}, {_score_name_of(group)}",
        [*tasks, AVERAGE],
        rows,
    )


def _comparison_of(group: list[Result]) -> Table:
    table, first, seeds = _table_of(group), group[0], max(len(each.seeds) for each in group)
    notes = [
        f"Shared / source-only / target-only classes: {first.split}.",
        "The best of each column is in bold.",
    ]
    notes += [f"± is the deviation over {seeds} seeds, for methods that draw random numbers."] * (seeds > 1)
    rows = [
        row._replace(
            features=", ".join(filter(None, [row.features, row.training * (row.training != "frozen")])),
            cells={
                column: replace(cell, is_best=_is_best(row, table, column))
                for column, cell in row.cells.items()
            },
        )
        for row in table.rows
    ]
    headings = {"method": "method"} | ({"backbone": "features"} if any(row.features for row in rows) else {})
    title = f"{_subject(first)}, {_score_name_of(group)} in percent"
    return replace(table, title=title, rows=rows, notes=[" ".join(notes)], headings=headings)


def _is_best(row: Row, table: Table, column: str) -> bool:
    """As printed, so that equal figures look equal."""
    values = [each.cells[column].value for each in table.rows if column in each.cells]
    return row.cells[column].value == max(filter(None, values), key=float, default=None)


def _subject(result: Result) -> str:
    return f"{title_of(result.dataset)}{', CPR ablations' * bool(result.study)}, {result.setting}"


def _score_name_of(group: list[Result]) -> str:
    """A method that failed on every task does not know it."""
    return next((each for each in group if each.scores), group[0]).score_name
