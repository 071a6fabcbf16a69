"""Log to MLflow what is not there yet. Stages restored from DVC's run cache cannot log for themselves."""

from pathlib import Path

from protoadapt.evaluation.tracking import tracker
from protoadapt.params import Params
from protoadapt.storage import file_hash, fingerprint
from stages import method_results, run_stage, study_results


def track(params: Params) -> None:
    with tracker() as mlflow:
        new = mlflow.log_results(method_results(params) + study_results(params))
        if folders := [Path("metrics/tables", form) for form in params.tables]:
            hashes = [file_hash(file) for folder in folders for file in sorted(folder.iterdir())]
            mlflow.log_folders("tables", fingerprint(hashes), folders)
    print(f"{new} new results logged to MLflow")


if __name__ == "__main__":
    run_stage(track)
