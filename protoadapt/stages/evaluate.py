"""Gather the scores: in the files that `dvc metrics` and `dvc plots` read or, with `show`, on screen."""

from pathlib import Path

from protoadapt.benchmark import Result
from protoadapt.benchmark.comparison import comparison_tables
from protoadapt.benchmark.formats import FILE_FORMATS, write_table
from protoadapt.params import Params
from protoadapt.stages import BENCHMARK_TABLES, method_results, run_stage
from protoadapt.storage import write_csv, write_json

MEASURES = ("score", "known", "unknown", "unknown_share", "class_balance", "seed_agreement")
LATER_MEASURES = ("probe",)  # after the columns that programs may count on


def main(params: Params, *show: str) -> None:
    results = method_results(params)
    scored = [each for each in results if "score" in each.measures()]
    if show:
        return _show(results, scored)
    summary: dict[str, dict[str, dict[str, float]]] = {}
    headlines = []
    for each in scored:
        value = round(each.mean(), 2)
        summary.setdefault(each.dataset, {}).setdefault(each.setting, {})[each.candidate] = value
        headlines.append([f"{each.dataset} {each.setting} {each.candidate}", value, each.score_name])
    write_json(Path("metrics/summary.json"), summary)
    write_csv(Path("metrics/scores.csv"), ["result", "score", "measure"], headlines)
    rows = [_task_row(each, task) for each in results for task in [*each.scores, *each.failures]]
    write_csv(Path("metrics/tasks.csv"), list(rows[0] if rows else ()), (list(row.values()) for row in rows))
    tables = comparison_tables(each for each in results if each.dataset in params.benchmarks)
    # DVC would warn of an empty folder.
    write_json(BENCHMARK_TABLES / "index.json", [table.name for table in tables])
    for table in tables:
        for form in FILE_FORMATS:
            write_table(BENCHMARK_TABLES, form, table)


def _task_row(result: Result, task: str) -> dict[str, object]:
    has = result.scores.get(task, {})
    row: dict[str, object] = {"dataset": result.dataset, "setting": result.setting, "method": result.method}
    row |= {"backbone": result.origin.get("backbone", ""), "training": result.training}
    row |= {"task": task, "seeds": len(result.seeds)}

    def columns(names: tuple[str, ...]) -> dict[str, str]:
        return {
            name + ending: f"{figure(name, task):.2f}" if name in has else ""
            for name in names
            for ending, figure in (("", result.mean), ("_std", result.deviation))
        }

    row |= columns(MEASURES) | {"measure": result.score_name * ("score" in has)}
    return row | {"problem": result.failures.get(task, "")} | columns(LATER_MEASURES)


def _show(results: list[Result], scored: list[Result]) -> None:
    import pandas as pd  # slow to import

    columns: dict[tuple, dict[str, float]] = {}
    for each in scored:
        heading = each.dataset, each.setting, f"{each.score_name}, %"
        columns.setdefault(heading, {})[each.candidate] = each.mean()
    table = pd.DataFrame(columns).to_string(na_rep="", float_format="{:.1f}".format)
    print("\n" + (table if columns else "There are no scores. See metrics/choice and data/predictions."))
    for each in results:
        for task, cause in each.failures.items():
            print(f"{each.candidate} {each.dataset} {each.setting} has no score for {task}: {cause}")


if __name__ == "__main__":
    run_stage(main)
