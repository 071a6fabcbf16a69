"""Log to MLflow what is not there yet. Stages restored from DVC's run cache cannot log for themselves."""

from pathlib import Path

from protoadapt.benchmark.mlflow_runs import log_result
from protoadapt.config import Params
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.stages import method_results, run_stage, study_results
from protoadapt.tracking import tracker


def main(params: Params) -> None:
    with tracker() as mlflow:
        for result in method_results(params) + study_results(params):
            log_result(mlflow, result)
        print(f"{mlflow.logged} new results logged to MLflow")
        if folders := [Path("metrics/tables", form) for form in params.tables]:
            hashes = [file_hash(file) for folder in folders for file in sorted(folder.iterdir())]
            mlflow.log(fingerprint(hashes), "tables", artifacts=folders)


if __name__ == "__main__":
    run_stage(main)
