"""Log to MLflow what is not there yet. Stages restored from DVC's run cache cannot log for themselves."""

from pathlib import Path

from protoadapt.benchmark.mlflow_runs import log_result
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.params import Params
from protoadapt.stages import BENCHMARK_TABLES, method_results, run_stage, study_results
from protoadapt.tracking import tracker


def main(params: Params) -> None:
    with tracker() as mlflow:
        for result in method_results(params) + study_results(params):
            log_result(mlflow, result)
        print(f"{mlflow.logged} new results logged to MLflow")
        folders = [Path("metrics/tables", form) for form in params.tables]
        if folders := folders + [BENCHMARK_TABLES] * bool(params.benchmarks.keys() & params.datasets):
            hashes = [file_hash(file) for folder in folders for file in sorted(folder.iterdir())]
            mlflow.log(fingerprint(hashes), "tables", artifacts=folders)


if __name__ == "__main__":
    run_stage(main)
