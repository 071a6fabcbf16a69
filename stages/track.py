"""Log to MLflow what is not there yet. Stages restored from DVC's run cache cannot log for themselves."""

from protoadapt.evaluation.tracking import tracker
from protoadapt.params import Params
from stages import method_results, run_stage


def track(params: Params) -> None:
    with tracker() as mlflow:
        new = mlflow.log_results(method_results(params))
    print(f"{new} new results logged to MLflow")


if __name__ == "__main__":
    run_stage(track)
