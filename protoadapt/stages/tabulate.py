"""Write the papers' tables, measured beside published, and those of benchmarks, in one format."""

from pathlib import Path

from protoadapt.benchmark.comparison import comparison_tables
from protoadapt.benchmark.formats import write_tables
from protoadapt.benchmark.paper_tables import all_tables, is_timed
from protoadapt.data.catalogue import catalogue
from protoadapt.params import Params
from protoadapt.project import TEMPLATE
from protoadapt.stages import method_results, run_stage, study_results
from protoadapt.stages.adapt import open_grid
from protoadapt.storage import atomic_path


def main(params: Params, form: str) -> None:
    results = method_results(params) + study_results(params)
    results = [result for result in results if result.dataset not in params.own]  # no paper has those
    for result in (each for each in results if is_timed(each) and not each.seconds()):  # the store lost them
        name, method = result.dataset, params.method(result.method, result.dataset)
        split = params.class_splits(name)[result.setting]
        result.save_seconds(open_grid(params, name, [method]).run(method, result.setting, split).seconds())
    own_splits = {(dataset, setting) for dataset, splits in params.splits.items() for setting in splits}
    tables = comparison_tables(each for each in results if each.dataset in params.benchmarks)
    has_papers = not params.benchmarks.keys() & params.datasets or bool(catalogue().keys() & params.datasets)
    if has_papers:
        public = [each for each in results if each.dataset in catalogue()]
        tables = all_tables(public, TEMPLATE / "data/published", own_splits) + tables
    with atomic_path(Path("metrics/tables", form)) as folder:
        write_tables(folder, form, tables, results, has_papers)


if __name__ == "__main__":
    run_stage(main)
