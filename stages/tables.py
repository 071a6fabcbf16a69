"""Write the papers' tables, measured beside published, in one format."""

from pathlib import Path

from protoadapt.params import Params
from protoadapt.reproduction.formats import write_tables
from protoadapt.reproduction.tables import all_tables
from protoadapt.storage import atomic_path
from stages import method_results, run_stage, study_results


def tables(params: Params, form: str) -> None:
    results = method_results(params) + study_results(params)
    results = [result for result in results if result.dataset not in params.own]  # no paper has those
    own_splits = {(dataset, setting) for dataset, splits in params.splits.items() for setting in splits}
    with atomic_path(Path("metrics/tables", form)) as folder:
        write_tables(folder, form, all_tables(results, Path("data/published"), own_splits), results)


if __name__ == "__main__":
    run_stage(tables)
